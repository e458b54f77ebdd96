//! Everything that a cluster has besides its Pods.

use rayprism_api::{Kind, Pod};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::decision::Draft;
use crate::gang::Gang;
use crate::names::short_name;

impl Blueprint<'_> {
    /// Builds all of those objects, in the order in which to create them.
    pub fn support(&self, head: Option<&Pod>, new_token: &dyn Fn() -> String) -> Vec<Draft> {
        let mut drafts = self.autoscaler_access();
        drafts.extend(self.ingress_or_route());
        drafts.extend(self.generated_secret(new_token));
        drafts.extend(self.network_policy());
        drafts.extend(self.pod_group());
        drafts.extend(self.services(head));
        drafts
    }

    fn services(&self, head: Option<&Pod>) -> Vec<Draft> {
        let mut services = vec![self.head_service(head)];
        services.extend(self.private_service(head));
        services.extend(self.worker_service());
        if let Ok(Some(serve_service)) = self.serve_service() {
            services.push(serve_service);
        }
        services
    }

    /// Builds the account, the role and the binding with which the autoscaler edits its own cluster.
    fn autoscaler_access(&self) -> Vec<Draft> {
        if !self.spec.is_autoscaling() {
            return Vec::new();
        }
        let name = short_name(self.name());
        let metadata = json!({"labels": self.labels()});
        let role = json!({"metadata": metadata, "rules": [
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
            {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
            {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
        ]});
        let subject = json!({
            "kind": "ServiceAccount",
            "name": self.service_account(),
            "namespace": self.metadata.namespace,
        });
        let binding = json!({
            "metadata": metadata,
            "subjects": [subject],
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        });

        let mut drafts = Vec::new();
        if self.given_service_account().is_none() {
            drafts.push(self.child(&Kind::SERVICE_ACCOUNT, &name, json!({"metadata": metadata})));
        }
        drafts.push(self.child(&Kind::ROLE, &name, role));
        drafts.push(self.child(&Kind::ROLE_BINDING, &name, binding));
        drafts
    }

    pub(super) fn gang(&self) -> Gang<'_> {
        Gang {
            parent: self.metadata,
            cluster: self.spec,
            later_pods: &[],
        }
    }

    fn pod_group(&self) -> Option<Draft> {
        // A job's cluster joins the job's PodGroup.
        if self.origin() == "RayJob" {
            return None;
        }
        self.gang().pod_group(self.config.batch_scheduler?, &Kind::RAY_CLUSTER)
    }
}
