//! A module with its config: what an attempt is pinned to.

use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::json::Json;
use rayprism_api::object::Kind;
use rayprism_api::validate::Violation;

use crate::{Call, Digest, Module, Policy, check, sandbox};

#[derive(Clone)]
pub struct Revision {
    name: String,
    config: Json,
    pub module: Arc<Module>,
    /// Not part of its identity: new limits apply to the attempts that are pinned to it, too.
    pub policy: Policy,
}

impl Revision {
    pub fn new(module: Arc<Module>, config: &Json, policy: Policy) -> Self {
        Self { name: Self::name_for(&module.digest, config), config: config.clone(), module, policy }
    }

    /// Pins hold these names, so the derivation may never change.
    pub fn name_for(module: &Digest, config: &Json) -> String {
        let with_sorted_keys = config.value();
        Digest::of(format!("{module}\n{with_sorted_keys}").as_bytes()).hex()[..16].to_owned()
    }

    pub fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let Module { runtime, exports, .. } = &*self.module;
        sandbox::run(runtime, &self.policy.limits, |store| exports.validate(store, job, config))
    }

    pub fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let Module { runtime, exports, descriptor, .. } = &*self.module;
        let limits = &self.policy.limits;
        let Call { result, usage } = sandbox::run(runtime, limits, |store| exports.reconcile(store, snapshot, limits));
        Call { result: result.flatten().and_then(|plan| check::plan(plan, snapshot, descriptor, &self.policy)), usage }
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
        self.descriptor().kinds.iter().filter(|kind| self.policy.allowed_kinds.contains(kind)).cloned().collect()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.policy.grace_period
    }

    fn validate(&self, job: &Json) -> Result<Vec<Violation>, Fault> {
        self.call_validate(job, &self.config).result
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.call_reconcile(snapshot).result
    }
}
