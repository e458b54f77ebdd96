//! Runs the controllers' own decisions on a live cluster, without carrying them out. They call no supervisor.

use anyhow::Result;
use jiff::Timestamp;
use rayprism_api::{RayCluster, RayClusterStatus, RayCronJob, RayCronJobStatus, RayJob, RayService, RayServiceStatus};
use rayprism_core::job::{JobDecision, Modes, RayView};
use rayprism_core::policy::{Admission, Policies};
use rayprism_core::{Config, Decision, DryRun, Pacing, World, cluster, cron, job, service};

use super::ray_view::ray_view_from_status;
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
        let memory = job::Memory::for_preview();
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
        let view = ray_view_from_status(job, world, task.epoch, now);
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
        let (decision, _memory) =
            cluster::decide(&cluster::observe(cluster, &cluster::Memory::for_preview(), &sources));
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
        let (decision, _memory) =
            service::decide(&service::observe(service, &service::Memory::for_preview(), &sources));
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

/// Returns what `judge` says of a workload as if it were new, with its guests' lookups made in the cluster.
pub async fn dry_run(
    live: &Live,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    judge: impl Fn(DryRun) -> Admission,
) -> Result<Admission> {
    let now = Timestamp::now();
    live.with_lookups(|look_up| {
        judge(DryRun {
            now,
            config,
            modes,
            policies,
            look_up,
        })
    })
    .await
}
