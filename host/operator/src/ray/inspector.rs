//! Warming up a pool's clusters, and watching that nobody uses them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::JobStatus;
use rayprism_api::guest::SubmitOutcome;
use rayprism_api::text::{keep_end, keep_start};
use rayprism_core::pool::{Inspection, InspectionTask, Inspections};
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::client::{Dashboards, RayClient};
use crate::kube::Unusable;

const WARMING_PAUSE: Duration = Duration::from_millis(500);
/// A job that someone runs on a cluster this shortly before it is taken goes unnoticed.
const IDLE_PAUSE: Duration = Duration::from_secs(3);

/// A pool's handle on one task for each head. Dropping it ends them.
pub(crate) struct Inspector {
    dashboards: Arc<Dashboards>,
    answers: Arc<Mutex<Inspections>>,
    wake: Arc<Notify>,
    running: BTreeMap<String, (InspectionTask, JoinSet<()>)>,
}

impl Inspector {
    pub fn new(dashboards: Arc<Dashboards>, wake: Arc<Notify>) -> Self {
        Self {
            dashboards,
            answers: Arc::default(),
            wake,
            running: BTreeMap::new(),
        }
    }

    pub fn answers(&self) -> Inspections {
        self.answers.lock().clone()
    }

    pub fn set(&mut self, tasks: BTreeMap<String, InspectionTask>) {
        self.running.retain(|head, (task, _)| tasks.get(head) == Some(task));
        self.answers.lock().retain(|head, _| tasks.contains_key(head));
        for (head, task) in tasks {
            self.running.entry(head.clone()).or_insert_with(|| {
                let (dashboards, answers, wake) = (self.dashboards.clone(), self.answers.clone(), self.wake.clone());
                (
                    task.clone(),
                    JoinSet::from_iter([keep_inspecting(dashboards, head, task, answers, wake)]),
                )
            });
        }
    }
}

async fn keep_inspecting(
    dashboards: Arc<Dashboards>,
    head: String,
    task: InspectionTask,
    answers: Arc<Mutex<Inspections>>,
    wake: Arc<Notify>,
) {
    let mut client = RayClient {
        dashboards: &dashboards,
        dashboard: task.dashboard.clone(),
        token: None,
    };
    loop {
        let found = Box::pin(inspect(&mut client, &task)).await;
        dashboards
            .metrics
            .ray_poll(if found.is_ok() { "answered" } else { "silent" });
        let answer = found.unwrap_or_else(|Unusable(cause)| match answers.lock().get(&head) {
            Some(Inspection::Silent { since, .. }) => Inspection::Silent { since: *since, cause },
            _ => Inspection::Silent {
                since: dashboards.clock.now(),
                cause,
            },
        });
        if answers.lock().insert(head.clone(), answer.clone()).as_ref() != Some(&answer) {
            wake.notify_one();
        }
        match answer {
            // Deleting that job again does not make the cluster fit for use.
            Inspection::Used(_) => return,
            Inspection::WarmingUp => tokio::time::sleep(WARMING_PAUSE).await,
            _ => tokio::time::sleep(IDLE_PAUSE).await,
        }
    }
}

async fn inspect(client: &mut RayClient<'_>, task: &InspectionTask) -> Result<Inspection, Unusable> {
    let (own, others): (Vec<_>, Vec<_>) = client.jobs().await?.into_iter().partition(|(id, _)| *id == task.job_id);
    Ok(match (others.first(), own.first().map(|(_, record)| record)) {
        (Some((id, _)), _) => Inspection::Used(keep_start(id, 200)),
        (None, Some(record)) if record.status == JobStatus::Succeeded => Inspection::Warm,
        (None, Some(record)) if record.status.is_final() => Inspection::WarmUpFailed(keep_end(&record.message, 500)),
        (None, Some(_)) => Inspection::WarmingUp,
        (None, None) if !task.warms_up => Inspection::Empty,
        (None, None) => match client
            .post(&json!({"entrypoint": "true", "submission_id": task.job_id}))
            .await?
        {
            SubmitOutcome::Rejected(cause) => Inspection::WarmUpFailed(cause),
            _ => Inspection::WarmingUp,
        },
    })
}
