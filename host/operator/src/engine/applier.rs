//! What every reconcile needs in order to read and write.

use std::sync::Arc;

use crate::clock::Clock;
use crate::kube::cache::CachedClient;
use crate::kube::events::Recorder;
use crate::metrics::Metrics;

/// The handles that the tasks of all resources share. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Applier {
    pub client: CachedClient,
    pub recorder: Recorder,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
}
