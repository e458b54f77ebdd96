//! The stand-in for Ray's heads, and for the operator's tasks that talk to them about jobs and Serve.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::service::ApplicationStatus;
use rayprism_api::text::{MESSAGE_BYTES, abridge};
use rayprism_api::{JobStatus, Kind, ObjectRef, Pod, keys};

use super::kubelet::items;
use super::server::Server;
use crate::job::{Answer, RayTask, RayView};
use crate::live_cluster::ray_restarts;
use crate::service::{ServeReport, ServeState, ServeTask};
use crate::template::Dashboard;

pub(super) const NO_ANSWER: &str = "connection refused";

/// The heads that answer, by their RayCluster.
#[derive(Default)]
pub(super) struct Ray(BTreeMap<ObjectRef, Head>);

/// One life of Ray in a head Pod. What it knows goes with it.
pub(super) struct Head {
    pod: String,
    pub session: String,
    /// By submission id.
    pub jobs: BTreeMap<String, JobRecord>,
    /// Serve's applications.
    pub applications: Vec<String>,
}

impl Ray {
    /// Starts Ray in each head that has become ready, and stops it in each whose container has ended.
    pub fn follow_pods(&mut self, server: &Server) {
        let mut earlier = std::mem::take(&mut self.0);
        for stored in server.of_kind(&Kind::POD) {
            let Some(pod) = stored.pod.as_deref().filter(|pod| runs_head(pod)) else {
                continue;
            };
            let name = pod.metadata.label(keys::CLUSTER).unwrap_or_default();
            let cluster = Kind::RAY_CLUSTER.named(&pod.metadata.namespace, name);
            let session = format!("session_{}_{}", pod.metadata.uid, ray_restarts(pod));
            let same = earlier.remove(&cluster).filter(|head| head.session == session);
            if let Some(head) = same.or_else(|| pod.is_ready().then(|| Head::new(pod, session))) {
                self.0.insert(cluster, head);
            }
        }
    }

    pub fn head_of(&mut self, cluster: &ObjectRef) -> Option<&mut Head> {
        self.0.get_mut(cluster)
    }

    pub fn head_at(&mut self, dashboard: &Dashboard) -> Option<(&ObjectRef, &mut Head)> {
        let mut heads = self.0.iter_mut();
        heads.find(|(cluster, head)| cluster.namespace == dashboard.namespace && head.pod == dashboard.pod)
    }

    /// Does one round of a job's poller: looks the job up, and submits or stops it if the task says so.
    pub fn poll(&mut self, task: &RayTask, earlier: Option<&RayView>, now: Timestamp) -> RayView {
        let mut view = match earlier {
            Some(earlier) => earlier.clone(),
            None => RayView::new(task, Answer::Silent(NO_ANSWER.to_owned()), now),
        };
        let answer = match self.head_at(&task.dashboard) {
            Some((_, head)) => head.sync(task, &mut view, now),
            None => Answer::Silent(NO_ANSWER.to_owned()),
        };
        if answer != view.answer {
            view.answer = answer;
            view.since = now;
        }
        view.epoch = task.epoch;
        view
    }

    /// Answers as a Serve that accepts each config, and runs its applications at once.
    pub fn serve(&mut self, task: &ServeTask, earlier: Option<&ServeReport>) -> ServeReport {
        let Some((_, head)) = self.head_at(&task.dashboard) else {
            return ServeReport {
                serve: Some(Err(NO_ANSWER.to_owned())),
                ..ServeReport::default()
            };
        };
        let accepted = task.config.clone().or_else(|| earlier?.accepted.clone());
        let fallback = if head.applications.is_empty() {
            task.fallback.as_ref()
        } else {
            None
        };
        let mut state = ServeState::default();
        if let Some(config) = accepted.as_ref().or(fallback) {
            let config = config.value();
            let applications = items(&config["applications"]).iter();
            let names = applications.map(|application| application["name"].as_str().unwrap_or("default"));
            head.applications = names.map(str::to_owned).collect();
            state.target_capacity = config["target_capacity"].as_f64();
        }
        for name in &head.applications {
            let running = ApplicationStatus {
                status: "RUNNING".to_owned(),
                ..Default::default()
            };
            state.applications.insert(name.clone(), running);
        }
        ServeReport {
            serve: Some(Ok(state)),
            accepted,
            is_proxy_healthy: Some(true),
            probed: task.probe.clone().map(|probe| (probe, Ok(()))),
            drained: task.drain.map(|drain| (drain, Ok(()))),
            ..ServeReport::default()
        }
    }
}

fn runs_head(pod: &Pod) -> bool {
    pod.is_head() && pod.ray_container().is_some_and(|ray| ray.state.running.is_some())
}

impl Head {
    fn new(pod: &Pod, session: String) -> Self {
        Self {
            pod: pod.metadata.name.clone(),
            session,
            jobs: BTreeMap::new(),
            applications: Vec::new(),
        }
    }

    /// Takes a job, unless there is one of that id.
    pub fn submit(&mut self, id: &str, now: Timestamp) {
        self.jobs.entry(id.to_owned()).or_insert_with(|| JobRecord {
            message: "Job has not started yet.".to_owned(),
            started_at: Some(now),
            ..JobStatus::Pending.into()
        });
    }

    /// Notes in `view` what is sent to Ray, and returns the job as it was before any stop.
    fn sync(&mut self, task: &RayTask, view: &mut RayView, now: Timestamp) -> Answer {
        let id = &task.subject.job_id;
        let is_for_session = task.submit.as_ref().is_some_and(|(_, only)| *only == self.session);
        if is_for_session && view.submit == SubmitOutcome::None && !self.jobs.contains_key(id) {
            self.submit(id, now);
            view.submit = SubmitOutcome::Accepted;
        }
        let answer = Answer::Given {
            session: self.session.clone(),
            job: self.jobs.get(id).cloned(),
        };
        if task.stop
            && let Some(job) = self.jobs.get_mut(id).filter(|job| !job.status.is_final())
        {
            job.status = JobStatus::Stopped;
            job.message = "Job was intentionally stopped.".to_owned();
            job.ended_at = Some(now);
            view.stop_sent = true;
        }
        answer
    }
}

pub(super) fn start_driver(job: &mut JobRecord) {
    job.status = JobStatus::Running;
    job.message = "Job is currently running.".to_owned();
}

/// Ends the job as Ray does when its driver exits with that code, having written `log` last.
pub(super) fn end_driver(job: &mut JobRecord, exit_code: i32, log: &str, now: Timestamp) {
    job.exit_code = Some(exit_code);
    job.ended_at = Some(now);
    if exit_code == 0 {
        job.status = JobStatus::Succeeded;
        job.message = "Job finished successfully.".to_owned();
        return;
    }
    let message = format!(
        "Job entrypoint command failed with exit code {exit_code}, \
         last available logs (truncated to 20,000 chars):\n{log}"
    );
    job.status = JobStatus::Failed;
    job.message = abridge(&message, MESSAGE_BYTES);
    job.error_type = Some("JOB_ENTRYPOINT_COMMAND_ERROR".to_owned());
}
