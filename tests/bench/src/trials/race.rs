//! Twenty jobs race for a pool's three clusters, while the operator is killed again and again.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::json;
use tokio::time::sleep;

use super::{Figures, figures};
use crate::stage::Stage;
use crate::{manifests, stand_in};

const JOBS: usize = 20;
const CLUSTERS: i32 = 3;
const KILLS: usize = 8;

pub async fn run(stage: &Stage) -> Result<Figures> {
    let ray = stand_in::start(&stage.api).await?;
    let job = |index: usize| {
        let mut job = manifests::job(&manifests::job_name(index), ["K8sJobMode", "HTTPMode"][index % 2], 2);
        // So that its head, and what has run on it, is still there to be checked.
        job["spec"]["shutdownAfterJobFinishes"] = json!(false);
        job
    };
    let operator = stage.start_operator().await?;
    stage
        .create(&[manifests::pool(CLUSTERS, &manifests::cluster_spec(1))])
        .await?;
    stage.until_pool_has(CLUSTERS).await?;
    drop(operator);
    let warm: Vec<_> = stage.seen.lock().clusters.keys().cloned().collect();

    // Each operator finds all of the jobs at once, and is killed soon after its first write.
    stage.create(&Vec::from_iter((0..JOBS).map(job))).await?;
    for _ in 0..KILLS {
        let (writes, _killed_on_drop) = (crate::audit::log()?.len(), stage.start_operator().await?);
        stage
            .until("a write", |seen| {
                seen.complete() == JOBS || crate::audit::log().is_ok_and(|it| it.len() > writes)
            })
            .await?;
        sleep(Duration::from_millis(fastrand::u64(0..150))).await;
    }
    let _operator = stage.start_operator().await?;
    stage
        .until("the jobs to end", |seen| {
            seen.count(|status| status.phase.is_final()) == JOBS
        })
        .await?;
    stage.until_pool_has(CLUSTERS).await?;

    let clusters = stage.list(Kind::RAY_CLUSTER).await?;
    ensure!(
        clusters.len() == JOBS + CLUSTERS as usize,
        "there are {} clusters",
        clusters.len()
    );
    let taken = {
        let (seen, ray) = (stage.seen.lock(), ray.lock());
        ensure!(seen.complete() == JOBS, "a job has failed");
        for (name, job) in &seen.jobs {
            let is_its = |request: &serde_json::Value| request["metadata"][keys::RAYJOB_UID] == job.uid;
            let runs = ray
                .heads
                .iter()
                .flat_map(|(cluster, head)| head.runs.values().map(move |run| (cluster, run)));
            let hosts: Vec<_> = runs
                .filter(|(_, run)| is_its(&run.request))
                .map(|(cluster, _)| cluster)
                .collect();
            ensure!(hosts == [&job.status.ray_cluster_name], "{name} ran on {hosts:?}");
        }
        let used: BTreeSet<_> = seen.jobs.values().map(|job| &job.status.ray_cluster_name).collect();
        ensure!(used.len() == JOBS, "a cluster served two jobs");
        ensure!(
            warm.iter().all(|name| used.contains(name)),
            "a warm cluster served no job"
        );
        used.iter().filter(|name| name.starts_with("pool-")).count()
    };
    stage.delete_jobs().await?;
    stage.delete_all(Kind::RAY_CLUSTER_POOL).await?;
    Ok(figures([("race_taken", taken as f64)]))
}
