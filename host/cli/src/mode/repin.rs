//! `rayprism mode repin`

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayprism_api::job::mode_of;
use rayprism_api::{AttemptRecord, Json, Kind, Phase, RayJob, keys};
use rayprism_operator::kube::Patch;
use serde_json::json;

use crate::installed::{Installed, ServedBy};
use crate::live::{Connection, Live};
use crate::output::print;

/// Move running jobs to the revision that their mode serves now
#[derive(clap::Args)]
#[command(
    after_help = "The new guest gets the state that the old one saved.\n\nExamples:\n  rayprism mode repin my-job -n team-a\n  rayprism mode repin --from 3f2a9c0d1b7e4a55"
)]
pub struct Args {
    /// RayJobs, by name
    #[arg(required_unless_present = "from")]
    jobs: Vec<String>,
    /// Every unfinished job that is pinned to this revision
    #[arg(long, value_name = "REVISION", conflicts_with = "jobs")]
    from: Option<String>,
    /// [default: the kubeconfig's; with --from, all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(&self) -> Result<()> {
        let client = self.connection.client()?;
        let namespace = self
            .namespace
            .clone()
            .or_else(|| self.from.is_none().then(|| client.namespace().to_owned()));
        let live = Live::open(client, namespace.as_deref()).await?;
        let is_pinned = |job: &Arc<RayJob>| {
            AttemptRecord::stored(job).map(|record| record.revision) == self.from && has_attempt(job)
        };
        let jobs = match &namespace {
            Some(namespace) if self.from.is_none() => self
                .jobs
                .iter()
                .map(|name| live.job(namespace, name))
                .collect::<Result<_>>()?,
            _ => live.cache.jobs().into_iter().filter(is_pinned).collect::<Vec<_>>(),
        };
        let installed = Installed::read(&*live.api).await?;
        for job in &jobs {
            check_has_revision(job, &installed).with_context(|| format!("RayJob {}", job.metadata.name))?;
        }
        for job in &jobs {
            unpin(&live, job)
                .await
                .with_context(|| format!("RayJob {}", job.metadata.name))?;
        }
        print(format_args!("Repinned {} job(s).", jobs.len()))
    }
}

pub fn has_attempt(job: &RayJob) -> bool {
    job.status.phase.is_active() || matches!(job.status.phase, Phase::Retrying | Phase::Suspending)
}

/// Without one to move to, the job would lose the revision that it runs on.
fn check_has_revision(job: &RayJob, installed: &Installed) -> Result<()> {
    let (mode, record) = (mode_of(job), AttemptRecord::stored(job).unwrap_or_default());
    let obstacle = match installed.served_by(job, &mode) {
        ServedBy::Disabled(by) => format!("SubmissionMode {} disables {mode}", by.name),
        ServedBy::SubmissionMode(it) if installed.status(it).revision.is_empty() => {
            format!("SubmissionMode {} has not loaded", it.name)
        }
        // Otherwise the operator has it from its `--mode` flag.
        ServedBy::Nothing if !record.submission_mode().is_empty() => format!("nothing serves {mode} any more"),
        _ => return Ok(()),
    };
    bail!("{obstacle}, so there is no revision to move to. No job was repinned")
}

/// The operator pins an attempt that has no revision to the current one.
async fn unpin(live: &Live, job: &RayJob) -> Result<()> {
    let target = Kind::RAY_JOB.named(&job.metadata.namespace, &job.metadata.name);
    loop {
        let job: RayJob = live.api.get(&target).await?.parse("")?;
        let record = AttemptRecord::stored(&job)
            .filter(|_| has_attempt(&job))
            .context("it has no attempt under way")?;
        let record = Json::of(&AttemptRecord {
            revision: String::new(),
            seal: String::new(),
            ..record
        });
        let patch = json!({"metadata": {"resourceVersion": job.metadata.resource_version, "annotations": {keys::ATTEMPT: record.text()}}});
        match live.api.patch(&target, Patch::Merge, &patch).await {
            Err(error) if error.code == 409 => {}
            patched => return Ok(patched.map(drop)?),
        }
    }
}
