//! Defines the flags of `rayprism explain`, finds the workload, and prints its explanation once or after each change.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayprism_api::{Kind, ObjectRef, RayJob};
use rayprism_operator::kube::Client;
use serde::Serialize;

use super::{cluster, cron_job, job, pool, service};
use crate::live::{Connection, Live};
use crate::outcome;
use crate::output::print;
use crate::subject::Subject;

/// `--watch` looks at the cache this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  rayprism explain my-job -n team-a --watch --exit-status
  rayprism explain raycluster/shared --context staging";

/// Say why a workload is where it is, what it waits for, and what to do about it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A RayJob's name; or, as kubectl takes them, rayjob/NAME, raycluster/NAME, rayservice/NAME, raycronjob/NAME or
    /// rayclusterpool NAME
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

/// Prints the explanation. With `--watch` it prints each new one too, until the job has ended, and for ever for any
/// other kind. With `--exit-status` it then fails unless the job has succeeded.
async fn explain(args: &Args) -> Result<()> {
    let explainer = Explainer::open(args).await?;
    let mut last_text = String::new();
    loop {
        let Explained { text, ended_job } = explainer.explain().await?;
        if text != last_text {
            print(&text)?;
        }
        match ended_job {
            Some(job) if args.exit_status => return outcome::require_success(&job),
            None if args.watch => last_text = text,
            _ => return Ok(()),
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

/// Explains one workload, as often as it is asked.
struct Explainer<'a> {
    args: &'a Args,
    client: Client,
    live: Live,
    target: ObjectRef,
}

/// A workload's explanation at one moment.
struct Explained {
    text: String,
    /// This is set if the workload is a job that there is no point in watching any longer.
    ended_job: Option<Arc<RayJob>>,
}

impl<'a> Explainer<'a> {
    /// Starts to watch the namespace, and works out which workload is meant. It does not check that the workload
    /// exists.
    async fn open(args: &'a Args) -> Result<Self> {
        // The two words `KIND NAME` mean the same as `KIND/NAME`.
        let subject = args.subject.join("/");
        let Subject { kind, name } = Subject::parse(&subject)?;
        let client = args.connection.client()?;
        let namespace = args.namespace.as_deref().unwrap_or(client.namespace());
        let live = Live::open(client.clone(), Some(namespace)).await?;
        let kind = kind.unwrap_or_else(|| kind_of_bare_name(&live, namespace, name));
        ensure!(
            !args.exit_status || kind == Kind::RAY_JOB,
            "--exit-status is for a RayJob; a {} never ends",
            kind.kind
        );
        let target = kind.named(namespace, name);
        Ok(Self {
            args,
            client,
            live,
            target,
        })
    }

    async fn explain(&self) -> Result<Explained> {
        let kind = &self.target.kind;
        let text = if *kind == Kind::RAY_CLUSTER_POOL {
            self.explain_pool().await?
        } else if *kind == Kind::RAY_SERVICE {
            self.explain_service().await?
        } else if *kind == Kind::RAY_CRON_JOB {
            self.explain_cron_job().await?
        } else if *kind == Kind::RAY_CLUSTER {
            self.explain_cluster().await?
        } else {
            return self.explain_job().await;
        };
        Ok(Explained { text, ended_job: None })
    }

    async fn explain_job(&self) -> Result<Explained> {
        let job = self.live.job(&self.target.namespace, &self.target.name)?;
        let mut explanation = self.live.with_world(|world| job::explain(&job, world)).await?;
        explanation.add_log(&self.live, &self.client, &job).await;
        let text = self.format(&explanation)?;

        // A watch goes on past a failed validation, which a person can correct. With `--exit-status` it ends there,
        // since a script would wait for ever.
        let has_ended = job.status.phase.is_final() || (self.args.exit_status && outcome::is_over(&job));
        let ended_job = if has_ended { Some(job) } else { None };
        Ok(Explained { text, ended_job })
    }

    async fn explain_cluster(&self) -> Result<String> {
        let cluster = self.live.cluster(&self.target.namespace, &self.target.name)?;
        let explanation = self.live.with_world(|world| cluster::explain(&cluster, world)).await?;
        self.format(&explanation)
    }

    async fn explain_pool(&self) -> Result<String> {
        let pools = self.live.pools().await?;
        let found = pools.iter().find(|pool| pool.metadata.name == self.target.name);
        let pool = found.with_context(|| self.not_found())?;
        let explanation = self.live.with_world(|world| pool::explain(pool, world)).await?;
        self.format(&explanation)
    }

    async fn explain_service(&self) -> Result<String> {
        let services = self.live.services().await?;
        let found = services
            .iter()
            .find(|service| service.metadata.name == self.target.name);
        let service = found.with_context(|| self.not_found())?;
        let explanation = self.live.with_world(|world| service::explain(service, world)).await?;
        self.format(&explanation)
    }

    async fn explain_cron_job(&self) -> Result<String> {
        let cron_jobs = self.live.cron_jobs().await?;
        let found = cron_jobs
            .iter()
            .find(|cron_job| cron_job.metadata.name == self.target.name);
        let cron_job = found.with_context(|| self.not_found())?;
        let explanation = self.live.with_world(|world| cron_job::explain(cron_job, world)).await?;
        self.format(&explanation)
    }

    fn not_found(&self) -> String {
        let ObjectRef { kind, namespace, name } = &self.target;
        format!("there is no {} {name} in the namespace {namespace}", kind.kind)
    }

    fn format(&self, explanation: &(impl Serialize + Display)) -> Result<String> {
        if self.args.output == "json" {
            Ok(serde_json::to_string(explanation)?)
        } else {
            Ok(explanation.to_string())
        }
    }
}

/// A name without a kind means a job, unless only a cluster has that name.
fn kind_of_bare_name(live: &Live, namespace: &str, name: &str) -> Kind {
    if live.job(namespace, name).is_err() && live.cluster(namespace, name).is_ok() {
        Kind::RAY_CLUSTER
    } else {
        Kind::RAY_JOB
    }
}
