//! Warming up a pool's clusters, and checking that nobody uses them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::JobStatus;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::text::{keep_end, keep_start};
use rayprism_core::pool::{Inspection, InspectionTask, Inspections};
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::client::{Dashboards, RayClient};
use crate::kube::Unusable;

const WARMING_PAUSE: Duration = Duration::from_millis(500);
/// The pause between inspections of a head that is not warming up. A job that someone runs on a cluster less than this
/// long before it is taken may go unnoticed.
const IDLE_PAUSE: Duration = Duration::from_secs(3);

/// A pool's handle on the inspections of its heads. Dropping it ends them.
pub(crate) struct Inspector {
    shared: Arc<Shared>,
    /// The key names one life of a head.
    running: BTreeMap<String, Running>,
}

struct Running {
    task: InspectionTask,
    _abort_on_drop: JoinSet<()>,
}

/// What the handle shares with the loop of each head.
struct Shared {
    dashboards: Arc<Dashboards>,
    answers: Mutex<Inspections>,
    wake: Arc<Notify>,
}

impl Inspector {
    /// `wake` is notified whenever an answer changes.
    pub fn new(dashboards: Arc<Dashboards>, wake: Arc<Notify>) -> Self {
        let shared = Shared {
            dashboards,
            answers: Mutex::default(),
            wake,
        };
        Self {
            shared: Arc::new(shared),
            running: BTreeMap::new(),
        }
    }

    pub fn answers(&self) -> Inspections {
        self.shared.answers.lock().clone()
    }

    /// Makes exactly these inspections run. A head whose task has changed starts again, and keeps its last answer.
    pub fn set(&mut self, tasks: BTreeMap<String, InspectionTask>) {
        self.running
            .retain(|head, running| tasks.get(head) == Some(&running.task));
        self.shared.answers.lock().retain(|head, _| tasks.contains_key(head));
        for (head, task) in tasks {
            if self.running.contains_key(&head) {
                continue;
            }
            let inspection = self.shared.clone().keep_inspecting(head.clone(), task.clone());
            let running = Running {
                task,
                _abort_on_drop: JoinSet::from_iter([inspection]),
            };
            self.running.insert(head, running);
        }
    }
}

impl Shared {
    /// Inspects one head again and again, and publishes each answer. It ends once the head has a job that is not ours.
    async fn keep_inspecting(self: Arc<Self>, head: String, task: InspectionTask) {
        let mut client = RayClient::new(&self.dashboards, task.dashboard.clone());
        loop {
            // The future is large and this loop mostly sleeps, hence the box.
            let outcome = Box::pin(inspect(&mut client, &task)).await;
            self.dashboards.metrics.ray_polled(&outcome);
            let answer = match outcome {
                Ok(answer) => answer,
                Err(Unusable(cause)) => self.silence(&head, cause),
            };
            self.publish(&head, &answer);
            match answer {
                // This answer is final: deleting that job would not make the cluster fit for use again.
                Inspection::Used(_) => return,
                Inspection::WarmingUp => sleep(WARMING_PAUSE).await,
                _ => sleep(IDLE_PAUSE).await,
            }
        }
    }

    /// Returns the answer for a head that is silent. A silence goes on counting when its cause changes.
    fn silence(&self, head: &str, cause: String) -> Inspection {
        let since = match self.answers.lock().get(head) {
            Some(Inspection::Silent { since, .. }) => *since,
            _ => self.dashboards.clock.now(),
        };
        Inspection::Silent { since, cause }
    }

    /// Stores the head's answer, and wakes the pool if it differs from the last.
    fn publish(&self, head: &str, answer: &Inspection) {
        let earlier = self.answers.lock().insert(head.to_owned(), answer.clone());
        if earlier.as_ref() != Some(answer) {
            self.wake.notify_one();
        }
    }
}

/// Looks at a head's jobs once, and submits the warm-up job if it is wanted and missing. Any job but the warm-up makes
/// the head `Used`.
async fn inspect(client: &mut RayClient<'_>, task: &InspectionTask) -> Result<Inspection, Unusable> {
    let jobs = client.jobs().await?;
    if let Some(other) = jobs.iter().find(|job| job.id != task.job_id) {
        return Ok(Inspection::Used(keep_start(&other.id, 200)));
    }
    if let Some(warm_up) = jobs.first() {
        return Ok(warm_up_progress(&warm_up.record));
    }
    if !task.warms_up {
        return Ok(Inspection::Empty);
    }
    let warm_up = json!({"entrypoint": "true", "submission_id": task.job_id});
    match client.post_job(&warm_up).await? {
        SubmitOutcome::Rejected(cause) => Ok(Inspection::WarmUpFailed(cause)),
        _ => Ok(Inspection::WarmingUp),
    }
}

fn warm_up_progress(record: &JobRecord) -> Inspection {
    if record.status == JobStatus::Succeeded {
        Inspection::Warm
    } else if record.status.is_final() {
        Inspection::WarmUpFailed(keep_end(&record.message, 500))
    } else {
        Inspection::WarmingUp
    }
}
