//! Everything that a cluster has besides its Pods.

use rayprism_api::{Kind, Pod};
use serde_json::json;

use super::blueprint::Blueprint;
use super::service_update::with_hash;
use crate::Draft;
use crate::gang::Gang;
use crate::names::short_name;

impl Blueprint<'_> {
    /// In the order in which to create them.
    pub fn support(&self, head: Option<&Pod>, new_token: &dyn Fn() -> String) -> Vec<Draft> {
        let others = [
            self.ingress_or_route(),
            self.generated_secret(new_token),
            self.network_policy(),
            self.pod_group(),
        ];
        let services = [
            Some(self.head_service(head)),
            self.private_service(head),
            self.worker_service(),
            self.serve_service().unwrap_or(None),
        ];
        let services = services.into_iter().flatten().map(with_hash);
        self.autoscaler_access()
            .into_iter()
            .chain(others.into_iter().flatten())
            .chain(services)
            .collect()
    }

    /// The account, role and binding with which the autoscaler edits its own cluster.
    fn autoscaler_access(&self) -> Vec<Draft> {
        if !self.spec.is_autoscaling() {
            return Vec::new();
        }
        let (name, metadata) = (short_name(self.name()), json!({"labels": self.labels()}));
        let role = json!({"metadata": metadata, "rules": [
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
            {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
            {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
        ]});
        let binding = json!({
            "metadata": metadata,
            "subjects": [{"kind": "ServiceAccount", "name": self.service_account(), "namespace": self.metadata.namespace}],
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        });
        let account = self
            .given_service_account()
            .is_none()
            .then(|| (Kind::SERVICE_ACCOUNT, json!({"metadata": metadata})));
        let objects = account
            .into_iter()
            .chain([(Kind::ROLE, role), (Kind::ROLE_BINDING, binding)]);
        objects.map(|(kind, body)| self.child(&kind, &name, body)).collect()
    }

    pub(super) fn gang(&self) -> Gang<'_> {
        Gang {
            parent: self.metadata,
            cluster: self.spec,
            later_pods: &[],
        }
    }

    /// A job's cluster has none: its job does.
    fn pod_group(&self) -> Option<Draft> {
        let scheduler = self.config.batch_scheduler.filter(|_| self.origin() != "RayJob")?;
        self.gang().pod_group(scheduler, &Kind::RAY_CLUSTER)
    }
}
