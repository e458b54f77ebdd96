//! Checks what Rayprism would do with each workload if it took over now.
//!
//! A workload is looked at in two ways. A prediction of the next reconcile shows what would change at once. A rendering
//! of its manifest shows what would be created from it later.

use anyhow::Result;
use rayprism_api::cluster::is_ours;
use rayprism_api::job::mode_of;
use rayprism_api::{Phase, RayCluster, RayClusterPool, RayClusterSpec, RayCronJob, RayJob, RayService, RayServiceSpec};
use rayprism_core::policy::Admission;
use rayprism_core::{Config, DryRun, LookUp, render};

use super::modes::ClusterModes;
use super::report::{ObjectReport, Report, Section};
use super::schemas::Schemas;
use super::workloads::Workloads;
use super::{as_written, changes, differences};
use crate::installed::ServedBy;
use crate::live::{self, Live, as_new};
use crate::policies::LocalPolicies;

/// What the operator would know once it has taken over.
pub struct Takeover<'a> {
    pub live: &'a Live,
    pub config: &'a Config,
    pub modes: &'a ClusterModes<'a>,
    pub policies: &'a LocalPolicies,
    pub schemas: &'a Schemas,
}

impl Takeover<'_> {
    pub async fn check(&self, workloads: &Workloads, report: &mut Report) -> Result<()> {
        for job in workloads.managed_jobs() {
            self.check_job(job, &mut report.about("RayJob", &job.metadata)).await?;
        }
        for cluster in &workloads.clusters {
            let mut report = report.about("RayCluster", &cluster.metadata);
            self.check_cluster(cluster, &mut report).await?;
        }
        for service in workloads.managed_services() {
            let mut report = report.about("RayService", &service.metadata);
            self.check_service(service, &mut report).await?;
            self.check_service_manifest(service, &mut report).await?;
        }
        for cron_job in &workloads.cron_jobs {
            let mut report = report.about("RayCronJob", &cron_job.metadata);
            self.check_cron_job(cron_job, &mut report).await?;
            self.check_cron_job_manifest(cron_job, &mut report).await?;
        }
        for pool in self.live.pools().await? {
            let mut report = report.about("RayClusterPool", &pool.metadata);
            self.check_pool_manifest(&pool, &mut report).await?;
        }
        Ok(())
    }

    /// Reports what the job's first reconcile would change, and whether it would reject the job. If the job is valid
    /// and unfinished, its manifest is checked too. An unfinished job whose mode does not load here is only reported as
    /// unchecked.
    async fn check_job(&self, job: &RayJob, report: &mut ObjectReport<'_>) -> Result<()> {
        let is_finished = job.status.phase.is_final();
        if !is_finished
            && let ServedBy::SubmissionMode(serving) = self.modes.installed.served_by(job, &mode_of(job))
            && let Some(error) = self.modes.load_error(serving)
        {
            let message = format!("SubmissionMode {} serves it, and {error:#}", serving.name);
            report.add(Section::Unchecked, message);
            return Ok(());
        }

        let prediction = live::predict_job(self.live, job, self.config, self.modes, self.policies).await?;
        let decision = prediction.kubernetes;
        report.add_all(Section::Changed, changes::describe(&decision.effects));
        let next_status = decision.status.as_ref().unwrap_or(&job.status);
        let changes_phase = next_status.phase != job.status.phase;
        if changes_phase {
            report.add(Section::Changed, format!("set the phase to {}", next_status.phase));
        }

        if next_status.phase == Phase::ValidationFailed {
            // A job that has failed validation already loses nothing by the move.
            if changes_phase {
                report.add(Section::Rejected, &next_status.message);
            }
        } else if !is_finished {
            self.check_job_manifest(job, report).await?;
        }
        Ok(())
    }

    /// Renders the job as if it were new, and reports that it would be rejected, or else what would not run as written
    /// and what differs from KubeRay.
    async fn check_job_manifest(&self, job: &RayJob, report: &mut ObjectReport<'_>) -> Result<()> {
        let manifest = as_new(job);
        let render = |look_up: LookUp| render::job(&manifest, self.config, self.modes, self.policies, &[], look_up);
        let rendering = match self.live.with_lookups(render).await? {
            Ok(rendering) => rendering,
            Err(error) => {
                report.add(Section::Rejected, error.0);
                return Ok(());
            }
        };
        report.add_all(Section::NotAsWritten, as_written::of_children(&rendering, self.schemas));
        report.add_all(Section::NotAsWritten, as_written::of_job(job));
        let spec = live::job_spec(job);
        report.add_all(Section::Different, differences::of_job(&spec, &rendering, self.config));
        Ok(())
    }

    /// Reports that a cluster would be rejected, or else what would not run as written, what its first reconcile would
    /// change, and what differs from KubeRay. It skips a cluster that another controller manages.
    async fn check_cluster(&self, cluster: &RayCluster, report: &mut ObjectReport<'_>) -> Result<()> {
        let spec: RayClusterSpec = cluster.spec.parse("spec").unwrap_or_default();
        if !is_ours(spec.managed_by.as_deref()) {
            return Ok(());
        }
        let owning_job = match cluster.metadata.controller() {
            Some(owner) => self.live.job(&cluster.metadata.namespace, &owner.name).ok(),
            None => None,
        };
        let admission = self
            .dry_run(|dry_run| dry_run.cluster(cluster, owning_job.clone()))
            .await?;
        if let Some(denial) = admission.refusal {
            report.add(Section::Rejected, denial);
            return Ok(());
        }
        let decision = live::predict_cluster(self.live, cluster, self.config, self.policies).await?;
        report.add_all(Section::NotAsWritten, as_written::of_cluster(cluster, &spec));
        report.add_all(Section::Changed, changes::describe(&decision.effects));
        report.add_all(Section::Different, differences::of_cluster(&spec, self.config));
        Ok(())
    }

    /// Reports that a service would be rejected, or else what its first reconcile would change, and what differs from
    /// KubeRay.
    async fn check_service(&self, service: &RayService, report: &mut ObjectReport<'_>) -> Result<()> {
        if let Some(denial) = self.dry_run(|dry_run| dry_run.service(service)).await?.refusal {
            report.add(Section::Rejected, denial);
            return Ok(());
        }
        let decision = live::predict_service(self.live, service, self.config, self.policies).await?;
        report.add_all(Section::Changed, changes::describe(&decision.effects));

        // An upgrade starts or ends in the status, and its cluster follows only in a later reconcile.
        let pending_cluster = &service.status.pending_service_status.ray_cluster_name;
        let next_status = decision.status.as_ref().unwrap_or(&service.status);
        match next_status.pending_service_status.ray_cluster_name.as_str() {
            unchanged if unchanged == pending_cluster => {}
            "" => report.add(Section::Changed, "give up its pending cluster"),
            _ => report.add(Section::Changed, "start a new cluster"),
        }

        let spec: RayServiceSpec = service.spec.parse("spec").unwrap_or_default();
        report.add_all(Section::Different, differences::of_service(&spec, self.config));
        Ok(())
    }

    /// Reports what would not run as written in a new cluster of the service. It ignores a failure to render, since
    /// `check_service` reports rejections.
    async fn check_service_manifest(&self, service: &RayService, report: &mut ObjectReport<'_>) -> Result<()> {
        let manifest = as_new(service);
        let render = |look_up: LookUp| render::service(&manifest, self.config, self.policies, look_up);
        if let Ok(rendering) = self.live.with_lookups(render).await? {
            report.add_all(Section::NotAsWritten, as_written::of_children(&rendering, self.schemas));
        }
        Ok(())
    }

    /// Reports that a cron job needs its feature gate or would be rejected, or else what its first reconcile would
    /// change.
    async fn check_cron_job(&self, cron_job: &RayCronJob, report: &mut ObjectReport<'_>) -> Result<()> {
        if !self.config.gates.cron_jobs {
            report.add(Section::Unsupported, "it needs --feature-gates=RayCronJob=true");
            return Ok(());
        }
        if let Some(denial) = self.dry_run(|dry_run| dry_run.cron_job(cron_job)).await?.refusal {
            report.add(Section::Rejected, denial);
            return Ok(());
        }
        let decision = live::predict_cron_job(self.live, cron_job, self.config).await?;
        report.add_all(Section::Changed, changes::describe(&decision.effects));
        Ok(())
    }

    /// Reports what would not run as written in a job of the cron job. It ignores a failure to render, since
    /// `check_cron_job` reports rejections.
    async fn check_cron_job_manifest(&self, cron_job: &RayCronJob, report: &mut ObjectReport<'_>) -> Result<()> {
        let render = |look_up: LookUp| render::cron_job(cron_job, self.config, self.modes, self.policies, &[], look_up);
        if let Ok(rendering) = self.live.with_lookups(render).await? {
            report.add_all(Section::NotAsWritten, as_written::of_children(&rendering, self.schemas));
        }
        Ok(())
    }

    /// Reports what would not run as written in a new cluster of the pool. A pool that does not render gets no line.
    async fn check_pool_manifest(&self, pool: &RayClusterPool, report: &mut ObjectReport<'_>) -> Result<()> {
        let manifest = as_new(pool);
        let render = |look_up: LookUp| render::pool(&manifest, self.config, self.policies, look_up);
        if let Ok((rendering, _)) = self.live.with_lookups(render).await? {
            report.add_all(Section::NotAsWritten, as_written::of_children(&rendering, self.schemas));
        }
        Ok(())
    }

    async fn dry_run(&self, judge: impl Fn(DryRun) -> Admission) -> Result<Admission> {
        live::dry_run(self.live, self.config, self.modes, self.policies, judge).await
    }
}
