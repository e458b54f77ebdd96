//! Uploads a component, points a SubmissionMode or a RayPolicy at it, and waits until the operator has loaded it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use rayprism_api::condition::{Conditions, DISABLED, READY};
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef};
use rayprism_operator::guests::blob;
use rayprism_operator::guests::signature::Signature;
use rayprism_operator::kube::{Api, Patch};
use rayprism_runtime::{Digest, Role};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::local::CompileTime;
use crate::output::progress;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_WAIT_SECONDS: u64 = 180;
/// What the operator needs for a load besides compiling.
const FETCH_AND_SAVE_SECONDS: u64 = 60;

/// The flag that limits the wait at the end of a rollout.
#[derive(Clone, Copy, clap::Args)]
pub struct LoadTimeout {
    /// How long to wait for the operator to load the component [default: 180, or enough for --compile-seconds]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
}

impl LoadTimeout {
    fn seconds(self) -> u64 {
        let to_load = CompileTime::seconds().unwrap_or(0) + FETCH_AND_SAVE_SECONDS;
        self.timeout.unwrap_or(to_load.max(DEFAULT_WAIT_SECONDS))
    }
}

/// Where a resource is to get its guest from.
pub struct GuestSource {
    /// The ConfigMaps to create. A built-in guest needs none.
    uploads: Vec<blob::Part>,
    /// The resource's `source`, as a merge patch whose nulls remove a source of another kind.
    pub patch: Value,
}

impl GuestSource {
    pub fn builtin(name: &str) -> Self {
        Self {
            uploads: Vec::new(),
            patch: json!({"builtin": name, "configMap": null, "file": null, "oci": null}),
        }
    }

    /// Packs a component for the resource `resource_name` into ConfigMaps. Nothing is written until the rollout runs.
    pub fn upload(
        role: Role,
        resource_name: &str,
        operator_namespace: &str,
        component: &[u8],
        signature: Option<&Signature>,
    ) -> Self {
        let mut name = format!("{role}-{resource_name}-{}", short_hash(component, 12));
        if let Some(signature) = signature {
            // An upload is immutable, so the same component with another signature needs another name.
            name = format!("{name}-{}", short_hash(Json::of(signature).text().as_bytes(), 6));
        }
        let config_map = Kind::CONFIG_MAP.named(operator_namespace, &name);
        Self {
            uploads: blob::split(&config_map, &role.file_name(), component, signature),
            patch: json!({"configMap": {"name": name, "key": null}, "builtin": null, "file": null, "oci": null}),
        }
    }
}

fn short_hash(bytes: &[u8], digits: usize) -> String {
    Digest::of(bytes).hex()[..digits].to_owned()
}

/// One change to a SubmissionMode or a RayPolicy.
pub struct Rollout<'a> {
    pub target: &'a ObjectRef,
    /// An existing resource is patched, and any other is created.
    pub target_exists: bool,
    pub source: &'a GuestSource,
    /// The resource's `spec`, as a merge patch. It has the patch of `source` somewhere inside.
    pub spec: Value,
    pub timeout: LoadTimeout,
}

impl Rollout<'_> {
    /// Uploads the component, writes the resource, and returns it once the operator has loaded it. Nothing is undone if
    /// the load fails or times out.
    pub async fn run(&self, api: &dyn Api) -> Result<Object> {
        self.upload(api).await?;
        let written = self.write_resource(api).await?;
        self.give_uploads_to(api, &written).await?;

        progress("Waiting for the operator to load it");
        let target = self.target;
        let seconds = self.timeout.seconds();
        let loading = wait_until_loaded(api, target, written.generation);
        match tokio::time::timeout(Duration::from_secs(seconds), loading).await {
            Ok(result) => result,
            Err(_elapsed) => bail!("no operator loaded {target} in {seconds} s; is one running?"),
        }
    }

    async fn upload(&self, api: &dyn Api) -> Result<()> {
        // The ConfigMap that the source names is the last one.
        if let Some((config_map, _)) = self.source.uploads.last() {
            progress(format_args!(
                "Uploading to {config_map} in the namespace {}",
                config_map.namespace
            ));
        }
        blob::write(api, &self.source.uploads).await?;
        Ok(())
    }

    /// Creates or patches the resource, and returns its metadata as the API server has stored it.
    async fn write_resource(&self, api: &dyn Api) -> Result<Meta> {
        let target = self.target;
        let mut body = json!({
            "apiVersion": target.kind.api_version,
            "kind": target.kind.kind,
            "metadata": {"name": target.name},
            "spec": self.spec,
        });
        if let Some(seconds) = CompileTime::seconds() {
            body["spec"]["limits"]["compileSeconds"] = json!(seconds);
        }
        let response = if self.target_exists {
            api.patch(target, Patch::Merge, &body).await
        } else {
            api.create(target, &body).await
        };
        let written = response.with_context(|| format!("cannot write {target}"))?;
        Ok(Object::parse(target.kind.clone(), written.text())?.metadata)
    }

    /// Makes the resource the owner of the uploads, so that they are deleted with it.
    async fn give_uploads_to(&self, api: &dyn Api, owner: &Meta) -> Result<()> {
        let patch = json!({"metadata": {"ownerReferences": [owner.as_controller(&self.target.kind)]}});
        for (config_map, _) in &self.source.uploads {
            api.patch(config_map, Patch::Merge, &patch).await?;
        }
        Ok(())
    }
}

/// The fields of the status that both kinds have.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoadStatus {
    conditions: Conditions,
    observed_generation: i64,
}

/// Polls until the operator has reported on that generation, and fails unless the guest is ready.
async fn wait_until_loaded(api: &dyn Api, target: &ObjectRef, generation: i64) -> Result<Object> {
    loop {
        let resource = Object::parse(target.kind.clone(), api.get(target).await?.text())?;
        let status: LoadStatus = resource.field("status");
        if status.observed_generation >= generation
            && let Some(ready) = status.conditions.get(READY)
        {
            if ready.reason == DISABLED {
                bail!("{target} is disabled, so it serves nothing");
            }
            if ready.status != "True" {
                bail!("the operator cannot load it: {}", ready.message);
            }
            return Ok(resource);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
