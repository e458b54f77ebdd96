//! Counting the jobs that are pinned to each revision, and deleting the revisions that nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Guest;
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob, RayPolicyStatus, SubmissionModeStatus};
use tokio::time::{Instant, sleep};

use super::catalog::{Catalog, Serving};
use super::saved::Saved;
use super::store::Store;

const COUNT_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(10);
/// Longer than a reconcile can take between choosing a revision and saving its pin.
const COLLECT_AFTER: Duration = Duration::from_secs(45);

/// Runs for as long as this operator leads, once the store is open.
pub(crate) async fn collect_unused(store: &Store) {
    let catalog = &*store.catalog;
    let (mut unused_since, mut retried) = (BTreeMap::new(), Instant::now());
    let are_guests_unreadable = || (catalog.unreadable_modes().is_some(), store.policies.unreadable().is_some());
    let mut was_unreadable = (are_guests_unreadable(), false);
    loop {
        sleep(COUNT_EVERY).await;
        if retried.elapsed() > RETRY_EVERY {
            retried = Instant::now();
            _ = store.save_defaults().await;
        }
        // Nothing else would wake the jobs that wait for the right to list to be granted.
        let unreadable =
            (are_guests_unreadable(), catalog.namespaces.client.watches.refusal(&Kind::NAMESPACE).is_some());
        if std::mem::replace(&mut was_unreadable, unreadable) != unreadable {
            store.policies.wake_workloads();
        }
        if unreadable.0 != (false, false) {
            continue;
        }
        let Ok(_storage) = store.lock.try_lock() else { continue };
        let idle = idle_revisions(store);
        // Nothing to collect and nowhere to report: the usual case, which must cost nothing.
        if idle.is_empty() && catalog.namespaces.client.cache.all(&Kind::SUBMISSION_MODE).is_empty() {
            continue;
        }
        let pinned = count_pins(catalog, store.clock.now());
        let unused: Vec<_> = idle.into_iter().filter(|saved| !pinned.contains(&saved.revision)).collect();
        unused_since.retain(|name, _| unused.iter().any(|saved| saved.revision == *name));
        for saved in unused {
            if unused_since.entry(saved.revision.clone()).or_insert_with(Instant::now).elapsed() > COLLECT_AFTER {
                store.delete(&saved).await;
            }
        }
    }
}

/// Ours, and neither what a mode gives new jobs nor a policy in force.
fn idle_revisions(Store { catalog, policies, .. }: &Store) -> Vec<Saved> {
    // After a restart, a mode's status names its last good revision before that has loaded.
    let modes =
        catalog.namespaces.client.cache.all(&Kind::SUBMISSION_MODE).into_iter().filter_map(|mode| mode.try_as_other());
    let reported = modes.map(|mode| mode.field::<SubmissionModeStatus>("status"));
    let mut in_use: BTreeSet<_> =
        reported.flat_map(|status| [status.revision, status.canary_revision, status.previous_revision]).collect();
    let reported =
        catalog.namespaces.client.cache.all(&Kind::RAY_POLICY).into_iter().filter_map(|policy| policy.try_as_other());
    in_use
        .extend(reported.map(|policy| policy.field::<RayPolicyStatus>("status").revision).chain(policies.revisions()));
    let state = catalog.state.lock();
    let served = state.serving.values().flat_map(Serving::revisions);
    in_use.extend(served.chain(state.defaults.values()).map(|revision| revision.revision().to_owned()));
    state.saved.iter().filter(|it| it.scope == catalog.scope && !in_use.contains(&it.revision)).cloned().collect()
}

/// Updates the counts that modes report, and returns every revision that some job may still call.
fn count_pins(catalog: &Catalog, now: Timestamp) -> BTreeSet<String> {
    let (mut pins, mut needed) = (BTreeMap::new(), BTreeSet::new());
    let grace = catalog.submission_modes().iter().map(|(_, spec)| spec.grace_period_seconds).max().unwrap_or(0);
    for job in catalog.namespaces.client.cache.jobs().iter().filter(|job| may_call_guest(job, grace, now)) {
        let Some(record) = AttemptRecord::stored(job) else { continue };
        if !job.status.phase.is_final() {
            *pins.entry((record.submission_mode().to_owned(), record.revision.clone())).or_default() += 1;
        }
        needed.insert(record.revision);
    }
    if std::mem::replace(&mut catalog.state.lock().pins, pins.clone()) != pins {
        catalog.wakeups.wake_all(&Kind::SUBMISSION_MODE);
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
