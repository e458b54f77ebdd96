//! What the watches have shown of saved logs and of quotas on ConfigMaps.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceQuotaStatus;
use rayprism_api::quantity::Amount;
use rayprism_api::{Kind, Meta, Object};

use crate::kube::{Result, Scope, WatchEvent};
use crate::logs::tail::SIZE;

pub(super) const RESOURCE_QUOTA: Kind = Kind::known("v1", "ResourceQuota");
/// A quota may use either name.
const QUOTA_NAMES: [&str; 2] = ["configmaps", "count/configmaps"];
/// About what etcd stores of a ConfigMap besides its data. Counting it bounds the number of empty logs too.
const METADATA_BYTES: u64 = 2 << 10;
/// No ConfigMap holds more, whatever its label says.
const LARGEST_DATA_BYTES: u64 = 1 << 20;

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
    /// `None` for any other ConfigMap, which includes the logs of the releases that had no budget.
    pub fn of(config_map: &Meta) -> Option<Self> {
        let size: u64 = config_map.label(SIZE)?.parse().ok()?;
        let job = config_map
            .controller()
            .filter(|owner| owner.kind == Kind::RAY_JOB.kind)?;
        if config_map.is_deleting() {
            return None;
        }
        Some(Self {
            namespace: config_map.namespace.clone(),
            name: config_map.name.clone(),
            uid: config_map.uid.clone(),
            job: job.name.clone(),
            job_uid: job.uid.clone(),
            created: config_map.creation_timestamp.as_ref()?.0,
            bytes: size.min(LARGEST_DATA_BYTES) + METADATA_BYTES,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Log(SavedLog),
    Quota { namespace: String, hard: u64, used: u64 },
}

impl Entry {
    fn of(object: &Object) -> Option<Self> {
        if object.kind == Kind::CONFIG_MAP {
            return SavedLog::of(&object.metadata).map(Self::Log);
        }
        let status: ResourceQuotaStatus = object.field("status");
        let count = |quantities: &Option<BTreeMap<String, _>>| {
            let named = QUOTA_NAMES.iter().filter_map(|name| quantities.as_ref()?.get(*name));
            named
                .filter_map(|quantity| u64::try_from(Amount::of(quantity).ceil()).ok())
                .min()
        };
        let namespace = object.metadata.namespace.clone();
        Some(Self::Quota {
            namespace,
            hard: count(&status.hard)?,
            used: count(&status.used).unwrap_or(0),
        })
    }
}

/// By UID.
type Entries = BTreeMap<String, Entry>;

struct Watch {
    kind: Kind,
    entries: Entries,
    /// A list that is under way. It counts only once it is whole, since a part may lack the oldest logs.
    listing: Option<Entries>,
    is_failing: bool,
}

pub(super) struct Ledger {
    watches: Vec<Watch>,
}

impl Ledger {
    pub fn new(scopes: &[Scope]) -> Self {
        let watch = |scope: &Scope| Watch {
            kind: scope.kind.clone(),
            entries: Entries::new(),
            listing: None,
            is_failing: false,
        };
        Self {
            watches: scopes.iter().map(watch).collect(),
        }
    }

    /// Takes in an event of the scope with that index. Returns whether some log may have to go because of it.
    pub fn ingest(&mut self, index: usize, event: Result<WatchEvent>) -> bool {
        let watch = &mut self.watches[index];
        match event {
            Err(error) => {
                if !std::mem::replace(&mut watch.is_failing, true) {
                    tracing::warn!(kind = %watch.kind, %error, "cannot watch for the logs' budget; will keep trying");
                }
                false
            }
            Ok(WatchEvent::ListStart) => {
                watch.listing = Some(Entries::new());
                false
            }
            Ok(WatchEvent::ListEnd) => {
                watch.entries = watch.listing.take().unwrap_or_default();
                watch.is_failing = false;
                true
            }
            Ok(WatchEvent::Deleted(object)) => {
                watch.entries.remove(&object.metadata.uid);
                false
            }
            Ok(WatchEvent::Present(object)) => {
                let entries = watch.listing.as_mut().unwrap_or(&mut watch.entries);
                let Some(entry) = Entry::of(&object) else {
                    entries.remove(&object.metadata.uid);
                    return false;
                };
                // A quota's status changes with every Pod, which is no news here.
                let is_news = entries.insert(object.metadata.uid, entry.clone()) != Some(entry);
                is_news && watch.listing.is_none()
            }
        }
    }

    /// Notes a deletion before the watch shows it.
    pub fn forget(&mut self, log: &SavedLog) {
        for watch in &mut self.watches {
            watch.entries.remove(&log.uid);
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.watches.iter().flat_map(|watch| watch.entries.values())
    }

    pub fn logs(&self) -> impl Iterator<Item = &SavedLog> {
        self.entries().filter_map(|entry| match entry {
            Entry::Log(log) => Some(log),
            Entry::Quota { .. } => None,
        })
    }

    /// The namespaces that have fewer free places for ConfigMaps than they have logs, each with its lowest such quota.
    pub fn tight_quotas(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for log in self.logs() {
            *counts.entry(&log.namespace).or_default() += 1;
        }
        let mut tight = BTreeMap::new();
        for entry in self.entries() {
            if let Entry::Quota { namespace, hard, used } = entry
                && counts
                    .get(namespace.as_str())
                    .is_some_and(|logs| hard.saturating_sub(*used) < *logs)
            {
                let lowest = tight.entry(namespace.clone()).or_insert(*hard);
                *lowest = (*hard).min(*lowest);
            }
        }
        tight
    }
}
