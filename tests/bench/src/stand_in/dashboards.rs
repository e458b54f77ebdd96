//! Ray's Jobs API, for every head at once. It answers as Ray 2.55 does, and is as strict as Ray 2.9.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::Instant;

use super::ray::{Ray, Run, State};
use crate::manifests::RAY_VERSION;

/// What Ray's web server says of an exception that nothing caught.
const UNCAUGHT: &str = "500 Internal Server Error\n\nServer got itself in trouble";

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
    let address = parts
        .headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let answer = answer(&mut ray.lock(), address, &parts, &body);
    let Some((status, text)) = answer else {
        return std::future::pending().await;
    };
    let media_type = if status == StatusCode::OK {
        "application/json"
    } else {
        "text/plain"
    };
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    Ok(response)
}

/// `None` if the dashboard hangs, or has gone.
fn answer(ray: &mut State, address: &str, request: &Parts, body: &[u8]) -> Option<(StatusCode, String)> {
    let cluster = ray.cluster_at(address)?;
    let head = ray.heads.get_mut(&cluster).filter(|head| !head.hangs)?;
    // Old versions look for a browser's name in it, and assume that it is there.
    if !request.headers.contains_key(header::USER_AGENT) {
        return Some((StatusCode::INTERNAL_SERVER_ERROR, UNCAUGHT.to_owned()));
    }
    // Any token will do, since what costs the operator something is to read it.
    if head.wants_token && !request.headers.contains_key("x-ray-authorization") {
        return Some((StatusCode::UNAUTHORIZED, "A token is missing".to_owned()));
    }
    let steps: Vec<_> = request.uri.path().split('/').skip(1).collect();
    let unknown = |id| (StatusCode::NOT_FOUND, format!("Job {id} does not exist"));
    let found = match (request.method.as_str(), &steps[..]) {
        ("GET", ["api", "version"]) => {
            let commit = "0".repeat(40);
            Ok(json!({"version": "4", "ray_version": RAY_VERSION, "ray_commit": commit, "session_name": head.session}))
        }
        ("POST", ["api", "jobs", ""]) => submit(ray, &cluster, body),
        ("GET", ["api", "jobs", ""]) => Ok(head.runs.iter().map(|(id, run)| record(id, run)).collect()),
        ("GET", ["api", "jobs", id]) => head.runs.get(*id).map(|run| record(id, run)).ok_or_else(|| unknown(id)),
        ("POST", ["api", "jobs", id, "stop"]) => head.runs.get_mut(*id).map(stop).ok_or_else(|| unknown(id)),
        // The scripts print nothing.
        ("GET", ["api", "v0", "logs", "file"]) => return Some((StatusCode::OK, String::new())),
        _ => Err((StatusCode::NOT_FOUND, "404: Not Found".to_owned())),
    };
    Some(found.map_or_else(|error| error, |found| (StatusCode::OK, found.to_string())))
}

fn submit(ray: &mut State, cluster: &str, body: &[u8]) -> Result<Value, (StatusCode, String)> {
    let request = serde_json::from_slice::<Value>(body).ok().filter(Value::is_object);
    let request = request.ok_or((StatusCode::INTERNAL_SERVER_ERROR, UNCAUGHT.to_owned()))?;
    if !request["entrypoint"].is_string() {
        return Err((
            StatusCode::BAD_REQUEST,
            traceback("TypeError: entrypoint must be a string"),
        ));
    }
    let id = request["submission_id"]
        .as_str()
        .map_or_else(|| format!("raysubmit_{}", fastrand::u64(..)), String::from);
    if ray.submit(cluster, &id, request).is_none() {
        // The dashboard quotes its job agent's whole answer, and so ends on a line with only a full stop.
        let cause =
            format!("ValueError: Job with submission_id {id} already exists. Please use a different submission_id.");
        let quoted = format!(
            "RuntimeError: Request failed with status code 400: {}.",
            traceback(&cause)
        );
        return Err((StatusCode::INTERNAL_SERVER_ERROR, traceback(&quoted)));
    }
    Ok(json!({"job_id": id, "submission_id": id}))
}

fn traceback(exception: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"job_head.py\", line 1, in submit_job\n{exception}\n")
}

fn stop(run: &mut Run) -> Value {
    let runs = Instant::now() < run.ends;
    if runs {
        (run.ends, run.result) = (Instant::now(), "STOPPED");
    }
    json!({"stopped": runs})
}

fn record(id: &str, run: &Run) -> Value {
    let ended = Instant::now()
        .checked_duration_since(run.ends)
        .map(|ago| Timestamp::now() - ago);
    let status = ended.map_or("RUNNING", |_| run.result);
    let (message, exit_code) = match status {
        "RUNNING" => ("Job is currently running.", None),
        "STOPPED" => ("Job was intentionally stopped.", None),
        "SUCCEEDED" => ("Job finished successfully.", Some(0)),
        _ => (
            "Job entrypoint command failed with exit code 1. No logs available.",
            Some(1),
        ),
    };
    json!({
        "type": "SUBMISSION",
        "job_id": null,
        "submission_id": id,
        "driver_info": null,
        "status": status,
        "entrypoint": run.request["entrypoint"].as_str().unwrap_or_default(),
        "message": message,
        "error_type": (status == "FAILED").then_some("JOB_ENTRYPOINT_COMMAND_ERROR"),
        "start_time": run.started.as_millisecond(),
        // In whole seconds, so that two answers agree.
        "end_time": ended.map(|time| time.as_second() * 1000),
        "metadata": run.request["metadata"],
        "runtime_env": run.request["runtime_env"],
        "driver_agent_http_address": "http://127.0.0.1:52365",
        "driver_node_id": "0".repeat(56),
        "driver_exit_code": exit_code,
    })
}
