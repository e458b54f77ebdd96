//! What a job asks of Ray, and what the answers mean.

use std::hash::Hash;
use std::net::IpAddr;

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::{JobRecord, JobView, Ray, SubmitOutcome};
use rayprism_api::job::Phase;
use rayprism_api::json::Json;
use rayprism_api::object::Kind;

use super::{Pass, TokenSource};
use crate::cluster::Blueprint;
use crate::effect::Effect;
use crate::memory::fingerprint;

/// Desired state for the task that talks to Ray on one job's behalf.
#[derive(Clone, Debug, PartialEq)]
pub struct RayTask {
    pub dashboard: Dashboard,
    pub subject: Subject,
    /// Changes whenever something happens that calls for a fresh answer. Each answer carries the one it was asked under.
    pub epoch: u64,
    /// Whether Ray has shown the job before, so that "not found" deserves a second look.
    pub expects_job: bool,
    /// A request, and the only session that it may be posted to.
    pub submit: Option<(Json, String)>,
    pub stop: bool,
}

/// A job on a cluster. Attempts may share either, but never both.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub cluster: String,
    pub job_id: String,
}

/// A head Pod's dashboard.
#[derive(Clone, Debug, PartialEq)]
pub struct Dashboard {
    pub namespace: String,
    pub pod: String,
    pub ip: IpAddr,
    pub port: u16,
    /// Where its token may be, should it ask for one. The first that has one counts.
    pub tokens: Vec<TokenSource>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RayView {
    pub subject: Subject,
    pub epoch: u64,
    pub answer: Answer,
    /// When this answer was first given.
    pub since: Timestamp,
    pub submit: SubmitOutcome,
    /// Whether Ray has taken a request to stop the job.
    pub stop_sent: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// With the cause.
    Silent(String),
    Given {
        session: String,
        job: Option<JobRecord>,
    },
}

impl RayView {
    pub fn result(&self) -> Option<&JobRecord> {
        match &self.answer {
            Answer::Given { job, .. } => job.as_ref().filter(|record| record.status.is_final()),
            Answer::Silent(_) => None,
        }
    }
}

impl<'a> Pass<'a> {
    /// The latest answer about this attempt's job, however old.
    pub(super) fn last_view(&self) -> Option<&'a RayView> {
        let status = &self.status;
        self.seen
            .ray
            .filter(|view| view.subject.job_id == status.job_id && view.subject.cluster == status.ray_cluster_name)
    }

    /// The answer to the task that this pass has set, if it has come.
    pub(super) fn fresh_view(&self) -> Option<&'a RayView> {
        self.last_view().filter(|view| self.task.as_ref().is_some_and(|task| task.epoch == view.epoch))
    }

    /// Asks Ray about the job, if there is a head to ask. A change in `events` makes earlier answers stale.
    pub(super) fn ask_ray(&mut self, events: &impl Hash, stop: bool) {
        let (Some(cluster), Some(head)) = (&self.cluster, &self.head) else { return };
        let Ok(ip) = head.status.pod_ip.parse() else { return };
        // A Pod stays Pending while any of its containers has yet to start.
        let runs_ray = head.is_running() || head.ray_container().is_some_and(|ray| ray.state.running.is_some());
        if !runs_ray || head.is_dead() || rayprism_api::validate::job_id(&self.status.job_id).is_err() {
            return;
        }
        let spec = self.cluster_spec().unwrap_or_default();
        let blueprint = Blueprint { config: self.seen.config, metadata: &cluster.metadata, spec: &spec };
        let (namespace, pod) = (head.metadata.namespace.clone(), head.metadata.name.clone());
        self.task = Some(RayTask {
            dashboard: Dashboard {
                namespace,
                pod,
                ip,
                port: blueprint.dashboard_port(),
                tokens: blueprint.token_sources(),
            },
            subject: Subject { cluster: cluster.metadata.name.clone(), job_id: self.status.job_id.clone() },
            epoch: fingerprint(&(
                events,
                stop,
                &head.metadata.uid,
                &head.metadata.resource_version,
                cluster.status.is_ready(),
            )),
            expects_job: self.status.job_status.is_some_and(|status| !status.is_final()),
            submit: None,
            stop,
        });
    }

    /// How the job ended in Ray, if that is known. A result stands, whatever has happened to the head since.
    pub(super) fn known_result(&self) -> Option<JobRecord> {
        let info = &self.status.ray_job_info;
        let remembered = self.status.job_status.filter(|status| status.is_final()).map(|status| JobRecord {
            message: self.status.message.clone(),
            started_at: info.start_time.as_ref().map(|time| time.0),
            ended_at: info.end_time.as_ref().map(|time| time.0),
            ..status.into()
        });
        self.last_view().and_then(RayView::result).cloned().or(remembered)
    }

    /// What the guest is told of `job`.
    pub(super) fn describe_ray(&self, job: JobView) -> Ray {
        let view = self.last_view();
        let answered = view.and_then(|view| match &view.answer {
            Answer::Given { session, .. } => Some(session),
            Answer::Silent(_) => None,
        });
        let session = Some(&self.record.session).filter(|pinned| !pinned.is_empty()).or(answered).cloned();
        Ray {
            job,
            session,
            seen_at: view.map(|view| view.since),
            submit: view.map(|view| view.submit.clone()).unwrap_or_default(),
        }
    }

    /// Where the job stands in Ray, or `None` until Ray has answered since `events` last changed.
    pub(super) fn follow_ray(&mut self, events: &impl Hash) -> Option<JobView> {
        if let Some(result) = self.known_result() {
            return Some(JobView::Found(result));
        } else if self.is_session_gone() {
            return Some(JobView::Lost);
        } else if self.status.job_id.is_empty() {
            return Some(JobView::NotAsked);
        }
        self.ask_ray(events, false);
        if self.task.is_none() {
            let since = self.status.job_status_check_failure_start_time.as_ref().map_or(self.seen.now, |time| time.0);
            return Some(if self.status.phase == Phase::Running {
                JobView::Unreachable(since)
            } else {
                JobView::NotAsked
            });
        }
        let view = self.fresh_view()?;
        let had_job = self.status.job_status.is_some() || view.submit == SubmitOutcome::Accepted;
        let is_another = |session: &str| !self.record.session.is_empty() && self.record.session != session;
        Some(match &view.answer {
            Answer::Silent(_) => JobView::Unreachable(view.since),
            Answer::Given { job: Some(record), .. } => JobView::Found(record.clone()),
            Answer::Given { session, job: None } if had_job || is_another(session) => JobView::Lost,
            Answer::Given { job: None, .. } => JobView::NotFound,
        })
    }

    /// Whether the head that had the job, or was about to get it, has gone and taken its state along.
    fn is_session_gone(&mut self) -> bool {
        let may_have_job = !self.record.session.is_empty() || self.status.job_status.is_some();
        let Some(cluster) = self.cluster.clone() else {
            return may_have_job || (self.status.phase == Phase::Running && !self.status.job_id.is_empty());
        };
        let is_the_same = |uid: &str| self.record.head.is_empty() || self.record.head == uid;
        if !may_have_job || self.head.as_ref().is_some_and(|head| is_the_same(&head.metadata.uid) && !head.is_dead()) {
            return false;
        }
        let fault_tolerant = self.cluster_spec().is_some_and(|spec| spec.is_fault_tolerant(&cluster.metadata));
        let last_head = &cluster.status.head.pod_name;
        if !fault_tolerant && self.head.is_none() && !last_head.is_empty() {
            self.decision.push(Effect::ConfirmAbsent(Kind::POD.named(&cluster.metadata.namespace, last_head)));
        }
        !fault_tolerant
    }

    /// From here on the attempt belongs to this session, and no other gets its job.
    pub(super) fn pin_session(&mut self) {
        if let (Some(RayView { answer: Answer::Given { session, .. }, .. }), Some(head)) =
            (self.fresh_view(), &self.head)
            && self.record.session.is_empty()
        {
            (self.record.session, self.record.head) = (session.clone(), head.metadata.uid.clone());
        }
    }

    pub(super) fn mirror_ray(&mut self, job: &JobView) {
        let (status, now) = (&mut self.status, self.seen.now);
        if let Some(record) = job.record() {
            status.job_status = Some(record.status);
            status.ray_job_info.start_time = record.started_at.map(whole_seconds);
            let ended = record.ended_at.or(record.status.is_final().then_some(now)).map(whole_seconds);
            status.ray_job_info.end_time = status.ray_job_info.end_time.take().or(ended);
        }
        let is_silent = matches!(job, JobView::Unreachable(_)) && status.phase == Phase::Running;
        let silent_since = status.job_status_check_failure_start_time.take().unwrap_or_else(|| whole_seconds(now));
        status.job_status_check_failure_start_time = is_silent.then_some(silent_since);
    }
}
