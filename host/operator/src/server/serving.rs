//! What the operator's HTTP servers share.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::Full;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

pub(super) type Response = http::Response<Full<Bytes>>;

/// Accepts connections for ever, and runs `serve` on each in a task of its own.
pub(super) async fn accept_all<Serving>(listener: TcpListener, serve: impl Fn(TcpStream) -> Serving)
where
    Serving: Future<Output: Send> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, _peer)) => {
                tokio::spawn(serve(stream));
            }
            // The process is most likely out of file descriptors.
            Err(_) => sleep(PAUSE_AFTER_ACCEPT_ERROR).await,
        }
    }
}

pub(super) fn response(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response
}

/// Makes a response of plain text, and ends its last line.
pub(super) fn text_response(status: StatusCode, text: &str) -> Response {
    response(status, "text/plain", format!("{text}\n"))
}
