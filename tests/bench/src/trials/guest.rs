//! What one call on a guest costs, apart from the operator around it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayprism_api::guest::Snapshot;
use rayprism_api::json::Json;
use rayprism_api::yaml;
use rayprism_runtime::harness::{Case, workspace_component};
use rayprism_runtime::{Call, Compiler, Permissions, Revision, Runtime};

use super::{Figures, figures};
use crate::contender::rayprism;
use crate::stage::Stage;
use crate::{lab, stand_in};

const CALLS: usize = 5000;

pub async fn run(stage: &Stage) -> Result<Figures> {
    let (snapshot, runtime, nothing) = (capture_sample(stage).await?, Runtime::new()?, Json::default());
    let load = |package| {
        let (component, permissions) = (std::fs::read(workspace_component(package))?, Permissions::default());
        let module = runtime.load(&component, &permissions.limits, &Compiler::InProcess)?;
        anyhow::Ok(Revision::new(Arc::new(module), &nothing, permissions))
    };
    let (real, empty) = (load("k8s-job-mode")?, load("empty-mode")?);
    // In turns, so that both meet the same noise.
    let pair = |_| {
        Ok((
            time(|| real.call_reconcile(&snapshot))?,
            time(|| empty.call_validate(&nothing, &nothing))?,
        ))
    };
    let (whole, least) = (0..CALLS).map(pair).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let (whole, least) = (median_micros(whole), median_micros(least));
    Ok(figures([
        ("guest_call_us", whole),
        ("empty_call_us", least),
        ("guest_over_empty", whole / least),
    ]))
}

async fn capture_sample(stage: &Stage) -> Result<Snapshot> {
    stand_in::start(&stage.api).await?.lock().duration = Duration::from_secs(3600);
    let _operator = stage.start_operator().await?;
    stage
        .create(&yaml::documents(include_str!("../../../../samples/k8s-job.yaml"))?)
        .await?;
    stage.until("the job to run", |seen| seen.running() == 1).await?;
    // On another thread, since the stand-in dashboard must answer it.
    let capture = || lab::run(rayprism()?, &["mode", "capture", "k8s-job", "-o", "-"]);
    let case = tempfile::NamedTempFile::new()?;
    std::fs::write(&case, tokio::task::spawn_blocking(capture).await??)?;
    Ok(Case::read(case.path())?.snapshot)
}

fn time<T>(call: impl FnOnce() -> Call<T>) -> Result<Duration> {
    let started = Instant::now();
    call().result?;
    Ok(started.elapsed())
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}
