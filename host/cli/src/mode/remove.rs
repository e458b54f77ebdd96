//! `rayprism mode remove` deletes a SubmissionMode, after saying what that does to its jobs.

use anyhow::{Result, ensure};
use rayprism_api::{AttemptRecord, Meta, Phase, RayJob};
use rayprism_runtime::Role;

use super::attempt::has_attempt;
use crate::guest::resource;
use crate::installed::{InstalledModes, ServedBy};
use crate::live::{self, Connection, Live};
use crate::output::{print, print_table};

/// Delete a SubmissionMode, and say what becomes of its jobs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rayprism mode remove MyMode --dry-run")]
pub struct Args {
    /// The SubmissionMode's name, or the mode that it serves
    name: String,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    /// Delete it even if unfinished jobs use it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

/// Lists the unfinished jobs that the SubmissionMode serves, and what would become of each. Unless this is a dry run,
/// it then deletes the SubmissionMode, which takes `--force` if there is any such job.
pub async fn run(args: &Args) -> Result<()> {
    let live = Live::open(args.connection.client()?, None).await?;
    let installed = InstalledModes::read(&*live.api).await?;
    let (metadata, spec) = installed.find(&args.name)?;
    let remaining = installed.without(metadata);

    let mut rows = Vec::new();
    for job in live.cache.jobs() {
        if job.status.phase.is_final() || !is_served_by(&job, metadata, &installed) {
            continue;
        }
        let successor = remaining.served_by(&job, &spec.mode);
        rows.push(vec![
            format!("{}/{}", job.metadata.namespace, job.metadata.name),
            job.status.phase.to_string(),
            describe_effect(&job, &successor),
        ]);
    }
    print_table(&rows)?;

    let target = resource::reference(Role::Mode, &metadata.name);
    let count = rows.len();
    if args.dry_run {
        return print(format_args!("Deleting {target} would affect {count} job(s)."));
    }
    ensure!(
        count == 0 || args.force,
        "deleting {target} would affect {count} job(s); let them end, or use --force"
    );
    let foreground = false;
    live.api.delete(&target, &metadata.uid, foreground).await?;
    print(format_args!("Deleted {target}, which affects {count} job(s)."))
}

/// Says whether that SubmissionMode is the one that serves, or disables, the mode in the job's spec.
fn is_served_by(job: &RayJob, submission_mode: &Meta, installed: &InstalledModes) -> bool {
    let mode = live::job_spec(job).submission_mode;
    match installed.served_by(job, &mode) {
        ServedBy::SubmissionMode(serving) | ServedBy::Disabled(serving) => serving.uid == submission_mode.uid,
        ServedBy::BuiltIn | ServedBy::Nothing => false,
    }
}

/// Says what becomes of a job once `successor` serves its mode.
fn describe_effect(job: &RayJob, successor: &ServedBy) -> String {
    let on_next_attempt = match successor {
        ServedBy::SubmissionMode(other) => format!("goes to SubmissionMode {}", other.name),
        ServedBy::BuiltIn => "goes to the built-in mode".to_owned(),
        ServedBy::Disabled(_) | ServedBy::Nothing => "is refused, until something serves its mode".to_owned(),
    };
    if has_attempt(job) {
        return format!("keeps its revision for this attempt; a later one {on_next_attempt}");
    }
    let was_denied_by_guest = job.status.phase == Phase::ValidationFailed
        && AttemptRecord::stored(job).is_some_and(|record| !record.refused_by.is_empty());
    if was_denied_by_guest && matches!(successor, ServedBy::BuiltIn) {
        return "stays refused until it is edited".to_owned();
    }
    on_next_attempt
}
