//! What guests cost while nothing happens: the memory of loaded Python guests, and the calls and CPU of a supervisor.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayprism_api::object::Kind;
use rayprism_operator::kube::{Api, Patch, web};
use rayprism_runtime::harness::workspace_component;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::burst::MODE;
use super::policies::job_like_no_other;
use super::{Figures, figures};
use crate::contender::{self, Process};
use crate::stage::{NAMESPACE, Stage};
use crate::stand_in::{self, Ray};
use crate::{audit, lab, manifests};

/// Compiling these is the longest part of the trial.
const PYTHON_GUESTS: usize = 3;
/// Each of these jobs is a call to each Python guest.
const JOBS_FOR_PYTHON: usize = 20;
const MAX_MIB_PER_GUEST: f64 = 10.0;

const SUPERVISOR: &str = "supervisor";
const JOBS: usize = 100;
const STEADY: Duration = Duration::from_secs(30);
/// How often each job is woken in that time.
const WAKE_EVERY: Duration = Duration::from_secs(2);
const LOAD_PATIENCE: Duration = Duration::from_secs(180);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The namespaces of the operator without the supervisor, and of the one with it.
const PLAIN: &str = "team-a";
const SUPERVISED: &str = "team-b";

/// An operator that serves its metrics.
struct Operator {
    process: Process,
    metrics: SocketAddr,
}

/// Builds the scaffold's Python policy. This comes before the cluster, in which no tool can be installed.
pub fn prepare() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let script = r#"cd "$1" && "$2" policy new Bench --lang python && cd Bench && "$2" policy build"#;
    let rayprism = contender::rayprism()?;
    let paths = [folder.path(), &rayprism].map(|path| path.to_string_lossy());
    let arguments = ["python", "sh", "-c", script, "sh", &paths[0], &paths[1]];
    lab::run(lab::workspace().join("scripts/with"), &arguments)?;
    fs::copy(folder.path().join("Bench/dist/policy.wasm"), python_policy()?)?;
    Ok(())
}

fn python_policy() -> Result<PathBuf> {
    Ok(contender::rayprism()?.with_file_name("bench-python-policy.wasm"))
}

pub async fn run(stage: &Stage) -> Result<Figures> {
    let ray = stand_in::start(&stage.api).await?;
    let mut all = supervisor_costs(stage, &ray).await?;
    all.extend(python_memory(stage, &ray).await?);
    Ok(all)
}

/// One burst can cost a fifth more than the next, so two operators share one, and only one of them has the supervisor.
async fn supervisor_costs(stage: &Stage, ray: &Ray) -> Result<Figures> {
    // The supervisor must be granted this endpoint, though it never calls it.
    let hook = TcpListener::bind("127.0.0.1:0")?;
    let objects = [namespace(PLAIN), namespace(SUPERVISED), supervisor(hook.local_addr()?)];
    stage.create(&objects).await?;
    let plain = Operator::start(stage, &["--watch-namespace", PLAIN, "--policies=false"]).await?;
    let supervising = Operator::start(stage, &["--watch-namespace", SUPERVISED]).await?;
    supervising.until_loaded(SUPERVISOR).await?;

    let cpu = || anyhow::Ok([plain.process.cpu_seconds()?, supervising.process.cpu_seconds()?]);
    let before = cpu()?;
    let burst: Vec<_> = (0..2 * JOBS)
        .map(|index| job(index, [PLAIN, SUPERVISED][index % 2]))
        .collect();
    run_to_the_end(stage, ray, &burst).await?;
    let after = cpu()?;
    let [without, with] = [0, 1].map(|side| (after[side] - before[side]) / JOBS as f64);
    let calls = supervising.calls_to(SUPERVISOR).await?;
    ensure!(
        calls >= JOBS as f64,
        "{JOBS} jobs made only {calls} calls to the supervisor"
    );

    let mut all = figures([
        ("cpu_without_supervisor", without),
        ("cpu_with_supervisor", with),
        ("supervisor_calls_per_job", calls / JOBS as f64),
    ]);
    all.extend(steady_calls(stage, ray, &supervising).await?);
    Ok(all)
}

/// Counts the supervisor's calls while running jobs are reconciled for a change that is not in its view.
async fn steady_calls(stage: &Stage, ray: &Ray, operator: &Operator) -> Result<Figures> {
    ray.lock().duration = DAY;
    let indexes = 2 * JOBS..3 * JOBS;
    let jobs: Vec<_> = indexes.clone().map(|index| job(index, SUPERVISED)).collect();
    stage.create(&jobs).await?;
    stage.until("the jobs to run", |seen| seen.running() == JOBS).await?;
    audit::settled_count().await?;

    let calls_before = operator.calls_to(SUPERVISOR).await?;
    let reconciles_before = operator.job_reconciles().await?;
    let started = Instant::now();
    let mut rounds = tokio::time::interval(WAKE_EVERY);
    while started.elapsed() < STEADY {
        let patch = json!({"metadata": {"annotations": {"bench": started.elapsed().as_millis().to_string()}}});
        for index in indexes.clone() {
            let submitter = Kind::JOB.named(SUPERVISED, &manifests::job_name(index));
            stage.api.patch(&submitter, Patch::Merge, &patch).await?;
        }
        rounds.tick().await;
    }
    let calls = operator.calls_to(SUPERVISOR).await? - calls_before;
    let reconciles = operator.job_reconciles().await? - reconciles_before;

    ensure!(
        reconciles >= 5.0 * JOBS as f64,
        "the jobs were reconciled only {reconciles} times"
    );
    ensure!(
        calls == 0.0,
        "{reconciles} reconciles made {calls} calls to the supervisor"
    );
    Ok(figures([
        ("steady_supervisor_calls", calls),
        ("steady_reconciles", reconciles),
    ]))
}

/// Measures the anonymous memory that each Python policy adds to an operator which has run jobs already.
async fn python_memory(stage: &Stage, ray: &Ray) -> Result<Figures> {
    let operator = Operator::start(stage, &["--watch-namespace", NAMESPACE]).await?;
    let anonymous_mib_after_jobs = async |first: usize| {
        let jobs: Vec<_> = (first..first + JOBS_FOR_PYTHON).map(job_like_no_other).collect();
        run_to_the_end(stage, ray, &jobs).await?;
        anyhow::Ok(contender::status_kib(operator.process.id(), "RssAnon:") as f64 / 1024.0)
    };
    let before = anonymous_mib_after_jobs(3 * JOBS).await?;

    let folder = tempfile::tempdir()?;
    let component = fs::read(python_policy()?)?;
    let names: Vec<_> = (0..PYTHON_GUESTS).map(|index| format!("python-{index}")).collect();
    for name in &names {
        let file = folder.path().join(name);
        fs::write(&file, with_custom_section(&component, name))?;
        let spec = json!({"source": {"file": file}, "config": {"forbiddenNames": ["debug"]}});
        stage.create(&[policy(name, spec)]).await?;
    }
    for name in &names {
        operator.until_loaded(name).await?;
    }
    let after = anonymous_mib_after_jobs(4 * JOBS).await?;

    for name in &names {
        let calls = operator.calls_to(name).await?;
        ensure!(calls >= JOBS_FOR_PYTHON as f64, "{name} was called only {calls} times");
    }
    let per_guest = (after - before) / PYTHON_GUESTS as f64;
    ensure!(
        per_guest < MAX_MIB_PER_GUEST,
        "each Python guest holds {per_guest:.1} MiB"
    );
    Ok(figures([
        ("python_anon_before", before),
        ("python_anon_after", after),
        ("python_anon_per_guest", per_guest),
    ]))
}

/// Runs one-second jobs, and returns once they are Complete and the operators have stopped writing.
async fn run_to_the_end(stage: &Stage, ray: &Ray, jobs: &[Value]) -> Result<()> {
    ray.lock().duration = Duration::from_secs(1);
    let expected = stage.seen.lock().complete() + jobs.len();
    stage.create(jobs).await?;
    stage
        .until("the jobs to be Complete", |seen| seen.complete() == expected)
        .await?;
    audit::settled_count().await?;
    Ok(())
}

/// Gives a component another digest. The name must be short, so that each length fits in one byte.
fn with_custom_section(component: &[u8], name: &str) -> Vec<u8> {
    const CUSTOM_SECTION: u8 = 0;
    let length = name.len() as u8;
    [component, &[CUSTOM_SECTION, length + 1, length], name.as_bytes()].concat()
}

fn job(index: usize, namespace: &str) -> Value {
    let mut job = manifests::job(&manifests::job_name(index), MODE, manifests::WORKERS);
    job["metadata"]["namespace"] = json!(namespace);
    job
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn policy(name: &str, spec: Value) -> Value {
    let Kind { api_version, kind } = Kind::RAY_POLICY;
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Returns a supervisor that reads the Pods, needs nothing from Ray, and does nothing.
fn supervisor(hook: SocketAddr) -> Value {
    let spec = json!({
        "source": {"file": workspace_component("rogue-supervisor")},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SUPERVISED}},
        "config": {"actions": {"activitySeconds": 0}},
        "readableKinds": [Kind::CONFIG_MAP],
        "allowedKinds": [Kind::CONFIG_MAP, Kind::JOB],
        "endpoints": [{"name": "hook", "url": format!("http://{hook}")}],
    });
    policy(SUPERVISOR, spec)
}

impl Operator {
    async fn start(stage: &Stage, flags: &[&str]) -> Result<Self> {
        let metrics = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let address = metrics.to_string();
        let flags = [flags, &["--metrics-addr", &address]].concat();
        let process = stage.start_operator_with(&flags).await?;
        Ok(Self { process, metrics })
    }

    async fn until_loaded(&self, policy: &str) -> Result<()> {
        let started = Instant::now();
        while self.sum("rayprism_policy_ready", "name", policy).await? == 0.0 {
            if started.elapsed() > LOAD_PATIENCE {
                let policies = lab::run("kubectl", &["get", "raypolicies", "-o", "wide"])?;
                anyhow::bail!("{policy} did not load: {}", String::from_utf8_lossy(&policies));
            }
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    async fn calls_to(&self, policy: &str) -> Result<f64> {
        self.sum("rayprism_policy_calls_total", "name", policy).await
    }

    async fn job_reconciles(&self) -> Result<f64> {
        self.sum("rayprism_reconciles_total", "kind", "RayJob").await
    }

    /// Adds up the series of a metric in which a label has that value.
    async fn sum(&self, metric: &str, label: &str, value: &str) -> Result<f64> {
        let request = web::client().build()?.get(format!("http://{}/metrics", self.metrics));
        let text = request.send().await?.error_for_status()?.text().await?;
        let start = format!("{metric}{{");
        let selector = format!("{label}={value:?}");
        let mut sum = 0.0;
        for series in text
            .lines()
            .filter(|line| line.starts_with(&start) && line.contains(&selector))
        {
            let (_, figure) = series.rsplit_once(' ').context("a series has no value")?;
            sum += figure.parse::<f64>()?;
        }
        Ok(sum)
    }
}
