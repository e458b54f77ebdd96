//! Running and stopping the Ray job that drains a cluster's proxies. `drain.py` is that job.

use std::time::Duration;

use jiff::Timestamp;
use rayprism_api::JobStatus;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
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
const MAX_JOBS: u32 = 10;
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
            Drain::Stop(deadline) => stop(client, deadline).await.ok().map(Ok),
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

/// Returns the id of the deadline's job, with Ray's record of it if there is one.
///
/// The id is the same after a restart of the operator, so the job is submitted once. A job that has been stopped, by an
/// undo that may since have been undone, has used its id up.
async fn find_job(client: &mut RayClient<'_>, deadline: Timestamp) -> Result<(String, Option<JobRecord>), Unusable> {
    let mut number = 1;
    loop {
        let id = format!("rayprism-drain-{}-{number}", deadline.as_second());
        match client.job(&id).await? {
            Some(job) if job.record.status == JobStatus::Stopped && number < MAX_JOBS => number += 1,
            job => return Ok((id, job.map(|job| job.record))),
        }
    }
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
    let (id, job) = find_job(client, deadline).await?;
    let Some(job) = job else {
        return submit(client, &id, deadline).await;
    };
    Ok(match job.status {
        JobStatus::Pending => Progress::Starting,
        JobStatus::Running => Progress::Running,
        JobStatus::Succeeded => Progress::Ended(Ok(())),
        JobStatus::Failed | JobStatus::Stopped => {
            let error = keep_end(job.message.trim(), ERROR_BYTES);
            Progress::Ended(Err(format!("the job that drains it has failed: {error}")))
        }
    })
}

async fn submit(client: &mut RayClient<'_>, id: &str, deadline: Timestamp) -> Result<Progress, Unusable> {
    let program = shlex::try_quote(PROGRAM).map_err(|error| error.to_string())?;
    let entrypoint = format!("{LAUNCH} {program} {}", deadline.as_second());
    let job = json!({"submission_id": id, "entrypoint": entrypoint});
    Ok(match client.post_job(&job).await? {
        SubmitOutcome::Rejected(cause) => Progress::Ended(Err(format!("Ray refuses the job that drains it: {cause}"))),
        _ => Progress::Starting,
    })
}

async fn stop(client: &mut RayClient<'_>, deadline: Timestamp) -> Result<(), Unusable> {
    match find_job(client, deadline).await? {
        (id, Some(job)) if !job.status.is_final() => client.stop(&id).await,
        _ => Ok(()),
    }
}
