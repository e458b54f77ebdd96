use serde_json::Value;

use crate::export::rayprism::mode::types as wit;
use crate::json::items;
use crate::{Attempt, Document, JobRecord, JobStatus, JobView, Kind, Ray, Request, Timestamp};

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
}

impl Snapshot {
    /// The submission that the RayJob describes, ready to be edited.
    pub fn request(&self) -> Request {
        Request(self.request.value())
    }

    /// The job's name, a dash and `role`, as the name of a batch Job. A long job's name is cut to fit, and gets a hash.
    pub fn child_name(&self, role: &str) -> String {
        let job = self.job.name();
        let room = 62usize.saturating_sub(role.len());
        if job.len() <= room {
            return format!("{job}-{role}");
        }
        // FNV-1a, since the name must be the same whichever compiler has built the guest.
        let hash = job.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        });
        let kept = &job[..job.floor_char_boundary(room.saturating_sub(9))];
        format!("{}-{hash:08x}-{role}", kept.trim_end_matches(['.', '-']))
    }

    /// The object of that kind and name, if this attempt has planned or owns one.
    pub fn object(&self, kind: &str, name: &str) -> Option<&Object> {
        self.objects
            .iter()
            .find(|object| object.kind.kind == kind && object.name == name)
    }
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
    /// Worker Pods, over all groups that are not suspended.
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

    /// The value at a JSON Pointer into the live cluster, or else into the desired one.
    pub fn at(&self, pointer: &str) -> Value {
        self.live
            .as_ref()
            .or(self.desired.as_ref())
            .map(|cluster| cluster.at(pointer))
            .unwrap_or_default()
    }

    /// The head's Pod spec, as its template has it.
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
    /// Not yet created.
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
    /// Why it could not be written: a quota, an invalid field, a name that someone else holds.
    Refused(String),
}

/// How far a batch Job, or a container, has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Completion {
    /// It has yet to start or to end.
    Unfinished,
    /// It ended well, with this termination message.
    Succeeded(String),
    /// It failed for good, and this is why.
    Failed(String),
}

impl Completion {
    /// Of the container with that name in a Pod.
    pub fn of_container(pod: &Document, name: &str) -> Self {
        let statuses = pod.at("/status/containerStatuses");
        items(&statuses)
            .iter()
            .find(|status| status["name"] == name)
            .map_or(Self::Unfinished, Self::of_status)
    }

    fn of_status(status: &Value) -> Self {
        let exit = &status["state"]["terminated"];
        let message = exit["message"].as_str().unwrap_or_default();
        match exit["exitCode"].as_i64() {
            None => Self::Unfinished,
            Some(0) => Self::Succeeded(message.to_owned()),
            Some(code) if message.trim().is_empty() => Self::Failed(format!(
                "exit code {code} ({})",
                exit["reason"].as_str().unwrap_or("Error")
            )),
            Some(code) => Self::Failed(format!("exit code {code}: {}", message.trim())),
        }
    }
}

impl Object {
    /// How far this batch Job has come. The message is that of its last Pod to end that way.
    pub fn completion(&self) -> Completion {
        let (object, pods) = match &self.state {
            ObjectState::Live { object, pods } => (object, pods),
            ObjectState::Gone => return Completion::Failed(format!("Job {} was deleted", self.name)),
            ObjectState::Pending | ObjectState::Refused(_) => return Completion::Unfinished,
        };
        let conditions = object.at("/status/conditions");
        let holds = |name: &str| {
            items(&conditions)
                .iter()
                .find(|c| c["type"] == name && c["status"] == "True")
        };
        let mut exits = pods.iter().rev().flat_map(|pod| {
            items(&pod.at("/status/containerStatuses"))
                .iter()
                .map(Completion::of_status)
                .collect::<Vec<_>>()
        });
        if holds("Complete").is_some() {
            let with_message = |exit: &Completion| matches!(exit, Completion::Succeeded(text) if !text.is_empty());
            exits.find(with_message).unwrap_or(Completion::Succeeded(String::new()))
        } else if let Some(failure) = holds("Failed") {
            let cause = failure["message"]
                .as_str()
                .or(failure["reason"].as_str())
                .unwrap_or("no reason given");
            exits
                .find(|exit| matches!(exit, Completion::Failed(_)))
                .unwrap_or(Completion::Failed(cause.to_owned()))
        } else {
            Completion::Unfinished
        }
    }
}

impl Ray {
    /// Ray's record of the job, if it has ended.
    pub fn result(&self) -> Option<&JobRecord> {
        match &self.job {
            JobView::Found(record) if !matches!(record.status, JobStatus::Pending | JobStatus::Running) => Some(record),
            _ => None,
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
        Self {
            now: snapshot.now,
            config: Document::new(snapshot.config),
            state: snapshot.state,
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
            wit::ObjectState::Refused(why) => ObjectState::Refused(why),
        };
        Self {
            kind: observed.kind,
            name: observed.name,
            state,
        }
    }
}
