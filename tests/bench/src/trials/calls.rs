//! The MLflow example reports each job to a real MLflow, while operators are killed and the way there fails.

mod mlflow;
mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayprism_api::job::RayJobStatus;
use rayprism_api::object::{Kind, Object};
use rayprism_api::supervision::{RecordedCall, SupervisionRecord};
use rayprism_operator::kube::Api;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use self::mlflow::Mlflow;
use self::proxy::{Arrival, Proxy, Treatment};
use super::{Figures, figures};
use crate::stage::{NAMESPACE, Stage};
use crate::stand_in::{self, FAILING, Ray};
use crate::{contender, lab, manifests};

const JOBS: usize = 100;
/// Jobs arrive in waves, and the operator is killed after each.
const WAVE: usize = 10;
const POLICY: &str = "mlflow";
/// The keys of the example's first calls for a job that runs to its end. More follow if its run has duplicates.
const FIRST_CALLS: [&str; 3] = ["create", "end", "search-0"];
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn run(stage: &Stage) -> Result<Figures> {
    let folder = stage.folder().to_owned();
    let building = spawn_blocking(move || build_example(&folder));
    let mlflow = Mlflow::start(stage.folder()).await?;
    let proxy = Proxy::start(&mlflow.url).await?;
    install(stage, &building.await??, &proxy.url).await?;
    let ray = stand_in::start(&stage.api).await?;
    ray.lock().duration = Duration::from_secs(2);

    let started = Instant::now();
    let jobs = Vec::from_iter((0..JOBS).map(job));
    for (round, wave) in jobs.chunks(WAVE).enumerate() {
        proxy.treat_with(treatments(round));
        let _killed_on_drop = stage.start_operator().await?;
        let earlier = proxy.arrivals().len();
        stage.create(wave).await?;
        until(stage, "a call", async || Ok(proxy.arrivals().len() > earlier)).await?;
        sleep(Duration::from_millis(fastrand::u64(0..2500))).await;
    }
    let _operator = stage.start_operator().await?;
    until(stage, "every call's answer", async || {
        let jobs = stage.list(Kind::RAY_JOB).await?;
        let is_reported = |job| has_no_duplicate_left(job) && run_id(job).is_some();
        Ok(jobs.iter().all(is_reported))
    })
    .await?;
    let seconds = started.elapsed().as_secs_f64();

    let jobs = stage.list(Kind::RAY_JOB).await?;
    ensure!(jobs.len() == JOBS, "there are {} jobs", jobs.len());
    let arrivals = proxy.arrivals();
    check_arrivals(&jobs, &arrivals)?;
    let runs = mlflow.runs().await?;
    ensure!(runs.len() == JOBS, "MLflow is left with {} runs", runs.len());
    let calls = jobs.iter().flat_map(recorded_calls);
    let duplicates = calls.filter(|call| call.key.starts_with("delete-")).count();
    for job in &jobs {
        let has_failed = job.metadata.name.ends_with(FAILING);
        check_run(job, &runs, if has_failed { "FAILED" } else { "FINISHED" })?;
    }

    check_deletion_ends_the_run(stage, &ray, &mlflow).await?;
    check_redirect_is_not_followed(stage, &proxy).await?;
    Ok(figures([
        ("calls_seconds", seconds),
        ("calls_requests", arrivals.len() as f64),
        // MLflow ignores the key, so it makes another run when the answer to `create` was lost.
        ("calls_deleted_duplicates", duplicates as f64),
    ]))
}

fn job(index: usize) -> Value {
    let name = manifests::job_name(index) + if index % 10 == 3 { FAILING } else { "" };
    manifests::job(&name, "HTTPMode", 0)
}

fn treatments(round: usize) -> &'static [Treatment] {
    use Treatment::{Drop, Forward, LoseAnswer, Refuse};
    match round {
        2 | 3 | 6 | 7 => &[Refuse, Forward, Drop, Forward, LoseAnswer],
        4 | 5 => &[Refuse, Drop],
        _ => &[Forward],
    }
}

/// Builds the example as its reader would, and returns the component.
fn build_example(folder: &Path) -> Result<PathBuf> {
    let project = folder.join("Example");
    rayprism(folder, folder, &["policy", "new", "Example", "--lang", "python"])?;
    let source = lab::workspace().join("guests/python/examples/mlflow/app.py");
    std::fs::copy(source, project.join("app.py"))?;
    rayprism(folder, &project, &["policy", "build"])?;
    Ok(project.join("dist/policy.wasm"))
}

async fn install(stage: &Stage, component: &Path, url: &str) -> Result<()> {
    let _operator = stage.start_operator().await?;
    let arguments = [
        "policy",
        "install",
        &component.to_string_lossy(),
        &format!("--name={POLICY}"),
        &format!("--endpoint=mlflow={url}"),
        &format!("--operator-namespace={NAMESPACE}"),
    ];
    rayprism(stage.folder(), stage.folder(), &arguments)
}

/// Runs a command in `folder`. With the operator's `cache`, the guest is compiled only once.
fn rayprism(cache: &Path, folder: &Path, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new(contender::rayprism()?);
    command.args(arguments).current_dir(folder).env("RAYPRISM_CACHE", cache);
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Each call has reached MLflow, each key has stood for one request, and no request has come under any other key.
fn check_arrivals(jobs: &[Object], arrivals: &[Arrival]) -> Result<()> {
    let mut by_key = BTreeMap::<&str, Vec<&Arrival>>::new();
    for arrival in arrivals {
        by_key.entry(&arrival.key).or_default().push(arrival);
    }
    for job in jobs {
        let calls = Vec::from_iter(recorded_calls(job).into_iter().map(|call| call.key));
        ensure!(
            calls.starts_with(&FIRST_CALLS.map(String::from)),
            "{} has the calls {calls:?}",
            job.metadata.name
        );
        for call in &calls {
            let subject = format!("the call {call} of {}", job.metadata.name);
            let key = format!("{}/{POLICY}/{call}", job.metadata.uid);
            let tries = by_key.remove(key.as_str()).unwrap_or_default();
            let has_arrived = tries.iter().any(|arrival| arrival.treatment == Treatment::Forward);
            ensure!(has_arrived, "{subject} never reached MLflow: {tries:#?}");
            let requests = BTreeSet::from_iter(tries.iter().map(|arrival| &arrival.request));
            ensure!(
                requests.len() == 1,
                "{subject} changed between its tries: {requests:#?}"
            );
            let status = answer_status(job, call);
            ensure!(status == Some(200), "{subject} has the answer {status:?}");
        }
    }
    ensure!(by_key.is_empty(), "requests came under other keys: {by_key:#?}");

    for failure in [Treatment::Refuse, Treatment::Drop, Treatment::LoseAnswer] {
        let has_happened = arrivals.iter().any(|arrival| arrival.treatment == failure);
        ensure!(has_happened, "no request met with {failure:?}");
    }
    Ok(())
}

/// The job's output names a run that is the job's own, and has that status.
fn check_run(job: &Object, runs: &[Value], status: &str) -> Result<()> {
    let name = &job.metadata.name;
    let id = run_id(job).with_context(|| format!("{name} has no run in its outputs"))?;
    let run = runs.iter().find(|run| run["info"]["run_id"] == id);
    let run = run.with_context(|| format!("MLflow lacks the run {id} of {name}"))?;
    let tag = json!({"key": "rayprism.uid", "value": job.metadata.uid});
    let has_tag = run["data"]["tags"].as_array().is_some_and(|tags| tags.contains(&tag));
    let info = &run["info"];
    ensure!(
        has_tag && info["run_name"] == *name,
        "{name} has another's run: {run:#}"
    );
    ensure!(info["status"] == status, "the run of {name} is not {status}: {run:#}");
    Ok(())
}

async fn check_deletion_ends_the_run(stage: &Stage, ray: &Ray, mlflow: &Mlflow) -> Result<()> {
    ray.lock().duration = Duration::from_secs(3600);
    stage.create(&[manifests::job("deleted", "HTTPMode", 0)]).await?;
    until(stage, "the job to run", async || {
        let is_running = stage.seen.lock().running() == 1;
        Ok(is_running && run_id(&read_job(stage, "deleted").await?).is_some())
    })
    .await?;
    let job = read_job(stage, "deleted").await?;
    stage.api.delete(&job.reference(), &job.metadata.uid, false).await?;
    let has_gone = async || Ok(!stage.seen.lock().jobs.contains_key("deleted"));
    until(stage, "the job to go", has_gone).await?;
    check_run(&job, &mlflow.runs().await?, "KILLED")
}

/// A redirect is the call's answer, and the address that it names hears nothing.
async fn check_redirect_is_not_followed(stage: &Stage, proxy: &Proxy) -> Result<()> {
    let elsewhere = TcpListener::bind("127.0.0.1:0")?;
    elsewhere.set_nonblocking(true)?;
    proxy.treat_with(&[Treatment::RedirectTo(elsewhere.local_addr()?)]);
    stage.create(&[manifests::job("redirected", "HTTPMode", 0)]).await?;
    until(stage, "the redirect", async || {
        let status = answer_status(&read_job(stage, "redirected").await?, "create");
        let is_unvisited = elsewhere
            .accept()
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        ensure!(is_unvisited, "the redirect was followed");
        Ok(status == Some(307))
    })
    .await
}

async fn read_job(stage: &Stage, name: &str) -> Result<Object> {
    let job = stage.api.get(&Kind::RAY_JOB.named(NAMESPACE, name)).await?;
    Ok(Object::parse(Kind::RAY_JOB, job.text())?)
}

fn run_id(job: &Object) -> Option<String> {
    let mut status: RayJobStatus = job.field("status");
    status.outputs.remove("mlflowRunId")
}

/// Returns the HTTP status of the answer that the job's record has for that call.
fn answer_status(job: &Object, key: &str) -> Option<u16> {
    let call = recorded_calls(job).into_iter().find(|call| call.key == key)?;
    Some(call.answer?.status)
}

/// Returns whether the job's last call was a search that found no other run.
fn has_no_duplicate_left(job: &Object) -> bool {
    let Some(RecordedCall { key, answer, .. }) = recorded_calls(job).pop() else {
        return false;
    };
    key.starts_with("search-") && answer.is_some_and(|answer| !answer.body.contains("run_id"))
}

/// Returns the example's calls in the job's record, oldest first.
fn recorded_calls(job: &Object) -> Vec<RecordedCall> {
    let mut record = SupervisionRecord::unverified(&job.metadata).unwrap_or_default();
    record.guests.remove(POLICY).unwrap_or_default().calls
}

async fn until(stage: &Stage, what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds().await? {
        ensure!(
            started.elapsed() < PATIENCE,
            "gave up waiting for {what}; the operator's log ends:\n{}",
            stage.end_of_log()
        );
        sleep(Duration::from_millis(300)).await;
    }
    Ok(())
}
