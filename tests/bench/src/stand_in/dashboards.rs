//! Ray's Jobs API, for every head at once.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::Instant;

use super::ray::{Ray, Run, State};

/// On every address of the lab's network namespace.
pub fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind("0.0.0.0:8265".parse()?)?;
    Ok(socket.listen(4096)?)
}

pub async fn serve(listener: TcpListener, ray: Arc<Ray>) {
    while let Ok((stream, _)) = listener.accept().await {
        let ray = ray.clone();
        let service = service_fn(move |request| respond(ray.clone(), request));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(ray: Arc<Ray>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (parts, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let address = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let answer = answer(&mut ray.lock(), address, parts.uri.path(), &body);
    let Some((status, text)) = answer else { return std::future::pending().await };
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    Ok(response)
}

/// `None` if the dashboard hangs, or has gone.
fn answer(ray: &mut State, address: &str, path: &str, body: &[u8]) -> Option<(StatusCode, String)> {
    let cluster = ray.cluster_at(address)?;
    let head = ray.heads.get_mut(&cluster).filter(|head| !head.hangs)?;
    let id = path.trim_start_matches("/api/jobs/").trim_end_matches("/stop");
    let found = match (path, head.runs.get_mut(id)) {
        ("/api/version", _) => json!({"version": "4", "session_name": head.session}),
        ("/api/jobs/", _) => {
            let id = serde_json::from_slice::<Value>(body).ok()?["submission_id"].take();
            if ray.submit(&cluster, id.as_str()?).is_none() {
                return Some((StatusCode::INTERNAL_SERVER_ERROR, format!("ValueError: job {id} already exists")));
            }
            json!({"job_id": id, "submission_id": id})
        }
        (_, None) => return Some((StatusCode::NOT_FOUND, format!("Job {id} does not exist"))),
        (_, Some(run)) if path.ends_with("/stop") => {
            let runs = Instant::now() < run.ends;
            runs.then(|| *run = Run { ends: Instant::now(), result: "STOPPED", ..*run });
            json!({"stopped": runs})
        }
        (_, Some(run)) => record(id, run),
    };
    Some((StatusCode::OK, found.to_string()))
}

fn record(id: &str, run: &Run) -> Value {
    let ended = Instant::now().checked_duration_since(run.ends).map(|ago| Timestamp::now() - ago);
    let status = ended.map_or("RUNNING", |_| run.result);
    json!({
        "submission_id": id,
        "status": status,
        "message": format!("The job is {status}."),
        "start_time": run.started.as_millisecond(),
        // In whole seconds, so that two answers agree.
        "end_time": ended.map(|time| time.as_second() * 1000),
    })
}
