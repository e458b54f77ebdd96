//! `rayprism logs`

mod attempts;
mod printer;
mod search;

use std::io::stdout;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::{Phase, RayJob};
use rayprism_operator::kube::Client;
use rayprism_operator::logs::{LogId, LogStore};

use self::attempts::{Sequel, latest_attempt};
use self::printer::Printer;
use self::search::Search;
use crate::live::{Connection, Live};
use crate::{outcome, output};

/// Print a job's log from wherever it is: Ray, the submitter, a ConfigMap or the log store
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism logs my-job -n team-a -f --exit-status\n  rayprism logs my-job --attempt 1 --tail 20"
)]
pub struct Args {
    /// A RayJob's name
    job: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Wait for the driver, and go on printing until the job is over, through its retries. With --attempt, until that one has ended
    #[arg(short, long)]
    follow: bool,
    /// Exit with 1 unless the job succeeds
    #[arg(long, requires = "follow", conflicts_with = "attempt")]
    exit_status: bool,
    /// Which attempt's, from 1 [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Only this many lines from the end
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// The operator's --log-store. It is needed for a RayJob that has been deleted
    #[arg(long, value_name = "URL", env = "RAYPRISM_LOG_STORE")]
    log_store: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let result = print_log(&args).await;
    if args.exit_status {
        result.map_err(outcome::fail_on_broken_pipe)
    } else {
        result
    }
}

async fn print_log(args: &Args) -> Result<()> {
    let client = args.connection.client()?;
    let namespace = args.namespace.clone().unwrap_or_else(|| client.namespace().to_owned());
    let store = args
        .log_store
        .as_deref()
        .map(LogStore::open)
        .transpose()
        .context("--log-store")?;
    let live = Live::open(client.clone(), Some(&namespace)).await?;
    let mut printer = Printer::new(stdout(), args.tail);
    let name = args.job.strip_prefix("rayjob/").unwrap_or(&args.job);
    match (live.job(&namespace, name), store.as_ref()) {
        (Ok(job), store) if args.follow && args.attempt.is_none() => {
            return follow_job(args, &live, &client, store, &job).await;
        }
        (Ok(job), store) => {
            let latest = latest_attempt(&job);
            let attempt = args.attempt.unwrap_or(latest);
            ensure!(
                attempt <= latest,
                "RayJob {name} has had no attempt after number {latest}"
            );
            let id = LogId::new(&job.metadata, attempt);
            Search::new(&live, &client, id, &mut printer)
                .print(args.follow, store)
                .await?;
        }
        (Err(absent), _) if args.exit_status => bail!("{absent}, so --exit-status has no result to give"),
        (Err(_), Some(store)) => print_deleted(store, &namespace, name, args.attempt, &mut printer).await?,
        (Err(absent), None) => bail!("{absent}. If the operator has a --log-store, give that here too"),
    }
    Ok(printer.flush()?)
}

/// Prints the log of the latest attempt and of each later one, until the job is over.
async fn follow_job(args: &Args, live: &Live, client: &Client, store: Option<&LogStore>, job: &RayJob) -> Result<()> {
    let mut id = LogId::new(&job.metadata, latest_attempt(job));
    let mut printer = Printer::new(stdout(), args.tail);
    loop {
        let printed = Search::new(live, client, id.clone(), &mut printer)
            .print(true, store)
            .await;
        if printed.as_ref().is_err_and(output::is_broken_pipe) {
            return printed;
        }
        printer.flush()?;
        let sequel = attempts::sequel_of(live, &id).await;
        // A missing log fails the command only if it is the last one, and the job's own result is not asked for.
        if !args.exit_status && !matches!(sequel, Sequel::NextAttempt) {
            return printed;
        }
        // A refusal is reported below, and is the reason that there is no log.
        let is_refused = matches!(&sequel, Sequel::End(job) if job.status.phase == Phase::ValidationFailed);
        if let Err(error) = printed
            && !is_refused
        {
            output::warning(format_args!("{error:#}"));
        }
        match sequel {
            Sequel::End(job) => return outcome::require_success(&job),
            Sequel::Deletion => bail!("RayJob {} was deleted before its result could be read", id.job),
            Sequel::NextAttempt => id.attempt += 1,
        }
        output::progress(format_args!("Following attempt {}", id.attempt));
        printer = Printer::new(stdout(), None);
    }
}

/// The end of the latest attempt's log, if it can be had without the store.
pub async fn last_lines(live: &Live, client: &Client, job: &RayJob, lines: usize) -> Option<Vec<u8>> {
    let (id, mut text) = (LogId::new(&job.metadata, latest_attempt(job)), Vec::new());
    let mut printer = Printer::new(&mut text, Some(lines));
    Search::new(live, client, id, &mut printer).print_end().await.ok()?;
    printer.flush().ok()?;
    Some(text)
}

/// Of the last job that had that name.
async fn print_deleted(
    store: &LogStore,
    namespace: &str,
    job: &str,
    attempt: Option<u32>,
    printer: &mut Printer<impl std::io::Write>,
) -> Result<()> {
    let (logs, url) = (
        store
            .list(namespace, job)
            .await
            .with_context(|| store.url().to_owned())?,
        store.url(),
    );
    let last = logs.last().with_context(|| {
        format!("there is no RayJob {job} in the namespace {namespace}, and no log of one in {url}")
    })?;
    let id = LogId {
        attempt: attempt.unwrap_or(last.id.attempt),
        ..last.id.clone()
    };
    let log = search::best_of(&logs, &id).with_context(|| format!("{url} has no log of attempt {}", id.attempt))?;
    printer.print_stream(store.read(log)).await
}
