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
/// A job checks the versions itself, so this only limits how long the pool keeps clusters that no job would take.
const POLL_SECONDS: u32 = 30;
/// A pool that is reconciled for another cause reads its inputs too, but no more often than this.
const FRESH_SECONDS: u32 = 2;

/// The resource version of each input. It is empty for one that does not exist.
pub type Versions = BTreeMap<ObjectRef, String>;

/// What the API server has said of one input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Empty if the input does not exist.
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
    /// Set where there is no API server to ask, as in `rayprism render`. Clusters then record no versions.
    pub(super) is_offline: bool,
}

/// How the Pods of one cluster compare with the readings.
pub(super) enum Freshness<'a> {
    /// No input is known to have changed.
    Current,
    Changed(&'a ObjectRef),
    /// The cluster records no versions, but it is younger than all of these.
    Unrecorded(Versions),
}

impl Inputs {
    /// Whether to read them before the next decision.
    pub fn are_due(&self, now: Timestamp) -> bool {
        !self.wanted.is_empty()
            && self
                .read_at
                .is_none_or(|time| now >= seconds_after(time, FRESH_SECONDS))
    }

    pub(super) fn are_unread(&self) -> bool {
        !self.wanted.is_empty() && self.read_at.is_none()
    }

    /// Asks for these to be read from now on.
    pub(super) fn follow(&mut self, wanted: &BTreeSet<ObjectRef>, actions: &mut Actions, now: Timestamp) {
        if self.is_offline {
            return;
        }
        if self.wanted != *wanted {
            *self = Self {
                wanted: wanted.clone(),
                ..Self::default()
            };
        }
        if !self.wanted.is_empty() {
            actions.wake_by(self.read_at.map_or(now, |time| seconds_after(time, POLL_SECONDS)));
        }
    }

    /// `None` until every input has been read.
    pub(super) fn versions(&self) -> Option<Versions> {
        self.wanted
            .iter()
            .map(|input| Some((input.clone(), self.readings.get(input)?.version.clone())))
            .collect()
    }

    pub(super) fn freshness(&self, cluster: &Meta) -> Freshness<'_> {
        let recorded = recorded(cluster);
        let created_at = cluster.creation_timestamp.as_ref().map(|time| time.0);
        let has_changed = |input: &ObjectRef, reading: &Reading| match recorded.get(input) {
            Some(version) => *version != reading.version,
            // An earlier release made the cluster, so only the times can tell.
            None => !reading.version.is_empty() && reading.written_at.is_none_or(|time| Some(time) > created_at),
        };
        if let Some((input, _)) = self
            .readings
            .iter()
            .find(|(input, reading)| has_changed(input, reading))
        {
            return Freshness::Changed(input);
        }
        match self.versions() {
            Some(versions) if versions.keys().any(|input| !recorded.contains_key(input)) => {
                Freshness::Unrecorded(versions)
            }
            _ => Freshness::Current,
        }
    }
}

/// The inputs of a cluster's Pods, including those that the operator's settings add.
pub(super) fn of(cluster: Blueprint) -> BTreeSet<ObjectRef> {
    let namespace = &cluster.metadata.namespace;
    let workers = cluster.spec.worker_group_specs.iter().map(Node::from);
    let mut found = BTreeSet::new();
    for node in workers.chain([cluster.head_node()]) {
        found.extend(inputs_named_in(&json!(cluster.pod_template(&node).spec), namespace));
    }
    // A generated token is made together with its cluster.
    if cluster.given_token_secret().is_none() {
        found.remove(&Kind::SECRET.named(namespace, &cluster.token_secret()));
    }
    found
}

/// The Secrets and ConfigMaps that any part of a spec names.
pub(crate) fn inputs_named_in(spec: &Value, namespace: &str) -> BTreeSet<ObjectRef> {
    let mut found = BTreeSet::new();
    collect(spec, namespace, &mut found);
    found
}

fn collect(value: &Value, namespace: &str, found: &mut BTreeSet<ObjectRef>) {
    for item in value.as_array().into_iter().flatten() {
        collect(item, namespace, found);
    }
    for (field, inner) in value.as_object().into_iter().flatten() {
        let name = inner["name"]
            .as_str()
            .or(inner["secretName"].as_str())
            .filter(|name| !name.is_empty());
        match name {
            Some(name) if SECRET_FIELDS.contains(&field.as_str()) => {
                found.insert(Kind::SECRET.named(namespace, name));
            }
            Some(name) if CONFIG_MAP_FIELDS.contains(&field.as_str()) => {
                found.insert(Kind::CONFIG_MAP.named(namespace, name));
            }
            _ => collect(inner, namespace, found),
        }
    }
}

/// The value of the annotation in which a cluster records these versions.
pub(super) fn annotation(versions: &Versions) -> String {
    let entry =
        |(input, version): (&ObjectRef, &String)| (format!("{}/{}", input.kind.kind, input.name), version.clone());
    Json::of(&versions.iter().map(entry).collect::<StringMap>())
        .text()
        .to_owned()
}

fn recorded(cluster: &Meta) -> Versions {
    let text = cluster.annotation(keys::POOL_INPUTS).unwrap_or("{}");
    let entries: StringMap = serde_json::from_str(text).unwrap_or_default();
    let parse = |(key, version): (String, String)| {
        let (kind, name) = key.split_once('/')?;
        let kind = [Kind::SECRET, Kind::CONFIG_MAP]
            .into_iter()
            .find(|known| known.kind == kind)?;
        Some((kind.named(&cluster.namespace, name), version))
    };
    entries.into_iter().filter_map(parse).collect()
}

/// The versions that a job must confirm before it takes the cluster. `None` if the cluster lacks the record of one.
pub(crate) fn versions_to_confirm(cluster: Blueprint) -> Option<Versions> {
    let mut recorded = recorded(cluster.metadata);
    of(cluster).iter().map(|input| recorded.remove_entry(input)).collect()
}

#[cfg(test)]
mod tests {
    use rayprism_api::RayClusterSpec;

    use super::*;
    use crate::Config;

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
        let names = |kind: Kind| Vec::from_iter(found.iter().filter(|it| it.kind == kind).map(|it| it.name.as_str()));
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
