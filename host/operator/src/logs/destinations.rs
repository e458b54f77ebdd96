//! What the log tasks of all jobs share: where logs come from and go to, and the memory that they may use.

use std::sync::Arc;

use rayprism_core::job::LogSources;

use super::id::LogId;
use super::slots::Slots;
use super::store::LogStore;
use super::tail::Tail;
use crate::kube::{Api, ApiError};
use crate::ray::{Dashboards, DriverLog};

/// On its way to the API server, each tail is in memory several times.
const SHARED_TAIL_SLOTS: usize = 15;
/// Each upload holds 10 MiB of memory. A log that fits in a ConfigMap needs none of these slots.
const SHARED_UPLOAD_SLOTS: usize = 2;

pub(crate) struct Destinations {
    pub(super) dashboards: Arc<Dashboards>,
    pub(super) store: Option<Arc<LogStore>>,
    pub(super) tail_slots: Slots,
    pub(super) upload_slots: Slots,
}

impl Destinations {
    pub fn new(dashboards: Arc<Dashboards>, store: Option<Arc<LogStore>>) -> Self {
        Self {
            dashboards,
            store,
            tail_slots: Slots::new(SHARED_TAIL_SLOTS),
            upload_slots: Slots::new(SHARED_UPLOAD_SLOTS),
        }
    }

    pub(super) fn api(&self) -> &dyn Api {
        &*self.dashboards.api
    }

    /// Returns a reader of the log in Ray, or `None` if the head is gone.
    pub(super) fn driver_log(&self, sources: &LogSources) -> Option<DriverLog<'_>> {
        let dashboard = sources.dashboard.clone()?;
        let log = DriverLog::new(&self.dashboards, dashboard, sources.subject.clone());
        Some(log.with_pods(sources.pods.clone()))
    }

    /// Saves a tail, with the URL of the store in which a reader may find all of the log.
    pub(super) async fn write_tail(&self, id: &LogId, mut tail: Tail) -> Result<(), ApiError> {
        tail.store = self.store.as_ref().map(|store| store.url().to_owned());
        tail.save(self.api(), id).await
    }
}
