//! `rayprism mode diff` tries a component on jobs, and compares its plans with those of their own guests.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::RayJob;
use rayprism_api::guest::Guest;
use rayprism_api::job::mode_of;
use rayprism_runtime::Revision;
use rayprism_runtime::harness::{self, Outcome};

use super::attempt::current_attempt;
use super::snapshot::Snapshotter;
use crate::guest::OperatorLocation;
use crate::live::Live;
use crate::local::{Under, mode_to_serve};
use crate::operator::Behaviour;
use crate::output::{EXIT_CODE_FOUND, print, warning};

/// This many of the jobs that wait or have ended are tried as new ones too.
const MAX_INACTIVE_JOBS: usize = 20;

const AFTER_HELP: &str = "\
The exit code is 2 if any job would get another plan, as it runs or if it were created again.

Example:
  rayprism mode diff dist/mode.wasm --as K8sJobMode";

/// Show what a new component would do differently for running jobs and for new ones. Changes nothing
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The new component's .wasm file
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// Try it on the jobs of this mode [default: the mode of --under, or else the component's own name]
    #[arg(long = "as", value_name = "MODE")]
    mode: Option<String>,
    /// Look only in this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    under: Under,
    #[command(flatten)]
    operator: OperatorLocation,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

/// Prints a diff for each job of the mode that the component would plan differently, as it runs or if it were new, and
/// exits with 2 if there is any. A job whose snapshot cannot be taken is skipped with a warning.
pub async fn run(args: &Args) -> Result<ExitCode> {
    let spec = args.under.spec()?;
    let client = args.operator.connection.client()?;
    let config = args.behaviour.config()?;
    let snapshotter = Snapshotter::new(&args.operator, config, client, args.namespace.as_deref()).await?;
    let mut trial = Trial {
        candidate: snapshotter
            .host
            .load_revision_from_file(&args.component, spec.as_ref())?,
        has_own_settings: spec.is_some(),
        snapshotter,
    };
    let mode = mode_to_serve(args.mode.as_deref(), spec.as_ref(), &trial.candidate);

    let mut running = Tally::default();
    let mut new = Tally::default();
    for job in jobs_to_try(&trial.snapshotter.live, &mode) {
        let name = format!("RayJob {}/{}", job.metadata.namespace, job.metadata.name);
        if job.status.phase.is_active() {
            running.report(&name, trial.as_it_runs(&job).await)?;
        }
        new.report(&format!("{name}, if it were new"), trial.as_if_new(&job).await)?;
    }

    if new.changed > 0 || running.tried == 0 {
        let Tally { changed, tried } = new;
        print(format_args!(
            "{changed} of {tried} {mode} job(s) would start differently if they were new."
        ))?;
    }
    let Tally { changed, tried } = running;
    print(format_args!(
        "{changed} of {tried} running {mode} job(s) would get another plan."
    ))?;
    if running.changed > 0 || new.changed > 0 {
        return Ok(ExitCode::from(EXIT_CODE_FOUND));
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the mode's active jobs, and then the newest of its others.
fn jobs_to_try(live: &Live, mode: &str) -> Vec<Arc<RayJob>> {
    let of_mode = live.cache.jobs().into_iter().filter(|job| mode_of(job) == mode);
    let (mut jobs, mut others): (Vec<_>, Vec<_>) = of_mode.partition(|job| job.status.phase.is_active());
    others.sort_by_key(|job| Reverse(job.metadata.creation_timestamp.clone()));
    jobs.extend(others.into_iter().take(MAX_INACTIVE_JOBS));
    jobs
}

#[derive(Clone, Copy, Default)]
struct Tally {
    tried: usize,
    changed: usize,
}

impl Tally {
    /// Counts one comparison, and prints its diff or why it could not be made.
    fn report(&mut self, subject: &str, comparison: Result<Option<String>>) -> Result<()> {
        match comparison {
            Ok(None) => self.tried += 1,
            Ok(Some(difference)) => {
                self.tried += 1;
                self.changed += 1;
                print(format_args!("{subject}\n{difference}"))?;
            }
            Err(error) => warning(format_args!("passing over {subject}: {error:#}")),
        }
        Ok(())
    }
}

/// Tries a guest on jobs. Each comparison gives a diff from the present guest's plan, or `None` if they are the same.
struct Trial {
    snapshotter: Snapshotter,
    candidate: Revision,
    /// Whether `--under` gave the candidate a config and permissions. If not, it gets those of the present guest.
    has_own_settings: bool,
}

impl Trial {
    async fn as_it_runs(&mut self, job: &RayJob) -> Result<Option<String>> {
        let record = current_attempt(job).context("it has no attempt record")?;
        let running = self.snapshotter.capture(job, &record).await?;
        let candidate = self.in_place_of(&running.guest);
        // The candidate gets a snapshot of its own, since it may read and look up other things.
        let replayed = self.snapshotter.replay(&running.moment, &candidate).await?;
        let snapshot = replayed.context("the host would end its attempt without calling the candidate")?;

        let (before, _usage) = Outcome::of(&running.guest, &running.snapshot);
        let (after, _usage) = Outcome::of(&candidate, &snapshot);
        Ok(harness::diff(Some(&before), &after, ["running", "candidate"]))
    }

    /// Compares the calls up to the job's submission, and stops at the first difference, from which the rest follow.
    async fn as_if_new(&mut self, job: &RayJob) -> Result<Option<String>> {
        let present = self.snapshotter.current_guest(job).await?;
        let candidate = self.in_place_of(&present);
        let present_calls = self.snapshotter.first_calls(job, &present).await?;
        let candidate_calls = self.snapshotter.first_calls(job, &candidate).await?;

        let mut calls = present_calls.iter().zip(&candidate_calls);
        Ok(calls.find_map(|(present_snapshot, candidate_snapshot)| {
            let (before, _usage) = Outcome::of(&present, present_snapshot);
            let (after, _usage) = Outcome::of(&candidate, candidate_snapshot);
            harness::diff(Some(&before), &after, ["serving", "candidate"])
        }))
    }

    fn in_place_of(&self, present: &Revision) -> Revision {
        let mut candidate = if self.has_own_settings {
            self.candidate.clone()
        } else {
            Revision::new(
                self.candidate.module.clone(),
                present.config(),
                present.permissions.clone(),
            )
        };
        // A guest can see its revision's name in the attempt record, and that must make no difference.
        candidate.name.clone_from(&present.name);
        candidate
    }
}
