//! `rayprism mode repin` moves running jobs to their mode's current revision.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayprism_api::job::mode_of;
use rayprism_api::{Json, Kind, RayJob, keys};
use rayprism_operator::kube::{Api, Patch};
use serde_json::json;

use super::attempt::current_attempt;
use crate::installed::{InstalledModes, ServedBy};
use crate::live::{Connection, Live};
use crate::output::{print, warning};

const AFTER_HELP: &str = "\
A job normally keeps the revision that its attempt began with. The new revision gets the state that the old one saved.

Examples:
  rayprism mode repin my-job -n team-a
  rayprism mode repin --from 3f2a9c0d1b7e4a55";

/// Move running jobs to the current revision of their mode
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The names of the RayJobs to move
    #[arg(required_unless_present = "from")]
    jobs: Vec<String>,
    /// Move every unfinished job that runs on this revision, as `rayprism mode list` names it
    #[arg(long, value_name = "REVISION", conflicts_with = "jobs")]
    from: Option<String>,
    /// The namespace to look in [default: the kubeconfig's; with --from, all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

/// Unpins the named jobs, or all that run on the revision of `--from`, one by one. It does not wait for the operator to
/// pin them again.
pub async fn run(args: &Args) -> Result<()> {
    let client = args.connection.client()?;
    let live;
    let jobs = if let Some(revision) = &args.from {
        live = Live::open(client, args.namespace.as_deref()).await?;
        jobs_pinned_to(&live, revision)
    } else {
        let namespace = args.namespace.as_deref().unwrap_or(client.namespace()).to_owned();
        live = Live::open(client, Some(&namespace)).await?;
        jobs_named(&live, &namespace, &args.jobs)?
    };

    // Every job is checked before any job is changed.
    let installed = InstalledModes::read(&*live.api).await?;
    for job in &jobs {
        check_can_move(job, &installed).with_context(|| format!("RayJob {}", job.metadata.name))?;
    }
    let mut repinned = 0;
    for job in &jobs {
        let name = &job.metadata.name;
        let outcome = unpin(&*live.api, job).await;
        match outcome.with_context(|| format!("repinned {repinned} job(s), but not RayJob {name} or any after it"))? {
            Unpin::Done => repinned += 1,
            Unpin::AttemptHasEnded => warning(format_args!("the attempt of RayJob {name} has ended meanwhile")),
        }
    }
    print(format_args!("Repinned {repinned} job(s)."))
}

fn jobs_pinned_to(live: &Live, revision: &str) -> Vec<Arc<RayJob>> {
    let mut jobs = live.cache.jobs();
    jobs.retain(|job| current_attempt(job).is_some_and(|record| record.revision == revision));
    jobs
}

fn jobs_named(live: &Live, namespace: &str, names: &[String]) -> Result<Vec<Arc<RayJob>>> {
    names.iter().map(|name| live.job(namespace, name)).collect()
}

/// Fails if the job has no attempt to move. Also fails if its mode has no revision to move to, in which case the job
/// would lose the one that it runs on.
fn check_can_move(job: &RayJob, installed: &InstalledModes) -> Result<()> {
    let record = current_attempt(job).context("it has no attempt under way. No job was repinned")?;
    let mode = mode_of(job);
    // A revision that came from no SubmissionMode is built in, or comes from the operator's `--mode` flag.
    let came_from_submission_mode = !record.submission_mode().is_empty();
    let cause = match installed.served_by(job, &mode) {
        ServedBy::Disabled(disabling) => format!("SubmissionMode {} disables {mode}", disabling.name),
        ServedBy::SubmissionMode(serving) if installed.status(serving).revision.is_empty() => {
            format!("SubmissionMode {} has not loaded", serving.name)
        }
        ServedBy::Nothing if came_from_submission_mode => format!("nothing serves {mode} any more"),
        ServedBy::SubmissionMode(_) | ServedBy::BuiltIn | ServedBy::Nothing => return Ok(()),
    };
    bail!("{cause}, so there is no revision to move to. No job was repinned")
}

enum Unpin {
    Done,
    AttemptHasEnded,
}

/// Removes the revision and its seal from the job's attempt record. The operator then pins the attempt to its mode's
/// current revision.
async fn unpin(api: &dyn Api, job: &RayJob) -> Result<Unpin> {
    let target = Kind::RAY_JOB.named(&job.metadata.namespace, &job.metadata.name);
    loop {
        let Some(latest) = api.find(&target).await? else {
            return Ok(Unpin::AttemptHasEnded);
        };
        let latest: RayJob = latest.parse("")?;
        let Some(mut record) = current_attempt(&latest) else {
            return Ok(Unpin::AttemptHasEnded);
        };
        record.revision.clear();
        record.seal.clear();
        let patch = json!({"metadata": {
            "resourceVersion": latest.metadata.resource_version,
            "annotations": {keys::ATTEMPT: Json::of(&record).text()},
        }});
        match api.patch(&target, Patch::Merge, &patch).await {
            Ok(_) => return Ok(Unpin::Done),
            // The job has changed since it was read.
            Err(error) if error.code == 409 => continue,
            Err(error) => return Err(error.into()),
        }
    }
}
