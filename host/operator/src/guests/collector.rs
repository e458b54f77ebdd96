//! Counting the jobs that are pinned to each revision, and deleting the revisions that nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Guest;
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob, RayPolicyStatus, SubmissionModeStatus};
use tokio::time::{Instant, sleep};

use super::catalog::{Catalog, Serving};
use super::inheritance::{self, Claim};
use super::saved::Saved;
use super::store::Store;

const COUNT_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(10);
/// Longer than a reconcile can take between choosing a revision and saving its pin.
const COLLECT_AFTER: Duration = Duration::from_secs(45);
/// Jobs in a namespace that is no longer watched may need a revision, so there is this long to undo the change.
const COLLECT_UNSEEN_AFTER: Duration = Duration::from_secs(3600);

/// Runs for as long as this operator leads, once the store is open.
pub(crate) async fn collect_unused(store: &Store) {
    let catalog = &*store.catalog;
    let mut unused_since = BTreeMap::new();
    let mut retried = Instant::now();
    loop {
        sleep(COUNT_EVERY).await;
        if retried.elapsed() > RETRY_EVERY {
            retried = Instant::now();
            _ = store.save_defaults().await;
        }
        let is_blind = catalog.unreadable_modes().is_some()
            || store.policies.unreadable().is_some()
            || has_unseen_jobs(catalog).await;
        let Ok(_storage) = store.lock.try_lock() else { continue };
        let mut unused = if is_blind { Vec::new() } else { idle_revisions(store) };
        // With nothing to collect and nowhere to report, which is the usual case, the jobs are not looked at.
        if !unused.is_empty() || !catalog.namespaces.client.cache.all(&Kind::SUBMISSION_MODE).is_empty() {
            let pins = count_pins(catalog, store.clock.now());
            unused.retain(|(saved, _)| !pins.iter().any(|pin| pin.needs(saved, &catalog.scope)));
        }
        let key = |saved: &Saved| (saved.revision.clone(), saved.scope.clone());
        unused_since.retain(|known, _| unused.iter().any(|(saved, _)| key(saved) == *known));
        for (saved, claim) in unused {
            let delay = if claim == Claim::Whole {
                COLLECT_AFTER
            } else {
                COLLECT_UNSEEN_AFTER
            };
            let is_due = unused_since.entry(key(&saved)).or_insert_with(Instant::now).elapsed() > delay;
            if is_due && (claim == Claim::Whole || is_still_ours(store, &saved).await) {
                store.delete(&saved).await;
            }
        }
    }
}

/// Says whether a namespace that cannot be listed may still exist, with jobs whose pins are unknown.
async fn has_unseen_jobs(catalog: &Catalog) -> bool {
    let client = &catalog.namespaces.client;
    if client.watches.access.unserved().is_empty() {
        return false;
    }
    let is_known = client.watches.ensure(&Kind::NAMESPACE).await.is_ok();
    let is_gone = |name: &String| is_known && client.cache.get(&Kind::NAMESPACE.named("", name)).is_none();
    !client
        .watches
        .access
        .unserved()
        .keys()
        .all(|namespace| namespace.as_ref().is_some_and(is_gone))
}

/// Another operator may have taken over the namespaces that this one does not watch, since it began to lead.
async fn is_still_ours(store: &Store, saved: &Saved) -> bool {
    store.refresh_foreign().await.is_ok()
        && inheritance::claim(
            &store.saver(),
            &store.catalog.scope,
            saved,
            &store.catalog.state.lock().saved,
        )
        .is_some()
}

/// Returns the copies that are ours to collect, and that no mode or policy needs.
fn idle_revisions(store: &Store) -> Vec<(Saved, Claim)> {
    let Store { catalog, policies, .. } = store;
    // After a restart, a mode's status names its last good revision before that has loaded.
    let modes = catalog
        .namespaces
        .client
        .cache
        .all(&Kind::SUBMISSION_MODE)
        .into_iter()
        .filter_map(|mode| mode.try_as_other());
    let reported = modes.map(|mode| mode.field::<SubmissionModeStatus>("status"));
    let mut in_use: BTreeSet<_> = reported
        .flat_map(|status| [status.revision, status.canary_revision, status.previous_revision])
        .collect();
    let reported = catalog
        .namespaces
        .client
        .cache
        .all(&Kind::RAY_POLICY)
        .into_iter()
        .filter_map(|policy| policy.try_as_other());
    in_use.extend(
        reported
            .map(|policy| policy.field::<RayPolicyStatus>("status").revision)
            .chain(policies.revisions()),
    );
    let state = catalog.state.lock();
    let served = state.serving.values().flat_map(Serving::revisions);
    in_use.extend(
        served
            .chain(state.defaults.values())
            .map(|revision| revision.revision().to_owned()),
    );
    let has_own_copy = |name: &str| {
        state
            .saved
            .iter()
            .any(|it| it.scope == catalog.scope && it.revision == name)
    };
    let is_spare = |saved: &Saved| saved.scope != catalog.scope && has_own_copy(&saved.revision);
    let saver = store.saver();
    let with_claim =
        |saved: &Saved| inheritance::claim(&saver, &catalog.scope, saved, &state.saved).map(|it| (saved.clone(), it));
    let idle = state
        .saved
        .iter()
        .filter(|saved| !in_use.contains(&saved.revision) || is_spare(saved));
    idle.filter_map(with_claim).collect()
}

/// The pin of a job that may still call its guest.
struct Pin {
    job_uid: String,
    record: AttemptRecord,
}

impl Pin {
    /// An earlier operator's copy is needed only for the pins that were sealed with its key.
    fn needs(&self, saved: &Saved, own_scope: &str) -> bool {
        self.record.revision == saved.revision
            && (saved.scope == own_scope || saved.has_sealed(&self.job_uid, &self.record))
    }
}

/// Updates the counts that modes report, and returns the pins.
fn count_pins(catalog: &Catalog, now: Timestamp) -> Vec<Pin> {
    let mut counts = BTreeMap::new();
    let mut pins = Vec::new();
    let grace = catalog
        .submission_modes()
        .iter()
        .map(|(_, spec)| spec.grace_period_seconds)
        .max()
        .unwrap_or(0);
    for job in catalog
        .namespaces
        .client
        .cache
        .jobs()
        .iter()
        .filter(|job| may_call_guest(job, grace, now))
    {
        let Some(record) = AttemptRecord::stored(job) else {
            continue;
        };
        if !job.status.phase.is_final() {
            *counts
                .entry((record.submission_mode().to_owned(), record.revision.clone()))
                .or_default() += 1;
        }
        pins.push(Pin {
            job_uid: job.metadata.uid.clone(),
            record,
        });
    }
    if std::mem::replace(&mut catalog.state.lock().pins, counts.clone()) != counts {
        catalog.wakeups.wake_all(&Kind::SUBMISSION_MODE);
    }
    pins
}

fn may_call_guest(job: &RayJob, grace_seconds: i32, now: Timestamp) -> bool {
    let is_in_grace = |end: &Timestamp| now.duration_since(*end) < SignedDuration::from_secs(grace_seconds.into());
    match job.status.phase {
        Phase::Suspended | Phase::ValidationFailed => false,
        Phase::Complete | Phase::Failed => job.status.end_time.as_ref().is_some_and(|end| is_in_grace(&end.0)),
        _ => true,
    }
}
