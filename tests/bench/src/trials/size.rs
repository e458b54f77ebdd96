//! One resource that is far larger than usual.

use anyhow::{Result, ensure};
use rayprism_api::job::Phase;
use rayprism_api::object::Kind;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Cost, Figures};
use crate::stage::{Seen, Stage};
use crate::{audit, manifests, stand_in};

pub async fn run(stage: &Stage) -> Result<Figures> {
    stand_in::start(&stage.api).await?;
    let (usual_job, large_job) = (large_job(stage, 100_000).await?, large_job(stage, 1_000_000).await?);
    large_job.require_in_proportion(usual_job)?;
    refusal(stage).await?;

    let usual_cluster = wide_cluster(stage, 200).await?;
    let wide_cluster = wide_cluster(stage, 2000).await?;
    wide_cluster.require_in_proportion(usual_cluster)?;
    let pods = stage.list(Kind::POD).await?.len();
    ensure!(pods == 201 + 2001, "the two clusters have {pods} Pods");

    let costs = [
        ("job_100kb", usual_job),
        ("job_1mb", large_job),
        ("workers_200", usual_cluster),
        ("workers_2000", wide_cluster),
    ];
    Ok(costs
        .into_iter()
        .flat_map(|(prefix, cost)| cost.figures(prefix))
        .collect())
}

/// With an operator of its own, so that the peak is this object's.
async fn cost_of(stage: &Stage, object: Value, is_done: impl Fn(&Seen) -> bool) -> Result<Cost> {
    let operator = stage.start_operator().await?;
    audit::settled_count().await?;
    let (cpu_before, started) = (operator.cpu_seconds()?, Instant::now());
    stage.create(&[object]).await?;
    stage.until("the work to be done", is_done).await?;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), operator.cpu_seconds()? - cpu_before);
    let cost = Cost {
        seconds,
        cpu_seconds,
        peak_mib: operator.peak_mib(),
    };
    stage.delete_jobs().await?;
    Ok(cost)
}

async fn wide_cluster(stage: &Stage, workers: u32) -> Result<Cost> {
    let name = format!("workers{workers}");
    cost_of(stage, manifests::cluster(&name, workers), |seen| {
        seen.clusters.get(&name) == Some(&true)
    })
    .await
}

/// Its bulk is a runtime env of many variables, which has to be parsed and carried to the submitter.
async fn large_job(stage: &Stage, bytes: usize) -> Result<Cost> {
    let variables = (0..bytes / 100).map(|index| format!("  V{index:05}: {}\n", "x".repeat(89)));
    let mut job = manifests::job(&format!("bytes{bytes}"), "K8sJobMode", manifests::WORKERS);
    job["spec"]["runtimeEnvYAML"] = json!(format!("env_vars:\n{}", String::from_iter(variables)));
    cost_of(stage, job, |seen| seen.complete() == 1).await
}

async fn refusal(stage: &Stage) -> Result<()> {
    let is_refused = |seen: &Seen| {
        seen.count(|status| status.phase == Phase::ValidationFailed && status.message.contains("10000")) == 1
    };
    let cost = cost_of(stage, manifests::job("billions", "HTTPMode", 2_000_000_000), is_refused).await?;
    ensure!(cost.seconds < 2.0, "refusing two billion workers took {cost:?}");
    Ok(())
}
