//! Runs the rollback checks on every workload.

use anyhow::Result;
use rayprism_core::Config;
use rayprism_core::job::Modes;

use super::{cluster, cron_job, job, service, supervision};
use crate::check::report::{Report, Section};
use crate::check::workloads::Workloads;
use crate::live::Live;

/// Reports what KubeRay would get wrong about each workload. Every pool is reported, since KubeRay has no pools.
pub async fn check(
    live: &Live,
    workloads: &Workloads,
    config: &Config,
    modes: &dyn Modes,
    report: &mut Report,
) -> Result<()> {
    let section = Section::CannotRollBack;
    for job in workloads.managed_jobs() {
        let messages = live.with_world(|world| job::check(job, world, config, modes)).await?;
        let mut report = report.about("RayJob", &job.metadata);
        report.add_all(section, messages);
        report.add_all(section, supervision::check_job(job));
    }
    for cluster in &workloads.clusters {
        let messages = live.with_world(|world| cluster::check(cluster, world)).await?;
        let mut report = report.about("RayCluster", &cluster.metadata);
        report.add_all(section, messages);
        report.add_all(section, supervision::check(&cluster.metadata));
    }
    for service in workloads.managed_services() {
        let messages = live.with_world(|world| service::check(service, world)).await?;
        let mut report = report.about("RayService", &service.metadata);
        report.add_all(section, messages);
        report.add_all(section, supervision::check(&service.metadata));
    }
    for cron_job in &workloads.cron_jobs {
        let messages = live
            .with_world(|world| cron_job::check(cron_job, world, config, modes))
            .await?;
        report
            .about("RayCronJob", &cron_job.metadata)
            .add_all(section, messages);
    }
    for pool in live.pools().await? {
        let message = "KubeRay would keep its clusters running, and give them to no job; delete it";
        report.about("RayClusterPool", &pool.metadata).add(section, message);
    }
    Ok(())
}
