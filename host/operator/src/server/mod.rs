//! What the operator serves over HTTP: its probes and metrics, and the validating webhook.

mod certificate;
mod endpoints;
mod webhook;

use std::time::Duration;

use bytes::Bytes;
pub(crate) use certificate::Certificate;
pub(crate) use endpoints::Endpoints;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use tokio::net::{TcpListener, TcpStream};
pub(crate) use webhook::Webhook;

/// Runs `serve` on each connection.
async fn accept<F: Future<Output: Send> + Send + 'static>(listener: TcpListener, serve: impl Fn(TcpStream) -> F) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(serve(stream)),
            // Most likely out of file descriptors.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
