//! `rayprism mode capture` turns a job into a case file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayprism_api::RayJob;
use rayprism_api::guest::Snapshot;
use rayprism_runtime::Revision;
use rayprism_runtime::harness::{Case, Outcome};

use super::attempt::described_attempt;
use super::redact::redact_snapshot;
use super::snapshot::{Captured, Snapshotter};
use crate::guest::OperatorLocation;
use crate::live::NamespaceFlag;
use crate::operator::Behaviour;
use crate::output::{print, warning};

const AFTER_HELP: &str = "\
For a job that has ended, the case is the last call before its end. For one that has yet to start, it is the first call.

Example:
  rayprism mode capture my-job -n team-a -o cases/stuck.yaml";

/// Save what a job's mode sees as a test case, with its secrets redacted
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The RayJob's name
    job: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// The file to write; - for standard output [default: cases/JOB.yaml, or JOB.yaml if there is no such folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep environment values, passwords, looked-up data and the answers to calls
    #[arg(long)]
    unredacted: bool,
    #[command(flatten)]
    operator: OperatorLocation,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

/// Writes a case with a job's snapshot, which expects what the job's own guest answers to that snapshot.
pub async fn run(args: &Args) -> Result<()> {
    let client = args.operator.connection.client()?;
    let namespace = args.namespace.resolve(&client);
    let config = args.behaviour.config()?;
    let mut snapshotter = Snapshotter::new(&args.operator, config, client, Some(&namespace)).await?;
    let job = snapshotter.live.job(&namespace, &args.job)?;
    let (guest, mut snapshot) = latest_call(&mut snapshotter, &job).await?;

    let (mut outcome, _usage) = Outcome::of(&guest, &snapshot);
    if !args.unredacted {
        // The guest answers the redacted snapshot, so that the case passes and its plan repeats no redacted value.
        snapshot = redact_snapshot(&snapshot)?;
        let (redacted_outcome, _usage) = Outcome::of(&guest, &snapshot);
        if redacted_outcome != outcome {
            warning(
                "the guest's answer depends on redacted values, so the case expects another than the job gets; \
                 --unredacted keeps them",
            );
        }
        outcome = redacted_outcome;
    }
    let case = Case {
        snapshot,
        expect: Some(outcome),
    };
    let text = case.to_yaml()?;

    let path = match &args.output {
        Some(path) if path.as_os_str() == "-" => return print(text.trim_end()),
        Some(path) => path.clone(),
        None => unused_default_path(&job.metadata.name)?,
    };
    std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    print(path.display())
}

/// Returns the guest and the snapshot of the attempt's latest call. A job without an attempt gets the first call of the
/// guest that serves its mode.
async fn latest_call(snapshotter: &mut Snapshotter, job: &RayJob) -> Result<(Revision, Snapshot)> {
    let Some(record) = described_attempt(job) else {
        let guest = snapshotter.current_guest(job).await?;
        let calls = snapshotter.first_calls(job, &guest).await?;
        let first = calls
            .into_iter()
            .next()
            .context("the job would not start, so its guest is not called")?;
        return Ok((guest, first));
    };
    let Captured { guest, snapshot, .. } = snapshotter.capture(job, &record).await?;
    let has_had_cluster = job.status.ray_cluster_status != Default::default();
    if job.status.phase.is_final() && has_had_cluster && snapshot.cluster.live.is_none() {
        warning("the job's cluster has gone, so the case lacks what the guest saw of it");
    }
    Ok((guest, snapshot))
}

/// Returns the path for a job's case if the user names none. It fails if a file is there already.
fn unused_default_path(job: &str) -> Result<PathBuf> {
    let file_name = format!("{job}.yaml");
    let cases = Path::new("cases");
    let path = if cases.is_dir() {
        cases.join(file_name)
    } else {
        PathBuf::from(file_name)
    };
    ensure!(
        !path.exists(),
        "{} exists; name it with -o to overwrite it",
        path.display()
    );
    Ok(path)
}
