//! Lists the workloads that are checked.

use std::sync::Arc;

use anyhow::Result;
use rayprism_api::cluster::is_ours;
use rayprism_api::{RayCluster, RayCronJob, RayJob, RayService};

use crate::live::{self, Live};

/// The resources of the kinds that both operators serve, as they were when the check began.
pub struct Workloads {
    jobs: Vec<Arc<RayJob>>,
    services: Vec<Arc<RayService>>,
    pub cron_jobs: Vec<Arc<RayCronJob>>,
    pub clusters: Vec<Arc<RayCluster>>,
}

impl Workloads {
    pub async fn read(live: &Live) -> Result<Self> {
        Ok(Self {
            jobs: live.cache.jobs(),
            services: live.services().await?,
            cron_jobs: live.cron_jobs().await?,
            clusters: live.clusters(),
        })
    }

    /// Returns the jobs that `managedBy` does not give to another controller.
    pub fn managed_jobs(&self) -> impl Iterator<Item = &Arc<RayJob>> {
        self.jobs
            .iter()
            .filter(|job| is_ours(live::job_spec(job).managed_by.as_deref()))
    }

    /// Returns the services that `managedBy` does not give to another controller.
    pub fn managed_services(&self) -> impl Iterator<Item = &Arc<RayService>> {
        self.services
            .iter()
            .filter(|service| is_ours(service.spec.value()["managedBy"].as_str()))
    }

    /// Returns a phrase such as `1 RayService(s), 3 RayJob(s) and 4 RayCluster(s)`.
    pub fn describe_counts(&self) -> String {
        let mut counts = Vec::new();
        if !self.services.is_empty() {
            counts.push(format!("{} RayService(s)", self.services.len()));
        }
        if !self.cron_jobs.is_empty() {
            counts.push(format!("{} RayCronJob(s)", self.cron_jobs.len()));
        }
        counts.push(format!("{} RayJob(s)", self.jobs.len()));
        format!("{} and {} RayCluster(s)", counts.join(", "), self.clusters.len())
    }
}
