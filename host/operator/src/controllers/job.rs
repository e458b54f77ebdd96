//! Reconciles RayJobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::job::mode_of;
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Kind, Meta, ObjectRef, Phase, RayJob, RayJobStatus, keys};
use rayprism_core::Config;
use rayprism_core::job::{self, JobDecision, Memory, Sources};
use tokio::sync::Notify;
use tracing::Span;

use super::evidence;
use super::supervised::{Supervised, Supervision};
use crate::engine::{Controller, Limit, Next, Wakeups, Writer};
use crate::guests::{ModeCatalog, PolicyCatalog};
use crate::kube::Result;
use crate::kube::cache::{Cache, Change, Item};
use crate::logs::{Destinations, LogStore, Saver};
use crate::metrics::Metrics;
use crate::ray::{Dashboards, Poller};

/// A job's author can edit its attempt record, so only this much of the revision goes into the log.
const LOGGED_REVISION_BYTES: usize = 32;

pub(crate) struct JobController {
    config: Config,
    cache: Arc<Cache>,
    modes: Arc<ModeCatalog>,
    policies: Arc<PolicyCatalog>,
    dashboards: Arc<Dashboards>,
    logs: Arc<Destinations>,
    metrics: Arc<Metrics>,
    supervision: Arc<Supervision>,
    jobs_by_cluster: Mutex<BTreeSet<JobOnCluster>>,
}

/// What one job keeps from one reconcile to the next.
pub(crate) struct State {
    memory: Memory,
    /// This talks to Ray in the background.
    poller: Poller,
    /// This saves the job's log in the background.
    saver: Saver,
    supervised: Supervised,
}

/// A job, and the cluster that its status names. The order of the fields sorts the jobs of one cluster together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct JobOnCluster {
    namespace: String,
    cluster: String,
    job: String,
}

/// The part of an attempt record that is logged. It is cheaper to parse than the whole.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct LoggedAttempt<'a> {
    number: u32,
    revision: &'a str,
}

impl Controller for JobController {
    const KIND: Kind = Kind::RAY_JOB;
    type State = State;

    fn required_kinds(&self) -> Vec<Kind> {
        vec![Self::KIND, Kind::RAY_CLUSTER, Kind::POD, Kind::SERVICE, Kind::JOB]
    }

    /// Wakes the jobs that a change concerns, and keeps `jobs_by_cluster` up to date.
    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Job(job)) => {
                self.update_index(change);
                wakeups.wake_one(&Self::KIND, &job.metadata);
            }
            Some(Item::Cluster(cluster)) => self.route_cluster(&cluster.metadata, wakeups),
            // A new job waits for its RayCronJob to save the tick.
            Some(Item::CronJob(cron_job)) => {
                wakeups.wake_jobs(|job| {
                    job.status.phase == Phase::New && job.metadata.is_controlled_by(&cron_job.metadata)
                });
            }
            Some(Item::Other(object)) if object.kind == Kind::NAMESPACE => {
                wakeups.wake_in(&Self::KIND, &object.metadata.name);
            }
            _ => {
                for item in change.owned_versions() {
                    self.route_descendant(item, wakeups);
                }
                self.route_worker(change, wakeups);
            }
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> State {
        let poller = Poller::new(self.dashboards.clone(), wake.clone());
        State {
            memory: Memory::default(),
            supervised: Supervised::new(self.supervision.clone(), wake.clone(), Some(poller.driver())),
            poller,
            saver: Saver::new(self.logs.clone(), wake),
        }
    }

    fn is_settled(&self, state: &State, job: &Meta) -> bool {
        state.memory.is_settled(job)
    }

    fn limit(&self, target: &ObjectRef) -> Limit {
        match self.cached_job(target) {
            Some(job) => Limit::Mode(mode_of(&job)),
            // The job is gone, so its reconcile only forgets it.
            None => Limit::None,
        }
    }

    fn forget(&self, target: &ObjectRef) {
        // An empty report withdraws the job's policy failures.
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        let job = self.cached_job(target);
        let attempt = job.as_deref().and_then(LoggedAttempt::of).unwrap_or_default();
        let revision = keep_start(attempt.revision, LOGGED_REVISION_BYTES);
        tracing::info_span!(
            parent: None,
            "job",
            namespace = target.namespace,
            job = target.name,
            attempt = attempt.number,
            revision
        )
    }

    /// Decides, tells the saver which logs to read, applies the effects, tells the poller what to ask of Ray, and
    /// writes the status. If the decision asks about events, they are read in place of the last step, and another
    /// reconcile follows.
    async fn reconcile(self: &Arc<Self>, state: &mut State, mut writer: Writer<'_>) -> Result<Next> {
        let Item::Job(job) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        if let Some(outcome) = state.saver.outcome() {
            state.memory.saved_log = Some(outcome);
        }
        state.supervised.hand_over(&mut state.memory.supervision);
        let Some((decision, next_memory)) = self.decide(job.clone(), state, &mut writer).await? else {
            // The decision needed a kind that was not yet watched, and that is watched now.
            return Ok(Next::Now);
        };
        let State {
            memory,
            poller,
            saver,
            supervised,
        } = state;
        *memory = next_memory;
        supervised.set(writer.target, &memory.supervision.tasks);

        // A save is counted once, in the reconcile whose decision stops asking for it.
        let has_finished_saving = saver.is_saving() && decision.log.is_none();
        if has_finished_saving && let Some(outcome) = &memory.saved_log {
            let is_saved = outcome.failures.is_empty();
            self.metrics.log_saved(&job.metadata.namespace, is_saved);
        }
        saver.keep_up(&job.metadata, decision.running_log);
        saver.save(&job.metadata, decision.log);
        if !memory.has_unsaved_log {
            saver.forget_log();
        }

        let policy_failures = memory.policy_failures().cloned().collect();
        self.policies.report(writer.target, "", policy_failures);

        let Some(version) = writer.apply(&decision.kubernetes.effects, &mut memory.pacing).await? else {
            return Ok(Next::Now);
        };
        // This follows the effects, since the attempt record must be saved before anything is submitted.
        poller.set(decision.ray);

        if !decision.event_queries.is_empty() {
            for query in decision.event_queries {
                let cause = evidence::answer(&*writer.applier.client.api, &query).await;
                memory.evidence.record(query, cause, writer.applier.clock.now());
            }
            // The answers may change the status.
            return Ok(Next::Now);
        }
        if let Some(status) = &decision.kubernetes.status {
            self.write_status(&job, &version, status, &mut writer).await?;
        }
        Ok(Next::after(&decision.kubernetes))
    }
}

impl JobController {
    pub fn new(
        config: Config,
        cache: Arc<Cache>,
        modes: Arc<ModeCatalog>,
        policies: Arc<PolicyCatalog>,
        dashboards: Arc<Dashboards>,
        log_store: Option<Arc<LogStore>>,
        supervision: Arc<Supervision>,
    ) -> Self {
        let metrics = dashboards.metrics.clone();
        let logs = Arc::new(Destinations::new(dashboards.clone(), log_store));
        Self {
            config,
            cache,
            modes,
            policies,
            dashboards,
            logs,
            metrics,
            supervision,
            jobs_by_cluster: Mutex::default(),
        }
    }

    fn cached_job(&self, target: &ObjectRef) -> Option<Arc<RayJob>> {
        self.cache.get(target)?.try_as_job()
    }

    /// Returns the decision and the memory that follows it, or `None` if it must be made again.
    async fn decide(
        self: &Arc<Self>,
        job: Arc<RayJob>,
        state: &State,
        writer: &mut Writer<'_>,
    ) -> Result<Option<(JobDecision, Memory)>> {
        let controller = self.clone();
        let ray = state.poller.view();
        let memory = state.memory.clone();
        // Every job has a mode, and a mode is a guest.
        let calls_guest = true;
        let deciding = writer.decide(calls_guest, move |world, now| {
            let sources = Sources {
                now,
                config: &controller.config,
                world,
                modes: &*controller.modes,
                policies: &*controller.policies,
                ray: ray.as_ref(),
            };
            job::decide(&job::observe(&job, &memory, sources))
        });
        deciding.await
    }

    /// Writes a new status. Once that is stored, this records the event that follows from the change, if any, and
    /// reports a new phase.
    async fn write_status(
        &self,
        job: &RayJob,
        version: &str,
        status: &RayJobStatus,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        let written = writer.set_status(version, status).await?;
        if let Some(event) = job::event_between(&job.status, status) {
            writer.applier.recorder.record(&Self::KIND, &job.metadata, event);
        }
        if status.phase != job.status.phase
            && let Some(Item::Job(written)) = written
        {
            self.report_phase(&written, job.status.phase);
        }
        Ok(())
    }

    /// Logs a job's new phase, and counts the attempt that starts or ends with it.
    fn report_phase(&self, job: &RayJob, earlier_phase: Phase) {
        let RayJob { metadata, status, .. } = job;
        // This reconcile may have begun another attempt than its own span names.
        let span = self.span(&Self::KIND.named(&metadata.namespace, &metadata.name));
        span.in_scope(|| tracing::info!(phase = %status.phase, reason = status.reason, "the job has a new phase"));

        if status.phase.is_active() && !earlier_phase.is_active() {
            let record = AttemptRecord::stored(job).unwrap_or_default();
            self.metrics.attempt_started(&metadata.namespace, &record);
        } else if status.phase.is_final() || status.phase == Phase::Retrying {
            self.report_ended_attempt(job);
        }
    }

    /// Counts an attempt that has ended, in the metrics and among the outcomes of its mode's revision.
    fn report_ended_attempt(&self, job: &RayJob) {
        // The job's author can edit the record, so only a mode and a revision that exist are counted.
        let record = AttemptRecord::stored(job)
            .filter(|record| self.modes.knows(record))
            .unwrap_or_default();
        self.metrics.attempt_ended(job, &record);

        let has_failed = job.status.phase != Phase::Complete;
        let outcomes = &self.modes.outcomes;
        outcomes.note_attempt(record.submission_mode(), &record.revision, has_failed);
    }

    /// Wakes the jobs whose status names the cluster, and the job that has taken it from a pool.
    fn route_cluster(&self, cluster: &Meta, wakeups: &Wakeups) {
        self.wake_jobs_on(&cluster.namespace, &cluster.name, wakeups);
        // A job's status may not yet name a cluster that it has taken from a pool.
        if cluster.annotations.contains_key(keys::TAKEN)
            && let Some(job) = cluster.controller()
        {
            wakeups.wake(Self::KIND.named(&cluster.namespace, &job.name));
        }
    }

    /// Wakes the jobs that an object concerns although they do not own it.
    ///
    /// A head concerns every job on its cluster, as does a Pod from a pool. A submitter's Pod or a job's Service
    /// concerns the job that its label names.
    fn route_descendant(&self, item: &Item, wakeups: &Wakeups) {
        let object = item.metadata();
        for owner in &object.owner_references {
            match (owner.kind.as_str(), item) {
                ("RayCluster", Item::Pod(pod)) => {
                    if pod.is_head() || object.labels.contains_key(keys::POOL) {
                        self.wake_jobs_on(&object.namespace, &owner.name, wakeups);
                    }
                }
                // The engine wakes an object's owner.
                ("RayJob", _) => {}
                _ => {
                    if let Some(job) = object.label(keys::ORIGIN_NAME) {
                        wakeups.wake(Self::KIND.named(&object.namespace, job));
                    }
                }
            }
        }
    }

    /// Wakes the jobs on a worker's cluster whose guests can see that the worker has changed.
    fn route_worker(&self, change: &Change, wakeups: &Wakeups) {
        let readers = &self.supervision.pod_readers;
        if let Some(cluster) = readers.changed_cluster(change) {
            for job in self.jobs_on(&cluster.namespace, &cluster.name) {
                readers.wake_if_reading(job, wakeups);
            }
        }
    }

    fn wake_jobs_on(&self, namespace: &str, cluster: &str, wakeups: &Wakeups) {
        for job in self.jobs_on(namespace, cluster) {
            wakeups.wake(job);
        }
    }

    /// Returns every job whose status names that cluster.
    fn jobs_on(&self, namespace: &str, cluster: &str) -> Vec<ObjectRef> {
        let first_possible = JobOnCluster {
            namespace: namespace.to_owned(),
            cluster: cluster.to_owned(),
            job: String::new(),
        };
        let index = self.jobs_by_cluster.lock();
        index
            .range(first_possible..)
            .take_while(|entry| entry.namespace == namespace && entry.cluster == cluster)
            .map(|entry| Self::KIND.named(namespace, &entry.job))
            .collect()
    }

    /// Keeps `jobs_by_cluster` in step with a change to a job.
    fn update_index(&self, change: &Change) {
        let old = change.old.as_ref().and_then(JobOnCluster::of);
        let new = change.new.as_ref().and_then(JobOnCluster::of);
        if old == new {
            return;
        }
        let mut index = self.jobs_by_cluster.lock();
        if let Some(old) = old {
            index.remove(&old);
        }
        if let Some(new) = new {
            index.insert(new);
        }
    }
}

impl JobOnCluster {
    fn of(item: &Item) -> Option<Self> {
        let Item::Job(job) = item else {
            return None;
        };
        Some(Self {
            namespace: job.metadata.namespace.clone(),
            cluster: job.status.ray_cluster_name.clone(),
            job: job.metadata.name.clone(),
        })
    }
}

impl<'a> LoggedAttempt<'a> {
    fn of(job: &'a RayJob) -> Option<Self> {
        let record = job.metadata.annotation(keys::ATTEMPT)?;
        serde_json::from_str(record).ok()
    }
}
