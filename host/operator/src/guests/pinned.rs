//! Loading the earlier revisions that jobs are still pinned to.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::error::FetchError;
use super::modes::PinnedRevision;
use super::store::Store;
use crate::kube::backoff;

/// Jobs are told of a failure only after this many failed loads, since the API server may just have had a bad moment.
const FAILURES_BEFORE_REPORT: u32 = 3;

/// Loads each revision as a job asks for it. It runs for as long as this operator leads.
pub(crate) async fn load_pinned(store: &Arc<Store>) {
    let mut loads = JoinSet::new();
    loop {
        let wanted = store.modes.pins.take_wanted().await;
        // The set keeps each finished task until it is joined.
        while loads.try_join_next().is_some() {}
        for revision in wanted {
            loads.spawn(keep_loading(store.clone(), revision));
        }
    }
}

/// Loads a revision from its saved copy, and hands it to the jobs that are pinned to it.
///
/// A failed load is tried again after a growing pause. From the third failure on, the jobs are told the cause each
/// time, and the tries end if the revision has been collected.
async fn keep_loading(store: Arc<Store>, revision: String) {
    for failures in 1.. {
        let error = match store.load_saved(&revision).await {
            Ok(guest) => {
                store.modes.pins.finish(&revision, PinnedRevision::Loaded(guest));
                return;
            }
            Err(error) => error,
        };
        if failures >= FAILURES_BEFORE_REPORT {
            if !store.modes.pins.contains(&revision) {
                return;
            }
            let cause = match error {
                FetchError::Load(error) => format!("revision {revision}: {error}"),
                error => error.to_string(),
            };
            store.modes.pins.finish(&revision, PinnedRevision::Failed(cause));
        }
        sleep(backoff(failures)).await;
    }
}
