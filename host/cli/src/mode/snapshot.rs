//! Takes the snapshot that the operator would show a running job's guest, for `mode capture` and `mode diff`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::supervision::Grants;
use rayprism_api::{AttemptRecord, Json, Kind, Object, RayJob, SubmissionModeSpec, Violation};
use rayprism_core::Config;
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::policy::NoPolicies;
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::Client;
use rayprism_runtime::{Permissions, Revision, Role};

use crate::guest::{OperatorLocation, resource};
use crate::live::{Live, predict_job};
use crate::local::Host;

/// A job's snapshot, with the guest that the job is pinned to.
pub struct Captured {
    pub guest: Revision,
    pub snapshot: Snapshot,
}

/// Takes snapshots by running the operator's own decision with a guest that only records its input.
pub struct Snapshotter {
    pub live: Live,
    pub host: Host,
    operator_namespace: String,
    saved_revisions: Vec<Saved>,
    /// The guests that have been loaded so far, by revision.
    loaded: BTreeMap<String, Revision>,
}

impl Snapshotter {
    /// Prepares to take snapshots of the jobs in one namespace, or in all.
    pub async fn new(operator: &OperatorLocation, client: Client, namespace: Option<&str>) -> Result<Self> {
        let operator_namespace = operator.namespace(&client).await?;
        let saved_revisions = saved::list(&client, &operator_namespace)
            .await
            .context("cannot read the operator's saved revisions")?;
        Ok(Self {
            live: Live::open(client, namespace).await?,
            host: Host::new()?,
            operator_namespace,
            saved_revisions,
            loaded: BTreeMap::new(),
        })
    }

    /// Returns the job's pinned guest, and the snapshot that a reconcile with the default config and no policies would
    /// show it now. It fails unless the job is active, and that reconcile would call the guest.
    pub async fn capture(&mut self, job: &RayJob) -> Result<Captured> {
        let record = match AttemptRecord::stored(job) {
            Some(record) if job.status.phase.is_active() => record,
            _ => bail!("the job has no attempt under way"),
        };
        let recorder = Recorder {
            guest: self.pinned_guest(&record).await?,
            snapshot: Rc::default(),
        };
        // The decision is not needed. Making it leaves the snapshot in the recorder.
        predict_job(&self.live, job, &Config::default(), &recorder, &NoPolicies).await?;
        let snapshot = recorder
            .snapshot
            .take()
            .context("the attempt is about to end, so its guest is not called")?;
        Ok(Captured {
            guest: recorder.guest,
            snapshot,
        })
    }

    async fn pinned_guest(&mut self, record: &AttemptRecord) -> Result<Revision> {
        if let Some(guest) = self.loaded.get(&record.revision) {
            return Ok(guest.clone());
        }
        let guest = self.load_pinned_guest(record).await?;
        self.loaded.insert(record.revision.clone(), guest.clone());
        Ok(guest)
    }

    /// Loads the attempt's revision from the copy that the operator has saved.
    async fn load_pinned_guest(&self, record: &AttemptRecord) -> Result<Revision> {
        let revision = &record.revision;
        let namespace = &self.operator_namespace;
        let saved = self
            .saved_revisions
            .iter()
            .find(|saved| saved.revision == *revision)
            .with_context(|| format!("revision {revision} is not saved in {namespace}"))?;
        let component = saved.component(&*self.live.api, namespace).await?;
        // The SubmissionMode's present permissions apply. The saved ones stand in if it is gone or cannot be read.
        let permissions = match self.read_submission_mode(record.submission_mode()).await {
            Some(spec) => Permissions::from(&spec),
            None => Permissions::from(&saved.spec),
        };
        self.host.load_revision(&component, &saved.config, permissions)
    }

    async fn read_submission_mode(&self, name: &str) -> Option<SubmissionModeSpec> {
        let target = resource::reference(Role::Mode, name);
        let Ok(Some(json)) = self.live.api.find(&target).await else {
            return None;
        };
        let mode: Object = json.parse("").ok()?;
        Some(mode.field("spec"))
    }
}

/// Stands in for a job's guest. It describes itself as that guest does, but only keeps the snapshot that it is shown,
/// and plans nothing. As [`Modes`], it serves every job itself.
#[derive(Clone)]
struct Recorder {
    guest: Revision,
    snapshot: Rc<RefCell<Option<Snapshot>>>,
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

    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(Vec::new())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.snapshot.replace(Some(snapshot.clone()));
        Ok(Plan::default())
    }
}
