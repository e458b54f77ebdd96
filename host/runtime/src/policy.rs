//! A component that is a policy, and that with its config.

use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::{Json, Violation};
use serde_json::json;
use wasmtime::Store;

use crate::descriptor::check_identity;
use crate::policy_wit_1_0::Exports;
use crate::sandbox::{Observer, Sandbox};
use crate::{Compiler, Digest, Limits, LoadError, Revision, Role, Runtime};

pub struct PolicyModule {
    runtime: Runtime,
    exports: Exports,
    pub digest: Digest,
    pub size: usize,
    pub descriptor: PolicyDescriptor,
}

impl Runtime {
    /// Blocks for as long as the compiler takes.
    pub fn load_policy(&self, bytes: &[u8], limits: &Limits, compiler: &Compiler) -> Result<PolicyModule, LoadError> {
        let exports = Exports::of(&self.compile(Role::Policy, bytes, limits, compiler)?, &self.0.linker)?;
        let descriptor = self
            .call(limits, |store| exports.describe(store))
            .result
            .map_err(LoadError::Describe)?;
        check_identity(&descriptor.name, &descriptor.version)?;
        Ok(PolicyModule {
            runtime: self.clone(),
            exports,
            digest: Digest::of(bytes),
            size: bytes.len(),
            descriptor,
        })
    }
}

#[derive(Clone)]
pub struct PolicyRevision {
    pub name: String,
    pub config: Json,
    pub module: Arc<PolicyModule>,
    pub limits: Limits,
    pub observer: Option<Arc<Observer>>,
}

impl PolicyRevision {
    /// Its name depends on the RayPolicy's too, so that a saved revision is of one policy.
    pub fn new(policy: &str, module: Arc<PolicyModule>, config: &Json, limits: Limits) -> Self {
        let name = Revision::name_for(&module.digest, &Json::of(&json!([policy, config])));
        Self {
            name,
            config: config.clone(),
            module,
            limits,
            observer: None,
        }
    }

    /// What the guest says of its config, or else what is wrong with the patch that the config leads to.
    pub fn config_violations(&self) -> Result<Vec<Violation>, Fault> {
        let violations = self.call(|exports, store| exports.check_config(store, &self.config))?;
        Ok(if violations.is_empty() {
            Vec::from_iter(rayprism_core::policy::try_out(self))
        } else {
            violations
        })
    }

    fn call<T>(&self, call: impl FnOnce(&Exports, &mut Store<Sandbox>) -> wasmtime::Result<T>) -> Result<T, Fault> {
        let PolicyModule { runtime, exports, .. } = &*self.module;
        runtime
            .call(&self.limits, |store| call(exports, store))
            .observed(&self.name, self.observer.as_deref())
    }
}

impl PolicyGuest for PolicyRevision {
    fn revision(&self) -> &str {
        &self.name
    }

    fn descriptor(&self) -> &PolicyDescriptor {
        &self.module.descriptor
    }

    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault> {
        self.call(|exports, store| {
            let patch = exports.mutate(store, subject, &self.config, &self.limits)?;
            Ok(store.data_mut().answer(patch))
        })
    }

    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault> {
        self.call(|exports, store| {
            let mut violations = exports.validate(store, subject, &self.config)?;
            // No limit may turn a refusal into a pass.
            violations.truncate(self.limits.plan_objects.max(1));
            Ok(store.data_mut().answer(violations))
        })
    }
}
