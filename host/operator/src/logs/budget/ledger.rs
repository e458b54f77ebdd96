//! What the watches have shown of saved logs and of quotas on ConfigMaps.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceQuotaStatus;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::quantity::Amount;
use rayprism_api::{Kind, Meta, Object};

use crate::kube::{Result, Scope, WatchEvent};
use crate::logs::tail::SIZE_LABEL;

pub(super) const RESOURCE_QUOTA: Kind = Kind::known("v1", "ResourceQuota");
/// A quota may use either name for the number of ConfigMaps.
const QUOTA_NAMES: [&str; 2] = ["configmaps", "count/configmaps"];
/// This is about what etcd stores of a ConfigMap besides its data. Counting it bounds the number of empty logs too.
const METADATA_BYTES: u64 = 2 << 10;
/// No ConfigMap holds more, whatever its label says.
const MAX_DATA_BYTES: u64 = 1 << 20;

/// A ConfigMap that counts against the budget.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct SavedLog {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub job: String,
    pub job_uid: String,
    pub created: Timestamp,
    pub bytes: u64,
}

impl SavedLog {
    /// Returns `None` for any other ConfigMap, which includes the logs of the releases that had no budget.
    pub fn from_metadata(config_map: &Meta) -> Option<Self> {
        let data_bytes: u64 = config_map.label(SIZE_LABEL)?.parse().ok()?;
        let owner = config_map.controller()?;
        if owner.kind != Kind::RAY_JOB.kind || config_map.is_deleting() {
            return None;
        }
        Some(Self {
            namespace: config_map.namespace.clone(),
            name: config_map.name.clone(),
            uid: config_map.uid.clone(),
            job: owner.name.clone(),
            job_uid: owner.uid.clone(),
            created: config_map.creation_timestamp.as_ref()?.0,
            bytes: data_bytes.min(MAX_DATA_BYTES) + METADATA_BYTES,
        })
    }
}

/// What a ResourceQuota says about the number of ConfigMaps.
#[derive(Clone, Debug, PartialEq)]
struct Quota {
    namespace: String,
    hard: u64,
    used: u64,
}

impl Quota {
    /// Returns `None` for a quota that does not limit ConfigMaps.
    fn from_object(quota: &Object) -> Option<Self> {
        let status: ResourceQuotaStatus = quota.field("status");
        Some(Self {
            namespace: quota.metadata.namespace.clone(),
            hard: config_map_count(&status.hard?)?,
            used: config_map_count(&status.used.unwrap_or_default()).unwrap_or(0),
        })
    }

    fn free(&self) -> u64 {
        self.hard.saturating_sub(self.used)
    }
}

fn config_map_count(quantities: &BTreeMap<String, Quantity>) -> Option<u64> {
    QUOTA_NAMES
        .iter()
        .filter_map(|name| quantities.get(*name))
        .filter_map(|quantity| u64::try_from(Amount::of(quantity).ceil()).ok())
        .min()
}

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Log(SavedLog),
    Quota(Quota),
}

impl Entry {
    fn from_object(object: &Object) -> Option<Self> {
        if object.kind == Kind::CONFIG_MAP {
            SavedLog::from_metadata(&object.metadata).map(Self::Log)
        } else {
            Quota::from_object(object).map(Self::Quota)
        }
    }
}

/// The key is the object's UID.
type Entries = BTreeMap<String, Entry>;

/// What one watch has shown.
struct Watch {
    kind: Kind,
    entries: Entries,
    /// A list that is under way. It counts only once it is whole, since a part may lack the oldest logs.
    listing: Option<Entries>,
    /// Whether an error has been logged since the last list.
    is_failing: bool,
}

impl Watch {
    fn new(scope: &Scope) -> Self {
        Self {
            kind: scope.kind.clone(),
            entries: Entries::new(),
            listing: None,
            is_failing: false,
        }
    }

    /// Takes in an object that exists, or drops its entry if it is no longer a log or a quota on ConfigMaps. Returns
    /// whether an entry was added or changed, but always false during a list, which counts only at its end.
    fn store(&mut self, object: Object) -> bool {
        let is_listing = self.listing.is_some();
        let entries = self.listing.as_mut().unwrap_or(&mut self.entries);
        let Some(entry) = Entry::from_object(&object) else {
            entries.remove(&object.metadata.uid);
            return false;
        };
        // A quota's status changes with every Pod, which mostly leaves its entry as it was.
        let has_changed = entries.get(&object.metadata.uid) != Some(&entry);
        entries.insert(object.metadata.uid, entry);
        has_changed && !is_listing
    }
}

pub(super) struct Ledger {
    /// There is one for each scope, in the same order.
    watches: Vec<Watch>,
}

impl Ledger {
    pub fn new(scopes: &[Scope]) -> Self {
        Self {
            watches: scopes.iter().map(Watch::new).collect(),
        }
    }

    /// Takes in an event of the scope with that index. Returns whether some log may have to go because of it.
    pub fn ingest(&mut self, index: usize, event: Result<WatchEvent>) -> bool {
        let watch = &mut self.watches[index];
        match event {
            Ok(WatchEvent::ListStart) => {
                watch.listing = Some(Entries::new());
                false
            }
            Ok(WatchEvent::ListEnd) => {
                watch.entries = watch.listing.take().unwrap_or_default();
                watch.is_failing = false;
                true
            }
            Ok(WatchEvent::Present(object)) => watch.store(object),
            Ok(WatchEvent::Deleted(object)) => {
                watch.entries.remove(&object.metadata.uid);
                false
            }
            Err(error) => {
                if !watch.is_failing {
                    tracing::warn!(kind = %watch.kind, %error, "cannot watch for the logs' budget; will keep trying");
                }
                watch.is_failing = true;
                false
            }
        }
    }

    /// Notes a deletion before the watch shows it.
    pub fn forget(&mut self, log: &SavedLog) {
        for watch in &mut self.watches {
            watch.entries.remove(&log.uid);
        }
    }

    pub fn logs(&self) -> impl Iterator<Item = &SavedLog> {
        self.entries().filter_map(|entry| match entry {
            Entry::Log(log) => Some(log),
            Entry::Quota(_) => None,
        })
    }

    /// Returns the namespaces that have fewer free places for ConfigMaps than they have logs, each with the lowest
    /// such quota.
    pub fn tight_quotas(&self) -> BTreeMap<String, u64> {
        let mut log_counts = BTreeMap::<&str, u64>::new();
        for log in self.logs() {
            *log_counts.entry(&log.namespace).or_default() += 1;
        }
        let mut tight = BTreeMap::new();
        for quota in self.quotas() {
            let log_count = log_counts.get(quota.namespace.as_str()).copied().unwrap_or(0);
            if quota.free() < log_count {
                let lowest = tight.entry(quota.namespace.clone()).or_insert(quota.hard);
                *lowest = quota.hard.min(*lowest);
            }
        }
        tight
    }

    fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.entries().filter_map(|entry| match entry {
            Entry::Quota(quota) => Some(quota),
            Entry::Log(_) => None,
        })
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.watches.iter().flat_map(|watch| watch.entries.values())
    }
}
