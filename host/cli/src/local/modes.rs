//! Gives each job its mode's guest when there is no operator to ask.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayprism_api::{AttemptRecord, Json, RayJob};
use rayprism_core::CauseKind;
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::{Permissions, Revision, Role};

use super::host::Host;

/// The built-in modes, each of which is compiled when a job first needs it, and any modes that are added.
pub struct LocalModes<'a> {
    host: &'a Host,
    loaded: RefCell<BTreeMap<String, Arc<Revision>>>,
}

impl<'a> LocalModes<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self {
            host,
            loaded: RefCell::default(),
        }
    }

    /// Serves `mode` with this guest, in place of any built-in one.
    pub fn add(&self, mode: &str, guest: Arc<Revision>) {
        self.loaded.borrow_mut().insert(mode.to_owned(), guest);
    }

    fn known_names(&self) -> Vec<String> {
        let mut names: BTreeSet<String> = self.loaded.borrow().keys().cloned().collect();
        names.extend(Role::Mode.builtin_names().into_iter().map(String::from));
        names.into_iter().collect()
    }
}

impl Modes for LocalModes<'_> {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        if let Some(guest) = self.loaded.borrow().get(mode) {
            return ready(guest.clone());
        }
        let Some(component) = Role::Mode.builtin(mode) else {
            return Resolution::Unknown {
                known: self.known_names(),
            };
        };
        let guest = match self
            .host
            .load_revision(component, &Json::default(), Permissions::default())
        {
            Ok(guest) => Arc::new(guest),
            Err(error) => return Resolution::Broken(CauseKind::ModeNotLoaded.because(error.to_string())),
        };
        self.add(mode, guest.clone());
        ready(guest)
    }

    /// Ignores the pin, since each mode has only one revision here.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

fn ready(guest: Arc<Revision>) -> Resolution {
    Resolution::Ready {
        guest,
        seal: String::new(),
    }
}
