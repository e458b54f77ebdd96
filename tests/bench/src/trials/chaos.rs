//! Jobs end correctly while operators are killed and the API server restarts.

use std::time::Duration;

use anyhow::{Result, ensure};
use rayprism_api::job::{JobStatus, Phase};
use rayprism_api::object::Kind;
use rayprism_operator::LEASE_NAME;
use rayprism_operator::kube::Api;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Figures, figures};
use crate::contender::Process;
use crate::stage::{NAMESPACE, Stage};
use crate::stand_in::{self, FAILING, Ray};
use crate::{lab, manifests};

const JOBS: usize = 200;
/// Jobs arrive in waves, and a kill follows each at another distance, so that kills meet jobs in every phase.
const WAVE: usize = 8;
/// The jobs that a lone operator gets. A killed leader's Lease lasts 15 s, so only without one can kills be frequent.
const FOR_LONE_OPERATOR: usize = 160;
const MODES: [&str; 3] = ["K8sJobMode", "HTTPMode", "SidecarMode"];

pub async fn run(stage: &Stage) -> Result<Figures> {
    let ray = stand_in::start(&stage.api).await?;
    ray.lock().duration = Duration::from_secs(2);
    let job = |index| {
        let name = manifests::job_name(index) + if index % 10 == 0 { FAILING } else { "" };
        manifests::job(&name, MODES[index % MODES.len()], manifests::WORKERS)
    };
    let (jobs, started) = (Vec::from_iter((0..JOBS).map(job)), Instant::now());
    let (for_one, for_two) = jobs.split_at(FOR_LONE_OPERATOR);

    for (round, wave) in for_one.chunks(WAVE).enumerate() {
        let _killed_on_drop = stage.start_operator().await?;
        let_work(stage, wave, round == 10).await?;
    }
    let mut replicas = Replicas::start(stage)?;
    for (round, wave) in for_two.chunks(WAVE).enumerate() {
        replicas.leader().await?;
        let_work(stage, wave, round == 2).await?;
        let leader = replicas.leader().await?;
        replicas.replace(leader)?;
    }
    replicas.leader().await?;
    stage
        .until("the jobs to end", |seen| {
            seen.count(|status| status.phase.is_final()) == JOBS
        })
        .await?;
    check_results(stage, &ray)?;

    stage.until_none(Kind::RAY_CLUSTER).await?;
    stage.delete_jobs().await?;
    for kind in [Kind::JOB, Kind::SERVICE, Kind::POD] {
        stage.until_none(kind).await?;
    }
    Ok(figures([("chaos_seconds", started.elapsed().as_secs_f64())]))
}

async fn let_work(stage: &Stage, wave: &[Value], restarts_api: bool) -> Result<()> {
    let a_while = || sleep(Duration::from_millis(fastrand::u64(100..3000)));
    stage.create(wave).await?;
    a_while().await;
    if restarts_api {
        tokio::task::spawn_blocking(|| lab::command(&["restart-api"])).await??;
        // Time for the operator's watches to come back.
        sleep(Duration::from_secs(5)).await;
    }
    Ok(())
}

fn check_results(stage: &Stage, ray: &Ray) -> Result<()> {
    let (seen, ray) = (stage.seen.lock(), ray.lock());
    for (name, job) in &seen.jobs {
        let status = &job.status;
        let expected = match name.ends_with(FAILING) {
            true => (Phase::Failed, Some(JobStatus::Failed), "AppFailed", 0, 1),
            false => (Phase::Complete, Some(JobStatus::Succeeded), "", 1, 0),
        };
        let found = (
            status.phase,
            status.job_status,
            status.reason.as_str(),
            status.succeeded,
            status.failed,
        );
        ensure!(found == expected, "{name} ended with {status:?}");
        ensure!(
            ray.starts.get(name) == Some(&1),
            "{name} was started {:?} times",
            ray.starts.get(name)
        );
    }
    // By name and not by count: our own watch can miss a cluster's whole life while the API server restarts.
    for cluster in &seen.clusters_ever {
        ensure!(
            seen.jobs.values().any(|job| job.status.ray_cluster_name == *cluster),
            "{cluster} was one too many"
        );
    }
    Ok(())
}

/// Two, as a Deployment would keep them, each with a host name of its own.
struct Replicas<'a> {
    stage: &'a Stage,
    running: Vec<(String, Process)>,
}

impl<'a> Replicas<'a> {
    fn start(stage: &'a Stage) -> Result<Self> {
        Ok(Self {
            stage,
            running: vec![Self::new_replica(stage)?, Self::new_replica(stage)?],
        })
    }

    fn new_replica(stage: &Stage) -> Result<(String, Process)> {
        let host = format!("replica-{:08x}", fastrand::u32(..));
        stage.start_replica(&host).map(|process| (host, process))
    }

    fn replace(&mut self, index: usize) -> Result<()> {
        self.running.remove(index);
        self.running.push(Self::new_replica(self.stage)?);
        Ok(())
    }

    /// Waits until one that is alive holds the Lease.
    async fn leader(&mut self) -> Result<usize> {
        let started = Instant::now();
        loop {
            // A leader exits if the API server is away for long.
            while let Some(exited) = self.running.iter_mut().position(|(_, process)| process.has_exited()) {
                self.replace(exited)?;
            }
            let lease = self.stage.api.get(&Kind::LEASE.named(NAMESPACE, LEASE_NAME)).await;
            let holder = lease
                .map(|lease| lease.value()["spec"]["holderIdentity"].to_string())
                .unwrap_or_default();
            if let Some(leader) = self.running.iter().position(|(host, _)| holder.contains(host)) {
                return Ok(leader);
            }
            ensure!(started.elapsed() < Duration::from_secs(60), "no replica took over");
            sleep(Duration::from_millis(200)).await;
        }
    }
}
