//! A job of one second, on real Pods and real Ray.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rayprism_api::job::Phase;
use rayprism_api::object::Kind;
use rayprism_api::pod::PodStatus;
use tokio::time::Instant;

use super::{Figures, figures};
use crate::stage::{Seen, Stage};
use crate::{lab, manifests};

/// Three times what a cluster takes to be ready.
const STALLED_AFTER: Duration = Duration::from_secs(60);

struct Timing {
    seconds: f64,
    has_stalled: bool,
}

pub async fn run(stage: &Stage) -> Result<Figures> {
    let _operator = stage.start_operator().await?;
    // The first Pods of a new node wait for its network, and read Ray from the disk.
    time_job(stage, "HTTPMode").await?;
    let (k8s_job, http) = (time_job(stage, "K8sJobMode").await?, time_job(stage, "HTTPMode").await?);
    let sidecar = time_job(stage, "SidecarMode").await?;
    Ok(figures([
        ("real_k8sjob", k8s_job.seconds),
        ("real_http", http.seconds),
        ("real_sidecar", sidecar.seconds),
        ("real_sidecar_stalls", sidecar.has_stalled.into()),
    ]))
}

async fn time_job(stage: &Stage, mode: &str) -> Result<Timing> {
    let manifest = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&manifest, &manifests::job(&mode.to_lowercase(), mode, 1))?;
    // KubeRay waits for a ready cluster, and never gets one if the sidecar ends before the worker is ready.
    let may_stall = stage.is_for_peer() && mode == "SidecarMode";
    let (started, start_time) = (Instant::now(), Timestamp::now());
    let has_stalled = |seen: &Seen| {
        may_stall && started.elapsed() > STALLED_AFTER && seen.count(|status| status.phase == Phase::Initializing) == 1
    };

    lab::run("kubectl", &["apply", "-f", &manifest.path().to_string_lossy()])?;
    stage.until("the job to end", |seen| has_stalled(seen) || seen.count(|it| it.phase.is_final()) == 1).await?;
    let mut timing = Timing { seconds: started.elapsed().as_secs_f64(), has_stalled: has_stalled(&stage.seen.lock()) };
    if timing.has_stalled {
        timing.seconds = last_change_of_pods(stage).await?.duration_since(start_time).as_secs_f64();
    } else {
        ensure!(stage.seen.lock().complete() == 1, "the job in {mode} failed");
    }

    stage.delete_jobs().await?;
    stage.until_none(Kind::POD).await?;
    Ok(timing)
}

/// The earliest that a job which waits for its Pods could have ended.
async fn last_change_of_pods(stage: &Stage) -> Result<Timestamp> {
    let pods = stage.list(Kind::POD).await?;
    let conditions = pods.iter().flat_map(|pod| pod.field::<PodStatus>("status").conditions);
    conditions.filter_map(|it| Some(it.last_transition_time?.0)).max().context("the job stalled with no Pods")
}
