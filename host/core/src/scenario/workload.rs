//! What a scenario can tell of its workload, whatever the kind.

use std::sync::Arc;

use rayprism_api::condition::READY;
use rayprism_api::supervision::SupervisionRecord;
use rayprism_api::{AttemptRecord, Kind, Phase};

use super::server::{Server, Stored};
use crate::cause::{Cause, CauseKind};

pub(super) struct Workload(pub Arc<Stored>);

impl Workload {
    /// Returns the phase as a supervisor's view has it.
    pub fn phase(&self) -> String {
        let stored = &self.0;
        let is_ready = stored.cluster.as_ref().is_some_and(|cluster| cluster.status.is_ready())
            || (stored.service.as_ref()).is_some_and(|service| service.status.conditions.is_true(READY));
        let phase = match &stored.job {
            Some(job) if job.status.phase == Phase::New => "Pending",
            Some(job) => return job.status.phase.to_string(),
            None if stored.manifest["spec"]["suspend"] == true => "Suspended",
            None if is_ready => "Ready",
            None => "Pending",
        };
        phase.to_owned()
    }

    /// Returns the number of a job's latest attempt, or of the one that is about to start.
    pub fn attempt(&self) -> Option<u32> {
        let job = self.0.job.as_ref()?;
        let started = AttemptRecord::stored(job).unwrap_or_default().number;
        Some(started.saturating_add((job.status.phase == Phase::New).into()))
    }

    pub fn status_text(&self, field: &str) -> &str {
        self.0.manifest["status"][field].as_str().unwrap_or_default()
    }

    pub fn record(&self) -> SupervisionRecord {
        SupervisionRecord::unverified(self.0.metadata()).unwrap_or_default()
    }

    /// Returns a job's message. The other kinds have none, so their supervisors' messages stand in.
    pub fn message(&self) -> String {
        if self.0.job.is_some() {
            return self.status_text("message").to_owned();
        }
        let messages: Vec<_> = self.record().guests.into_values().map(|guest| guest.message).collect();
        messages.join(" ").trim().to_owned()
    }

    /// Returns the word by which guests know why the workload has failed or waits. It is empty if it does neither.
    pub fn cause(&self) -> String {
        let field = if self.0.job.is_some() { "message" } else { "reason" };
        let cause = Cause::from_status(self.status_text(field));
        let kind = match (cause.kind, self.record().end) {
            (CauseKind::EndedBySupervisor, Some(end)) => return end.cause,
            (CauseKind::Unknown, _) if self.phase() != "Failed" => return String::new(),
            (CauseKind::Unknown, _) => CauseKind::in_ray_message(&cause.message).unwrap_or_default(),
            (kind, _) => kind,
        };
        kind.name().to_owned()
    }

    /// Returns the clusters that the workload runs on. A service has two during an upgrade, the active one first.
    pub fn clusters(&self, server: &Server) -> Vec<Arc<Stored>> {
        let stored = &self.0;
        if stored.cluster.is_some() {
            return vec![stored.clone()];
        }
        let status = &stored.manifest["status"];
        let names = [
            &status["rayClusterName"],
            &status["activeServiceStatus"]["rayClusterName"],
            &status["pendingServiceStatus"]["rayClusterName"],
        ];
        let find = |name| server.get(&Kind::RAY_CLUSTER.named(&stored.target.namespace, name));
        names.into_iter().filter_map(|name| find(name.as_str()?)).collect()
    }

    /// Returns where the workload stands, for the timeline.
    pub fn summary(&self) -> String {
        let phase = self.phase();
        let Some(attempt) = self.attempt() else { return phase };
        let mut summary = format!("{phase}, attempt {attempt}");
        if !matches!(&*phase, "Initializing" | "Running" | "Complete") && !self.message().is_empty() {
            summary += &format!(": {}", self.message());
        }
        summary
    }
}
