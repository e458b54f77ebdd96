//! Saving revisions, loading those that jobs are pinned to, and collecting the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Guest;
use rayprism_api::job::{AttemptRecord, Phase, RayJob};
use rayprism_api::json::Json;
use rayprism_api::mode::SubmissionModeSpec;
use rayprism_api::object::Kind;
use rayprism_runtime::{Limits, Policy, Revision};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::registry::Earlier;
use super::store::{self, Saved};
use crate::api::ApiError;
use crate::drive::backoff;
use crate::operator::Context;

const COUNT_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(10);
/// Longer than a pass can take between choosing a revision and saving its pin.
const COLLECT_AFTER: Duration = Duration::from_secs(45);

/// Runs for as long as this operator leads.
pub(crate) async fn maintain(context: &Arc<Context>) {
    open(context).await;
    tokio::join!(biased; load_wanted(context), tend(context));
}

async fn open(context: &Context) {
    for failures in 0.. {
        match store::list(&*context.api, &context.options.own_namespace).await {
            Err(error) if !error.is_refusal() => sleep(backoff(failures)).await,
            listed => {
                context.modes.state.lock().saved = listed.unwrap_or_default();
                break;
            }
        }
    }
    // An operator that may not write ConfigMaps still runs jobs, but their pins do not survive an upgrade.
    for failures in 0.. {
        match save_defaults(context).await {
            Err(error) if !error.is_refusal() => sleep(backoff(failures)).await,
            Err(error) => {
                tracing::warn!(%error, "cannot save the default modes' revisions; will keep trying");
                break;
            }
            Ok(()) => break,
        }
    }
    let defaults = context.options.default_modes.iter().map(|mode| (mode.name.clone(), default_revision(mode)));
    let mut state = context.modes.state.lock();
    (state.defaults, state.is_open) = (defaults.collect(), true);
    drop(state);
    context.wake_jobs(|_| true);
    context.wake_modes();
}

fn default_revision(mode: &super::DefaultMode) -> Revision {
    Revision::new(mode.module.clone(), &Json::default(), Policy::default())
}

async fn save_defaults(context: &Context) -> Result<(), ApiError> {
    for mode in &context.options.default_modes {
        context.save_revision(&default_revision(mode), mode.component.clone(), &SubmissionModeSpec::default()).await?;
    }
    Ok(())
}

impl Context {
    pub(super) async fn save_revision(
        &self,
        revision: &Revision,
        component: Bytes,
        spec: &SubmissionModeSpec,
    ) -> Result<(), ApiError> {
        let (name, keeper, namespace) = (revision.revision(), self.keeper(), &self.options.own_namespace);
        if self.modes.state.lock().saved.iter().any(|saved| saved.revision == name && saved.keeper == keeper) {
            return Ok(());
        }
        let saved = Saved {
            revision: name.to_owned(),
            digest: revision.module.digest.to_string(),
            version: revision.descriptor().version.clone(),
            config: revision.config().clone(),
            spec: SubmissionModeSpec { source: None, canary: None, config: Default::default(), ..spec.clone() },
            keeper,
            key: data_encoding::HEXLOWER.encode(&super::random_key()),
        };
        let (unsplit, home) = (saved.clone(), namespace.clone());
        let parts = self.clock.offload(move || unsplit.parts(&home, &component)).await.unwrap_or_default();
        let saved = saved.save(&*self.api, namespace, &parts).await?;
        self.modes.state.lock().saved.push(saved);
        Ok(())
    }

    pub(super) async fn load_saved(&self, name: &str) -> Result<Revision, String> {
        let saved = self.modes.state.lock().saved.iter().find(|saved| saved.revision == name).cloned();
        let saved = saved.ok_or_else(|| format!("revision {name} is not saved"))?;
        let component = saved.component(&*self.api, &self.options.own_namespace).await?;
        let policy = Policy::from(&saved.spec);
        // It was within the limits when it was saved.
        let limits = Limits { module_bytes: usize::MAX, ..policy.limits };
        let module =
            self.loader.load(component.into(), limits).await.map_err(|error| format!("revision {name}: {error}"))?;
        Ok(Revision::new(module, &saved.config, policy))
    }

    pub(crate) fn wake_modes(&self) {
        for mode in self.cache.all(&Kind::SUBMISSION_MODE) {
            self.router.wake(Kind::SUBMISSION_MODE.named("", &mode.metadata().name));
        }
    }
}

async fn load_wanted(context: &Arc<Context>) {
    let mut loads = JoinSet::new();
    loop {
        context.modes.wanted.notified().await;
        while loads.try_join_next().is_some() {}
        let mut state = context.modes.state.lock();
        for (name, earlier) in state.earlier.iter_mut().filter(|(_, earlier)| matches!(earlier, Earlier::Wanted)) {
            *earlier = Earlier::Loading;
            loads.spawn(load_earlier(context.clone(), name.clone()));
        }
    }
}

async fn load_earlier(context: Arc<Context>, name: String) {
    for failures in 1.. {
        let loaded = context.load_saved(&name).await;
        let is_done = loaded.is_ok();
        // The API server may just have had a bad moment.
        if is_done || failures >= 3 {
            match context.modes.state.lock().earlier.get_mut(&name) {
                Some(earlier) => *earlier = loaded.map_or_else(Earlier::Failed, Earlier::Loaded),
                None => return,
            }
            context.wake_jobs(|job| AttemptRecord::stored(job).is_some_and(|record| record.revision == name));
        }
        if is_done {
            return;
        }
        sleep(backoff(failures)).await;
    }
}

async fn tend(context: &Context) {
    let (mut unused_since, mut retried) = (BTreeMap::new(), Instant::now());
    loop {
        sleep(COUNT_EVERY).await;
        if retried.elapsed() > RETRY_EVERY {
            retried = Instant::now();
            _ = save_defaults(context).await;
        }
        let Ok(_storage) = context.modes.storage.try_lock() else { continue };
        let idle = idle_revisions(context);
        // Nothing to collect and nowhere to report: the usual case, which must cost nothing.
        if idle.is_empty() && context.cache.all(&Kind::SUBMISSION_MODE).is_empty() {
            continue;
        }
        let pinned = count_pins(context);
        let unused: Vec<_> = idle.into_iter().filter(|saved| !pinned.contains(&saved.revision)).collect();
        unused_since.retain(|name, _| unused.iter().any(|saved| saved.revision == *name));
        for saved in unused {
            if unused_since.entry(saved.revision.clone()).or_insert_with(Instant::now).elapsed() > COLLECT_AFTER {
                collect(context, &saved).await;
            }
        }
    }
}

/// Ours, and not what any mode gives new jobs.
fn idle_revisions(context: &Context) -> Vec<Saved> {
    // After a restart, a mode's status names its last good revision before that has loaded.
    let modes = context.cache.all(&Kind::SUBMISSION_MODE).into_iter().filter_map(|mode| mode.into_object());
    let reported = modes.map(|mode| mode.field::<rayprism_api::mode::SubmissionModeStatus>("status"));
    let mut in_use: BTreeSet<_> = reported.flat_map(|status| [status.revision, status.canary_revision]).collect();
    let state = context.modes.state.lock();
    let served =
        state.serving.values().flat_map(|serving| serving.main.iter().chain(serving.canary.iter().map(|(it, _)| it)));
    in_use.extend(served.chain(state.defaults.values()).map(|revision| revision.revision().to_owned()));
    state
        .saved
        .iter()
        .filter(|saved| saved.keeper == context.keeper() && !in_use.contains(&saved.revision))
        .cloned()
        .collect()
}

/// Updates the counts that modes report, and returns every revision that some job may still call.
fn count_pins(context: &Context) -> BTreeSet<String> {
    let (mut pins, mut needed) = (BTreeMap::new(), BTreeSet::new());
    let grace = context.submission_modes().iter().map(|(_, spec)| spec.grace_period_seconds).max().unwrap_or(0);
    for job in context.cache.jobs().iter().filter(|job| may_call_guest(job, grace, context.now())) {
        let Some(record) = AttemptRecord::stored(job) else { continue };
        if !job.status.phase.is_final() {
            *pins.entry((store::owner(&record.seal).to_owned(), record.revision.clone())).or_default() += 1;
        }
        needed.insert(record.revision);
    }
    if std::mem::replace(&mut context.modes.state.lock().pins, pins.clone()) != pins {
        context.wake_modes();
    }
    needed
}

fn may_call_guest(job: &RayJob, grace_seconds: i32, now: Timestamp) -> bool {
    let is_in_grace = |end: &Timestamp| now.duration_since(*end) < SignedDuration::from_secs(grace_seconds.into());
    match job.status.phase {
        Phase::Suspended | Phase::ValidationFailed => false,
        Phase::Complete | Phase::Failed => job.status.end_time.as_ref().is_some_and(|end| is_in_grace(&end.0)),
        _ => true,
    }
}

async fn collect(context: &Context, saved: &Saved) {
    // Forgotten first: if the deletion is cut short, the next use saves it again.
    {
        let mut state = context.modes.state.lock();
        state.saved.retain(|other| (&other.revision, &other.keeper) != (&saved.revision, &saved.keeper));
        state.earlier.remove(&saved.revision);
    }
    match saved.delete(&*context.api, &context.options.own_namespace).await {
        Ok(()) => tracing::info!(revision = saved.revision, "collected a revision that no job needs"),
        Err(error) => tracing::warn!(revision = saved.revision, %error, "cannot collect a revision"),
    }
}
