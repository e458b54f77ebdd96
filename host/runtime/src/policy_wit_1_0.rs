//! The adapter for `rayprism:policy@1.0.0`. Its generated types go no further than this module.

use rayprism_api::guest::Fault;
use rayprism_api::policy::{PolicyDescriptor, Subject};
use rayprism_api::{Json, Violation};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::rayprism::policy::{log, reads, types as wit};
use crate::descriptor::read_extensions;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::role::Role;
use crate::sandbox::{Sandbox, reported};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit/policy",
        world: "policy",
        imports: { default: trappable },
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}

/// Offers the world's imports to the guests.
pub(crate) fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    bindings::Policy::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

impl wit::Host for Sandbox {}

impl log::Host for Sandbox {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            log::Level::Debug => tracing::Level::DEBUG,
            log::Level::Info => tracing::Level::INFO,
            log::Level::Warn => tracing::Level::WARN,
            log::Level::Error => tracing::Level::ERROR,
        };
        self.log(level, &message)
    }
}

impl reads::Host for Sandbox {
    fn declare(&mut self, pointers: Vec<String>) -> wasmtime::Result<()> {
        self.declare_reads(pointers);
        Ok(())
    }
}

/// A component's four functions. Each call instantiates it afresh.
pub(crate) struct Exports(bindings::PolicyPre<Sandbox>);

impl Exports {
    pub fn of(component: &Component, linker: &Linker<Sandbox>) -> Result<Self, LoadError> {
        let exports = linker.instantiate_pre(component).and_then(bindings::PolicyPre::new);
        exports
            .map(Self)
            .map_err(|error| LoadError::wrong_world(Role::Policy, error))
    }

    pub fn describe(&self, store: &mut Store<Sandbox>) -> wasmtime::Result<PolicyDescriptor> {
        let guest = self.0.instantiate(&mut *store)?;
        let descriptor = guest.call_describe(store)?;
        // The host has no capabilities for policies, so this fails if the guest requires any.
        read_extensions(&descriptor.extensions, &[])?;
        Ok(PolicyDescriptor {
            name: descriptor.name,
            version: descriptor.version,
            mutates: descriptor.mutates,
            validates: descriptor.validates,
        })
    }

    pub fn check_config(&self, store: &mut Store<Sandbox>, config: &Json) -> wasmtime::Result<Vec<Violation>> {
        let guest = self.0.instantiate(&mut *store)?;
        let answer = guest.call_check_config(store, config.text())?;
        Ok(lift_violations(answer.map_err(reported)?))
    }

    pub fn mutate(
        &self,
        store: &mut Store<Sandbox>,
        subject: &Subject,
        config: &Json,
        limits: &Limits,
    ) -> wasmtime::Result<Json> {
        let guest = self.0.instantiate(&mut *store)?;
        let answer = guest.call_mutate(store, lower_subject(subject), config.text())?;
        let patch = answer.map_err(reported)?;
        if patch.len() > limits.plan_bytes {
            return Err(limits.answer_too_large().into());
        }
        match Json::from_text(patch) {
            Ok(patch) => Ok(patch),
            Err(error) => Err(Fault::BadPatch(format!("it is not valid JSON: {error}")).into()),
        }
    }

    pub fn validate(
        &self,
        store: &mut Store<Sandbox>,
        subject: &Subject,
        config: &Json,
    ) -> wasmtime::Result<Vec<Violation>> {
        let guest = self.0.instantiate(&mut *store)?;
        let answer = guest.call_validate(store, lower_subject(subject), config.text())?;
        Ok(lift_violations(answer.map_err(reported)?))
    }
}

fn lower_subject(subject: &Subject) -> wit::Subject<'_> {
    wit::Subject {
        owner: &subject.owner,
        namespace: &subject.namespace,
        cluster: subject.cluster.as_deref(),
        templates: &subject.templates,
        request: subject.request.as_deref(),
        pods: &subject.pods,
        totals: &subject.totals,
        extensions: &subject.extensions,
    }
}

fn lift_violations(violations: Vec<wit::Violation>) -> Vec<Violation> {
    violations
        .into_iter()
        .map(|wit::Violation { field, message }| Violation { field, message })
        .collect()
}
