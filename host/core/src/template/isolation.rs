//! The NetworkPolicy that protects a pool's idle cluster whose Ray may not check a token.

use rayprism_api::{Kind, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::auth::CHECKS_TOKENS;
use crate::decision::Draft;

/// The labels of the operator's Pods under our chart, and under KubeRay's.
const OPERATOR_LABELS: [(&str, &str); 2] = [
    (keys::APP_NAME, "rayprism"),
    ("app.kubernetes.io/component", "kuberay-operator"),
];

impl Blueprint<'_> {
    /// Whether the cluster is idle in a pool, and its Ray may answer anyone.
    pub fn needs_isolation(&self) -> bool {
        if self.pool().is_none() {
            return false;
        }
        let checks_token = self.uses_token_auth() && self.spec.is_at_least(CHECKS_TOKENS);
        !checks_token
    }

    /// Builds the policy, which admits only the cluster's own Pods and the operator.
    ///
    /// It selects Pods by the pool's label, so it stops applying when a job takes them, with no write to it.
    pub(super) fn network_policy(&self) -> Option<Draft> {
        if !self.needs_isolation() {
            return None;
        }
        let operator_namespace = self.config.operator_namespace.as_ref()?;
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
