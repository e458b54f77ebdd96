//! The RayJob controller's decisions: the rules that hold in every mode, around a guest's plan.
//!
//! ```text
//! (new) ─► Initializing ─► Waiting ─► Running ─► Complete | Failed      start.rs, running.rs, cleanup.rs
//!   ▲            └────────────┴──────────┴─► Retrying | Suspending      teardown.rs
//!   └────────────── Suspended ◄───────────────────┴──────────┘
//! ```

mod access;
mod children;
mod cleanup;
mod modes;
mod objects;
mod ray;
mod running;
mod snapshot;
mod start;
mod teardown;
mod verdict;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

pub use access::TokenSource;
use jiff::Timestamp;
pub use modes::{Modes, Resolution};
pub use ray::{Answer, Dashboard, RayTask, RayView, Subject};
use rayprism_api::cluster::{RayCluster, RayClusterSpec, RayClusterStatus, is_ours};
use rayprism_api::condition::{self, Conditions};
use rayprism_api::guest::{Event, Fault, Guest};
use rayprism_api::job::{AttemptRecord, JobStatus, Phase, RayJob, RayJobSpec, RayJobStatus};
use rayprism_api::json::Json;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_api::pod::Pod;
use rayprism_api::validate::{self, Violation};
use rayprism_api::{keys, text};
use serde_json::{Map, json};

use crate::effect::{Decision, Effect};
use crate::memory::{Change, Debounce, Notices};
use crate::{Backoff, Config, Refusals, World};

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub job: &'a RayJob,
    pub world: &'a dyn World,
    pub modes: &'a dyn Modes,
    /// The latest answer to an earlier pass's [`RayTask`].
    pub ray: Option<&'a RayView>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobDecision {
    pub kubernetes: Decision<RayJobStatus>,
    /// What to ask of Ray from now on. It takes effect after the effects, and before the status.
    pub ray: Option<RayTask>,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub refusals: Refusals,
    fault: Option<OngoingFault>,
    /// The objects of the last plan.
    planned: Vec<ObjectRef>,
    stopping_since: Option<Timestamp>,
    loading_since: Option<Timestamp>,
    notices: Notices,
    debounce: Debounce,
}

#[derive(Clone, Debug)]
struct OngoingFault {
    fault: Fault,
    revision: String,
    since: Timestamp,
    backoff: Backoff,
}

/// One pass over one job. It edits working copies of the status and the record, and saves what changed at the end.
struct Pass<'a> {
    seen: Observation<'a>,
    memory: &'a mut Memory,
    spec: RayJobSpec,
    /// `None` if the spec does not make one.
    request: Option<Json>,
    violations: Vec<Violation>,
    status: RayJobStatus,
    record: AttemptRecord,
    stored_record: AttemptRecord,
    holds_finalizer: bool,
    /// The attempt's cluster: the job's own, or the one that it selects.
    cluster: Option<Arc<RayCluster>>,
    /// Parsed when it is first needed.
    cluster_spec: OnceCell<Option<Rc<RayClusterSpec>>>,
    head: Option<Arc<Pod>>,
    decision: Decision<RayJobStatus>,
    task: Option<RayTask>,
}

pub fn reconcile(observation: &Observation, memory: &mut Memory) -> JobDecision {
    let Some(mut pass) = Pass::new(*observation, memory) else { return JobDecision::default() };
    match observation.job.status.phase {
        _ if observation.job.metadata.is_deleting() => pass.let_go(),
        Phase::New | Phase::Suspended => pass.start(),
        Phase::ValidationFailed => pass.reconsider(),
        Phase::Initializing | Phase::Waiting | Phase::Running => pass.run(),
        Phase::Retrying | Phase::Suspending => pass.tear_down(),
        Phase::Complete | Phase::Failed => pass.clean_up(),
    }
    pass.finish()
}

/// The job's spec and request, and why the operator would refuse it in any mode.
pub fn check(job: &RayJob, config: &Config) -> (RayJobSpec, Option<Json>, Vec<Violation>) {
    let spec = match job.spec.parse::<RayJobSpec>("spec") {
        Ok(spec) => spec,
        Err(violation) => {
            let managed_by = job.spec.value()["managedBy"].as_str().map(String::from);
            return (RayJobSpec { managed_by, ..RayJobSpec::default() }, None, vec![violation]);
        }
    };
    let mut violations = validate::job(&job.metadata, &spec);
    if spec.deletion_strategy.is_some() && !config.gates.deletion_policy {
        violations.push(Violation::new("spec.deletionStrategy", "needs the feature gate RayJobDeletionPolicy"));
    }
    let request = spec.request().map_err(|violation| violations.push(violation)).ok();
    (spec, request.as_ref().map(Json::of), violations)
}

impl<'a> Pass<'a> {
    /// `None` if the job is someone else's to manage.
    fn new(seen: Observation<'a>, memory: &'a mut Memory) -> Option<Self> {
        let (spec, request, violations) = check(seen.job, seen.config);
        let stored_record = AttemptRecord::stored(seen.job).unwrap_or_default();
        is_ours(spec.managed_by.as_deref()).then(|| Self {
            seen,
            memory,
            spec,
            request,
            violations,
            status: seen.job.status.clone(),
            record: stored_record.clone(),
            stored_record,
            holds_finalizer: seen.job.metadata.has_finalizer(keys::JOB_FINALIZER),
            cluster: None,
            cluster_spec: OnceCell::new(),
            head: None,
            decision: Decision::default(),
            task: None,
        })
    }

    /// Whether the record describes the attempt in status.
    fn is_recorded(&self) -> bool {
        self.record.number > 0 && self.record.is_current(self.seen.job)
    }

    /// Gives an attempt that has no record one: KubeRay started it, or a tool wiped the annotation.
    fn adopt(&mut self) {
        if !self.is_recorded() {
            self.record = AttemptRecord {
                uid: self.seen.job.metadata.uid.clone(),
                number: self.status.failed.unsigned_abs().saturating_add(1),
                cluster: self.status.ray_cluster_name.clone(),
                mode: self.spec.submission_mode.clone(),
                ..AttemptRecord::default()
            };
        }
    }

    /// Finds the attempt's cluster and head.
    ///
    /// Anyone who can write the job's status can name a cluster there, so it counts only if the job owns it or its
    /// spec selects it. Once the session is pinned, editing the selector does not move the attempt.
    fn locate(&mut self) {
        let Observation { job, world, .. } = self.seen;
        let selected = self.is_selected();
        let cluster = world.cluster(&job.metadata.namespace, &self.status.ray_cluster_name);
        self.cluster = cluster.filter(|cluster| selected || cluster.metadata.is_controlled_by(&job.metadata));
        self.cluster_spec.take();
        let pods = self.cluster.iter().flat_map(|cluster| world.pods(&cluster.metadata));
        self.head = pods.filter(|pod| pod.is_head()).min_by_key(|pod| pod.metadata.is_deleting());
    }

    /// The cluster's spec, if that can be read.
    fn cluster_spec(&self) -> Option<Rc<RayClusterSpec>> {
        let cluster = self.cluster.as_ref()?;
        self.cluster_spec.get_or_init(|| cluster.spec.parse("spec").ok()).clone()
    }

    fn is_selected(&self) -> bool {
        self.spec.selected_cluster() == Some(&self.status.ray_cluster_name)
            || (self.is_recorded() && self.record.selected)
    }

    /// The cluster, if it is the job's to change and delete.
    fn own_cluster(&self) -> Option<Arc<RayCluster>> {
        self.cluster.clone().filter(|cluster| cluster.metadata.is_controlled_by(&self.seen.job.metadata))
    }

    /// The attempt's guest, which is then pinned; `Ok(None)` while it is loading.
    fn guest(&mut self) -> Result<Option<Arc<dyn Guest>>, Fault> {
        let (modes, job, mode) = (self.seen.modes, self.seen.job, &self.record.mode);
        let resolution = match self.record.revision.as_str() {
            "" => modes.current(job, mode),
            _ => modes.pinned(job, &self.record),
        };
        match resolution {
            Resolution::Ready { guest, seal } => {
                (self.record.revision, self.record.seal) = (guest.revision().to_owned(), seal);
                Ok(Some(guest))
            }
            Resolution::Loading => Ok(None),
            Resolution::Unknown { .. } => Err(Fault::Unavailable(format!("there is no mode {mode}"))),
            Resolution::Disabled(cause) | Resolution::Broken(cause) => Err(Fault::Unavailable(cause)),
        }
    }

    fn warn(&mut self, reason: &str, message: impl Into<String>) {
        self.memory.notices.raise(Event::warning(reason, message), &mut self.decision);
    }

    fn finish(mut self) -> JobDecision {
        self.save_metadata();
        let job = self.seen.job;
        if !job.metadata.is_deleting() {
            self.status.message = text::keep_end(&self.status.message, text::MESSAGE_BYTES);
            self.set_phase_conditions();
            // A job that ended under KubeRay is left exactly as it is.
            if !job.status.phase.is_final() || job.status.observed_generation != 0 {
                self.status.observed_generation = job.metadata.generation;
            }
            let change = change(&job.status, &self.status);
            self.memory.debounce.offer(self.status, change, &mut self.decision, self.seen.now);
        }
        JobDecision { kubernetes: self.decision, ray: self.task }
    }

    /// The record and the finalizer go before everything that depends on them; dropping the finalizer goes last.
    fn save_metadata(&mut self) {
        let (job, mut changes) = (self.seen.job, Map::new());
        let is_leaving = job.metadata.is_deleting() && !self.holds_finalizer;
        if !is_leaving && self.record != self.stored_record {
            changes.insert("annotations".into(), json!({keys::ATTEMPT: Json::of(&self.record).text()}));
        }
        if self.holds_finalizer != job.metadata.has_finalizer(keys::JOB_FINALIZER) {
            let others = job.metadata.finalizers.iter().map(String::as_str).filter(|held| *held != keys::JOB_FINALIZER);
            changes.insert(
                "finalizers".into(),
                others.chain(self.holds_finalizer.then_some(keys::JOB_FINALIZER)).collect(),
            );
        }
        let effects = &mut self.decision.effects;
        effects.sort_by_key(|effect| !matches!(effect, Effect::ConfirmAbsent(_)));
        if !changes.is_empty() {
            let guards = effects.partition_point(|effect| matches!(effect, Effect::ConfirmAbsent(_)));
            let patch = Effect::patch(&Kind::RAY_JOB, &job.metadata, json!({"metadata": changes}));
            effects.insert(if is_leaving { effects.len() } else { guards }, patch);
        }
    }

    fn set_phase_conditions(&mut self) {
        let RayJobStatus { phase, reason, message, conditions, .. } = &mut self.status;
        let reason = if reason.is_empty() { phase.to_string() } else { reason.clone() };
        for (name, holds) in [
            (condition::COMPLETE, *phase == Phase::Complete),
            (condition::FAILED, matches!(phase, Phase::Failed | Phase::ValidationFailed)),
            (condition::SUSPENDED, *phase == Phase::Suspended),
        ] {
            match holds {
                true if !conditions.is_true(name) => {
                    conditions.set(name, true, &reason, &text::keep_end(message, 256), self.seen.now)
                }
                true => {}
                false => conditions.remove(name),
            }
        }
    }
}

fn change(old: &RayJobStatus, new: &RayJobStatus) -> Change {
    // The stock CRD prunes conditions. If they alone were reason enough to write, it would never stop.
    let conditions = if old.conditions.0.is_empty() { Conditions::default() } else { new.conditions.clone() };
    let mut new = RayJobStatus { conditions, ..new.clone() };
    if new == *old {
        return Change::None;
    }
    // A cluster's progress, and Ray's PENDING, which rarely lasts, can wait a moment.
    let progress = std::mem::replace(&mut new.ray_cluster_status, RayClusterStatus::clone(&old.ray_cluster_status));
    if new.job_status == Some(JobStatus::Pending) && new.phase == Phase::Running {
        (new.job_status, new.message, new.ray_job_info) =
            (old.job_status, old.message.clone(), old.ray_job_info.clone());
    }
    if new == *old && progress.state == old.ray_cluster_status.state { Change::Minor } else { Change::Major }
}
