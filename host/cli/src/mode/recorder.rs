//! Stands between a decision and a mode's guest, and keeps the snapshots that the guest is shown.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::supervision::Grants;
use rayprism_api::{AttemptRecord, Json, Kind, RayJob, Violation};
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::Revision;

/// As [`Modes`], it serves every job with its one guest.
#[derive(Clone)]
pub struct Recorder {
    guest: Revision,
    snapshots: Rc<RefCell<Vec<Snapshot>>>,
}

impl Recorder {
    pub fn new(guest: &Revision) -> Self {
        Self {
            guest: guest.clone(),
            snapshots: Rc::default(),
        }
    }

    /// Returns the snapshots in order, each with the lookups that its plan needs.
    pub fn into_snapshots(self) -> Vec<Snapshot> {
        self.snapshots.take()
    }
}

impl Modes for Recorder {
    #[allow(
        clippy::arc_with_non_send_sync,
        reason = "the operator's guests cross threads, and share this type"
    )]
    fn current(&self, _job: &RayJob, _mode: &str) -> Resolution {
        Resolution::Ready {
            guest: Arc::new(self.clone()),
            seal: String::new(),
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

impl Guest for Recorder {
    fn revision(&self) -> &str {
        self.guest.revision()
    }

    fn descriptor(&self) -> &Descriptor {
        self.guest.descriptor()
    }

    fn config(&self) -> &Json {
        self.guest.config()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.guest.kinds()
    }

    fn grants(&self) -> Grants<'_> {
        self.guest.grants()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.guest.grace_period()
    }

    /// Accepts any job, so that there is a snapshot even of one that the guest rejects. Whoever uses the snapshot
    /// validates its job.
    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(Vec::new())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        let mut snapshots = self.snapshots.borrow_mut();
        // The host drops a plan whose lookups it had not made, and shows the same snapshot again with them.
        snapshots.pop_if(|last| without_lookups(last) == without_lookups(snapshot));
        snapshots.push(snapshot.clone());
        self.guest.reconcile(snapshot)
    }
}

fn without_lookups(snapshot: &Snapshot) -> Snapshot {
    let mut extensions = snapshot.extensions.value();
    json_patch::merge(&mut extensions, &serde_json::json!({"lookups": null}));
    Snapshot {
        extensions: Json::of(&extensions),
        ..snapshot.clone()
    }
}
