//! Everything that a cluster has besides its Pods.

use rayprism_api::keys;
use rayprism_api::object::{Kind, Object};
use serde_json::{Map, Value, json};

use super::blueprint::TOKEN_KEY;
use super::{Blueprint, Pass};
use crate::effect::{Draft, Effect};
use crate::gang::{self, Gang};
use crate::names::short_name;

impl Pass<'_> {
    /// Whether Pods may be created: nothing that they need is missing.
    pub(super) fn ensure_support(&mut self, new_token: &dyn Fn() -> String) -> bool {
        let blueprint = self.blueprint;
        let serve_service = blueprint.serve_service().unwrap_or_else(|cause| {
            self.fail(None, "FailedToCreateService", cause);
            None
        });
        let services = [Some(blueprint.head_service()), blueprint.worker_service(), serve_service];
        let others = [blueprint.dashboard_entrance(), blueprint.generated_secret(new_token), blueprint.pod_group()];
        for draft in blueprint.autoscaler_access().into_iter().chain(others.into_iter().chain(services).flatten()) {
            match self.world.find_owned(&draft.target, &self.cluster.metadata) {
                Some(live) => self.keep_current(&live, &draft),
                None => self.create(draft),
            }
        }
        self.failure.is_none()
    }

    fn create(&mut self, draft: Draft) {
        let target = draft.target.clone();
        let noun = &target.kind.kind;
        match self.memory.refusals.attempt(Effect::Create(draft), &mut self.decision, self.now) {
            Ok(()) => self.decision.report(&format!("Created{noun}"), format!("Created {target}")),
            Err(refusal) => {
                // A user may provide these under the expected name. Another cluster's could vanish at any moment.
                let provided = [Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::ROLE, Kind::ROLE_BINDING]
                    .contains(&target.kind)
                    && refusal.held_by.as_ref().is_some_and(|holder| holder != "RayCluster");
                let warning = format!("FailedToCreate{noun}");
                if [Kind::INGRESS, Kind::ROUTE].contains(&target.kind) {
                    self.warn(&warning, refusal.message);
                } else if !provided {
                    self.fail(None, &warning, refusal.message);
                }
            }
        }
    }

    /// Only the Ingress and Volcano's PodGroup follow the spec. The rest stay as they were made.
    fn keep_current(&mut self, live: &Object, draft: &Draft) {
        let update = match &live.kind {
            kind if *kind == Kind::INGRESS => ingress_update(live, &draft.body),
            kind if *kind == Kind::VOLCANO_GROUP => gang::resize(live, &draft.body["spec"]),
            _ => None,
        };
        let noun = &live.kind.kind;
        match update.map(|update| self.memory.refusals.attempt(update, &mut self.decision, self.now)) {
            Some(Ok(())) => self.decision.report(&format!("Updated{noun}"), format!("Updated {}", draft.target)),
            Some(Err(refusal)) => self.warn(&format!("FailedToUpdate{noun}"), refusal.message),
            None => {}
        }
    }
}

/// Labels, annotations and a class that others have added stay, or we would fight the ingress controller over them.
fn ingress_update(live: &Object, desired: &Value) -> Option<Effect> {
    let current = json!(live);
    let covers = |field: &str| {
        let wanted = desired["metadata"][field].as_object().into_iter().flatten();
        wanted.into_iter().all(|(key, value)| current["metadata"][field][key] == *value)
    };
    let fields =
        ["rules", "tls"].into_iter().chain(desired["spec"].get("ingressClassName").map(|_| "ingressClassName"));
    let spec: Map<_, _> = fields.map(|field| (field.to_owned(), desired["spec"][field].clone())).collect();
    let is_current =
        covers("labels") && covers("annotations") && spec.iter().all(|(field, value)| current["spec"][field] == *value);
    let metadata = json!({"labels": desired["metadata"]["labels"], "annotations": desired["metadata"]["annotations"]});
    (!is_current).then(|| Effect::patch(&live.kind, &live.metadata, json!({"metadata": metadata, "spec": spec})))
}

impl Blueprint<'_> {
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
        let account =
            self.given_service_account().is_none().then(|| (Kind::SERVICE_ACCOUNT, json!({"metadata": metadata})));
        let objects = account.into_iter().chain([(Kind::ROLE, role), (Kind::ROLE_BINDING, binding)]);
        objects.map(|(kind, body)| self.child(&kind, &name, body)).collect()
    }

    fn generated_secret(&self, new_token: &dyn Fn() -> String) -> Option<Draft> {
        let needed = self.spec.uses_token_auth() && !self.uses_k8s_tokens() && self.given_token_secret().is_none();
        needed.then(|| {
            let body =
                json!({"metadata": {"labels": {keys::CLUSTER: self.name()}}, "stringData": {TOKEN_KEY: new_token()}});
            self.child(&Kind::SECRET, &self.token_secret(), body)
        })
    }

    pub(super) fn gang(&self) -> Gang<'_> {
        Gang { parent: self.metadata, cluster: self.spec, later_pods: &[] }
    }

    /// A job's cluster has none: its job does.
    fn pod_group(&self) -> Option<Draft> {
        let scheduler = self.config.batch_scheduler.filter(|_| self.origin() != "RayJob")?;
        self.gang().pod_group(scheduler, &Kind::RAY_CLUSTER)
    }
}
