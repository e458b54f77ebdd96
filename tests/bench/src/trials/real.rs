//! A job of one second, on real Pods and real Ray.

use anyhow::{Result, ensure};
use rayprism_api::object::Kind;
use tokio::time::Instant;

use super::Figures;
use crate::stage::Stage;
use crate::{lab, manifests};

const ROWS: [(&str, &str); 3] =
    [("real_k8sjob", "K8sJobMode"), ("real_http", "HTTPMode"), ("real_sidecar", "SidecarMode")];

pub async fn run(stage: &Stage) -> Result<Figures> {
    let _operator = stage.start_operator().await?;
    // The first Pods of a new node wait for its network, and read Ray from the disk.
    time_job(stage, "HTTPMode").await?;
    let mut figures = Figures::new();
    for (key, mode) in ROWS {
        figures.insert(key.to_owned(), time_job(stage, mode).await?);
    }
    Ok(figures)
}

async fn time_job(stage: &Stage, mode: &str) -> Result<f64> {
    let manifest = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&manifest, &manifests::job(&mode.to_lowercase(), mode, 1))?;
    let started = Instant::now();
    lab::run("kubectl", &["apply", "-f", &manifest.path().to_string_lossy()])?;
    stage.until("the job to end", |seen| seen.count(|status| status.phase.is_final()) == 1).await?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(stage.seen.lock().complete() == 1, "the job in {mode} failed");

    stage.delete_jobs().await?;
    stage.until_none(Kind::POD).await?;
    Ok(seconds)
}
