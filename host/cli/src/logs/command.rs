//! Defines the flags of `rayprism logs`, and chooses the attempts whose logs are printed.

use std::io::stdout;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::{Phase, RayJob};
use rayprism_operator::kube::Client;
use rayprism_operator::logs::{LogId, LogStore};

use super::attempts::{self, AfterAttempt, latest_attempt};
use super::printer::Printer;
use super::search::Search;
use super::store;
use crate::live::{Connection, Live, NamespaceFlag};
use crate::{outcome, output};

const EXAMPLES: &str = "\
Examples:
  rayprism logs my-job -n team-a -f --exit-status
  rayprism logs my-job --attempt 1 --tail 20";

/// Print a job's log from wherever it is: Ray, the submitter Pod, a ConfigMap or the log store
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The RayJob's name
    job: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// Wait for the job to start, and keep printing through its retries until it is over. With --attempt, stop when
    /// that attempt ends
    #[arg(short, long)]
    follow: bool,
    /// Exit with 1 unless the job succeeds
    #[arg(long, requires = "follow", conflicts_with = "attempt")]
    exit_status: bool,
    /// Print the log of this attempt. The first is 1, and a retry or a resume starts the next [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Print only this many lines from the end
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// The URL that the operator has as its --log-store. It is needed for a RayJob that has been deleted
    #[arg(long, value_name = "URL", env = "RAYPRISM_LOG_STORE")]
    log_store: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: &Args) -> Result<()> {
    let result = print_log(args).await;
    if args.exit_status {
        result.map_err(outcome::fail_on_broken_pipe)
    } else {
        result
    }
}

/// The places in which a log may be.
struct Sources {
    live: Live,
    client: Client,
    store: Option<LogStore>,
}

/// Prints the log of one attempt, or follows all of them. If there is no such job, it looks in the log store for the
/// log of a deleted one.
async fn print_log(args: &Args) -> Result<()> {
    let client = args.connection.client()?;
    let namespace = args.namespace.resolve(&client);
    let store = match &args.log_store {
        Some(url) => Some(LogStore::open(url).context("--log-store")?),
        None => None,
    };
    let live = Live::open(client.clone(), Some(&namespace)).await?;
    let sources = Sources { live, client, store };

    let name = args.job.strip_prefix("rayjob/").unwrap_or(&args.job);
    let no_such_job = match sources.live.job(&namespace, name) {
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
    store::print_of_deleted_job(store, &namespace, name, args.attempt, &mut printer).await?;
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
