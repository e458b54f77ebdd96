//! A policy: its compiled code, and that code with a config.

use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::supervision::{Actions, Lookup, View};
use rayprism_api::{Json, Violation};
use serde_json::json;
use wasmtime::Store;

use crate::call::Observer;
use crate::compile::Compiler;
use crate::component;
use crate::descriptor::check_name_and_version;
use crate::digest::Digest;
use crate::engine::Runtime;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::policy_wit_1_0::Exports;
use crate::revision::Revision;
use crate::role::Role;
use crate::sandbox::Sandbox;

/// A policy's compiled code. With a config it makes a [`PolicyRevision`], which can be called.
pub struct PolicyModule {
    runtime: Runtime,
    exports: Exports,
    pub digest: Digest,
    /// The component's size in bytes.
    pub size: usize,
    pub descriptor: PolicyDescriptor,
}

impl Runtime {
    /// Compiles a policy and asks it to describe itself. This blocks for as long as the compiler takes.
    pub fn load_policy(&self, bytes: &[u8], limits: &Limits, compiler: &Compiler) -> Result<PolicyModule, LoadError> {
        let component = component::compile(self.engine(), Role::Policy, bytes, limits, compiler)?;
        let exports = Exports::of(&component, self.linker())?;

        let call = self.call(limits, |store| exports.describe(store));
        let descriptor = call.result.map_err(LoadError::Describe)?;
        check_name_and_version(&descriptor.name, &descriptor.version)?;

        Ok(PolicyModule {
            runtime: self.clone(),
            exports,
            digest: Digest::of(bytes),
            size: bytes.len(),
            descriptor,
        })
    }
}

/// A policy's module with its config.
#[derive(Clone)]
pub struct PolicyRevision {
    pub name: String,
    pub config: Json,
    pub module: Arc<PolicyModule>,
    pub limits: Limits,
    pub observer: Option<Arc<Observer>>,
}

impl PolicyRevision {
    /// The revision's name depends on `policy`, the RayPolicy's name, so that a saved revision belongs to one policy.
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

    /// Returns what the guest says of its config, or else what is wrong with the patch that the config leads to.
    pub fn config_violations(&self) -> Result<Vec<Violation>, Fault> {
        let reported = self.call(|exports, store| exports.check_config(store, &self.config))?;
        Ok(config_violations(self, reported))
    }

    /// Calls `supervise` with any JSON, so that a test can add keys that no view has yet.
    pub(crate) fn supervise_json(&self, view: &impl serde::Serialize) -> Result<Actions, Fault> {
        self.call(|exports, store| {
            let actions = exports.supervise(store, view, &self.config, &self.limits)?;
            Ok(within_object_limit(actions, &self.limits)?)
        })
    }

    /// Calls the guest in a fresh store, under its limits, and tells the observer.
    fn call<T>(&self, call: impl FnOnce(&Exports, &mut Store<Sandbox>) -> wasmtime::Result<T>) -> Result<T, Fault> {
        let PolicyModule { runtime, exports, .. } = &*self.module;
        runtime
            .call(&self.limits, |store| call(exports, store))
            .observed(&self.name, self.observer.as_deref())
    }
}

/// Returns the violations that a guest has `reported` of its config. If there are none, this has the guest mutate a
/// minimal job, and returns what is wrong with that patch, if anything.
pub(crate) fn config_violations(guest: &dyn PolicyGuest, reported: Vec<Violation>) -> Vec<Violation> {
    if !reported.is_empty() {
        return reported;
    }
    rayprism_core::policy::try_out(guest).into_iter().collect()
}

pub(crate) fn within_object_limit(actions: Actions, limits: &Limits) -> Result<Actions, Fault> {
    let count = actions.objects.len();
    let limit = limits.plan_objects;
    if count > limit {
        let cause = format!("it has {count} objects, and limits.planObjects is {limit}");
        return Err(Fault::BadAnswer(cause));
    }
    Ok(actions)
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
            // One violation always stays, since no limit may turn a denial into a pass.
            violations.truncate(self.limits.plan_objects.max(1));
            Ok(store.data_mut().answer(violations))
        })
    }

    fn validation_lookups(&self, subject: &Subject) -> Result<Vec<Lookup>, Fault> {
        self.call(|exports, store| exports.validation_lookups(store, subject, &self.config, &self.limits))
    }

    fn supervise(&self, view: &View) -> Result<Actions, Fault> {
        self.supervise_json(view)
    }
}
