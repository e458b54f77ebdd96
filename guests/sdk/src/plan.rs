//! What a mode answers.

use serde_json::{Value, json};

use crate::bindings::rayprism::mode::types::{
    self as wit, Event, JobStatus, ObjectPolicy, Phase, Retry, Status, Timestamp,
};
use crate::cluster_patch::ClusterPatch;
use crate::pointer::escape;
use crate::request::Request;
use crate::snapshot::Snapshot;

/// What should be so. It is desired state: returning the same plan again does nothing more.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Where the attempt stands.
    pub status: Status,
    /// Whether to create the cluster.
    pub cluster: ClusterPlan,
    /// A template for each Pod that will run beside the cluster, so that a gang scheduler can count it.
    pub later_pods: Vec<Value>,
    /// Objects to create, keep or delete. One that is left out of a later plan stays.
    pub objects: Vec<(ObjectPolicy, Value)>,
    /// What the host submits to Ray. It does so at most once in an attempt.
    pub submit: Option<Request>,
    /// Events for the RayJob. Each is recorded when a plan first holds it.
    pub events: Vec<Event>,
    /// What the next snapshot will have as its `state`, at most 1 KiB.
    ///
    /// A built-in plan uses it, so a mode that builds on one keeps its own values with
    /// [`PlanExtensions::remember`](crate::PlanExtensions::remember).
    pub state: String,
    /// When to be called again even if nothing else has changed.
    pub wake_at: Option<Timestamp>,
    /// Whether to keep the cluster of an attempt that is ending, for at most the mode's grace period.
    pub hold_teardown: bool,
}

/// Whether to create the attempt's cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum ClusterPlan {
    /// Do not create it yet. A cluster that exists stays.
    Hold,
    /// Create it, after these JSON Patch operations on its spec, labels and annotations.
    Create(Vec<Value>),
}

impl Plan {
    /// Makes a plan that asks for the cluster as the job describes it, and for nothing else.
    pub fn new(status: Status) -> Self {
        Self {
            status,
            cluster: ClusterPlan::Create(Vec::new()),
            later_pods: Vec::new(),
            objects: Vec::new(),
            submit: None,
            events: Vec::new(),
            state: String::new(),
            wake_at: None,
            hold_teardown: false,
        }
    }

    /// Makes a plan that asks for nothing yet, not even the cluster.
    pub fn hold(status: Status) -> Self {
        Self {
            cluster: ClusterPlan::Hold,
            ..Self::new(status)
        }
    }

    /// Creates an object at most once in this attempt. The host sets its namespace and its owner.
    pub fn create_once(&mut self, object: Value) {
        self.objects.push((ObjectPolicy::CreateOnce, object));
    }

    /// Keeps an object in this form.
    pub fn apply(&mut self, object: Value) {
        self.objects.push((ObjectPolicy::Apply, object));
    }

    /// Removes one of this job's objects.
    pub fn delete(&mut self, api_version: &str, kind: &str, name: &str) {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        self.objects.push((ObjectPolicy::Delete, object));
    }

    /// Sets the value at a JSON Pointer in the cluster that will be created. A last step of `-` appends to an array.
    /// The desired cluster always has `/metadata/labels` and `/metadata/annotations`.
    ///
    /// This replaces a whole list or map, even one that an earlier patch has added. To add to one, use
    /// [`edit_cluster`](Self::edit_cluster). It does nothing in a plan that holds the cluster back.
    pub fn patch_cluster(&mut self, pointer: &str, value: Value) {
        if let ClusterPlan::Create(patch) = &mut self.cluster {
            patch.push(json!({"op": "add", "path": pointer, "value": value}));
        }
    }

    /// Changes the cluster that will be created, and builds on the plan's patch so far.
    ///
    /// This does nothing in a plan that holds the cluster back, or for a job that selects its cluster.
    ///
    /// ```
    /// # use rayprism_sdk::{Plan, Snapshot, json};
    /// fn add_scratch_volume(plan: &mut Plan, snapshot: &Snapshot) {
    ///     plan.edit_cluster(snapshot, |cluster| {
    ///         for pod in cluster.pod_specs() {
    ///             cluster.push(&format!("{pod}/volumes"), json!({"name": "scratch", "emptyDir": {}}));
    ///         }
    ///     });
    /// }
    /// ```
    pub fn edit_cluster(&mut self, snapshot: &Snapshot, edit: impl FnOnce(&mut ClusterPatch)) {
        if let ClusterPlan::Create(operations) = &mut self.cluster
            && let Some(desired) = &snapshot.cluster.desired
        {
            let mut patch = ClusterPatch::after(desired.value(), std::mem::take(operations));
            edit(&mut patch);
            *operations = patch.operations;
        }
    }

    /// Sets an annotation on the cluster that will be created.
    pub fn annotate_cluster(&mut self, key: &str, value: &str) {
        let key = escape(key);
        self.patch_cluster(&format!("/metadata/annotations/{key}"), json!(value));
    }

    /// Records a warning on the RayJob. `reason` is one word in UpperCamelCase.
    pub fn warn(&mut self, reason: &str, message: impl Into<String>) {
        self.events.push(Event {
            warning: true,
            reason: reason.to_owned(),
            message: message.into(),
        });
    }
}

/// Why an attempt failed. Other tools switch on these, so a mode cannot add its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The job ran, or may have run.
    AppFailed,
    /// Ray never had the job.
    SubmissionFailed,
}

impl Reason {
    /// Returns it as `status.reason` spells it.
    fn name(self) -> &'static str {
        match self {
            Self::AppFailed => "AppFailed",
            Self::SubmissionFailed => "SubmissionFailed",
        }
    }
}

impl Status {
    /// Puts the attempt in that phase, with the host's own message.
    pub fn new(phase: Phase) -> Self {
        Self {
            phase,
            reason: None,
            message: None,
            job_status: None,
            retry: Retry::Never,
        }
    }

    /// Fails the attempt. The job is retried on a new cluster while `backoffLimit` allows.
    pub fn failed(reason: Reason) -> Self {
        Self {
            reason: Some(reason.name().to_owned()),
            retry: Retry::NewCluster,
            ..Self::new(Phase::Failed)
        }
    }

    /// Sets `status.message`.
    pub fn saying(self, message: impl Into<String>) -> Self {
        Self {
            message: Some(message.into()),
            ..self
        }
    }

    /// Sets `status.jobStatus`, in place of Ray's.
    pub fn with_job_status(self, job_status: JobStatus) -> Self {
        Self {
            job_status: Some(job_status),
            ..self
        }
    }

    /// Sets how the job may be retried.
    pub fn with_retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }
}

impl From<Plan> for wit::Plan {
    fn from(plan: Plan) -> Self {
        let cluster = match plan.cluster {
            ClusterPlan::Hold => wit::ClusterPlan::Hold,
            ClusterPlan::Create(patch) => wit::ClusterPlan::Create(Value::Array(patch).to_string()),
        };
        let objects = plan.objects.into_iter().map(|(policy, object)| wit::PlannedObject {
            policy,
            object: object.to_string(),
        });
        Self {
            cluster,
            later_pods: plan.later_pods.iter().map(Value::to_string).collect(),
            objects: objects.collect(),
            submit: plan.submit.map(|request| request.0.to_string()),
            status: plan.status,
            events: plan.events,
            state: plan.state,
            wake_at: plan.wake_at,
            hold_teardown: plan.hold_teardown,
            extensions: "{}".to_owned(),
        }
    }
}
