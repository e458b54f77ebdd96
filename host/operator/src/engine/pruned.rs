//! Making up for the fields of a status that the installed CRD does not have.
//!
//! The API server prunes such fields without an error. A controller would find them missing at each reconcile, and
//! write them again for ever. So the controller is shown the status that it wrote, for as long as the stored status is
//! the pruned form of it. A restart forgets this, which costs one more write.

use std::sync::Arc;

use rayprism_api::Json;
use rayprism_api::object::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::kube::cache::Item;

/// A status as it was written, and as the API server stored it.
pub(super) struct PrunedStatus {
    written: Json,
    stored: Json,
}

impl PrunedStatus {
    /// Compares a status with the API server's answer to writing it. Returns `None` if they are the same, or if the
    /// answer is not a workload.
    pub fn between(written: &impl Serialize, answer: &Item) -> Option<Self> {
        let written = Json::of(written);
        let stored = match answer {
            Item::Job(job) => Json::of(&job.status),
            Item::Cluster(cluster) => Json::of(&cluster.status),
            Item::Service(service) => Json::of(&service.status),
            Item::CronJob(cron_job) => Json::of(&cron_job.status),
            Item::Pool(pool) => Json::of(&pool.status),
            Item::Pod(_) | Item::Other(_) => return None,
        };
        if written.text() == stored.text() {
            return None;
        }
        Some(Self { written, stored })
    }

    /// Gives `resource` the status that was written, unless somebody has changed the stored one since.
    pub fn restore(&self, resource: &mut Item) {
        match resource {
            Item::Job(job) => self.restore_status(job),
            Item::Cluster(cluster) => self.restore_status(cluster),
            Item::Service(service) => self.restore_status(service),
            Item::CronJob(cron_job) => self.restore_status(cron_job),
            Item::Pool(pool) => self.restore_status(pool),
            Item::Pod(_) | Item::Other(_) => {}
        }
    }

    fn restore_status<Status>(&self, resource: &mut Arc<Resource<Status>>)
    where
        Status: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        let is_unchanged = Json::of(&resource.status).text() == self.stored.text();
        if is_unchanged && let Ok(written) = serde_json::from_str(self.written.text()) {
            Arc::make_mut(resource).status = written;
        }
    }
}
