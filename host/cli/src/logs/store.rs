//! Reads logs from the operator's log store.

use std::io::Write;

use anyhow::{Context, Result};
use rayprism_operator::logs::{LogId, LogStore, StoredLog, Tail};

use super::printer::Printer;
use crate::output;

/// Prints one attempt's log from the store. `tail` is the end of the same log from its ConfigMap, if there is one, and
/// is used only to continue a partial copy.
pub async fn print_attempt(
    store: &LogStore,
    id: &LogId,
    tail: Option<&Tail>,
    printer: &mut Printer<impl Write>,
) -> Result<()> {
    let logs = store.list(&id.namespace, &id.job).await?;
    let log = best_copy(&logs, id).context("it does not have the log")?;
    printer.print_stream(store.read(log)).await?;
    // While a head is being deleted, the operator reads the end of its log for longer than the rest. So the ConfigMap
    // may go on where a partial copy stops.
    if !log.is_whole
        && let Some(tail) = tail
    {
        printer.print_continuation(&tail.bytes)?;
    }
    Ok(())
}

/// Prints a log of the last job that had that name: that of `attempt`, or else the latest.
pub async fn print_of_deleted_job(
    store: &LogStore,
    namespace: &str,
    job: &str,
    attempt: Option<u32>,
    printer: &mut Printer<impl Write>,
) -> Result<()> {
    let url = store.url();
    let logs = store.list(namespace, job).await.with_context(|| url.to_owned())?;
    let latest = logs.last().with_context(|| {
        format!("there is no RayJob {job} in the namespace {namespace}, and no log of one in {url}")
    })?;
    let id = LogId {
        attempt: attempt.unwrap_or(latest.id.attempt),
        ..latest.id.clone()
    };
    let log = best_copy(&logs, &id).with_context(|| format!("{url} has no log of attempt {}", id.attempt))?;
    printer.print_stream(store.read(log)).await
}

/// Returns the whole copy of a log, or else a partial one, of which it warns the user.
fn best_copy<'a>(logs: &'a [StoredLog], id: &LogId) -> Option<&'a StoredLog> {
    let best = logs.iter().filter(|log| log.id == *id).max_by_key(|log| log.is_whole)?;
    if !best.is_whole {
        output::warning("this is only a part of the log: its driver still ran, or the rest could not be read");
    }
    Some(best)
}
