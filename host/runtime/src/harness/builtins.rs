//! The built-in guests that scenarios use beside the one under test. Each is compiled when it is first needed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rayprism_api::{AttemptRecord, Json, RayJob};
use rayprism_core::CauseKind;
use rayprism_core::job::{Modes, Resolution};

use crate::compile::Compiler;
use crate::engine::Runtime;
use crate::limits::Limits;
use crate::permissions::Permissions;
use crate::policy::PolicyModule;
use crate::revision::Revision;
use crate::role::Role;

/// Loads built-in guests, each at most once.
pub struct Builtins<'a> {
    runtime: &'a Runtime,
    compiler: &'a Compiler,
    modes: RefCell<BTreeMap<String, Resolution>>,
    policies: RefCell<BTreeMap<String, Arc<PolicyModule>>>,
}

impl<'a> Builtins<'a> {
    pub fn new(runtime: &'a Runtime, compiler: &'a Compiler) -> Self {
        Self {
            runtime,
            compiler,
            modes: RefCell::default(),
            policies: RefCell::default(),
        }
    }

    pub(super) fn policy(&self, name: &str) -> Result<Arc<PolicyModule>, String> {
        if let Some(module) = self.policies.borrow().get(name) {
            return Ok(module.clone());
        }
        let Some(component) = Role::Policy.builtin(name) else {
            let known = Role::Policy.builtin_names().join(", ");
            return Err(format!("there is no built-in policy {name}; there are {known}"));
        };
        let loaded = self.runtime.load_policy(component, &Limits::default(), self.compiler);
        let module = Arc::new(loaded.map_err(|error| error.to_string())?);
        self.policies.borrow_mut().insert(name.to_owned(), module.clone());
        Ok(module)
    }

    fn load_mode(&self, name: &str) -> Resolution {
        let Some(component) = Role::Mode.builtin(name) else {
            let known = Role::Mode.builtin_names().into_iter().map(str::to_owned).collect();
            return Resolution::Unknown { known };
        };
        match self.runtime.load(component, &Limits::default(), self.compiler) {
            Ok(module) => Resolution::Ready {
                guest: Arc::new(Revision::new(
                    Arc::new(module),
                    &Json::default(),
                    Permissions::default(),
                )),
                seal: String::new(),
            },
            Err(error) => Resolution::Broken(CauseKind::ModeNotLoaded.because(error.to_string())),
        }
    }
}

impl Modes for Builtins<'_> {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        let mut modes = self.modes.borrow_mut();
        let entry = modes.entry(mode.to_owned());
        entry.or_insert_with(|| self.load_mode(mode)).clone()
    }

    /// Ignores the pin, since each mode has only one revision here.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}
