//! `rayprism policy install` puts a component in force through a RayPolicy.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rayprism_api::{Json, RayPolicySpec, RayPolicyStatus};
use rayprism_operator::guests::signature;
use rayprism_operator::kube::{Api, Client};
use rayprism_runtime::Role;
use serde_json::json;

use crate::guest::grants::GrantFlags;
use crate::guest::rollout::{GuestSource, LoadTimeout, Rollout};
use crate::guest::{OperatorLocation, config, resource};
use crate::local::{Host, read_component_or_builtin};
use crate::output::print;

const AFTER_HELP: &str = "\
Settings that the RayPolicy already has are kept, and so is all that it grants. A guest that would lack a kind, a \
lookup or an endpoint which it declares is refused.

Examples:
  rayprism policy install dist/policy.wasm --config config.yaml
  rayprism policy install dist/policy.wasm --allow-lookup v1/ConfigMap@platform --endpoint-secret hook=chat
  rayprism policy install Limits --name gpu-cap --config cap.yaml --action Audit";

/// Create or update the RayPolicy for a component, and wait until it is in force
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The component's .wasm file, or the name of a built-in policy. A signature in FILE.sig is uploaded too
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// The RayPolicy's name [default: the component's own name]
    #[arg(long)]
    name: Option<String>,
    /// A YAML file whose mapping replaces the policy's config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Whether a workload that violates the policy is denied, warned about, or only recorded [default: Enforce]
    #[arg(long, value_parser = ["Enforce", "Warn", "Audit"])]
    action: Option<String>,
    /// The policy's place among the others: policies with a lower number change a workload first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    order: Option<i32>,
    /// Apply the policy only in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    only_namespace: Option<String>,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    timeout: LoadTimeout,
    #[command(flatten)]
    operator: OperatorLocation,
}

/// Uploads the component unless it is built in, creates or patches its RayPolicy, and waits until the operator has
/// loaded it. Of the other settings, only those that a flag gives are written.
pub async fn run(args: &Args) -> Result<()> {
    let component = read_component_or_builtin(Role::Policy, &args.component)?;
    let (guest, needs) = Host::new()?
        .identify_with_needs(Role::Policy, &component)
        .with_context(|| args.component.display().to_string())?;
    let new_config = config::read_if_given(args.config.as_deref())?;
    let name = match &args.name {
        Some(name) => name.clone(),
        None => resource::default_name(&guest.name, args.only_namespace.as_deref()),
    };
    let target = resource::reference(Role::Policy, &name);

    let client = args.operator.connection.client()?;
    let api: &dyn Api = &client;
    let existing = api
        .find(&target)
        .await
        .with_context(|| format!("cannot read {target}"))?;
    let old_policy = existing.as_ref().map(Json::value).unwrap_or_default();
    let old_spec: RayPolicySpec = match old_policy.get("spec") {
        Some(spec) => Json::of(spec)
            .parse("spec")
            .with_context(|| format!("cannot read {target}"))?,
        None => RayPolicySpec::default(),
    };
    let mut spec = args.grants.spec_patch(old_spec.grants(), &guest.name, &needs)?;

    let source = source_for(args, &client, &name, &component).await?;
    spec["source"] = source.patch.clone();
    if let Some(new_config) = new_config {
        spec["config"] = config::merge_patch_between(&old_policy["spec"]["config"], new_config);
    }
    if let Some(action) = &args.action {
        spec["action"] = json!(action);
    }
    if let Some(order) = args.order {
        spec["order"] = json!(order);
    }
    if let Some(namespace) = &args.only_namespace {
        spec["namespaceSelector"] = resource::namespace_selector(api, &target, namespace).await;
    }
    let rollout = Rollout {
        target: &target,
        target_exists: existing.is_some(),
        source: &source,
        spec,
        timeout: args.timeout,
    };
    let policy = rollout.run(api).await?;

    let RayPolicySpec { action, .. } = policy.field("spec");
    let RayPolicyStatus { revision, .. } = policy.field("status");
    print(format_args!(
        "{target} runs {} {} as revision {revision}, with the action {action}.",
        guest.name, guest.version
    ))
}

/// Refers to a built-in policy by its name, and prepares the upload of any other component.
async fn source_for(args: &Args, client: &Client, policy_name: &str, component: &[u8]) -> Result<GuestSource> {
    if let Some(builtin) = Role::Policy.builtin_name(component) {
        return Ok(GuestSource::builtin(builtin));
    }
    let namespace = args.operator.namespace(client).await?;
    let signatures = signature::beside(&args.component);
    let source = GuestSource::upload(Role::Policy, policy_name, &namespace, component, signatures.first());
    Ok(source)
}
