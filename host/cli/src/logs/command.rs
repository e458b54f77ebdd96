//! Defines the flags of `rayprism logs`, and chooses the workload and the attempts whose logs are printed.

use std::io::stdout;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::{Kind, Phase, RayJob};
use rayprism_operator::kube::{Api, Client};
use rayprism_operator::logs::{LogId, LogStore};

use super::attempts::{self, AfterAttempt, latest_attempt};
use super::printer::Printer;
use super::search::Search;
use super::{service, store};
use crate::live::{Connection, Live, NamespaceFlag};
use crate::subject::Subject;
use crate::{outcome, output};

const EXAMPLES: &str = "\
Examples:
  rayprism logs my-job -n team-a -f --exit-status
  rayprism logs my-job --attempt 1 --tail 20
  rayprism logs rayservice/my-service -f --tail 10";

const LOG_STORE_VARIABLE: &str = "RAYPRISM_LOG_STORE";

/// Print a job's log from wherever it is, or the logs of a service's controller and replicas
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A RayJob or a RayService. A name without a kind means the job, or else the service
    #[arg(value_name = "[KIND/]NAME")]
    subject: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// Wait for the job to start, and keep printing through its retries until it is over. With --attempt, stop when
    /// that attempt ends. For a service, keep printing until it is deleted
    #[arg(short, long)]
    follow: bool,
    /// Exit with 1 unless the job succeeds
    #[arg(long, requires = "follow", conflicts_with = "attempt")]
    exit_status: bool,
    /// Print the log of this attempt. The first is 1, and a retry or a resume starts the next [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Print only this many lines from the end of each log
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// The URL that the operator has as its --log-store. It is needed for a RayJob that has been deleted
    /// [default: $RAYPRISM_LOG_STORE]
    // Clap is not given the variable, since a service refuses the flag but must ignore the variable.
    #[arg(long, value_name = "URL")]
    log_store: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    /// Returns the name of a flag that was given and makes sense only for a job.
    fn job_only_flag(&self) -> Option<&'static str> {
        if self.attempt.is_some() {
            Some("--attempt")
        } else if self.exit_status {
            Some("--exit-status")
        } else if self.log_store.is_some() {
            Some("--log-store")
        } else {
            None
        }
    }

    fn open_store(&self) -> Result<Option<LogStore>> {
        let from_variable = || std::env::var(LOG_STORE_VARIABLE).ok();
        let Some(url) = self.log_store.clone().or_else(from_variable) else {
            return Ok(None);
        };
        let store = LogStore::open(&url).context("--log-store")?;
        Ok(Some(store))
    }
}

pub async fn run(args: &Args) -> Result<()> {
    let Subject { kind, name } = Subject::parse(&args.subject)?;
    if let Some(kind) = &kind {
        check_kind(args, kind)?;
    }
    let client = args.connection.client()?;
    let namespace = args.namespace.resolve(&client);
    let is_service = match kind {
        Some(kind) => kind == Kind::RAY_SERVICE,
        None => bare_name_means_service(args, &client, &namespace, name).await?,
    };
    if is_service {
        let target = Kind::RAY_SERVICE.named(&namespace, name);
        return if args.follow {
            service::follow(&client, &target, args.tail).await
        } else {
            service::print(&client, &target, args.tail).await
        };
    }

    let result = print_job_log(args, client, &namespace, name).await;
    if args.exit_status {
        result.map_err(outcome::fail_on_broken_pipe)
    } else {
        result
    }
}

/// Fails for a kind that has no logs, or for which a flag makes no sense.
fn check_kind(args: &Args, kind: &Kind) -> Result<()> {
    if *kind == Kind::RAY_JOB {
        return Ok(());
    }
    ensure!(
        *kind == Kind::RAY_SERVICE,
        "a {} has no log of its own; name a RayJob or a RayService",
        kind.kind
    );
    if let Some(flag) = args.job_only_flag() {
        bail!("{flag} is for a RayJob, and not for a RayService");
    }
    Ok(())
}

/// Says whether a service has that name, and nothing suggests that a job is meant.
async fn bare_name_means_service(args: &Args, api: &dyn Api, namespace: &str, name: &str) -> Result<bool> {
    if args.job_only_flag().is_some() {
        return Ok(false);
    }
    let job = api.find(&Kind::RAY_JOB.named(namespace, name)).await;
    if job.context("cannot read RayJobs")?.is_some() {
        return Ok(false);
    }
    // A user who may not read services should still learn that there is no such job.
    let service = api.find(&Kind::RAY_SERVICE.named(namespace, name)).await;
    if !matches!(service, Ok(Some(_))) {
        return Ok(false);
    }
    match store_has_job(args, namespace, name).await {
        Ok(has_job) => Ok(!has_job),
        Err(error) => {
            output::warning(format_args!(
                "going on without ${LOG_STORE_VARIABLE}: {}",
                error.root_cause()
            ));
            Ok(true)
        }
    }
}

async fn store_has_job(args: &Args, namespace: &str, name: &str) -> Result<bool> {
    let Some(store) = args.open_store()? else {
        return Ok(false);
    };
    let logs = store.list(namespace, name).await?;
    Ok(!logs.is_empty())
}

/// The places in which a log may be.
struct Sources {
    live: Live,
    client: Client,
    store: Option<LogStore>,
}

/// Prints the log of one attempt, or follows all of them. If there is no such job, it looks in the log store for the
/// log of a deleted one.
async fn print_job_log(args: &Args, client: Client, namespace: &str, name: &str) -> Result<()> {
    let store = args.open_store()?;
    let live = Live::open(client.clone(), Some(namespace)).await?;
    let sources = Sources { live, client, store };

    let no_such_job = match sources.live.job(namespace, name) {
        Ok(job) if args.follow && args.attempt.is_none() => return follow_all_attempts(args, &sources, &job).await,
        Ok(job) => return print_one_attempt(args, &sources, &job).await,
        Err(error) => error,
    };

    // Only the store can have the log of a job that has been deleted.
    if args.exit_status {
        bail!("{no_such_job}, so --exit-status has no result to give");
    }
    let Some(store) = &sources.store else {
        bail!("{no_such_job}. If the operator has a --log-store, give that here too");
    };
    let mut printer = Printer::new(stdout(), args.tail);
    store::print_of_deleted_job(store, namespace, name, args.attempt, &mut printer).await?;
    Ok(printer.flush()?)
}

/// Prints or follows the log of the attempt in `--attempt`, or else of the latest. It does not wait for a later attempt
/// to begin, but fails.
async fn print_one_attempt(args: &Args, sources: &Sources, job: &RayJob) -> Result<()> {
    let latest = latest_attempt(job);
    let attempt = args.attempt.unwrap_or(latest);
    ensure!(
        attempt <= latest,
        "RayJob {} has had no attempt after number {latest}",
        job.metadata.name
    );
    let id = LogId::new(&job.metadata, attempt);
    let mut printer = Printer::new(stdout(), args.tail);
    let search = Search::new(&sources.live, &sources.client, id, &mut printer);
    if args.follow {
        search.follow(sources.store.as_ref()).await?;
    } else {
        search.print(sources.store.as_ref()).await?;
    }
    Ok(printer.flush()?)
}

/// Prints the log of the latest attempt and of each later one, until the job is over or deleted. With `--exit-status`
/// it then fails unless the job has succeeded.
async fn follow_all_attempts(args: &Args, sources: &Sources, job: &RayJob) -> Result<()> {
    let mut id = LogId::new(&job.metadata, latest_attempt(job));
    let mut printer = Printer::new(stdout(), args.tail);
    loop {
        let search = Search::new(&sources.live, &sources.client, id.clone(), &mut printer);
        let printed = search.follow(sources.store.as_ref()).await;
        if printed.as_ref().is_err_and(output::is_broken_pipe) {
            return printed;
        }
        printer.flush()?;

        // A missing log fails the command only if it is the last one, and the job's own result is not asked for.
        match attempts::wait_for_what_follows(&sources.live, &id).await {
            AfterAttempt::NextAttempt => warn_if_failed(printed),
            AfterAttempt::JobOver(_) | AfterAttempt::JobDeleted if !args.exit_status => return printed,
            AfterAttempt::JobOver(job) => {
                // A job that failed validation has no log, and its result says why.
                if job.status.phase != Phase::ValidationFailed {
                    warn_if_failed(printed);
                }
                return outcome::require_success(&job);
            }
            AfterAttempt::JobDeleted => {
                warn_if_failed(printed);
                bail!("RayJob {} was deleted before its result could be read", id.job);
            }
        }

        id.attempt += 1;
        output::progress(format_args!("Following attempt {}", id.attempt));
        // `--tail` applies only to the first log.
        printer = Printer::new(stdout(), None);
    }
}

fn warn_if_failed(printed: Result<()>) {
    if let Err(error) = printed {
        output::warning(format_args!("{error:#}"));
    }
}
