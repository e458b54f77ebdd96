//! The NetworkPolicy that keeps strangers out of a pool's idle cluster, where no token is sure to.

use rayprism_api::{Kind, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::Draft;
use crate::auth::CHECKS_TOKENS;

/// The labels of the operator's Pods under our chart, and under KubeRay's.
const OPERATOR_LABELS: [(&str, &str); 2] = [
    (keys::APP_NAME, "rayprism"),
    ("app.kubernetes.io/component", "kuberay-operator"),
];

impl Blueprint<'_> {
    /// Whether the cluster is idle in a pool, and its Ray may answer anyone.
    pub fn needs_isolation(&self) -> bool {
        self.pool().is_some() && !(self.uses_token_auth() && self.spec.is_at_least(CHECKS_TOKENS))
    }

    /// The policy selects Pods by the pool's label, so it stops applying when a job takes them, with no write to it.
    pub(super) fn network_policy(&self) -> Option<Draft> {
        let operator_namespace = self
            .config
            .operator_namespace
            .as_ref()
            .filter(|_| self.needs_isolation())?;
        let mut peers = vec![json!({"podSelector": {"matchLabels": {keys::CLUSTER: self.name()}}})];
        for (key, value) in OPERATOR_LABELS {
            peers.push(json!({
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
                "podSelector": {"matchLabels": {key: value}},
            }));
        }
        let body = json!({
            "metadata": {"labels": self.labels()},
            "spec": {
                "podSelector": {"matchLabels": {keys::CLUSTER: self.name(), keys::POOL: self.pool()}},
                "policyTypes": ["Ingress"],
                "ingress": [{"from": peers}],
            },
        });
        Some(self.child(&Kind::NETWORK_POLICY, &format!("{}-idle", self.name()), body))
    }
}
