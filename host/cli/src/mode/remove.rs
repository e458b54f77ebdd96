//! `rayprism mode remove`

use anyhow::{Result, ensure};
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob};

use super::repin::has_attempt;
use crate::installed::{Installed, ServedBy};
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
    /// Delete it although unfinished jobs would get another guest, or none
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(&self) -> Result<()> {
        let live = Live::open(self.connection.client()?, None).await?;
        let installed = Installed::read(&*live.api).await?;
        let (metadata, spec) = installed.find(&self.name)?;
        let mut after = installed.clone();
        after.modes.retain(|(other, _)| other.uid != metadata.uid);

        let is_served = |job: &RayJob| match installed.served_by(job, &live::spec_of(&job.spec).submission_mode) {
            ServedBy::SubmissionMode(it) | ServedBy::Disabled(it) => it.uid == metadata.uid,
            ServedBy::BuiltIn | ServedBy::Nothing => false,
        };
        let jobs = live.cache.jobs();
        let affected = jobs.iter().filter(|job| !job.status.phase.is_final() && is_served(job));
        let row = |job: &RayJob| {
            let name = format!("{}/{}", job.metadata.namespace, job.metadata.name);
            vec![
                name,
                job.status.phase.to_string(),
                fate(job, &after.served_by(job, &spec.mode)),
            ]
        };
        let rows: Vec<_> = affected.map(|job| row(job)).collect();
        print_table(&rows)?;

        let (target, count) = (Kind::SUBMISSION_MODE.named("", &metadata.name), rows.len());
        if self.dry_run {
            return print(format_args!("Deleting {target} would affect {count} job(s)."));
        }
        ensure!(
            count == 0 || self.force,
            "deleting {target} would affect {count} job(s); let them end, or use --force"
        );
        live.api.delete(&target, &metadata.uid, false).await?;
        print(format_args!("Deleted {target}, which affects {count} job(s)."))
    }
}

fn fate(job: &RayJob, successor: &ServedBy) -> String {
    let next = match successor {
        ServedBy::SubmissionMode(other) => format!("goes to SubmissionMode {}", other.name),
        ServedBy::BuiltIn => "goes to the built-in mode".to_owned(),
        ServedBy::Disabled(_) | ServedBy::Nothing => "is refused, until something serves its mode".to_owned(),
    };
    let was_refused = AttemptRecord::stored(job).is_some_and(|record| !record.refused_by.is_empty());
    match successor {
        _ if has_attempt(job) => format!("keeps its revision for this attempt; a later one {next}"),
        ServedBy::BuiltIn if was_refused && job.status.phase == Phase::ValidationFailed => {
            "stays refused until it is edited".to_owned()
        }
        _ => next,
    }
}
