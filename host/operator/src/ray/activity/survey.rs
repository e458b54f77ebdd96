//! One round of questions about a workload's activity.

use std::time::Duration;

use rayprism_api::supervision::{Activity, Part};
use rayprism_api::text::keep_start;
use rayprism_core::supervision::ActivityTask;

use super::demands::DemandSource;
use super::log::{LogSample, LogSource};
use super::tasks::{self, TaskCounts};
use super::{cpu, work};
use crate::kube::Unusable;
use crate::kube::cache::Cache;
use crate::ray::client::RayClient;
use crate::ray::{Dashboards, PolledDriver};

/// Ray takes seconds to sum up 10,000 tasks.
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_ERROR_BYTES: usize = 1024;

/// What one round has found.
#[derive(Default)]
pub(super) struct Findings {
    pub log: Option<LogSample>,
    pub tasks: Option<TaskCounts>,
    /// The parts that need no comparison with an earlier round, and the error.
    pub rest: Activity,
}

/// Asks what one task names, and remembers where Ray has each answer.
pub(super) struct Survey<'a> {
    client: RayClient<'a>,
    cache: &'a Cache,
    task: &'a ActivityTask,
    polled_driver: Option<&'a PolledDriver>,
    /// Ray's own id of the job's driver, once that has connected to Ray.
    driver_id: Option<String>,
    log: LogSource,
    demands: DemandSource,
}

impl<'a> Survey<'a> {
    pub fn new(
        dashboards: &'a Dashboards,
        cache: &'a Cache,
        polled_driver: Option<&'a PolledDriver>,
        task: &'a ActivityTask,
    ) -> Self {
        Self {
            client: RayClient::new(dashboards, task.dashboard.clone()).with_deadline(DEADLINE),
            cache,
            task,
            polled_driver,
            driver_id: None,
            log: LogSource::default(),
            demands: DemandSource::default(),
        }
    }

    /// Asks for one part after the other, so that a head never has two of these requests to serve.
    pub async fn ask(&mut self) -> Findings {
        let task = self.task;
        let mut findings = Findings::default();
        let mut errors = Vec::new();
        for &part in &task.parts {
            // Only a job has a log, and its absence is no failure of Ray's.
            if part == Part::Log && task.subject.job_id.is_empty() {
                continue;
            }
            let outcome = self.ask_for(part, &mut findings).await;
            self.client.dashboards.metrics.ray_polled(&outcome);
            if let Err(cause) = outcome {
                errors.push(format!("{part}: {cause}"));
            }
        }
        if !errors.is_empty() {
            findings.rest.error = Some(keep_start(&errors.join("; "), MAX_ERROR_BYTES));
        }
        findings
    }

    async fn ask_for(&mut self, part: Part, findings: &mut Findings) -> Result<(), Unusable> {
        let client = &mut self.client;
        let job_id = &self.task.subject.job_id;
        match part {
            Part::Log => findings.log = Some(self.log.sample(client, self.cache, job_id).await?),
            Part::Tasks => findings.tasks = Some(self.count_tasks().await?),
            Part::Cpu => findings.rest.cpu = Some(cpu::ask(client).await?),
            Part::Demands => findings.rest.demands = Some(self.demands.ask(client).await?),
            Part::Drivers => findings.rest.drivers = Some(work::drivers(&client.jobs().await?)),
            Part::Applications => findings.rest.applications = Some(work::ask_applications(client).await?),
            Part::Status | Part::Cluster | Part::Pods => {}
        }
        Ok(())
    }

    async fn count_tasks(&mut self) -> Result<TaskCounts, Unusable> {
        let job_id = &self.task.subject.job_id;
        if job_id.is_empty() {
            return tasks::ask(&mut self.client, None).await;
        }
        // An entrypoint can run one driver after another, and the poller sees each new one at no cost.
        if let Some(id) = self.polled_driver.and_then(|driver| driver.id_for(job_id)) {
            self.driver_id = Some(id);
        }
        if self.driver_id.is_none() {
            self.driver_id = self.client.known_job(job_id).await?.driver_id;
        }
        match &self.driver_id {
            Some(id) => tasks::ask(&mut self.client, Some(id)).await,
            // A program that has not connected to Ray has no tasks.
            None => Ok(TaskCounts::default()),
        }
    }
}
