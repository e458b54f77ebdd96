//! `rayprism explain`

mod advice;
mod cluster;
mod cron_job;
mod job;
mod pool;
mod service;

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::policy::Mutation;
use rayprism_api::{Kind, Meta, Pod};
use rayprism_core::diagnosis::pod_cause;
use rayprism_core::{Cause, CauseKind};
use serde::Serialize;

use crate::live::{Connection, Live};
use crate::outcome;
use crate::output::{print, table};

/// Say why a workload is where it is, what it waits for, and what to do about it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism explain my-job -n team-a --watch --exit-status\n  rayprism explain raycluster/shared --context staging"
)]
pub struct Args {
    /// A RayJob's name; or, as kubectl takes them, rayjob/NAME, raycluster/NAME, rayservice/NAME, raycronjob/NAME or rayclusterpool NAME
    #[arg(value_name = "[KIND/]NAME", required = true, num_args = 1..=2)]
    subject: Vec<String>,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Explain again after each change, until the job is over
    #[arg(short, long)]
    watch: bool,
    /// Exit with 1 unless the job succeeds. A job that is refused counts as over
    #[arg(long, requires = "watch")]
    exit_status: bool,
    /// One line of JSON for each explanation
    #[arg(short, long, value_parser = ["text", "json"], default_value = "text")]
    output: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let result = explain(&args).await;
    if args.exit_status {
        result.map_err(outcome::fail_on_broken_pipe)
    } else {
        result
    }
}

async fn explain(args: &Args) -> Result<()> {
    let subject = args.subject.join("/");
    let (kind, name) = parse_subject(&subject)?;
    let client = args.connection.client()?;
    let namespace = args.namespace.clone().unwrap_or_else(|| client.namespace().to_owned());
    let (live, mut last) = (Live::open(client.clone(), Some(&namespace)).await?, String::new());
    let is_cluster = live.job(&namespace, name).is_err() && live.cluster(&namespace, name).is_ok();
    let kind = kind.unwrap_or(if is_cluster { Kind::RAY_CLUSTER } else { Kind::RAY_JOB });
    ensure!(
        !args.exit_status || kind == Kind::RAY_JOB,
        "--exit-status is for a RayJob; a {} never ends",
        kind.kind
    );
    let absent = || format!("there is no {} {name} in the namespace {namespace}", kind.kind);
    loop {
        let mut ended_job = None;
        let text = if kind == Kind::RAY_CLUSTER_POOL {
            let pool = live
                .pools()
                .await?
                .into_iter()
                .find(|it| it.metadata.name == name)
                .with_context(absent)?;
            args.format(&live.with_world(|world| pool::explain(&pool, world)).await?)?
        } else if kind == Kind::RAY_SERVICE {
            let service = live
                .services()
                .await?
                .into_iter()
                .find(|it| it.metadata.name == name)
                .with_context(absent)?;
            args.format(&live.with_world(|world| service::explain(&service, world)).await?)?
        } else if kind == Kind::RAY_CRON_JOB {
            let cron_job = live
                .cron_jobs()
                .await?
                .into_iter()
                .find(|it| it.metadata.name == name)
                .with_context(absent)?;
            args.format(&live.with_world(|world| cron_job::explain(&cron_job, world)).await?)?
        } else if kind == Kind::RAY_CLUSTER {
            let cluster = live.cluster(&namespace, name)?;
            args.format(&live.with_world(|world| cluster::explain(&cluster, world)).await?)?
        } else {
            let job = live.job(&namespace, name)?;
            let explanation = live.with_world(|world| job::explain(&job, world)).await?;
            // A person can correct a job that is refused, but a script would wait for ever.
            if job.status.phase.is_final() || (args.exit_status && outcome::is_over(&job)) {
                ended_job = Some(job.clone());
            }
            args.format(&explanation.with_log(&live, &client, &job).await)?
        };
        if text != last {
            print(&text)?;
        }
        match ended_job {
            Some(job) if args.exit_status => return outcome::require_success(&job),
            None if args.watch => last = text,
            _ => return Ok(()),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

pub fn parse_subject(subject: &str) -> Result<(Option<Kind>, &str)> {
    let Some((kind, name)) = subject.split_once('/') else {
        return Ok((None, subject));
    };
    match kind
        .to_lowercase()
        .trim_end_matches(".rayprism.dev")
        .trim_end_matches(".ray.io")
        .trim_end_matches(".v1")
    {
        "rayjob" | "rayjobs" => Ok((Some(Kind::RAY_JOB), name)),
        "raycluster" | "rayclusters" => Ok((Some(Kind::RAY_CLUSTER), name)),
        "rayservice" | "rayservices" => Ok((Some(Kind::RAY_SERVICE), name)),
        "raycronjob" | "raycronjobs" => Ok((Some(Kind::RAY_CRON_JOB), name)),
        "rayclusterpool" | "rayclusterpools" => Ok((Some(Kind::RAY_CLUSTER_POOL), name)),
        _ => bail!(
            "{kind} is neither rayjob nor raycluster, rayservice, raycronjob or rayclusterpool; a namespace goes after -n"
        ),
    }
}

impl Args {
    fn format(&self, explanation: &(impl Serialize + Display)) -> Result<String> {
        Ok(if self.output == "json" {
            serde_json::to_string(explanation)?
        } else {
            explanation.to_string()
        })
    }
}

/// What the explanations of all kinds end with.
#[derive(Serialize)]
struct Diagnosis {
    objects: Vec<Part>,
    /// What policies have changed.
    mutations: Vec<Mutation>,
    /// Why its policies would refuse it, if it runs all the same.
    violation: Option<String>,
    /// What it waits for, or how it ended.
    situation: String,
    advice: Option<String>,
}

#[derive(Serialize)]
struct Part {
    kind: String,
    name: String,
    state: String,
}

impl Part {
    fn new(kind: &Kind, object: &Meta, state: String) -> Self {
        Self {
            kind: kind.kind.to_string(),
            name: object.name.clone(),
            state,
        }
    }

    fn of_pod(pod: &Pod) -> Self {
        let state = match pod_cause(pod) {
            _ if pod.metadata.is_deleting() => "Terminating".to_owned(),
            Some(cause) => cause.message,
            None if pod.is_ready() => "Ready".to_owned(),
            None => pod.status.phase.clone(),
        };
        Self::new(&Kind::POD, &pod.metadata, state)
    }
}

fn being_deleted(object: &Meta) -> Cause {
    let finalizers = object.finalizers.join(", ");
    CauseKind::HeldByFinalizers.because(format!("It is being deleted, and has the finalizers {finalizers}"))
}

/// Returns a situation in which nothing is wrong, or nothing that has a kind of its own.
fn plain(message: &str) -> Cause {
    CauseKind::Unknown.because(message)
}

fn section<const N: usize>(f: &mut Formatter, title: &str, rows: impl Iterator<Item = [String; N]>) -> fmt::Result {
    let indented = |row: [String; N]| {
        [String::new()]
            .into_iter()
            .chain(row.map(|it| it.replace('\n', " ")))
            .collect()
    };
    match Vec::from_iter(rows.map(indented)) {
        rows if rows.is_empty() => Ok(()),
        rows => write!(f, "\n{title}\n{}", table(&rows)),
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        section(
            f,
            "Objects",
            self.objects
                .iter()
                .map(|it| [it.kind.clone(), it.name.clone(), it.state.clone()]),
        )?;
        section(
            f,
            "Policies",
            self.mutations
                .iter()
                .map(Mutation::to_string)
                .chain(self.violation.clone())
                .map(|line| [line]),
        )?;
        writeln!(f, "\nNow\n  {}", self.situation.replace('\n', "\n  "))?;
        self.advice
            .iter()
            .try_for_each(|advice| writeln!(f, "\nWhat to do\n  {advice}"))
    }
}
