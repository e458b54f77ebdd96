//! Passes over a RayJob.

use std::sync::Arc;

use rayprism_api::job::{AttemptRecord, Phase, RayJob};
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_core::job::{self, JobDecision, Memory, Observation};
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::apply::{Writer, settle_doubts};
use super::{Driver, Next, Stopwatch, Ticket};
use crate::api::ApiError;
use crate::cache::{Item, View};
use crate::operator::Context;
use crate::ray::Poller;

pub(super) struct JobDriver {
    uid: String,
    memory: Memory,
    in_doubt: Vec<ObjectRef>,
    poller: Poller,
    wake: Arc<Notify>,
}

impl Driver for JobDriver {
    fn new(wake: Arc<Notify>) -> Self {
        Self {
            uid: String::new(),
            memory: Memory::default(),
            in_doubt: Vec::new(),
            poller: Poller::new(wake.clone()),
            wake,
        }
    }

    fn span(context: &Context, target: &ObjectRef) -> Span {
        let job = context.cache.get(target).and_then(Item::into_job);
        let AttemptRecord { number, revision, .. } = job.as_deref().and_then(AttemptRecord::stored).unwrap_or_default();
        tracing::info_span!(parent: None, "job", namespace = target.namespace, job = target.name, attempt = number, revision)
    }

    async fn pass(
        &mut self,
        context: &Arc<Context>,
        target: &ObjectRef,
        ticket: &mut Ticket,
    ) -> Result<Next, ApiError> {
        let current = || context.cache.get(target).and_then(Item::into_job);
        let Some(record) = current().map(|job| AttemptRecord::stored(&job).unwrap_or_default()) else {
            return Ok(Next::Gone);
        };
        let woken = Instant::now();
        let lane = ticket.lane(&record.mode).await;
        let _turn = ticket.turn().await;
        let stopwatch = Stopwatch::after_waiting_since(woken);
        settle_doubts(context, &mut self.in_doubt).await?;
        let Some(job) = current() else { return Ok(Next::Gone) };
        if job.metadata.uid != self.uid {
            *self = Self { uid: job.metadata.uid.clone(), ..Self::new(self.wake.clone()) };
        }

        let pass = async {
            let decision = self.decide(context, &job).await?;
            drop(lane);
            match decision {
                Some(decision) => self.carry_out(context, &job, decision).await,
                None => Ok(Next::Again),
            }
        };
        let outcome = pass.instrument(Self::span(context, target)).await;
        stopwatch.record(context, &target.kind, &outcome);
        outcome
    }
}

impl JobDriver {
    /// `None` if the decision needed a kind that was not yet watched.
    async fn decide(&mut self, context: &Arc<Context>, job: &Arc<RayJob>) -> Result<Option<JobDecision>, ApiError> {
        let (shared, job, ray, mut memory) = (context.clone(), job.clone(), self.poller.view(), self.memory.clone());
        let decide = move || {
            let (world, config) = (View::new(&shared.cache, &shared.watches), &shared.options.config);
            let observation =
                Observation { now: shared.now(), config, job: &job, world: &world, modes: &*shared, ray: ray.as_ref() };
            (job::reconcile(&observation, &mut memory), memory, world.missed())
        };
        let panicked = || ApiError { code: 0, message: "the decision panicked".to_owned() };
        let (decision, memory, missed) = context.clock.offload(decide).await.ok_or_else(panicked)?;
        if let Some(kind) = missed.first() {
            _ = context.watches.ensure(kind).await;
            return Ok(None);
        }
        self.memory = memory;
        Ok(Some(decision))
    }

    async fn carry_out(
        &mut self,
        context: &Arc<Context>,
        job: &RayJob,
        decision: JobDecision,
    ) -> Result<Next, ApiError> {
        let JobDecision { kubernetes: decision, ray } = decision;
        let (refusals, in_doubt) = (&mut self.memory.refusals, &mut self.in_doubt);
        let mut writer = Writer { context, kind: &Kind::RAY_JOB, subject: &job.metadata, refusals, in_doubt };
        let Some(version) = writer.apply(&decision.effects).await? else { return Ok(Next::Again) };
        self.poller.set(context, ray);
        let Some(status) = &decision.status else {
            return Ok(if decision.writes_objects() { Next::Again } else { Next::Rest(decision.wake_at) });
        };
        let written = writer.set_status(&version, status).await?.and_then(Item::into_job);
        if let Some(written) = written.filter(|_| status.phase != job.status.phase) {
            // This pass may have begun another attempt than its own span names.
            let span = Self::span(context, &Kind::RAY_JOB.named(&job.metadata.namespace, &job.metadata.name));
            span.in_scope(|| tracing::info!(phase = %status.phase, reason = status.reason, "the job has a new phase"));
            if status.phase.is_final() || status.phase == Phase::Retrying {
                context.metrics.attempt_ended(&written);
            }
        }
        Ok(Next::Again)
    }
}
