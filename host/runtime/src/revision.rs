//! A module with its config: what an attempt is pinned to.

use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::supervision::Grants;
use rayprism_api::{Json, Kind, Violation};
use serde_json::json;

use crate::call::{Call, Observer};
use crate::check::PlanCheck;
use crate::digest::Digest;
use crate::module::Module;
use crate::permissions::Permissions;

/// A mode's module with its config.
#[derive(Clone)]
pub struct Revision {
    pub name: String,
    config: Json,
    pub module: Arc<Module>,
    /// These are no part of the revision's name, so new limits also apply to the attempts that are pinned to it.
    pub permissions: Permissions,
    pub observer: Option<Arc<Observer>>,
}

impl Revision {
    pub fn new(module: Arc<Module>, config: &Json, permissions: Permissions) -> Self {
        Self {
            name: Self::name_for(&module.digest, config),
            config: config.clone(),
            module,
            permissions,
            observer: None,
        }
    }

    /// Derives a revision's name. Running jobs are pinned to these names, so the derivation may never change.
    pub fn name_for(module: &Digest, config: &Json) -> String {
        let with_sorted_keys = config.value();
        let digest = Digest::of(format!("{module}\n{with_sorted_keys}").as_bytes());
        digest.hex()[..16].to_owned()
    }

    /// Calls the guest's `validate` with any config, and does not tell the observer.
    pub fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let Module { runtime, exports, .. } = &*self.module;
        runtime.call(&self.permissions.limits, |store| exports.validate(store, job, config))
    }

    /// Calls the guest's `reconcile` and checks its plan, and does not tell the observer.
    pub fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let Module { runtime, exports, .. } = &*self.module;
        let limits = &self.permissions.limits;
        let Call { result, usage } = runtime.call(limits, |store| exports.reconcile(store, snapshot, limits));
        let check = PlanCheck {
            snapshot,
            descriptor: &self.module.descriptor,
            permissions: &self.permissions,
        };
        Call {
            result: result.and_then(|plan| check.run(plan)),
            usage,
        }
    }

    /// Returns the violations that the guest finds in its config. It has no function for that alone, so it validates a
    /// minimal job with `mode` as its `submissionMode`. Violations of that job are dropped, and a fault counts as none.
    pub fn config_violations(&self, mode: &str) -> Vec<Violation> {
        let mut violations = self.validate(&plainest_job(mode)).unwrap_or_default();
        violations.retain(is_about_config);
        violations
    }
}

fn plainest_job(mode: &str) -> Json {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
    Json::of(&json!({
        "apiVersion": Kind::RAY_JOB.api_version,
        "kind": Kind::RAY_JOB.kind,
        "metadata": {"name": "config-check", "namespace": "default"},
        "spec": {"submissionMode": mode, "entrypoint": "true", "rayClusterSpec": {"headGroupSpec": head}},
    }))
}

fn is_about_config(violation: &Violation) -> bool {
    // Guests that were built with the first release's SDK put these words before the path.
    let path = violation.field.trim_start_matches("the mode's ");
    path == "config" || path.starts_with("config.")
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
        self.permissions.kinds_of(self.descriptor())
    }

    fn grants(&self) -> Grants<'_> {
        self.permissions.grants()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.permissions.grace_period_of(self.descriptor())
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
