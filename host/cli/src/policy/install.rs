//! `rayprism policy install`

use std::path::PathBuf;

use anyhow::{Context, Result};
use rayprism_api::{Kind, RayPolicySpec, RayPolicyStatus};
use rayprism_operator::guests::signature;
use rayprism_operator::kube::Api;
use rayprism_runtime::Role;
use serde_json::json;

use crate::guest;
use crate::guest::rollout::{OperatorLocation, Rollout, only_namespace, read_config, replacement, resource_name};
use crate::local::Host;
use crate::output::print;

/// Create or update the RayPolicy for a component, and wait until it is in force
#[derive(clap::Args)]
#[command(
    after_help = "Settings that the RayPolicy already has are kept.\n\nExamples:\n  rayprism policy install dist/policy.wasm --config config.yaml\n  rayprism policy install Limits --name gpu-cap --config cap.yaml --action Audit"
)]
pub struct Args {
    /// The component, or the name of a built-in policy. A signature beside it, in FILE.sig, goes along
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// The RayPolicy's name [default: the component's own]
    #[arg(long)]
    name: Option<String>,
    /// A YAML mapping that replaces the guest's config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What a violation leads to [default: Enforce]
    #[arg(long, value_parser = ["Enforce", "Warn", "Audit"])]
    action: Option<String>,
    /// Policies mutate from the lowest order to the highest [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    order: Option<i32>,
    /// Cover only this namespace
    #[arg(long, value_name = "NAMESPACE")]
    only_namespace: Option<String>,
    /// How long to wait for the operator
    #[arg(long, value_name = "SECONDS", default_value = "180")]
    timeout: u64,
    #[command(flatten)]
    operator: OperatorLocation,
}

pub async fn run(args: &Args) -> Result<()> {
    let component = guest::read_or_builtin(Role::Policy, &args.component)?;
    let (guest, version) = Host::new()?
        .identify(Role::Policy, &component)
        .with_context(|| args.component.display().to_string())?;
    let config = args.config.as_deref().map(read_config).transpose()?;
    let name = args
        .name
        .clone()
        .unwrap_or_else(|| resource_name(&guest, args.only_namespace.as_deref()));
    let (target, client) = (Kind::RAY_POLICY.named("", &name), args.operator.connection.client()?);
    let api: &dyn Api = &client;
    let existing = api
        .find(&target)
        .await
        .with_context(|| format!("cannot read {target}"))?
        .map(|it| it.value());

    let rollout = match Role::Policy.builtin_name(&component) {
        Some(builtin) => Rollout::of_builtin(&target, builtin),
        None => Rollout::new(
            &target,
            &args.operator.namespace(&client).await?,
            &component,
            signature::beside(&args.component).first(),
        ),
    };
    let mut spec = json!({"source": rollout.source});
    config
        .into_iter()
        .for_each(|config| spec["config"] = replacement(&json!(existing)["spec"]["config"], config));
    args.action.iter().for_each(|action| spec["action"] = json!(action));
    args.order.iter().for_each(|order| spec["order"] = json!(order));
    if let Some(namespace) = &args.only_namespace {
        spec["namespaceSelector"] = only_namespace(api, &target, namespace).await;
    }
    let policy = rollout.run(api, spec, existing.is_some(), args.timeout).await?;
    let (RayPolicySpec { action, .. }, RayPolicyStatus { revision, .. }) =
        (policy.field("spec"), policy.field("status"));
    print(format_args!(
        "{target} runs {guest} {version} as revision {revision}, with the action {action}."
    ))
}
