//! Passes over a RayCluster.

use std::sync::Arc;

use rayprism_api::cluster::RayCluster;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_core::cluster::{self, Memory, Observation};
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::apply::{Writer, settle_doubts};
use super::{Driver, Next, Stopwatch, Ticket};
use crate::api::ApiError;
use crate::cache::{Item, View};
use crate::operator::Context;

#[derive(Default)]
pub(super) struct ClusterDriver {
    uid: String,
    memory: Memory,
    in_doubt: Vec<ObjectRef>,
}

impl Driver for ClusterDriver {
    fn new(_wake: Arc<Notify>) -> Self {
        Self::default()
    }

    fn span(_context: &Context, target: &ObjectRef) -> Span {
        tracing::info_span!("cluster", namespace = target.namespace, cluster = target.name)
    }

    async fn pass(
        &mut self,
        context: &Arc<Context>,
        target: &ObjectRef,
        ticket: &mut Ticket,
    ) -> Result<Next, ApiError> {
        let woken = Instant::now();
        let _turn = ticket.turn().await;
        let stopwatch = Stopwatch::after_waiting_since(woken);
        settle_doubts(context, &mut self.in_doubt).await?;
        let Some(cluster) = context.cache.get(target).and_then(Item::into_cluster) else { return Ok(Next::Gone) };
        if cluster.metadata.uid != self.uid {
            *self = Self { uid: cluster.metadata.uid.clone(), ..Self::default() };
        }

        let outcome = self.reconcile(context, &cluster).instrument(Self::span(context, target)).await;
        stopwatch.record(context, &target.kind, &outcome);
        outcome
    }
}

impl ClusterDriver {
    async fn reconcile(&mut self, context: &Context, cluster: &RayCluster) -> Result<Next, ApiError> {
        let mut memory = self.memory.clone();
        memory.unstarted_head = context.router.unstarted_head(&cluster.metadata);
        let (decision, missed) = {
            let world = View::new(&context.cache, &context.watches);
            let observation = Observation {
                now: context.now(),
                config: &context.options.config,
                cluster,
                world: &world,
                new_token: &new_token,
            };
            (cluster::reconcile(&observation, &mut memory), world.missed())
        };
        if let Some(kind) = missed.first() {
            _ = context.watches.ensure(kind).await;
            return Ok(Next::Again);
        }
        self.memory = memory;
        let (refusals, in_doubt) = (&mut self.memory.refusals, &mut self.in_doubt);
        let mut writer = Writer { context, kind: &Kind::RAY_CLUSTER, subject: &cluster.metadata, refusals, in_doubt };
        let Some(version) = writer.apply(&decision.effects).await? else { return Ok(Next::Again) };
        if let Some(status) = &decision.status {
            writer.set_status(&version, status).await?;
        }
        Ok(if decision.writes_objects() || decision.status.is_some() {
            Next::Again
        } else {
            Next::Rest(decision.wake_at)
        })
    }
}

fn new_token() -> String {
    data_encoding::BASE64.encode(&crate::modes::random_key())
}
