//! Runs the controllers' own decisions on a live cluster, without carrying them out.

use anyhow::Result;
use jiff::Timestamp;
use rayprism_api::guest::JobRecord;
use rayprism_api::{
    AttemptRecord, RayCluster, RayClusterStatus, RayCronJob, RayCronJobStatus, RayJob, RayService, RayServiceStatus,
};
use rayprism_core::job::{Answer, JobDecision, Modes, RayView};
use rayprism_core::policy::Policies;
use rayprism_core::{Config, Decision, Pacing, World, cluster, cron, job, service};

use super::state::Live;

/// Returns the next decision about a job. It does not ask Ray, but assumes that Ray still says what the job's status
/// does.
pub async fn predict_job(
    live: &Live,
    job: &RayJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
) -> Result<JobDecision> {
    let predict = |world: &dyn World| {
        let now = Timestamp::now();
        let memory = job::Memory::default();
        let decide = |ray: Option<&RayView>| {
            let sources = job::Sources {
                now,
                config,
                world,
                modes,
                policies,
                ray,
            };
            let (decision, _memory) = job::decide(&job::observe(job, &memory, sources));
            decision
        };

        // The first decision says what the operator would ask of Ray, and the second acts on the answer.
        let first = decide(None);
        let Some(task) = &first.ray else {
            return first;
        };
        let view = RayView::new(task, ray_answer_from_status(job), now);
        decide(Some(&view))
    };
    live.with_world(predict).await
}

/// Returns the next decision about a cluster.
pub async fn predict_cluster(
    live: &Live,
    cluster: &RayCluster,
    config: &Config,
    policies: &dyn Policies,
) -> Result<Decision<RayClusterStatus>> {
    let predict = |world: &dyn World| {
        let sources = cluster::Sources {
            now: Timestamp::now(),
            config,
            world,
            policies,
            new_token: &String::new,
        };
        let (decision, _memory) = cluster::decide(&cluster::observe(cluster, &cluster::Memory::default(), &sources));
        decision
    };
    live.with_world(predict).await
}

/// Returns the next decision about a service, before any of its heads has reported on Serve.
pub async fn predict_service(
    live: &Live,
    service: &RayService,
    config: &Config,
    policies: &dyn Policies,
) -> Result<Decision<RayServiceStatus>> {
    let predict = |world: &dyn World| {
        let sources = service::Sources {
            now: Timestamp::now(),
            config,
            world,
            policies,
            reports: &Default::default(),
        };
        let (decision, _memory) = service::decide(&service::observe(service, &service::Memory::default(), &sources));
        decision.kubernetes
    };
    live.with_world(predict).await
}

/// Returns the next decision about a cron job.
pub async fn predict_cron_job(
    live: &Live,
    cron_job: &RayCronJob,
    config: &Config,
) -> Result<Decision<RayCronJobStatus>> {
    let predict = |world: &dyn World| {
        let sources = cron::Sources {
            now: Timestamp::now(),
            config,
            world,
        };
        let (decision, _pacing) = cron::decide(&cron::observe(cron_job, &Pacing::default(), &sources));
        decision
    };
    live.with_world(predict).await
}

/// Reconstructs Ray's last answer from what the operator wrote into the job's status. If the attempt record names no
/// session, a placeholder stands in.
fn ray_answer_from_status(job: &RayJob) -> Answer {
    let status = &job.status;
    let has_stopped_answering = status.job_status_check_failure_start_time.is_some();
    let is_still_starting = status.job_status.is_none() && !status.ray_cluster_status.is_ready();
    if has_stopped_answering || is_still_starting {
        return Answer::Silent(status.message.clone());
    }

    let session = match AttemptRecord::stored(job) {
        Some(record) if !record.session.is_empty() => record.session,
        _ => "<session>".to_owned(),
    };
    let job_in_ray = status.job_status.map(|job_status| JobRecord {
        message: status.message.clone(),
        started_at: status.ray_job_info.start_time.as_ref().map(|time| time.0),
        ..job_status.into()
    });
    Answer::Given {
        session,
        job: job_in_ray,
    }
}
