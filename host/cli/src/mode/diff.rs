//! `rayprism mode diff` tries a component on running jobs, and compares its plans with those of their own guests.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rayprism_api::guest::Guest;
use rayprism_api::job::mode_of;
use rayprism_runtime::Revision;
use rayprism_runtime::harness::{self, Outcome};

use super::snapshot::{Captured, Snapshotter};
use crate::guest::OperatorLocation;
use crate::local::{Under, mode_to_serve};
use crate::output::{EXIT_CODE_FOUND, print, warning};

const AFTER_HELP: &str = "\
The exit code is 2 if any job would get another plan.

Example:
  rayprism mode diff dist/mode.wasm --as K8sJobMode";

/// Show what a new component would do differently for the jobs that are running. Changes nothing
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
}

/// Prints a diff for each active job of the mode that the component would plan differently, and exits with 2 if there
/// is any. A job whose snapshot cannot be taken is skipped with a warning.
pub async fn run(args: &Args) -> Result<ExitCode> {
    let spec = args.under.spec()?;
    let client = args.operator.connection.client()?;
    let mut snapshotter = Snapshotter::new(&args.operator, client, args.namespace.as_deref()).await?;
    let candidate = Candidate {
        guest: snapshotter
            .host
            .load_revision_from_file(&args.component, spec.as_ref())?,
        has_own_settings: spec.is_some(),
    };
    let mode = mode_to_serve(args.mode.as_deref(), spec.as_ref(), &candidate.guest);

    let mut tried = 0;
    let mut changed = 0;
    for job in snapshotter.live.cache.jobs() {
        if !job.status.phase.is_active() || mode_of(&job) != mode {
            continue;
        }
        let name = format!("{}/{}", job.metadata.namespace, job.metadata.name);
        let running = match snapshotter.capture(&job).await {
            Ok(captured) => captured,
            Err(error) => {
                warning(format_args!("passing over {name}: {error:#}"));
                continue;
            }
        };
        tried += 1;
        if let Some(difference) = candidate.diff_against(running) {
            changed += 1;
            print(format_args!("RayJob {name}\n{difference}"))?;
        }
    }
    print(format_args!(
        "{changed} of {tried} running {mode} job(s) would get another plan."
    ))?;
    if changed > 0 {
        return Ok(ExitCode::from(EXIT_CODE_FOUND));
    }
    Ok(ExitCode::SUCCESS)
}

/// The guest that is being tried.
struct Candidate {
    guest: Revision,
    /// Whether `--under` gave it a config and permissions. If not, it gets those of each job's own guest.
    has_own_settings: bool,
}

impl Candidate {
    /// Returns a diff from the running guest's plan to the candidate's, or `None` if they are the same.
    fn diff_against(&self, mut running: Captured) -> Option<String> {
        let (before, _usage) = Outcome::of(&running.guest, &running.snapshot);

        let mut guest = self.guest.clone();
        if self.has_own_settings {
            running.snapshot.config = guest.config().clone();
        } else {
            guest.permissions = running.guest.permissions.clone();
        }
        let (after, _usage) = Outcome::of(&guest, &running.snapshot);

        harness::diff(Some(&before), &after, ["running", "candidate"])
    }
}
