//! `rayprism mode install`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::condition::READY;
use rayprism_api::mode::{SubmissionModeSpec, SubmissionModeStatus};
use rayprism_api::object::{Kind, Object, ObjectRef};
use rayprism_operator::api::{Api, Client, Filter, Patch, Scope};
use rayprism_operator::modes::{blob, store};
use serde_json::{Value, json};

use crate::live::Connection;
use crate::local::Host;
use crate::output::{print, progress};

/// Create or update the SubmissionMode for a component, and wait until it serves
#[derive(clap::Args)]
#[command(
    after_help = "Settings that the SubmissionMode already has are kept.\n\nExamples:\n  rayprism mode install dist/mode.wasm\n  rayprism mode install dist/mode.wasm --canary 20\n  rayprism mode install dist/mode.wasm --as K8sJobMode --only-namespace team-a"
)]
pub struct Args {
    /// The component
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
    /// How long the guest may hold up a teardown
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u16>,
    /// How long to wait for the operator
    #[arg(long, value_name = "SECONDS", default_value = "180")]
    timeout: u64,
    #[command(flatten)]
    operator: OperatorLocation,
}

#[derive(clap::Args)]
pub struct OperatorLocation {
    /// The operator's own namespace [default: found by its saved revisions]
    #[arg(long, value_name = "NAMESPACE")]
    operator_namespace: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

impl OperatorLocation {
    pub async fn namespace(&self, client: &Client) -> Result<String> {
        if let Some(namespace) = &self.operator_namespace {
            return Ok(namespace.clone());
        }
        let scope = Scope { kind: Kind::CONFIG_MAP, namespace: None, filter: Filter::HasLabel(store::LABEL) };
        let saved = (client as &dyn Api)
            .list(&scope)
            .await
            .context("cannot find the operator; name its namespace with --operator-namespace")?;
        let mut namespaces: std::collections::BTreeSet<_> = saved.into_iter().map(|it| it.metadata.namespace).collect();
        ensure!(
            namespaces.len() <= 1,
            "operators have run in several namespaces ({namespaces:?}); choose with --operator-namespace"
        );
        Ok(namespaces.pop_first().unwrap_or_else(|| client.namespace().to_owned()))
    }
}

pub async fn run(args: &Args) -> Result<()> {
    let (guest, component) = Host::new()?.load_file(&args.component, &SubmissionModeSpec::default())?;
    let mode = args.mode.as_ref().unwrap_or(&guest.module.descriptor.name);
    let name = [mode].into_iter().chain(&args.only_namespace).map(|part| part.to_lowercase().replace(['_', '.'], "-"));
    let target = Kind::SUBMISSION_MODE.named("", &name.collect::<Vec<_>>().join("."));
    let client = args.operator.connection.client().await?;
    let api: &dyn Api = &client;

    let upload = Kind::CONFIG_MAP.named(
        &args.operator.namespace(&client).await?,
        &format!("mode-{}-{}", target.name, &guest.module.digest.hex()[..12]),
    );
    let existing = api.find(&target).await?.map(|json| Object::parse(target.kind.clone(), json.text())).transpose()?;
    ensure!(existing.is_some() || args.canary.is_none(), "there is no {target} yet to run a canary beside");
    progress(format_args!("Uploading to {upload} in the namespace {}", upload.namespace));
    let parts = blob::split(&upload, &component);
    blob::write(api, &parts).await?;

    let spec = args.spec(mode, &upload);
    let written = match existing {
        Some(_) => api.patch(&target, Patch::Merge, &json!({"spec": spec})).await,
        None => {
            let Kind { api_version, kind } = &target.kind;
            api.create(
                &target,
                &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": target.name}, "spec": spec}),
            )
            .await
        }
    };
    let written =
        Object::parse(target.kind.clone(), written.with_context(|| format!("cannot write {target}"))?.text())?;
    // The uploads stay for a rollback, and go when the mode does.
    let owner = json!({"metadata": {"ownerReferences": [written.metadata.as_controller(&target.kind)]}});
    for (part, _) in &parts {
        api.patch(part, Patch::Merge, &owner).await?;
    }

    progress("Waiting for the operator to load it");
    let loading = tokio::time::timeout(
        Duration::from_secs(args.timeout),
        await_status(api, &target, written.metadata.generation),
    );
    let status = loading
        .await
        .ok()
        .with_context(|| format!("no operator loaded {target} in {} s; is one running?", args.timeout))??;
    let revision = if args.canary.is_some() { status.canary_revision } else { status.revision };
    print(format_args!("{target} serves {mode} {} as revision {revision}.", guest.module.descriptor.version))
}

impl Args {
    /// A merge patch, whose nulls remove an earlier source of another kind, and the canary.
    fn spec(&self, mode: &str, upload: &ObjectRef) -> Value {
        let source =
            json!({"configMap": {"name": upload.name, "key": null}, "builtin": null, "file": null, "oci": null});
        let mut spec = match self.canary {
            Some(percent) => json!({"mode": mode, "canary": {"source": source, "percent": percent}}),
            None => json!({"mode": mode, "source": source, "canary": null}),
        };
        if let Some(namespace) = &self.only_namespace {
            spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
            spec["priority"] = json!(1);
        }
        self.grace_period.into_iter().for_each(|seconds| spec["gracePeriodSeconds"] = json!(seconds));
        spec
    }
}

async fn await_status(api: &dyn Api, target: &ObjectRef, generation: i64) -> Result<SubmissionModeStatus> {
    loop {
        let status: SubmissionModeStatus =
            Object::parse(target.kind.clone(), api.get(target).await?.text())?.field("status");
        match status.conditions.get(READY).filter(|_| status.observed_generation >= generation) {
            Some(ready) if ready.reason == "Disabled" => bail!("{target} is disabled, so it serves nothing"),
            Some(ready) if ready.status == "True" => return Ok(status),
            Some(ready) => bail!("the operator cannot load it: {}", ready.message),
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
