//! `rayprism mode install` has a SubmissionMode serve a component.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rayprism_api::condition::CANARY_STOPPED;
use rayprism_api::{Kind, Object, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::signature;
use rayprism_operator::kube::Filter;
use rayprism_runtime::{Permissions, Role};
use serde_json::{Value, json};

use crate::guest::grants::GrantFlags;
use crate::guest::rollout::{GuestSource, LoadTimeout, Rollout};
use crate::guest::{OperatorLocation, config, resource};
use crate::live;
use crate::local::{Host, read_component};
use crate::output::print;

const AFTER_HELP: &str = "\
Settings that the SubmissionMode already has are kept, and so is all that it grants. A guest that would lack a \
kind, a lookup or an endpoint which it declares is refused.

Examples:
  rayprism mode install dist/mode.wasm
  rayprism mode install dist/mode.wasm --canary 20
  rayprism mode install dist/mode.wasm --allow-kind ray.io/v1/RayJob --allow-lookup v1/ConfigMap
  rayprism mode install dist/mode.wasm --as K8sJobMode --only-namespace team-a";

/// With this priority, a SubmissionMode for one namespace wins over one that has the default of 0.
const ONE_NAMESPACE_PRIORITY: i32 = 1;

/// Create or update the SubmissionMode for a component, and wait until the operator has loaded it
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The component's .wasm file. A signature in FILE.sig is uploaded too
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// The name by which jobs choose it in spec.submissionMode [default: the component's own name]
    #[arg(long = "as", value_name = "MODE")]
    mode: Option<String>,
    /// Use it only for jobs in this namespace. Other namespaces keep what they have
    #[arg(long, value_name = "NAMESPACE")]
    only_namespace: Option<String>,
    /// Use it for this share of new jobs, and keep the present component for the rest
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(0..=100))]
    canary: Option<u8>,
    /// A YAML file whose mapping replaces the mode's config, or with --canary the canary's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long the mode may delay the clean-up when a job is retried, suspended or deleted
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u16>,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    timeout: LoadTimeout,
    #[command(flatten)]
    operator: OperatorLocation,
}

/// Uploads the component, creates or patches its SubmissionMode, and waits until the operator has loaded it. With
/// `--canary` the component becomes the canary, and without it any canary is removed.
pub async fn run(args: &Args) -> Result<()> {
    let component = read_component(&args.component)?;
    let (guest, needs) = Host::new()?
        .identify_with_needs(Role::Mode, &component)
        .with_context(|| args.component.display().to_string())?;
    let new_config = config::read_if_given(args.config.as_deref())?;
    let mode = args.mode.as_ref().unwrap_or(&guest.name);
    let name = resource::default_name(mode, args.only_namespace.as_deref());
    let target = resource::reference(Role::Mode, &name);

    let client = args.operator.connection.client()?;
    let installed = live::list(&client, &Kind::SUBMISSION_MODE, None, Filter::All)
        .await
        .context("cannot list SubmissionModes")?;
    let known_modes = known_modes(&installed);
    let is_new_mode = !known_modes.contains(mode);
    if is_new_mode && let Some(meant) = known_modes.iter().find(|known| known.eq_ignore_ascii_case(mode)) {
        bail!("{mode} differs from the mode {meant} only in case, and no job of that mode would get it");
    }
    let old_spec: Option<SubmissionModeSpec> = installed
        .iter()
        .find(|object| object.metadata.name == name)
        .map(|object| object.field("spec"));
    if args.canary.is_some() && old_spec.is_none() {
        bail!("there is no {target} yet to run a canary beside");
    }
    let permissions = old_spec.as_ref().map(Permissions::from).unwrap_or_default();
    let grants = args.grants.spec_patch(permissions.grants(), &guest.name, &needs)?;

    let operator_namespace = args.operator.namespace(&client).await?;
    let signatures = signature::beside(&args.component);
    let source = GuestSource::upload(Role::Mode, &name, &operator_namespace, &component, signatures.first());
    let mut spec = spec_patch(args, mode, &source, new_config, old_spec.as_ref());
    json_patch::merge(&mut spec, &grants);
    if let Some(namespace) = &args.only_namespace {
        spec["namespaceSelector"] = resource::namespace_selector(&client, &target, namespace).await;
        // An admin may have changed the priority since the first install.
        if old_spec.is_none() {
            spec["priority"] = json!(ONE_NAMESPACE_PRIORITY);
        }
    }
    let rollout = Rollout {
        target: &target,
        target_exists: old_spec.is_some(),
        source: &source,
        spec,
        timeout: args.timeout,
    };
    let status: SubmissionModeStatus = rollout.run(&client).await?.field("status");
    if let Some(stopped) = status.conditions.get(CANARY_STOPPED) {
        bail!("this very canary has stopped itself. {}", stopped.message);
    }

    let serves = format!("{target} serves {mode} {}", guest.version);
    if let Some(percent) = args.canary {
        print(format_args!("{serves} as revision {}.", status.canary_revision))?;
        return print(format_args!(
            "It is a canary, for {percent}% of new jobs. The rest get {}.",
            status.revision
        ));
    }
    print(format_args!("{serves} as revision {}.", status.revision))?;
    if old_spec.is_some_and(|old| old.canary.is_some()) {
        print("Its canary has been removed.")?;
    } else if is_new_mode {
        print(format_args!(
            "It is a new mode: a job chooses it with submissionMode: {mode}"
        ))?;
    }
    Ok(())
}

/// Returns the modes that these SubmissionModes serve, and then the built-in ones.
fn known_modes(installed: &[Object]) -> Vec<String> {
    let mut modes = Vec::new();
    for object in installed {
        let spec: SubmissionModeSpec = object.field("spec");
        modes.push(spec.mode);
    }
    modes.extend(Role::Mode.builtin_names().into_iter().map(String::from));
    modes
}

/// Returns the SubmissionMode's spec as a merge patch, whose nulls remove what is replaced.
fn spec_patch(
    args: &Args,
    mode: &str,
    source: &GuestSource,
    new_config: Option<Value>,
    old_spec: Option<&SubmissionModeSpec>,
) -> Value {
    let old_spec = json!(old_spec);
    let mut spec = json!({"mode": mode});
    if let Some(percent) = args.canary {
        spec["canary"] = json!({"source": source.patch, "percent": percent});
        if let Some(new_config) = new_config {
            spec["canary"]["config"] = config::merge_patch_between(&old_spec["canary"]["config"], new_config);
        }
    } else {
        spec["source"] = source.patch.clone();
        spec["canary"] = Value::Null;
        if let Some(new_config) = new_config {
            spec["config"] = config::merge_patch_between(&old_spec["config"], new_config);
        }
    }
    if let Some(seconds) = args.grace_period {
        spec["gracePeriodSeconds"] = json!(seconds);
    }
    spec
}
