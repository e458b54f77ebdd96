//! A job of one second, on real Pods and real Ray.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rayprism_api::job::Phase;
use rayprism_api::keys;
use rayprism_api::object::Kind;
use rayprism_api::pod::PodStatus;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Figures, figures};
use crate::manifests::RAY_VERSION;
use crate::stage::{Seen, Stage};
use crate::{lab, manifests};

/// Three times what a cluster takes to be ready.
const STALLED_AFTER: Duration = Duration::from_secs(60);

struct Timing {
    seconds: f64,
    has_stalled: bool,
}

/// `suffix` goes after each key.
pub async fn run(stage: &Stage, ray_version: &str, suffix: &str) -> Result<Figures> {
    let (_operator, spec) = (stage.start_operator().await?, cluster_spec(ray_version)?);
    let own = json!({"rayClusterSpec": spec, "shutdownAfterJobFinishes": true});
    let cold = async |mode| {
        let timing = time_job(stage, mode, &own).await?;
        stage.until_none(Kind::POD).await.map(|()| timing)
    };
    // The first Pods of a new node wait for its network, and read Ray from the disk.
    cold("HTTPMode").await?;
    let (k8s_job, http, sidecar) = (
        cold("K8sJobMode").await?,
        cold("HTTPMode").await?,
        cold("SidecarMode").await?,
    );

    // KubeRay has no pools, so for it the same manifest takes as long as ever.
    let pooled = async |mode, cold: &Timing| {
        if stage.is_for_peer() {
            return Ok(cold.seconds);
        }
        stage.create(&[manifests::pool(1, &spec)]).await?;
        stage.until_pool_has(1).await?;
        let timing = time_job(stage, mode, &own).await?;
        stage.delete_all(Kind::RAY_CLUSTER_POOL).await.map(|()| timing.seconds)
    };
    let (pooled_k8s_job, pooled_http) = (pooled("K8sJobMode", &k8s_job).await?, pooled("HTTPMode", &http).await?);

    let mut shared = manifests::cluster("shared", 1);
    shared["spec"] = spec.clone();
    stage.create(&[shared]).await?;
    stage
        .until("the shared cluster", |seen| seen.clusters.get("shared") == Some(&true))
        .await?;
    let selecting = json!({"clusterSelector": {keys::CLUSTER: "shared"}});
    let shared = async |mode| time_job(stage, mode, &selecting).await.map(|timing| timing.seconds);
    // As a pool's clusters have, it has then run a job.
    shared("HTTPMode").await?;
    let (shared_k8s_job, shared_http) = (shared("K8sJobMode").await?, shared("HTTPMode").await?);

    let mut figures = figures([
        ("real_k8sjob", k8s_job.seconds),
        ("real_http", http.seconds),
        ("real_sidecar", sidecar.seconds),
        ("real_sidecar_stalls", sidecar.has_stalled.into()),
        ("pooled_k8sjob", pooled_k8s_job),
        ("pooled_http", pooled_http),
        ("shared_k8sjob", shared_k8s_job),
        ("shared_http", shared_http),
    ]);
    let worse = f64::max(pooled_http / shared_http, pooled_k8s_job / shared_k8s_job);
    figures.extend((!stage.is_for_peer()).then(|| ("pooled_vs_shared".to_owned(), worse)));
    Ok(figures
        .into_iter()
        .map(|(key, figure)| (key + suffix, figure))
        .collect())
}

fn cluster_spec(ray_version: &str) -> Result<Value> {
    let mut spec: Value =
        serde_json::from_str(&manifests::cluster_spec(1).to_string().replace(RAY_VERSION, ray_version))?;
    // That Ray does not start without a choice about auth, and KubeRay makes none.
    if ray_version != RAY_VERSION {
        spec["authOptions"] = json!({"mode": "token"});
    }
    Ok(spec)
}

/// `cluster` has the fields of the spec that say where the job runs.
async fn time_job(stage: &Stage, mode: &str, cluster: &Value) -> Result<Timing> {
    let (manifest, mut job) = (
        tempfile::NamedTempFile::new()?,
        manifests::job(&mode.to_lowercase(), mode, 1),
    );
    let mut spec = cluster.clone();
    (spec["submissionMode"], spec["entrypoint"]) = (json!(mode), job["spec"]["entrypoint"].take());
    job["spec"] = spec;
    serde_json::to_writer(&manifest, &job)?;
    // KubeRay waits for a ready cluster, and never gets one if the sidecar ends before the worker is ready.
    let may_stall = stage.is_for_peer() && mode == "SidecarMode";
    let (started, start_time) = (Instant::now(), Timestamp::now());
    let has_stalled = |seen: &Seen| {
        may_stall && started.elapsed() > STALLED_AFTER && seen.count(|status| status.phase == Phase::Initializing) == 1
    };

    lab::run("kubectl", &["apply", "-f", &manifest.path().to_string_lossy()])?;
    stage
        .until("the job to end", |seen| {
            has_stalled(seen) || seen.count(|it| it.phase.is_final()) == 1
        })
        .await?;
    let mut timing = Timing {
        seconds: started.elapsed().as_secs_f64(),
        has_stalled: has_stalled(&stage.seen.lock()),
    };
    if timing.has_stalled {
        timing.seconds = last_change_of_pods(stage)
            .await?
            .duration_since(start_time)
            .as_secs_f64();
    } else {
        ensure!(stage.seen.lock().complete() == 1, "the job in {mode} failed");
    }

    stage.delete_jobs().await.map(|()| timing)
}

/// The earliest that a job which waits for its Pods could have ended.
async fn last_change_of_pods(stage: &Stage) -> Result<Timestamp> {
    let pods = stage.list(Kind::POD).await?;
    let conditions = pods.iter().flat_map(|pod| pod.field::<PodStatus>("status").conditions);
    conditions
        .filter_map(|it| Some(it.last_transition_time?.0))
        .max()
        .context("the job stalled with no Pods")
}
