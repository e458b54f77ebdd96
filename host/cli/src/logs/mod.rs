//! `rayprism logs`

mod printer;
mod search;

use std::io::stdout;

use anyhow::{Context, Result, ensure};
use rayprism_api::{AttemptRecord, RayJob};
use rayprism_operator::kube::Client;
use rayprism_operator::logs::{LogId, LogStore};

use self::printer::Printer;
use self::search::Search;
use crate::live::{Connection, Live};

/// Print a job's log from wherever it is: Ray, the submitter, a ConfigMap or the log store
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rayprism logs my-job -n team-a -f\n  rayprism logs my-job --attempt 1 --tail 20")]
pub struct Args {
    /// A RayJob's name
    job: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Wait for the driver, and go on printing until it has ended
    #[arg(short, long)]
    follow: bool,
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
    let client = args.connection.client()?;
    let namespace = args.namespace.clone().unwrap_or_else(|| client.namespace().to_owned());
    let store = args.log_store.as_deref().map(LogStore::open).transpose().context("--log-store")?;
    let live = Live::open(client.clone(), Some(&namespace)).await?;
    let mut printer = Printer::new(stdout(), args.tail);
    let name = args.job.strip_prefix("rayjob/").unwrap_or(&args.job);
    match (live.job(&namespace, name), store) {
        (Ok(job), store) => {
            let attempt = args.attempt.unwrap_or(latest_attempt(&job));
            ensure!(
                attempt <= latest_attempt(&job),
                "RayJob {name} has had no attempt after number {}",
                latest_attempt(&job)
            );
            let id = LogId::new(&job.metadata, attempt);
            Search::new(&live, &client, id, &mut printer).print(args.follow, store).await?;
        }
        (Err(_), Some(store)) => print_deleted(&store, &namespace, name, args.attempt, &mut printer).await?,
        (Err(absent), None) => anyhow::bail!("{absent}. If the operator has a --log-store, give that here too"),
    }
    Ok(printer.flush()?)
}

/// The end of the latest attempt's log, if it can be had without the store.
pub async fn last_lines(live: &Live, client: &Client, job: &RayJob, lines: usize) -> Option<Vec<u8>> {
    let (id, mut text) = (LogId::new(&job.metadata, latest_attempt(job)), Vec::new());
    let mut printer = Printer::new(&mut text, Some(lines));
    Search::new(live, client, id, &mut printer).print_end().await.ok()?;
    printer.flush().ok()?;
    Some(text)
}

/// A job that has yet to start, or that KubeRay ran, has no record.
fn latest_attempt(job: &RayJob) -> u32 {
    AttemptRecord::stored(job).map_or(0, |record| record.number).max(job.status.failed.unsigned_abs()).max(1)
}

/// Of the last job that had that name.
async fn print_deleted(
    store: &LogStore,
    namespace: &str,
    job: &str,
    attempt: Option<u32>,
    printer: &mut Printer<impl std::io::Write>,
) -> Result<()> {
    let (logs, url) = (store.list(namespace, job).await.with_context(|| store.url().to_owned())?, store.url());
    let last = logs.last().with_context(|| {
        format!("there is no RayJob {job} in the namespace {namespace}, and no log of one in {url}")
    })?;
    let id = LogId { attempt: attempt.unwrap_or(last.id.attempt), ..last.id.clone() };
    let log = search::best_of(&logs, &id).with_context(|| format!("{url} has no log of attempt {}", id.attempt))?;
    printer.print_stream(store.read(log)).await
}
