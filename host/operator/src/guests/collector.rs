//! Counting the jobs that are pinned to each revision, and deleting the revisions that nothing needs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob};
use tokio::time::{Instant, sleep};

use super::inheritance::{self, Claim};
use super::modes::{JobCounts, OwnedRevision};
use super::saved::{CopyId, Saved};
use super::store::Store;
use crate::kube::cache::CachedClient;

const INTERVAL: Duration = Duration::from_secs(2);
/// The default modes are saved again this often, in case that has failed so far.
const SAVE_DEFAULTS_INTERVAL: Duration = Duration::from_secs(10);
/// This is longer than a reconcile can take between choosing a revision and saving its pin.
const COLLECT_AFTER: Duration = Duration::from_secs(45);
/// Jobs in a namespace that is no longer watched may need a revision, so there is this long to undo the change.
const COLLECT_UNSEEN_AFTER: Duration = Duration::from_secs(3600);

/// A saved copy that this operator may collect.
struct Candidate {
    copy: Saved,
    claim: Claim,
}

/// The pin of a job that may still call its guest.
struct Pin {
    job_uid: String,
    record: AttemptRecord,
    is_finished: bool,
}

/// Counts the pinned jobs and collects unused revisions, round after round. Now and then it also saves the default
/// modes, in case that has failed. It runs for as long as this operator leads, once the store is open.
pub(crate) async fn collect_unused(store: &Store) {
    let mut unused_since = BTreeMap::new();
    let mut defaults_saved_at = Instant::now();
    loop {
        sleep(INTERVAL).await;
        if defaults_saved_at.elapsed() > SAVE_DEFAULTS_INTERVAL {
            defaults_saved_at = Instant::now();
            // The store has already warned of a failure, when it was opened.
            _ = store.save_defaults().await;
        }
        collect_once(store, &mut unused_since).await;
    }
}

/// Updates the counts of jobs, and deletes the copies that have been unused for long enough. Nothing is deleted while
/// the cache may lack a mode, a policy or a job.
///
/// `unused_since` lasts from round to round. It has the time since which each copy has been unused in every round.
async fn collect_once(store: &Store, unused_since: &mut BTreeMap<CopyId, Instant>) {
    // This may wait for a watch to start, so it comes before the lock.
    let sees_everything = cache_is_complete(store).await;
    // Whoever holds the lock is saving a revision and putting it to use. The next round is soon enough.
    let Ok(_guard) = store.lock.try_lock() else {
        return;
    };
    let mut unused = if sees_everything {
        copies_no_guest_needs(store)
    } else {
        Vec::new()
    };

    // With nothing to collect and nowhere to report, which is the usual case, the jobs are not looked at.
    let modes = &store.modes;
    let has_modes_to_report_on = !modes.guests.resources().is_empty();
    if !unused.is_empty() || has_modes_to_report_on {
        let pins = pins_of_jobs(store, &unused);
        modes.pins.set_job_counts(count_unfinished(&pins));
        unused.retain(|candidate| !pins.iter().any(|pin| pin.needs(&candidate.copy, &store.saved.scope)));
    }

    unused_since.retain(|id, _| unused.iter().any(|candidate| candidate.copy.id() == *id));
    for Candidate { copy, claim } in unused {
        let unused_for = unused_since.entry(copy.id()).or_insert_with(Instant::now).elapsed();
        let is_due = match claim {
            Claim::SeesAllJobs => unused_for > COLLECT_AFTER,
            Claim::MayMissJobs => unused_for > COLLECT_UNSEEN_AFTER && is_still_ours(store, &copy).await,
        };
        if is_due {
            store.delete(&copy).await;
        }
    }
}

/// Says whether the cache has every mode, policy and job that could need a revision.
async fn cache_is_complete(store: &Store) -> bool {
    store.modes.guests.check_listed().is_ok()
        && store.policies.in_force.guests.check_listed().is_ok()
        && sees_every_job(&store.modes.namespaces.client).await
}

/// Says whether every watched namespace is served, or else is known to be gone. One that exists but cannot be listed
/// may have jobs whose pins are unknown.
async fn sees_every_job(client: &CachedClient) -> bool {
    let access = &client.watches.access;
    if access.unserved().is_empty() {
        return true;
    }
    let knows_namespaces = client.watches.ensure(&Kind::NAMESPACE).await.is_ok();
    let is_gone = |name: &String| knows_namespaces && client.cache.get(&Kind::NAMESPACE.named("", name)).is_none();
    let unserved = access.unserved();
    // The key `None` stands for all namespaces, which never count as gone.
    unserved.keys().all(|namespace| namespace.as_ref().is_some_and(is_gone))
}

/// Lists the saved copies again, updates those of other operators in the index, and says whether `copy` is still ours
/// to collect. If the list fails, it is not.
///
/// Since this operator began to lead, another may have taken over the namespaces that this one does not watch.
async fn is_still_ours(store: &Store, copy: &Saved) -> bool {
    let Ok(listed) = store.list_saved().await else {
        return false;
    };
    store.saved.replace_foreign(listed);
    let claim = |all: &[Saved]| inheritance::claim(&store.saver, &store.saved.scope, copy, all);
    store.saved.read(claim).is_some()
}

/// Returns the copies that are ours to collect, and that no mode or policy needs.
fn copies_no_guest_needs(store: &Store) -> Vec<Candidate> {
    let mut in_use = store.modes.revisions_in_use();
    in_use.extend(store.policies.in_force.guests.revisions_in_use());

    let index = &store.saved;
    index.read(|all| {
        let has_own_copy = |revision: &str| all.iter().any(|copy| index.is_own(copy) && copy.revision == revision);
        let mut candidates = Vec::new();
        for copy in all {
            // Another operator's copy is not needed for a revision of which we have our own.
            let is_spare = !index.is_own(copy) && has_own_copy(&copy.revision);
            if in_use.contains(&copy.revision) && !is_spare {
                continue;
            }
            if let Some(claim) = inheritance::claim(&store.saver, &index.scope, copy, all) {
                let copy = copy.clone();
                candidates.push(Candidate { copy, claim });
            }
        }
        candidates
    })
}

impl Pin {
    /// Says whether the job needs `copy`. Our own copy is needed by every pin to its revision, and another operator's
    /// only by the pins that were sealed with its key.
    fn needs(&self, copy: &Saved, own_scope: &str) -> bool {
        self.record.revision == copy.revision
            && (copy.scope == own_scope || copy.has_sealed(&self.job_uid, &self.record))
    }
}

/// Returns the pins of the jobs that may still call their guests. A finished job's pin matters only if it can keep one
/// of the `unused` copies, so the others are left out.
fn pins_of_jobs(store: &Store, unused: &[Candidate]) -> Vec<Pin> {
    let now = store.clock.now();
    let longest_grace = longest_grace_period(store);
    let mut pins = Vec::new();
    for job in store.modes.namespaces.client.cache.jobs() {
        let is_finished = job.status.phase.is_final();
        // There can be very many finished jobs, and their records need not be parsed.
        if is_finished && unused.is_empty() {
            continue;
        }
        let Some(record) = AttemptRecord::stored(&job) else {
            continue;
        };
        let grace = longest_grace.max(asked_grace_period(unused, &record.revision));
        if may_call_guest(&job, &record, grace, now) {
            pins.push(Pin {
                job_uid: job.metadata.uid.clone(),
                record,
                is_finished,
            });
        }
    }
    pins
}

/// Returns the grace period that the revision's guest asks for, if the revision is among the candidates.
fn asked_grace_period(candidates: &[Candidate], revision: &str) -> SignedDuration {
    let copies = candidates.iter().map(|candidate| &candidate.copy);
    let of_revision = copies.filter(|copy| copy.revision == revision);
    let seconds = of_revision.filter_map(|copy| copy.asked_grace_seconds).max();
    SignedDuration::from_secs(seconds.unwrap_or(0).into())
}

/// Returns the longest grace period that an admin has set. That of a job whose SubmissionMode has been deleted is in
/// the saved copy of its revision.
fn longest_grace_period(store: &Store) -> SignedDuration {
    let installed = store.modes.submission_modes();
    let of_installed = installed.iter().map(|(_, spec)| spec.grace_period_seconds).max();
    let of_saved = store
        .saved
        .read(|copies| copies.iter().map(|copy| copy.spec.grace_period_seconds).max());
    SignedDuration::from_secs(of_installed.max(of_saved).unwrap_or(0).into())
}

/// Says whether the job may still call its guest. A Complete or Failed job may do so for `grace` after its end, since
/// the guest may hold up the teardown for that long, and in any case until it has made its last call.
fn may_call_guest(job: &RayJob, record: &AttemptRecord, grace: SignedDuration, now: Timestamp) -> bool {
    match job.status.phase {
        Phase::Suspended | Phase::ValidationFailed => false,
        Phase::Complete | Phase::Failed => {
            let end = job.status.end_time.as_ref();
            record.awaits_last_call || end.is_some_and(|end| now.duration_since(end.0) < grace)
        }
        _ => true,
    }
}

fn count_unfinished(pins: &[Pin]) -> JobCounts {
    let mut counts = JobCounts::new();
    for pin in pins.iter().filter(|pin| !pin.is_finished) {
        let revision = OwnedRevision::new(pin.record.submission_mode(), &pin.record.revision);
        *counts.entry(revision).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn a_finished_job_needs_its_guest_within_the_asked_grace_period_and_until_its_last_call() {
        let copy = Saved {
            revision: "asks".to_owned(),
            asked_grace_seconds: Some(600),
            ..Saved::default()
        };
        let claim = Claim::SeesAllJobs;
        let candidates = [Candidate { copy, claim }];
        let mut job = RayJob::default();
        job.status.phase = Phase::Complete;
        job.status.end_time = Some(Time(Timestamp::UNIX_EPOCH));

        for (revision, awaits_last_call, seconds, expected) in [
            ("asks", false, 599, true),
            ("asks", false, 600, false),
            ("asks", true, 9000, true),
            ("other", false, 1, false),
        ] {
            let record = AttemptRecord {
                awaits_last_call,
                ..AttemptRecord::default()
            };
            let grace = asked_grace_period(&candidates, revision);
            let now = Timestamp::from_second(seconds).unwrap();
            assert_eq!(
                may_call_guest(&job, &record, grace, now),
                expected,
                "{revision} {seconds}"
            );
        }
    }
}
