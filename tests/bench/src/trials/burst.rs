//! Many jobs at once, from their creation to their deletion.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rayprism_api::object::Kind;
use tokio::time::Instant;

use super::{Cost, Figures, figures};
use crate::replay::replay;
use crate::stage::Stage;
use crate::stand_in::{self, Ray};
use crate::{audit, manifests};

pub const JOBS: usize = 250;
pub const MODE: &str = "K8sJobMode";

pub async fn run(stage: &Stage) -> Result<Figures> {
    let ray = stand_in::start(&stage.api).await?;
    let (cost, writes) = burst(stage, &ray, JOBS).await?;
    Ok(figures([
        ("burst", cost.seconds),
        ("cpu_per_job", cost.cpu_seconds / JOBS as f64),
        ("writes_per_job", writes as f64 / JOBS as f64),
    ]))
}

/// Recording slows the API server, so the burst that is timed is not the one that is recorded.
pub async fn floor(stage: &Stage) -> Result<Figures> {
    let (ray, jobs) = (stand_in::start(&stage.api).await?, manifests::jobs(JOBS, MODE));
    let (timed, _) = burst(stage, &ray, JOBS).await?;
    stage.until_none(Kind::POD).await?;

    let operator = stage.start_operator_as("recorded", &[]).await?;
    stage.create(&jobs).await?;
    stage
        .until("the jobs to be Complete", |seen| seen.complete() == JOBS)
        .await?;
    let end = Timestamp::now();
    stage.delete_jobs().await?;
    drop(operator);
    for kind in [Kind::RAY_CLUSTER, Kind::JOB, Kind::SERVICE, Kind::POD] {
        stage.until_none(kind).await?;
    }

    let writes = audit::recorded_before(end)?;
    let started = Instant::now();
    replay(&stage.api, &jobs, &writes).await?;
    let floor = started.elapsed().as_secs_f64();
    stage
        .until("the replayed jobs to be Complete", |seen| seen.complete() == JOBS)
        .await?;
    Ok(figures([
        ("burst_floor", floor),
        ("burst_over_floor", timed.seconds / floor),
    ]))
}

pub async fn growth(stage: &Stage) -> Result<Figures> {
    let ray = stand_in::start(&stage.api).await?;
    let (usual, _) = burst(stage, &ray, JOBS).await?;
    let (tenfold, _) = burst(stage, &ray, 10 * JOBS).await?;
    tenfold.require_in_proportion(usual)?;
    Ok(usual.figures("jobs_250").chain(tenfold.figures("jobs_2500")).collect())
}

/// The seconds are those until the last job is Complete. The rest, and the number of writes, include the clean-up.
async fn burst(stage: &Stage, ray: &Ray, count: usize) -> Result<(Cost, usize)> {
    ray.lock().duration = Duration::from_secs(1);
    ray.lock().starts.clear();
    let (operator, jobs) = (stage.start_operator().await?, manifests::jobs(count, MODE));
    let writes_before = audit::settled_count().await?;
    let (cpu_before, started) = (operator.cpu_seconds()?, Instant::now());

    stage.create(&jobs).await?;
    stage
        .until("the jobs to be Complete", |seen| seen.complete() == count)
        .await?;
    let seconds = started.elapsed().as_secs_f64();
    stage
        .until("the clusters to go", |seen| seen.clusters.is_empty())
        .await?;
    stage.delete_jobs().await?;

    let writes = audit::settled_count().await? - writes_before;
    ensure!(
        ray.lock().starts.values().filter(|starts| **starts == 1).count() == count,
        "not each job ran once"
    );
    let cost = Cost {
        seconds,
        cpu_seconds: operator.cpu_seconds()? - cpu_before,
        peak_mib: operator.peak_mib(),
    };
    Ok((cost, writes))
}
