//! Reconciling RayJobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Kind, Meta, ObjectRef, Phase, RayJob, keys};
use rayprism_core::Config;
use rayprism_core::job::{self, JobDecision, Memory, Sources};
use tokio::sync::Notify;
use tracing::Span;

use super::evidence;
use crate::engine::{Controller, Limit, Next, Wakeups, Writer};
use crate::guests::{ModeCatalog, PolicyCatalog};
use crate::kube::Result;
use crate::kube::cache::{Cache, Change, Item};
use crate::logs::{Destinations, LogStore, Saver};
use crate::metrics::Metrics;
use crate::ray::{Dashboards, Poller};

pub(crate) struct JobController {
    config: Config,
    cache: Arc<Cache>,
    modes: Arc<ModeCatalog>,
    policies: Arc<PolicyCatalog>,
    dashboards: Arc<Dashboards>,
    logs: Arc<Destinations>,
    metrics: Arc<Metrics>,
    /// A namespace, a cluster, and a job whose status names that cluster.
    jobs_by_cluster: Mutex<BTreeSet<(String, String, String)>>,
}

impl Controller for JobController {
    const KIND: Kind = Kind::RAY_JOB;
    type State = (Memory, Poller, Saver);

    fn required_kinds(&self) -> Vec<Kind> {
        vec![Self::KIND, Kind::RAY_CLUSTER, Kind::POD, Kind::SERVICE, Kind::JOB]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Job(job)) => {
                self.index(change);
                wakeups.wake_one(&Self::KIND, &job.metadata);
            }
            Some(Item::Cluster(cluster)) => {
                let metadata @ Meta { namespace, name, .. } = &cluster.metadata;
                self.wake_jobs_on(namespace, name, wakeups);
                // Its status may not name a cluster that it has taken from a pool.
                let taker = metadata
                    .controller()
                    .filter(|_| metadata.annotations.contains_key(keys::TAKEN));
                taker.inspect(|job| wakeups.wake(Self::KIND.named(namespace, &job.name)));
            }
            // Its job waits for the tick to be saved.
            Some(Item::CronJob(cron_job)) => {
                wakeups.wake_jobs(|job| {
                    job.status.phase == Phase::New && job.metadata.is_controlled_by(&cron_job.metadata)
                });
            }
            Some(Item::Other(it)) if it.kind == Kind::NAMESPACE => wakeups.wake_in(&Self::KIND, &it.metadata.name),
            _ => change
                .owned_versions()
                .for_each(|item| self.route_descendant(item, wakeups)),
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> Self::State {
        (
            Memory::default(),
            Poller::new(self.dashboards.clone(), wake.clone()),
            Saver::new(self.logs.clone(), wake),
        )
    }

    fn is_settled(&self, (memory, ..): &Self::State, job: &Meta) -> bool {
        memory.is_settled(job)
    }

    fn limit(&self, target: &ObjectRef) -> Limit {
        self.job(target)
            .map_or(Limit::None, |job| Limit::Mode(rayprism_api::job::mode_of(&job)))
    }

    fn forget(&self, target: &ObjectRef) {
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Pin<'a> {
            number: u32,
            revision: &'a str,
        }
        let job = self.job(target);
        let record = job.as_ref().and_then(|job| job.metadata.annotation(keys::ATTEMPT));
        let Pin { number, revision } = record
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let revision = keep_start(revision, 32);
        tracing::info_span!(parent: None, "job", namespace = target.namespace, job = target.name, attempt = number, revision)
    }

    async fn reconcile(
        self: &Arc<Self>,
        (memory, poller, saver): &mut Self::State,
        mut writer: Writer<'_>,
    ) -> Result<Next> {
        let Item::Job(job) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        saver
            .outcome()
            .into_iter()
            .for_each(|outcome| memory.saved_log = Some(outcome));
        let (this, seen, ray, earlier) = (self.clone(), job.clone(), poller.view(), memory.clone());
        let decided = writer.decide(true, move |world, now| {
            let (modes, policies) = (&*this.modes, &*this.policies);
            let sources = Sources {
                now,
                config: &this.config,
                world,
                modes,
                policies,
                ray: ray.as_ref(),
            };
            job::decide(&job::observe(&seen, &earlier, sources))
        });
        let Some((
            JobDecision {
                kubernetes: decision,
                ray,
                running_log,
                log,
                event_queries,
            },
            later,
        )) = decided.await?
        else {
            return Ok(Next::Now);
        };
        if let Some(outcome) = later.saved_log.as_ref().filter(|_| saver.is_saving() && log.is_none()) {
            self.metrics
                .log_saved(&job.metadata.namespace, outcome.failures.is_empty());
        }
        saver.keep_up(&job.metadata, running_log);
        saver.save(&job.metadata, log);
        if !later.has_unsaved_log {
            saver.forget_log();
        }
        *memory = later;
        self.policies
            .report(writer.target, "", memory.policy_failures().cloned().collect());
        let Some(version) = writer.apply(&decision.effects, &mut memory.pacing).await? else {
            return Ok(Next::Now);
        };
        poller.set(ray);
        if !event_queries.is_empty() {
            for query in event_queries {
                let cause = evidence::answer(&*writer.applier.client.api, &query).await;
                memory.evidence.record(query, cause, writer.applier.clock.now());
            }
            // The answers may change the status.
            return Ok(Next::Now);
        }
        if let Some(status) = &decision.status {
            let written = writer.set_status(&version, status).await?.and_then(Item::try_as_job);
            if let Some(event) = job::event_between(&job.status, status) {
                writer.applier.recorder.record(&Self::KIND, &job.metadata, event);
            }
            written
                .filter(|_| status.phase != job.status.phase)
                .inspect(|new| self.report_phase(new, job.status.phase));
        }
        Ok(Next::after(&decision))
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
    ) -> Self {
        let (metrics, logs) = (
            dashboards.metrics.clone(),
            Arc::new(Destinations::new(dashboards.clone(), log_store)),
        );
        Self {
            config,
            cache,
            modes,
            policies,
            dashboards,
            logs,
            metrics,
            jobs_by_cluster: Mutex::default(),
        }
    }

    fn job(&self, target: &ObjectRef) -> Option<Arc<RayJob>> {
        self.cache.get(target)?.try_as_job()
    }

    fn report_phase(&self, job: &RayJob, earlier: Phase) {
        let RayJob { metadata, status, .. } = job;
        // This reconcile may have begun another attempt than its own span names.
        let span = self.span(&Self::KIND.named(&metadata.namespace, &metadata.name));
        span.in_scope(|| tracing::info!(phase = %status.phase, reason = status.reason, "the job has a new phase"));
        if status.phase.is_active() && !earlier.is_active() {
            self.metrics
                .attempt_started(&metadata.namespace, &AttemptRecord::stored(job).unwrap_or_default());
        } else if status.phase.is_final() || status.phase == Phase::Retrying {
            let record = AttemptRecord::stored(job)
                .filter(|record| self.modes.knows(record))
                .unwrap_or_default();
            self.metrics.attempt_ended(job, &record);
            self.modes.outcomes.note_attempt(
                record.submission_mode(),
                &record.revision,
                status.phase != Phase::Complete,
            );
        }
    }

    /// A head concerns every job on its cluster, as does a Pod from a pool. A submitter's Pod or a job's Service
    /// concerns the job that its label names.
    fn route_descendant(&self, item: &Item, wakeups: &Wakeups) {
        let object = item.metadata();
        let is_awaited = matches!(item, Item::Pod(pod) if pod.is_head() || object.labels.contains_key(keys::POOL));
        for owner in &object.owner_references {
            match (owner.kind.as_str(), object.label(keys::ORIGIN_NAME)) {
                ("RayCluster", _) if is_awaited => self.wake_jobs_on(&object.namespace, &owner.name, wakeups),
                ("RayCluster", _) if matches!(item, Item::Pod(_)) => {}
                ("RayJob", _) | (_, None) => {}
                (_, Some(job)) => wakeups.wake(Self::KIND.named(&object.namespace, job)),
            }
        }
    }

    fn wake_jobs_on(&self, namespace: &str, cluster: &str, wakeups: &Wakeups) {
        let index = self.jobs_by_cluster.lock();
        let from_first = index.range((namespace.to_owned(), cluster.to_owned(), String::new())..);
        for (_, _, job) in from_first.take_while(|entry| entry.0 == namespace && entry.1 == cluster) {
            wakeups.wake(Self::KIND.named(namespace, job));
        }
    }

    fn index(&self, change: &Change) {
        let entry = |item: &Option<Item>| {
            let job = item.clone()?.try_as_job()?;
            Some((
                job.metadata.namespace.clone(),
                job.status.ray_cluster_name.clone(),
                job.metadata.name.clone(),
            ))
        };
        let (old, new) = (entry(&change.old), entry(&change.new));
        if old != new {
            let mut index = self.jobs_by_cluster.lock();
            old.map(|old| index.remove(&old));
            index.extend(new);
        }
    }
}
