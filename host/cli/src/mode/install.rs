//! `rayprism mode install`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::condition::CANARY_STOPPED;
use rayprism_api::{Kind, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::signature;
use rayprism_operator::kube::{Api, Filter};
use rayprism_runtime::builtin;
use serde_json::{Value, json};

use crate::guest::rollout::{OperatorLocation, Rollout, only_namespace, read_config, replacement, resource_name};
use crate::live;
use crate::local::Host;
use crate::output::print;

/// Create or update the SubmissionMode for a component, and wait until it serves
#[derive(clap::Args)]
#[command(
    after_help = "Settings that the SubmissionMode already has are kept.\n\nExamples:\n  rayprism mode install dist/mode.wasm\n  rayprism mode install dist/mode.wasm --canary 20\n  rayprism mode install dist/mode.wasm --as K8sJobMode --only-namespace team-a"
)]
pub struct Args {
    /// The component. A signature beside it, in FILE.sig, goes along
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// The mode to serve [default: the component's own name]
    #[arg(long = "as", value_name = "MODE")]
    mode: Option<String>,
    /// Serve only this namespace, ahead of whatever serves the rest
    #[arg(long, value_name = "NAMESPACE")]
    only_namespace: Option<String>,
    /// Give it to this share of new jobs, and keep the present source for the rest
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(0..=100))]
    canary: Option<u8>,
    /// A YAML mapping that replaces the guest's config, or the canary's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long the guest may hold up a teardown
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u16>,
    /// How long to wait for the operator
    #[arg(long, value_name = "SECONDS", default_value = "180")]
    timeout: u64,
    #[command(flatten)]
    operator: OperatorLocation,
}

pub async fn run(args: &Args) -> Result<()> {
    let (guest, component) = Host::new()?.load_file(&args.component, &SubmissionModeSpec::default())?;
    let config = args.config.as_deref().map(read_config).transpose()?;
    let mode = args.mode.as_ref().unwrap_or(&guest.module.descriptor.name);
    let target = Kind::SUBMISSION_MODE.named("", &resource_name(mode, args.only_namespace.as_deref()));
    let client = args.operator.connection.client()?;
    let api: &dyn Api = &client;

    let modes = live::list(api, &target.kind, None, Filter::All)
        .await
        .context("cannot list SubmissionModes")?;
    let specs: Vec<(_, SubmissionModeSpec)> = modes.iter().map(|it| (&it.metadata.name, it.field("spec"))).collect();
    let known: Vec<_> = specs
        .iter()
        .map(|(_, spec)| spec.mode.as_str())
        .chain(builtin::MODES.map(|it| it.0))
        .collect();
    let is_new = !known.contains(&mode.as_str());
    if let Some(meant) = known.iter().find(|it| is_new && it.eq_ignore_ascii_case(mode)) {
        bail!("{mode} differs from the mode {meant} only in case, and no job of that mode would get it");
    }
    let existing = specs
        .iter()
        .find(|(name, _)| **name == target.name)
        .map(|(_, spec)| spec);
    ensure!(
        existing.is_some() || args.canary.is_none(),
        "there is no {target} yet to run a canary beside"
    );

    let signature = signature::beside(&args.component).into_iter().next();
    let rollout = Rollout::new(
        &target,
        &args.operator.namespace(&client).await?,
        &component,
        signature.as_ref(),
    );
    let mut spec = args.spec(mode, rollout.source.clone(), config, existing);
    if let Some(namespace) = &args.only_namespace {
        (spec["namespaceSelector"], spec["priority"]) = (only_namespace(api, &target, namespace).await, json!(1));
    }
    let status: SubmissionModeStatus = rollout
        .run(api, spec, existing.is_some(), args.timeout)
        .await?
        .field("status");
    if let Some(stopped) = status.conditions.get(CANARY_STOPPED) {
        bail!("this very canary has stopped itself. {}", stopped.message);
    }
    let revision = if args.canary.is_some() {
        &status.canary_revision
    } else {
        &status.revision
    };
    print(format_args!(
        "{target} serves {mode} {} as revision {revision}.",
        guest.module.descriptor.version
    ))?;
    match args.canary {
        Some(share) => print(format_args!(
            "It is a canary, for {share}% of new jobs. The rest get {}.",
            status.revision
        )),
        None if existing.is_some_and(|old| old.canary.is_some()) => print("Its canary has been removed."),
        None if is_new => print(format_args!(
            "It is a new mode: a job chooses it with submissionMode: {mode}"
        )),
        None => Ok(()),
    }
}

impl Args {
    /// A merge patch, whose nulls remove what is replaced.
    fn spec(&self, mode: &str, source: Value, config: Option<Value>, old: Option<&SubmissionModeSpec>) -> Value {
        let mut spec = match self.canary {
            Some(percent) => json!({"mode": mode, "canary": {"source": source, "percent": percent}}),
            None => json!({"mode": mode, "source": source, "canary": null}),
        };
        if let Some(config) = config {
            let old = json!(old);
            let (old, new) = if self.canary.is_some() {
                (&old["canary"], &mut spec["canary"])
            } else {
                (&old, &mut spec)
            };
            new["config"] = replacement(&old["config"], config);
        }
        self.grace_period
            .into_iter()
            .for_each(|seconds| spec["gracePeriodSeconds"] = json!(seconds));
        spec
    }
}
