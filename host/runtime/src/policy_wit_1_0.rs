//! The adapter for `rayprism:policy@1.0.0`. Its generated types go no further than this module.

use rayprism_api::guest::Fault;
use rayprism_api::policy::{PolicyDescriptor, Subject};
use rayprism_api::{Json, Violation};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::rayprism::policy::{log, reads, types as wit};
use crate::descriptor::read_extensions;
use crate::sandbox::{Sandbox, reported};
use crate::{Limits, LoadError, Role};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit/policy",
        world: "policy",
        imports: { default: trappable },
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}

pub(crate) fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    bindings::Policy::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

impl wit::Host for Sandbox {}

impl log::Host for Sandbox {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        use tracing::Level;
        self.log(
            [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR][level as usize],
            &message,
        )
    }
}

impl reads::Host for Sandbox {
    fn declare(&mut self, pointers: Vec<String>) -> wasmtime::Result<()> {
        // A guest that declares twice is taken to have read everything.
        self.reads = Some(if self.reads.is_none() {
            pointers
        } else {
            vec![String::new()]
        });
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
        let wit::Descriptor {
            name,
            version,
            mutates,
            validates,
            extensions,
        } = self.0.instantiate(&mut *store)?.call_describe(store)?;
        read_extensions(&extensions, &[])?;
        Ok(PolicyDescriptor {
            name,
            version,
            mutates,
            validates,
        })
    }

    pub fn check_config(&self, store: &mut Store<Sandbox>, config: &Json) -> wasmtime::Result<Vec<Violation>> {
        lift(
            self.0
                .instantiate(&mut *store)?
                .call_check_config(store, config.text())?,
        )
    }

    pub fn mutate(
        &self,
        store: &mut Store<Sandbox>,
        subject: &Subject,
        config: &Json,
        limits: &Limits,
    ) -> wasmtime::Result<Json> {
        let patch = self
            .0
            .instantiate(&mut *store)?
            .call_mutate(store, lower(subject), config.text())?
            .map_err(reported)?;
        if patch.len() > limits.plan_bytes {
            return Err(crate::check::too_large(limits).into());
        }
        Ok(Json::from_text(patch).map_err(|error| Fault::BadPatch(format!("it is not valid JSON: {error}")))?)
    }

    pub fn validate(
        &self,
        store: &mut Store<Sandbox>,
        subject: &Subject,
        config: &Json,
    ) -> wasmtime::Result<Vec<Violation>> {
        lift(
            self.0
                .instantiate(&mut *store)?
                .call_validate(store, lower(subject), config.text())?,
        )
    }
}

fn lower(subject: &Subject) -> wit::Subject<'_> {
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

fn lift(answer: Result<Vec<wit::Violation>, String>) -> wasmtime::Result<Vec<Violation>> {
    Ok(answer
        .map_err(reported)?
        .into_iter()
        .map(|wit::Violation { field, message }| Violation { field, message })
        .collect())
}
