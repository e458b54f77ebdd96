//! A module with its config: what an attempt is pinned to.

use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::{Json, Kind, Violation};
use serde_json::json;

use crate::sandbox::Observer;
use crate::{Call, Digest, Module, Permissions, check};

#[derive(Clone)]
pub struct Revision {
    pub name: String,
    config: Json,
    pub module: Arc<Module>,
    /// Not part of its identity: new limits apply to the attempts that are pinned to it, too.
    pub permissions: Permissions,
    pub observer: Option<Arc<Observer>>,
}

impl Revision {
    pub fn new(module: Arc<Module>, config: &Json, permissions: Permissions) -> Self {
        let (name, config) = (Self::name_for(&module.digest, config), config.clone());
        Self {
            name,
            config,
            module,
            permissions,
            observer: None,
        }
    }

    /// Pins hold these names, so the derivation may never change.
    pub fn name_for(module: &Digest, config: &Json) -> String {
        let with_sorted_keys = config.value();
        Digest::of(format!("{module}\n{with_sorted_keys}").as_bytes()).hex()[..16].to_owned()
    }

    pub fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let Module { runtime, exports, .. } = &*self.module;
        runtime.call(&self.permissions.limits, |store| exports.validate(store, job, config))
    }

    /// What the guest says of its config. It has no call for that alone, so it is asked about the plainest of jobs.
    pub fn config_violations(&self, mode: &str) -> Vec<Violation> {
        let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
        let job = json!({
            "apiVersion": Kind::RAY_JOB.api_version,
            "kind": Kind::RAY_JOB.kind,
            "metadata": {"name": "config-check", "namespace": "default"},
            "spec": {"submissionMode": mode, "entrypoint": "true", "rayClusterSpec": {"headGroupSpec": head}},
        });
        let is_of_config = |violation: &Violation| {
            violation.field.trim_start_matches("the mode's ").split('.').next() == Some("config")
        };
        self.validate(&Json::of(&job))
            .unwrap_or_default()
            .into_iter()
            .filter(is_of_config)
            .collect()
    }

    pub fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let Module {
            runtime,
            exports,
            descriptor,
            ..
        } = &*self.module;
        let limits = &self.permissions.limits;
        let Call { result, usage } = runtime.call(limits, |store| exports.reconcile(store, snapshot, limits));
        let check = |plan| check::plan(plan, snapshot, descriptor, &self.permissions);
        Call {
            result: result.flatten().and_then(check),
            usage,
        }
    }
}

impl Guest for Revision {
    fn revision(&self) -> &str {
        &self.name
    }

    fn descriptor(&self) -> &Descriptor {
        &self.module.descriptor
    }

    fn config(&self) -> &Json {
        &self.config
    }

    fn kinds(&self) -> Vec<Kind> {
        self.descriptor()
            .kinds
            .iter()
            .filter(|kind| self.permissions.allowed_kinds.contains(kind))
            .cloned()
            .collect()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.permissions.grace_period
    }

    fn validate(&self, job: &Json) -> Result<Vec<Violation>, Fault> {
        self.call_validate(job, &self.config)
            .observed(&self.name, self.observer.as_deref())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.call_reconcile(snapshot)
            .observed(&self.name, self.observer.as_deref())
    }
}
