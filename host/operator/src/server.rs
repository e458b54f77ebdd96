//! The HTTP endpoints: `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::Operator;
use crate::operator::Context;

const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);

/// Serves all three on `listener`, in the background.
pub fn serve(operator: &Operator, listener: TcpListener) {
    let context = operator.context.clone();
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let context = context.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(&context, request.uri().path())))
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(tokio::time::timeout(CONNECTION_DEADLINE, connection));
        }
    });
}

fn answer(context: &Context, path: &str) -> Response<Full<Bytes>> {
    let plain = |status, text: &str| (status, "text/plain", format!("{text}\n"));
    let (status, content_type, body) = match path {
        "/metrics" => (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", crate::metrics::render(context)),
        "/readyz" if !context.is_synced.load(Ordering::Relaxed) => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "the caches are not synced")
        }
        "/readyz" | "/healthz" => plain(StatusCode::OK, "ok"),
        _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
