//! Jobs that run for a long time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::{Figures, figures};
use crate::stage::Stage;
use crate::stand_in::{self, Ray, State};
use crate::{audit, manifests};

const HOUR: Duration = Duration::from_secs(3600);
const STEADY: Duration = Duration::from_secs(20);

/// Each claims to have run for an hour, so that an operator polls it as seldom as it ever does.
async fn start_jobs(stage: &Stage, count: usize, mode: &str) -> Result<Arc<Ray>> {
    let ray = stand_in::start(&stage.api).await?;
    ray.lock().duration = 24 * HOUR;
    ray.lock().age = HOUR;
    stage.create(&manifests::jobs(count, mode)).await?;
    stage.until("the jobs to run", |seen| seen.running() == count).await?;
    Ok(ray)
}

pub async fn memory(stage: &Stage) -> Result<Figures> {
    let operator = stage.start_operator().await?;
    start_jobs(stage, 1000, "K8sJobMode").await?;
    sleep(STEADY).await;
    Ok(figures([("peak_rss", operator.peak_mib())]))
}

/// In HTTPMode, since a submitter's exit would tell the operator when to look.
pub async fn notice(stage: &Stage) -> Result<Figures> {
    let _operator = stage.start_operator().await?;
    let ray = start_jobs(stage, 500, "HTTPMode").await?;
    let (mut ends, mut random) = (Vec::new(), fastrand::Rng::with_seed(0));
    let first_end = Instant::now() + STEADY / 2;
    for (index, (cluster, head)) in ray.lock().heads.iter_mut().enumerate() {
        head.hangs = index % 10 == 0;
        for run in head.runs.values_mut().filter(|_| !head.hangs) {
            // Over a minute, which keeps the API server well short of its limit.
            run.ends = first_end + Duration::from_millis(random.u64(..60_000));
            ends.push((State::job_of(cluster).to_owned(), run.ends));
        }
    }
    let mut delays = Vec::new();
    let all_noticed = stage.until("the ends to be noticed", |seen| {
        delays = ends
            .iter()
            .filter_map(|(job, end)| Some(seen.jobs.get(job)?.noticed? - *end))
            .collect();
        delays.len() == ends.len()
    });
    all_noticed.await?;
    delays.sort();
    Ok(figures([(
        "notice_p99",
        delays[(delays.len() * 99).div_ceil(100) - 1].as_secs_f64(),
    )]))
}

pub async fn idle(stage: &Stage) -> Result<Figures> {
    let started = Instant::now();
    let operator = stage.start_operator().await?;
    let start_to_ready = started.elapsed().as_secs_f64();
    sleep(STEADY).await;
    let idle_rss = operator.resident_mib();

    start_jobs(stage, 20, "K8sJobMode").await?;
    let before = audit::settled_count().await?;
    sleep(3 * STEADY).await;
    let idle_writes = audit::log()?.lines().count() - before;
    Ok(figures([
        ("start_to_ready", start_to_ready),
        ("idle_rss", idle_rss),
        ("idle_writes", idle_writes as f64),
    ]))
}
