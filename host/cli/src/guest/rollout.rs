//! Uploading a component, and having a SubmissionMode or a RayPolicy serve it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::condition::{Conditions, READY};
use rayprism_api::{Json, Kind, Object, ObjectRef, yaml};
use rayprism_operator::guests::signature::Signature;
use rayprism_operator::guests::{blob, saved};
use rayprism_operator::kube::{Api, Client, Filter, Patch};
use rayprism_runtime::{Digest, Role};
use serde_json::{Value, json};

use crate::live::{self, Connection};
use crate::output::{progress, warning};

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
        let saved = live::list(client, &Kind::CONFIG_MAP, None, Filter::HasLabel(saved::LABEL)).await;
        let saved = saved.context("cannot find the operator; name its namespace with --operator-namespace")?;
        let mut namespaces: std::collections::BTreeSet<_> = saved.into_iter().map(|it| it.metadata.namespace).collect();
        ensure!(
            namespaces.len() <= 1,
            "operators have run in several namespaces ({namespaces:?}); choose with --operator-namespace"
        );
        Ok(namespaces.pop_first().unwrap_or_else(|| client.namespace().to_owned()))
    }
}

/// A resource's name, from its guest's and the one namespace that it is for.
pub fn resource_name(guest: &str, namespace: Option<&str>) -> String {
    Vec::from_iter(
        [guest]
            .into_iter()
            .chain(namespace)
            .map(|part| part.to_lowercase().replace(['_', '.'], "-")),
    )
    .join(".")
}

/// The selector for `target` that picks just that namespace.
pub async fn only_namespace(api: &dyn Api, target: &ObjectRef, namespace: &str) -> Value {
    if matches!(api.find(&Kind::NAMESPACE.named("", namespace)).await, Ok(None)) {
        warning(format_args!(
            "there is no namespace {namespace}, so {target} serves no job until there is"
        ));
    }
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

pub fn read_config(path: &Path) -> Result<Value> {
    let read = || match &yaml::documents(&std::fs::read_to_string(path)?)?[..] {
        [] => Ok(json!({})),
        [config] if config.is_object() => Ok(config.clone()),
        _ => bail!("it must be one YAML mapping"),
    };
    read().with_context(|| path.display().to_string())
}

/// The merge patch that turns `old` into exactly `new`.
pub fn replacement(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(fields)) = (old.as_object(), new.as_object_mut()) {
        for (key, value) in old {
            let replaced = fields.remove(key).map_or(Value::Null, |new| replacement(value, new));
            fields.insert(key.clone(), replaced);
        }
    }
    new
}

pub struct Rollout<'a> {
    target: &'a ObjectRef,
    parts: Vec<blob::Part>,
    /// For a merge patch, in which the nulls remove a source of another kind.
    pub source: Value,
}

impl<'a> Rollout<'a> {
    pub fn new(
        target: &'a ObjectRef,
        operator_namespace: &str,
        component: &[u8],
        signature: Option<&Signature>,
    ) -> Self {
        let role = if target.kind == Kind::RAY_POLICY {
            Role::Policy
        } else {
            Role::Mode
        };
        // An upload cannot change, so one with another signature needs another name.
        let signed = signature.map(|it| format!("-{}", &Digest::of(Json::of(it).text().as_bytes()).hex()[..6]));
        let name = format!(
            "{role}-{}-{}{}",
            target.name,
            &Digest::of(component).hex()[..12],
            signed.unwrap_or_default()
        );
        let parts = blob::split(
            &Kind::CONFIG_MAP.named(operator_namespace, &name),
            &role.file_name(),
            component,
            signature,
        );
        Self {
            target,
            parts,
            source: json!({"configMap": {"name": name, "key": null}, "builtin": null, "file": null, "oci": null}),
        }
    }

    pub fn of_builtin(target: &'a ObjectRef, name: &str) -> Self {
        Self {
            target,
            parts: Vec::new(),
            source: json!({"builtin": name, "configMap": null, "file": null, "oci": null}),
        }
    }

    /// Returns the resource once the operator has loaded `spec`.
    pub async fn run(&self, api: &dyn Api, spec: Value, exists: bool, timeout: u64) -> Result<Object> {
        let Self { target, parts, .. } = self;
        parts.last().inspect(|(upload, _)| {
            progress(format_args!(
                "Uploading to {upload} in the namespace {}",
                upload.namespace
            ))
        });
        blob::write(api, parts).await?;

        let Kind { api_version, kind } = &target.kind;
        let body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": target.name}, "spec": spec});
        let written = if exists {
            api.patch(target, Patch::Merge, &body).await
        } else {
            api.create(target, &body).await
        };
        let written = written.with_context(|| format!("cannot write {target}"))?;
        let written = Object::parse(target.kind.clone(), written.text())?.metadata;
        // The uploads go when the resource does.
        let owner = json!({"metadata": {"ownerReferences": [written.as_controller(&target.kind)]}});
        for (part, _) in parts {
            api.patch(part, Patch::Merge, &owner).await?;
        }

        progress("Waiting for the operator to load it");
        let loading = tokio::time::timeout(
            Duration::from_secs(timeout),
            await_loaded(api, target, written.generation),
        );
        loading
            .await
            .ok()
            .with_context(|| format!("no operator loaded {target} in {timeout} s; is one running?"))?
    }
}

async fn await_loaded(api: &dyn Api, target: &ObjectRef, generation: i64) -> Result<Object> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        conditions: Conditions,
        observed_generation: i64,
    }
    loop {
        let resource = Object::parse(target.kind.clone(), api.get(target).await?.text())?;
        let status: Status = resource.field("status");
        match status
            .conditions
            .get(READY)
            .filter(|_| status.observed_generation >= generation)
        {
            Some(ready) if ready.reason == "Disabled" => bail!("{target} is disabled, so it serves nothing"),
            Some(ready) if ready.status == "True" => return Ok(resource),
            Some(ready) => bail!("the operator cannot load it: {}", ready.message),
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
