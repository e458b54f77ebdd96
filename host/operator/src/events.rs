//! Kubernetes events. They are posted in the background and may be lost: nothing depends on them.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use rayprism_api::guest::Event;
use rayprism_api::object::{Kind, Meta, ObjectRef};
use rayprism_api::text::keep_start;
use serde_json::json;
use tokio::sync::mpsc;

use crate::operator::Context;

const QUEUE: usize = 10_000;
/// Few, so that in a burst the writes that move jobs along come first.
const CONCURRENT_POSTS: usize = 2;

pub(crate) struct Report {
    about: ObjectRef,
    uid: String,
    event: Event,
    time: Timestamp,
}

pub(crate) fn channel() -> (mpsc::Sender<Report>, mpsc::Receiver<Report>) {
    mpsc::channel(QUEUE)
}

impl Context {
    pub(crate) fn report(&self, kind: &Kind, about: &Meta, event: Event) {
        match event.warning {
            true => tracing::warn!(reason = event.reason, "{}", event.message),
            false => tracing::info!(reason = event.reason, "{}", event.message),
        }
        let report = Report {
            about: kind.named(&about.namespace, &about.name),
            uid: about.uid.clone(),
            event,
            time: self.now(),
        };
        if self.events.try_send(report).is_err() {
            self.metrics.dropped_events.inc();
        }
    }
}

pub(crate) async fn post_all(context: Arc<Context>, mut reports: mpsc::Receiver<Report>) {
    let reports = futures::stream::poll_fn(|waker| reports.poll_recv(waker));
    reports.for_each_concurrent(CONCURRENT_POSTS, |report| post(&context, report)).await;
}

async fn post(context: &Context, Report { about, uid, event, time }: Report) {
    let verbs = ["Create", "Delete", "Update"];
    let action = verbs.into_iter().find(|verb| event.reason.contains(verb));
    let name = format!("{}.{:016x}", about.name, fastrand::u64(..));
    let body = json!({
        "apiVersion": Kind::EVENT.api_version,
        "kind": Kind::EVENT.kind,
        "metadata": {"name": name, "namespace": about.namespace},
        "regarding": {
            "apiVersion": about.kind.api_version,
            "kind": about.kind.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "action": action.unwrap_or(if event.reason.starts_with("Invalid") { "Validate" } else { "Reconcile" }),
        "reason": keep_start(&event.reason, 128),
        "note": keep_start(&event.message, 1024),
        "eventTime": MicroTime(time),
        "reportingController": format!("{}-controller", about.kind.kind.to_lowercase()),
        "reportingInstance": context.options.identity,
    });
    if let Err(error) = context.api.create(&Kind::EVENT.named(&about.namespace, &name), &body).await {
        context.metrics.dropped_events.inc();
        tracing::debug!(%error, "cannot record an event");
    }
}
