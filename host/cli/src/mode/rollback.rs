//! `rayprism mode rollback` has a SubmissionMode serve an earlier revision again.

use anyhow::{Context, Result, ensure};
use rayprism_api::condition::READY;
use rayprism_api::{Meta, ObjectRef, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::saved::Saved;
use rayprism_operator::kube::{Api, Patch};
use rayprism_runtime::Role;
use serde_json::json;

use super::attempt::current_attempt;
use crate::guest::rollout::{GuestSource, LoadTimeout, Rollout};
use crate::guest::{OperatorLocation, config, resource};
use crate::installed::InstalledModes;
use crate::live::{self, Live};
use crate::output::print;

const AFTER_HELP: &str = "\
If the SubmissionMode has a canary, the canary is removed. If its spec does not load, it goes back to the last \
revision that did. Otherwise it goes back to the previous revision, with that revision's config. Running jobs keep \
their revisions, and are listed.

Example:
  rayprism mode rollback MyMode";

/// Undo the last change to a SubmissionMode's component or config
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The SubmissionMode's name, or the mode that it serves
    name: String,
    /// Go back to this saved revision instead
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    timeout: LoadTimeout,
    #[command(flatten)]
    operator: OperatorLocation,
}

/// Has the SubmissionMode serve the revision of `--to`, or else the one before its last change, and removes any canary.
/// It then names the running jobs that stay on another revision.
pub async fn run(args: &Args) -> Result<()> {
    let client = args.operator.connection.client()?;
    let namespace = args.operator.namespace(&client).await?;
    let live = Live::open(client, None).await?;
    let api = &*live.api;
    let installed = InstalledModes::read(api).await?;
    let (metadata, spec) = installed.find(&args.name)?;
    let status = installed.status(metadata);
    let target = resource::reference(Role::Mode, &metadata.name);
    ensure!(!spec.disabled, "{target} is disabled, so it serves nothing");

    let earlier_revision = revision_before_last_change(spec, &status);
    let revision = args.to.as_deref().unwrap_or(earlier_revision);
    ensure!(
        !revision.is_empty(),
        "{target} has no earlier revision; `rayprism mode remove` deletes it"
    );
    let saved = live::find_saved(api, &namespace, revision)
        .await?
        .with_context(|| format!("revision {revision} is not saved in the namespace {namespace}"))?;

    if !args.dry_run {
        let only_canary_must_go = spec.canary.is_some() && args.to.is_none() && status.conditions.is_true(READY);
        if only_canary_must_go {
            let patch = json!({"spec": {"canary": null}});
            api.patch(&target, Patch::Merge, &patch).await?;
        } else {
            restore(api, &target, spec, &saved, &namespace, args.timeout).await?;
        }
    }
    let serves = if args.dry_run { "would serve" } else { "serves" };
    print(format_args!(
        "{target} {serves} {} {} as revision {revision}.",
        spec.mode, saved.version
    ))?;
    print_jobs_left_behind(&live, metadata, revision)
}

/// Returns the revision that served before the last change. A canary, or a spec that does not load, has not replaced
/// the serving revision.
fn revision_before_last_change<'a>(spec: &SubmissionModeSpec, status: &'a SubmissionModeStatus) -> &'a str {
    if spec.canary.is_some() || !status.conditions.is_true(READY) {
        &status.revision
    } else {
        &status.previous_revision
    }
}

/// Rolls out the operator's saved copy of a revision. Its original file, ConfigMap or tag may hold something else now.
async fn restore(
    api: &dyn Api,
    target: &ObjectRef,
    spec: &SubmissionModeSpec,
    saved: &Saved,
    operator_namespace: &str,
    timeout: LoadTimeout,
) -> Result<()> {
    let component = saved.component(api, operator_namespace).await?;
    let signatures = saved.signatures(api, operator_namespace).await?;
    let source = GuestSource::upload(
        Role::Mode,
        &target.name,
        operator_namespace,
        &component,
        signatures.last(),
    );
    let config_patch = config::merge_patch_between(&json!(spec.config), saved.config.value());
    let rollout = Rollout {
        target,
        target_exists: true,
        source: &source,
        spec: json!({"source": source.patch, "config": config_patch, "canary": null}),
        timeout,
    };
    rollout.run(api).await?;
    Ok(())
}

/// Names the running jobs that got a revision other than `revision` from that SubmissionMode.
fn print_jobs_left_behind(live: &Live, submission_mode: &Meta, revision: &str) -> Result<()> {
    for job in live.cache.jobs() {
        let Some(record) = current_attempt(&job) else {
            continue;
        };
        if record.submission_mode() == submission_mode.name && record.revision != revision {
            let Meta { namespace, name, .. } = &job.metadata;
            print(format_args!(
                "RayJob {namespace}/{name} stays on its revision. To move it: rayprism mode repin --from {}",
                record.revision
            ))?;
        }
    }
    Ok(())
}
