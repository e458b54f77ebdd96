//! Running and stopping the Ray job that drains a cluster's proxies. `drain.py` is that job.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use rayprism_api::JobStatus;
use rayprism_api::guest::SubmitOutcome;
use rayprism_api::text::keep_end;
use rayprism_core::service::{Drain, ServeTask};
use serde_json::json;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, timeout};

use crate::kube::Unusable;
use crate::ray::client::RayClient;

const PROGRAM: &str = include_str!("drain.py");
/// The script that runs the program, with whichever of `python` and `python3` the image has.
const LAUNCH: &str = r#"exec "$(command -v python || command -v python3)" -c"#;
const PAUSE: Duration = Duration::from_secs(1);
/// A drain is given up once its job has not been seen to run for this long, so that a dead cluster is not kept.
const PATIENCE: Duration = Duration::from_secs(60);
const ERROR_BYTES: usize = 500;

enum Progress {
    Starting,
    Running,
    Ended(Result<(), String>),
}

/// Carries an order out, and returns how it has ended, or `None` if the task has another order first.
///
/// A call to Ray is never abandoned for a new order, or a submission could arrive after the stop that is meant for it.
pub(super) async fn carry_out(
    client: &mut RayClient<'_>,
    order: Drain,
    tasks: &mut Receiver<ServeTask>,
) -> Option<Result<(), String>> {
    let mut last_seen_running = Instant::now();
    loop {
        let ended = match order {
            Drain::Run(deadline) => run(client, deadline, &mut last_seen_running).await,
            // A stop is never given up, since the cluster must get no requests while its job may run.
            Drain::Stop(deadline) => stop(client, &job_id(deadline)).await.ok().map(Ok),
        };
        if ended.is_some() {
            return ended;
        }
        if timeout(PAUSE, wait_for_other_order(tasks, Some(order))).await.is_ok() {
            return None;
        }
    }
}

pub(super) async fn wait_for_other_order(tasks: &mut Receiver<ServeTask>, order: Option<Drain>) {
    let is_closed = tasks.wait_for(|task| task.drain != order).await.is_err();
    // The service has stopped following this head, and is about to abort the loop.
    if is_closed {
        std::future::pending::<()>().await;
    }
}

/// The id is the same after a restart of the operator, so the job is submitted once.
fn job_id(deadline: Timestamp) -> String {
    format!("rayprism-drain-{}", deadline.as_second())
}

/// Takes one step of a drain, and returns the result once it has ended or is given up.
async fn run(
    client: &mut RayClient<'_>,
    deadline: Timestamp,
    last_seen_running: &mut Instant,
) -> Option<Result<(), String>> {
    let cause = match keep_running(client, deadline).await {
        Ok(Progress::Ended(result)) => return Some(result),
        Ok(Progress::Running) => {
            *last_seen_running = Instant::now();
            return None;
        }
        Ok(Progress::Starting) => "the job that drains it does not start".to_owned(),
        Err(Unusable(cause)) => format!("its dashboard is unavailable: {cause}"),
    };
    // Until the deadline, the cluster is kept in any case.
    let is_past_deadline = client.dashboards.clock.now() >= deadline;
    (is_past_deadline && last_seen_running.elapsed() >= PATIENCE).then_some(Err(cause))
}

/// Asks how the job is, and submits it if Ray does not have it.
async fn keep_running(client: &mut RayClient<'_>, deadline: Timestamp) -> Result<Progress, Unusable> {
    let id = job_id(deadline);
    let Some(job) = client.job(&id).await? else {
        return submit(client, &id, deadline).await;
    };
    Ok(match job.record.status {
        JobStatus::Pending => Progress::Starting,
        JobStatus::Running => Progress::Running,
        JobStatus::Succeeded => Progress::Ended(Ok(())),
        JobStatus::Failed => {
            let error = keep_end(job.record.message.trim(), ERROR_BYTES);
            Progress::Ended(Err(format!("the job that drains it has failed: {error}")))
        }
        // An undo has stopped the job, and has been undone in turn. Ray frees the id once the record is deleted.
        JobStatus::Stopped => {
            client.call(Method::DELETE, &format!("/api/jobs/{id}"), "").await?;
            Progress::Starting
        }
    })
}

async fn submit(client: &mut RayClient<'_>, id: &str, deadline: Timestamp) -> Result<Progress, Unusable> {
    // The job gets a duration, since the node's clock may differ from ours.
    let seconds = deadline.duration_since(client.dashboards.clock.now()).as_secs_f64();
    let program = shlex::try_quote(PROGRAM).map_err(|error| error.to_string())?;
    let entrypoint = format!("{LAUNCH} {program} {:.3}", seconds.max(0.0));
    let job = json!({"submission_id": id, "entrypoint": entrypoint});
    Ok(match client.post_job(&job).await? {
        SubmitOutcome::Rejected(cause) => Progress::Ended(Err(format!("Ray refuses the job that drains it: {cause}"))),
        _ => Progress::Starting,
    })
}

async fn stop(client: &mut RayClient<'_>, id: &str) -> Result<(), Unusable> {
    match client.job(id).await? {
        Some(job) if !job.record.status.is_final() => client.stop(id).await,
        _ => Ok(()),
    }
}
