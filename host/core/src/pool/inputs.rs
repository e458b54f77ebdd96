//! The Secrets and ConfigMaps that a pool's Pods read as they start: the inputs of its clusters.
//!
//! A cluster is created with the version of each input, which was read before any of its Pods existed. While the API
//! server still has those versions, the Pods hold what new ones would. Only versions are kept, and never data.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rayprism_api::{Json, Kind, Meta, ObjectRef, StringMap, keys};
use serde_json::{Value, json};

use crate::actions::Actions;
use crate::template::{Blueprint, Node};
use crate::time::seconds_after;

/// The fields of a Pod's spec that name a Secret, at any depth: in variables, in volumes and in projected sources.
const SECRET_FIELDS: [&str; 5] = [
    "secretKeyRef",
    "secretRef",
    "secret",
    "nodePublishSecretRef",
    "azureFile",
];
const CONFIG_MAP_FIELDS: [&str; 3] = ["configMapKeyRef", "configMapRef", "configMap"];
/// How often an idle pool reads its inputs. A job checks the versions itself, so this only limits how long the pool
/// keeps clusters that no job would take.
const POLL_SECONDS: u32 = 30;
/// A pool that is reconciled for another cause reads its inputs too, but no more often than this.
const FRESH_SECONDS: u32 = 2;

/// The resource version of each input. It is empty for one that does not exist.
pub type Versions = BTreeMap<ObjectRef, String>;

/// What the API server has said of one input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// This is empty if the input does not exist.
    pub version: String,
    /// When it was last written, if its metadata tells.
    pub written_at: Option<Timestamp>,
}

/// What a pool knows of its inputs. A decision says which are wanted, and the operator reads them before the next.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub wanted: BTreeSet<ObjectRef>,
    pub readings: BTreeMap<ObjectRef, Reading>,
    /// Why the last round of readings was cut short.
    pub failure: Option<String>,
    /// When that round ended.
    pub read_at: Option<Timestamp>,
    /// This is set where there is no API server to ask, as in `rayprism render`. Clusters then record no versions.
    pub(super) is_offline: bool,
}

/// How the Pods of one cluster compare with the readings.
pub(super) enum Freshness<'a> {
    /// No input is known to have changed.
    Current,
    /// This input has changed since the Pods read it.
    Changed(&'a ObjectRef),
    /// No input is known to have changed, but the cluster lacks the version of at least one. These are all the present
    /// versions, for it to record.
    Unrecorded(Versions),
}

impl Inputs {
    /// Returns whether the operator should read the inputs before the next decision.
    pub fn are_due(&self, now: Timestamp) -> bool {
        let are_fresh = self
            .read_at
            .is_some_and(|time| now < seconds_after(time, FRESH_SECONDS));
        !self.wanted.is_empty() && !are_fresh
    }

    pub(super) fn are_unread(&self) -> bool {
        !self.wanted.is_empty() && self.read_at.is_none()
    }

    /// Sets which inputs the operator reads, and asks for a reconcile when the next reading is due.
    ///
    /// If `wanted` differs from the last set, all readings are forgotten, and the next is due at once.
    pub(super) fn keep_reading(&mut self, wanted: &BTreeSet<ObjectRef>, actions: &mut Actions, now: Timestamp) {
        if self.is_offline {
            return;
        }
        if self.wanted != *wanted {
            *self = Self {
                wanted: wanted.clone(),
                ..Self::default()
            };
        }
        if self.wanted.is_empty() {
            return;
        }
        let next_reading = match self.read_at {
            Some(time) => seconds_after(time, POLL_SECONDS),
            None => now,
        };
        actions.wake_by(next_reading);
    }

    /// Returns the version of each input, or `None` until all have been read.
    pub(super) fn versions(&self) -> Option<Versions> {
        let mut versions = Versions::new();
        for input in &self.wanted {
            let reading = self.readings.get(input)?;
            versions.insert(input.clone(), reading.version.clone());
        }
        Some(versions)
    }

    /// Compares the versions that the cluster records with the readings so far. An input with no reading is skipped.
    pub(super) fn freshness(&self, cluster: &Meta) -> Freshness<'_> {
        let recorded = recorded_versions(cluster);
        for (input, reading) in &self.readings {
            let has_changed = match recorded.get(input) {
                Some(version) => *version != reading.version,
                // An earlier release made the cluster, so only the times can tell.
                None => reading.may_be_newer_than(cluster),
            };
            if has_changed {
                return Freshness::Changed(input);
            }
        }
        match self.versions() {
            Some(versions) if versions.keys().any(|input| !recorded.contains_key(input)) => {
                Freshness::Unrecorded(versions)
            }
            _ => Freshness::Current,
        }
    }
}

impl Reading {
    /// Returns whether the input exists, and is not known to have been written before the cluster was created.
    fn may_be_newer_than(&self, cluster: &Meta) -> bool {
        if self.version.is_empty() {
            return false;
        }
        match (self.written_at, &cluster.creation_timestamp) {
            (Some(written), Some(created)) => written > created.0,
            _ => true,
        }
    }
}

/// Returns the inputs of a cluster's Pods, including those that the operator's settings add.
pub(super) fn of(cluster: Blueprint) -> BTreeSet<ObjectRef> {
    let namespace = &cluster.metadata.namespace;
    let workers = cluster.spec.worker_group_specs.iter().map(Node::from);
    let mut found = BTreeSet::new();
    for node in workers.chain([cluster.head_node()]) {
        let pod_spec = json!(cluster.pod_template(&node).spec);
        found.extend(inputs_named_in(&pod_spec, namespace));
    }
    // A generated token is made together with its cluster.
    if cluster.given_token_secret().is_none() {
        found.remove(&Kind::SECRET.named(namespace, &cluster.token_secret()));
    }
    found
}

/// Returns the Secrets and ConfigMaps that any part of a spec names.
pub(crate) fn inputs_named_in(spec: &Value, namespace: &str) -> BTreeSet<ObjectRef> {
    let mut found = BTreeSet::new();
    collect(spec, namespace, &mut found);
    found
}

/// Adds to `found` every input that is named anywhere within `value`.
fn collect(value: &Value, namespace: &str, found: &mut BTreeSet<ObjectRef>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect(item, namespace, found);
            }
        }
        Value::Object(fields) => {
            for (field, inner) in fields {
                if let Some(input) = input_named_by(field, inner, namespace) {
                    found.insert(input);
                } else {
                    collect(inner, namespace, found);
                }
            }
        }
        _ => {}
    }
}

/// Returns the input that a field with this value refers to, if it is such a reference.
fn input_named_by(field: &str, value: &Value, namespace: &str) -> Option<ObjectRef> {
    let kind = if SECRET_FIELDS.contains(&field) {
        Kind::SECRET
    } else if CONFIG_MAP_FIELDS.contains(&field) {
        Kind::CONFIG_MAP
    } else {
        return None;
    };
    let name = value["name"].as_str().or(value["secretName"].as_str())?;
    if name.is_empty() {
        return None;
    }
    Some(kind.named(namespace, name))
}

/// Returns the value of the annotation in which a cluster records these versions. Its keys read as `Secret/name`.
pub(super) fn annotation(versions: &Versions) -> String {
    let mut entries = StringMap::new();
    for (input, version) in versions {
        entries.insert(format!("{}/{}", input.kind.kind, input.name), version.clone());
    }
    Json::of(&entries).text().to_owned()
}

/// Reads what [`annotation`] has written, and skips whatever it cannot have written.
fn recorded_versions(cluster: &Meta) -> Versions {
    let text = cluster.annotation(keys::POOL_INPUTS).unwrap_or("{}");
    let entries: StringMap = serde_json::from_str(text).unwrap_or_default();
    let mut versions = Versions::new();
    for (key, version) in entries {
        let input = match key.split_once('/') {
            Some(("Secret", name)) => Kind::SECRET.named(&cluster.namespace, name),
            Some(("ConfigMap", name)) => Kind::CONFIG_MAP.named(&cluster.namespace, name),
            _ => continue,
        };
        versions.insert(input, version);
    }
    versions
}

/// Returns the version that the cluster records of each of its inputs, or `None` if it lacks any. A job confirms these
/// with the API server before it takes the cluster.
pub(crate) fn versions_to_confirm(cluster: Blueprint) -> Option<Versions> {
    let mut recorded = recorded_versions(cluster.metadata);
    of(cluster).iter().map(|input| recorded.remove_entry(input)).collect()
}

#[cfg(test)]
mod tests {
    use rayprism_api::RayClusterSpec;

    use super::*;
    use crate::config::Config;

    #[test]
    fn every_way_to_read_a_secret_or_a_config_map_counts() {
        let from_secret = |name: &str| json!({"secretKeyRef": {"name": name, "key": "k"}});
        let ray = json!({
            "name": "ray",
            "env": [
                {"name": "A", "valueFrom": from_secret("env")},
                {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "k", "optional": true}}},
            ],
            "envFrom": [{"secretRef": {"name": "env-from"}}, {"configMapRef": {"name": "env-from"}}],
        });
        let sources = json!([{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]);
        let volumes = json!([
            {"name": "a", "secret": {"secretName": "volume"}},
            {"name": "b", "configMap": {"name": "volume"}},
            {"name": "c", "projected": {"sources": sources}},
            {"name": "d", "csi": {"driver": "d", "nodePublishSecretRef": {"name": "csi"}}},
        ]);
        let init = json!([{"name": "init", "envFrom": [{"secretRef": {"name": "init"}}]}]);
        let worker = json!({"spec": {"containers": [{"name": "ray"}], "initContainers": init}});
        let spec = json!({
            "headGroupSpec": {"template": {"spec": {"containers": [ray], "volumes": volumes}}},
            "workerGroupSpecs": [{"groupName": "w", "template": worker}],
            "authOptions": {"mode": "token"},
            "enableInTreeAutoscaling": true,
            "autoscalerOptions": {"envFrom": [{"configMapRef": {"name": "autoscaler"}}]},
            "gcsFaultToleranceOptions": {"redisAddress": "r", "redisPassword": {"valueFrom": from_secret("redis")}},
        });
        let spec: RayClusterSpec = serde_json::from_value(spec).unwrap();
        let default_env = serde_json::from_value(json!([{"name": "C", "valueFrom": from_secret("default")}])).unwrap();
        let config = Config {
            default_env,
            ..Config::default()
        };
        let metadata = Meta {
            name: "cluster".to_owned(),
            ..Meta::default()
        };

        let found = of(Blueprint {
            config: &config,
            metadata: &metadata,
            spec: &spec,
        });
        let names = |kind: Kind| -> Vec<&str> {
            let of_kind = found.iter().filter(|input| input.kind == kind);
            of_kind.map(|input| input.name.as_str()).collect()
        };
        assert_eq!(
            names(Kind::SECRET),
            [
                "csi",
                "default",
                "env",
                "env-from",
                "init",
                "projected",
                "redis",
                "volume"
            ]
        );
        assert_eq!(
            names(Kind::CONFIG_MAP),
            ["autoscaler", "env", "env-from", "projected", "volume"]
        );
    }
}
