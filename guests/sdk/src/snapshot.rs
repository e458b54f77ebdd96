//! What a mode is shown.

use std::sync::OnceLock;

use serde_json::Value;

use crate::bindings::rayprism::mode::types::{
    self as wit, Attempt, JobRecord, JobStatus, JobView, Kind, Ray, Timestamp,
};
use crate::completion::Completion;
use crate::document::Document;
use crate::extensions::Shown;
use crate::request::Request;
use crate::requests::State;
use crate::state;

/// The longest name that a batch Job may have, since its Pods carry the name as a label.
const LONGEST_NAME: usize = 63;
/// The length of a dash and eight hexadecimal digits.
const HASH_SUFFIX_LENGTH: usize = 9;

/// Everything that a mode may know about one RayJob, at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The time, in milliseconds since the Unix epoch. A guest has no other clock.
    pub now: Timestamp,
    /// The SubmissionMode's `config`.
    pub config: Document,
    /// What the last plan saved. It may be empty in any phase, and the job's author can edit it.
    pub state: String,
    /// The RayJob.
    pub job: Document,
    /// Its current run.
    pub attempt: Attempt,
    /// The cluster, as asked for and as it is.
    pub cluster: Cluster,
    /// How a container reaches that cluster.
    pub access: Access,
    /// Each object that this attempt planned or owns.
    pub objects: Vec<Object>,
    /// What Ray says.
    pub ray: Ray,
    /// Whatever newer hosts add.
    pub extensions: Document,
    request: Document,
    pub(crate) remembered: State,
    /// The typed part of `extensions`, which is parsed when it is first looked at.
    pub(crate) shown: OnceLock<Shown>,
}

impl Snapshot {
    /// Returns the submission that the RayJob describes, ready to be edited.
    pub fn request(&self) -> Request {
        Request(self.request.value())
    }

    /// Makes a name for a batch Job or a child RayJob from the RayJob's name, a dash and `role`.
    ///
    /// If that is too long, the RayJob's name is cut to fit and gets a hash.
    pub fn child_name(&self, role: &str) -> String {
        let job = self.job.name();
        let room = LONGEST_NAME.saturating_sub("-".len() + role.len());
        if job.len() <= room {
            return format!("{job}-{role}");
        }
        let end = job.floor_char_boundary(room.saturating_sub(HASH_SUFFIX_LENGTH));
        let start_of_name = job[..end].trim_end_matches(['.', '-']);
        format!("{start_of_name}-{:08x}-{role}", fnv1a(&job))
    }

    /// Returns the object of that kind and name, if this attempt has planned or owns one.
    pub fn object(&self, kind: &str, name: &str) -> Option<&Object> {
        self.objects
            .iter()
            .find(|object| object.kind.kind == kind && object.name == name)
    }
}

/// Hashes with FNV-1a, since a name must be the same whichever compiler has built the guest.
fn fnv1a(text: &str) -> u32 {
    let mut hash: u32 = 0x811c_9dc5;
    for byte in text.bytes() {
        hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    }
    hash
}

/// The attempt's RayCluster.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// What the job asks for, before the plan's patch. `None` when it selects an existing cluster.
    pub desired: Option<Document>,
    /// The RayCluster as it is now.
    pub live: Option<Document>,
    /// Whether it has reached the state `ready`.
    pub ready: bool,
    /// The number of worker Pods, over all groups that are not suspended.
    pub desired_workers: u32,
    /// The fewest worker Pods that it may have.
    pub min_workers: u32,
    /// The head Pod: its metadata, its phase, its conditions and its containers' states.
    pub head_pod: Option<Document>,
}

impl Cluster {
    /// Whether the job runs on someone else's cluster, through `clusterSelector`.
    pub fn is_selected(&self) -> bool {
        self.desired.is_none()
    }

    /// Returns the value at a JSON Pointer into the live cluster, or else into the desired one.
    pub fn at(&self, pointer: &str) -> Value {
        match self.live.as_ref().or(self.desired.as_ref()) {
            Some(cluster) => cluster.at(pointer),
            None => Value::Null,
        }
    }

    /// Returns the head's Pod spec, as its template has it.
    pub fn head_spec(&self) -> Value {
        self.at("/spec/headGroupSpec/template/spec")
    }
}

/// What a container needs in order to talk to the cluster. Secrets appear only as references.
#[derive(Clone, Debug)]
pub struct Access {
    /// The dashboard's `host:port` inside Kubernetes, with no scheme.
    pub address: Option<String>,
    /// The dashboard's port on the head Pod itself.
    pub port: u16,
    /// An array of `EnvVar`.
    pub env: Document,
    /// An array of `EnvFromSource`.
    pub env_from: Document,
    /// An array of `Volume`.
    pub volumes: Document,
    /// An array of `VolumeMount`.
    pub volume_mounts: Document,
    /// The `command` that runs one argument as a script in the cluster's image.
    pub shell: Vec<String>,
}

/// An object that this attempt planned or owns.
#[derive(Clone, Debug)]
pub struct Object {
    /// Its kind.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// What became of it.
    pub state: ObjectState,
}

/// What became of a planned object.
#[derive(Clone, Debug)]
pub enum ObjectState {
    /// It has not been created yet.
    Pending,
    /// It exists.
    Live {
        /// The object. A batch Job comes without `spec.template`, and a Secret without `data`.
        object: Document,
        /// The Pods that it controls, oldest first.
        pods: Vec<Document>,
    },
    /// It existed during this attempt, and does no longer.
    Gone,
    /// It could not be written, and this is why: a quota, an invalid field, a name that someone else holds.
    Refused(String),
}

impl Object {
    /// Returns how far this batch Job or RayJob has come. A batch Job's message is that of its last Pod to end that way.
    pub fn completion(&self) -> Completion {
        match &self.state {
            ObjectState::Live { object, .. } if self.kind.kind == "RayJob" => Completion::of_ray_job(object),
            ObjectState::Live { object, pods } => Completion::of_job(object, pods),
            ObjectState::Gone => Completion::Failed(format!("{} {} was deleted", self.kind.kind, self.name)),
            ObjectState::Pending | ObjectState::Refused(_) => Completion::Unfinished,
        }
    }
}

impl Ray {
    /// Returns Ray's record of the job, if it has ended.
    pub fn result(&self) -> Option<&JobRecord> {
        let JobView::Found(record) = &self.job else {
            return None;
        };
        match record.status {
            JobStatus::Pending | JobStatus::Running => None,
            JobStatus::Succeeded | JobStatus::Failed | JobStatus::Stopped => Some(record),
        }
    }

    /// Whether Ray has the job, or had it.
    pub fn has_seen_job(&self) -> bool {
        matches!(self.job, JobView::Found(_) | JobView::Lost)
    }
}

impl From<wit::Snapshot> for Snapshot {
    fn from(snapshot: wit::Snapshot) -> Self {
        let wit::Snapshot { cluster, access, .. } = snapshot;
        let (state, remembered) = state::split(snapshot.state);
        Self {
            now: snapshot.now,
            config: Document::new(snapshot.config),
            state,
            remembered,
            job: Document::new(snapshot.job),
            request: Document::new(snapshot.request),
            attempt: snapshot.attempt,
            cluster: Cluster {
                desired: cluster.desired.map(Document::new),
                live: cluster.live.map(Document::new),
                ready: cluster.ready,
                desired_workers: cluster.desired_workers,
                min_workers: cluster.min_workers,
                head_pod: cluster.head_pod.map(Document::new),
            },
            access: Access {
                address: access.address,
                port: access.port,
                env: Document::new(access.env),
                env_from: Document::new(access.env_from),
                volumes: Document::new(access.volumes),
                volume_mounts: Document::new(access.volume_mounts),
                shell: access.shell,
            },
            objects: snapshot.objects.into_iter().map(Object::from).collect(),
            ray: snapshot.ray,
            extensions: Document::new(snapshot.extensions),
            shown: OnceLock::new(),
        }
    }
}

impl From<wit::ObservedObject> for Object {
    fn from(observed: wit::ObservedObject) -> Self {
        let state = match observed.state {
            wit::ObjectState::Pending => ObjectState::Pending,
            wit::ObjectState::Live(live) => ObjectState::Live {
                object: Document::new(live.object),
                pods: live.pods.into_iter().map(Document::new).collect(),
            },
            wit::ObjectState::Gone => ObjectState::Gone,
            wit::ObjectState::Refused(error) => ObjectState::Refused(error),
        };
        Self {
            kind: observed.kind,
            name: observed.name,
            state,
        }
    }
}
