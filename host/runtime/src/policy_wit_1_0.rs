//! The adapter for `rayprism:policy@1.0.0`, and for `rayprism:supervisor@1.0.0`, which a policy may export too. The
//! generated types go no further than this module.

use rayprism_api::guest::Fault;
use rayprism_api::policy::{PolicyDescriptor, Subject};
use rayprism_api::supervision::{Actions, Lookup};
use rayprism_api::{Json, Violation};
use serde::de::DeserializeOwned;
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::rayprism::policy::{log, reads, types as wit};
use self::supervisor_bindings::exports::rayprism::supervisor::supervisor;
use crate::descriptor::policy_extensions;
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

mod supervisor_bindings {
    wasmtime::component::bindgen!({
        path: ["../../wit/policy", "../../wit/supervisor"],
        world: "rayprism:supervisor/supervising-policy",
        imports: { default: trappable },
        ownership: Borrowing { duplicate_if_necessary: true },
        with: { "rayprism:policy": super::bindings::rayprism::policy },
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

/// A component's functions. Each call instantiates it afresh.
pub(crate) struct Exports {
    policy: bindings::PolicyPre<Sandbox>,
    /// This is set if the component exports that interface too.
    supervisor: Option<supervisor::GuestIndices>,
}

impl Exports {
    pub fn of(component: &Component, linker: &Linker<Sandbox>) -> Result<Self, LoadError> {
        let policy = linker
            .instantiate_pre(component)
            .and_then(bindings::PolicyPre::new)
            .map_err(|error| LoadError::wrong_world(Role::Policy, error))?;
        let supervisor = supervisor::GuestIndices::new(policy.instance_pre()).ok();
        Ok(Self { policy, supervisor })
    }

    pub fn describe(&self, store: &mut Store<Sandbox>) -> wasmtime::Result<PolicyDescriptor> {
        let guest = self.policy.instantiate(&mut *store)?;
        let descriptor = guest.call_describe(store)?;
        let extensions = policy_extensions(&descriptor.extensions)?;
        if extensions.needs_supervisor_exports() && self.supervisor.is_none() {
            let cause = "it declares that it supervises or looks up, and does not export rayprism:supervisor@1.0.0";
            return Err(Fault::Refused(cause.to_owned()).into());
        }
        Ok(PolicyDescriptor {
            name: descriptor.name,
            version: descriptor.version,
            mutates: descriptor.mutates,
            validates: descriptor.validates,
            extensions,
        })
    }

    pub fn check_config(&self, store: &mut Store<Sandbox>, config: &Json) -> wasmtime::Result<Vec<Violation>> {
        let guest = self.policy.instantiate(&mut *store)?;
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
        let guest = self.policy.instantiate(&mut *store)?;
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
        let guest = self.policy.instantiate(&mut *store)?;
        let answer = guest.call_validate(store, lower_subject(subject), config.text())?;
        Ok(lift_violations(answer.map_err(reported)?))
    }

    pub fn validation_lookups(
        &self,
        store: &mut Store<Sandbox>,
        subject: &Subject,
        config: &Json,
        limits: &Limits,
    ) -> wasmtime::Result<Vec<Lookup>> {
        let guest = self.instantiate_supervisor(store)?;
        let answer = guest.call_validation_lookups(store, lower_subject(subject), config.text())?;
        Ok(lift_answer(answer.map_err(reported)?, "lookups", limits)?)
    }

    pub fn supervise(
        &self,
        store: &mut Store<Sandbox>,
        view: &impl serde::Serialize,
        config: &Json,
        limits: &Limits,
    ) -> wasmtime::Result<Actions> {
        let guest = self.instantiate_supervisor(store)?;
        let answer = guest.call_supervise(store, Json::of(view).text(), config.text())?;
        Ok(lift_answer(answer.map_err(reported)?, "actions", limits)?)
    }

    fn instantiate_supervisor(&self, store: &mut Store<Sandbox>) -> wasmtime::Result<supervisor::Guest> {
        let Some(indices) = &self.supervisor else {
            return Err(Fault::Unavailable("it does not export rayprism:supervisor".to_owned()).into());
        };
        let instance = self.policy.instance_pre().instantiate(&mut *store)?;
        indices.load(store, &instance)
    }
}

/// Parses a guest's answer, which messages call `name`.
fn lift_answer<T: DeserializeOwned>(text: String, name: &str, limits: &Limits) -> Result<T, Fault> {
    if text.len() > limits.plan_bytes {
        return Err(limits.answer_too_large());
    }
    let json = Json::from_text(text).map_err(|error| Fault::BadAnswer(format!("it is not valid JSON: {error}")))?;
    json.parse(name).map_err(Fault::bad_answer)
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
