//! The Ingress, or on OpenShift the Route, that publishes a cluster's dashboard.

use rayprism_api::text::non_empty;
use rayprism_api::{Kind, StringMap, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::decision::Draft;
use crate::names::{short_label, short_name};

const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
/// OpenShift makes a host name of a Route's name and its namespace, so together they may be no longer than this.
const MAX_ROUTE_AND_NAMESPACE: usize = 51;

impl Blueprint<'_> {
    pub fn ingress_or_route(&self) -> Option<Draft> {
        if self.spec.head_group_spec.enable_ingress != Some(true) {
            None
        } else if self.config.use_routes {
            Some(self.route())
        } else {
            Some(self.ingress())
        }
    }

    /// Builds the Ingress from `ingressOptions`. It gets the cluster's annotations, except that the one for the ingress
    /// class becomes `ingressClassName`.
    fn ingress(&self) -> Draft {
        let options = self.spec.head_group_spec.ingress_options.clone().unwrap_or_default();
        let service = json!({"name": self.internal_service_name(), "port": {"number": self.dashboard_service_port()}});
        let path = json!({
            "path": non_empty(options.path.as_deref()).unwrap_or("/"),
            "pathType": options.path_type.as_deref().unwrap_or("Prefix"),
            "backend": {"service": service},
        });
        let mut rule = json!({"http": {"paths": [path]}});
        if let Some(host) = non_empty(options.host.as_deref()) {
            rule["host"] = json!(host);
        }

        let mut spec = json!({"rules": [rule]});
        let mut annotations = self.ingress_annotations();
        if let Some(class) = annotations.remove(INGRESS_CLASS) {
            spec["ingressClassName"] = json!(class);
        }
        if !options.tls.is_empty() {
            spec["tls"] = json!(options.tls);
        }
        let name = short_name(&format!("{}-head-ingress", self.name()));
        let body = json!({"metadata": {"labels": self.ingress_labels(), "annotations": annotations}, "spec": spec});
        self.child(&Kind::INGRESS, &name, body)
    }

    fn route(&self) -> Draft {
        let room = MAX_ROUTE_AND_NAMESPACE.saturating_sub(self.metadata.namespace.len());
        let mut name = format!("{}-head-route", self.name());
        name.truncate(room.max(1));
        let body = json!({
            "metadata": {"labels": self.ingress_labels(), "annotations": self.ingress_annotations()},
            "spec": {
                "to": {"kind": "Service", "name": self.internal_service_name(), "weight": 100},
                // To OpenShift a number here is the Pod's port, and not the Service's.
                "port": {"targetPort": self.dashboard_port()},
                "wildcardPolicy": "None",
            },
        });
        self.child(&Kind::ROUTE, &short_name(name.trim_end_matches('-')), body)
    }

    fn ingress_labels(&self) -> StringMap {
        let identifier = short_label(&format!("{}-head", self.name()));
        let mut labels = self.labels();
        labels.insert(keys::IDENTIFIER.to_owned(), identifier);
        labels
    }

    /// Returns the cluster's annotations without its Serve config, an application's error and its records, which may
    /// hold secrets.
    fn ingress_annotations(&self) -> StringMap {
        let mut annotations = self.metadata.annotations.to_map();
        annotations.remove(keys::SERVE_CONFIG);
        annotations.remove(keys::TAKEN_BACK);
        annotations.retain(|key, _| !keys::RECORDS.contains(&key.as_str()));
        annotations
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::{Json, Meta};

    use super::*;
    use crate::config::Config;
    use crate::testing::template;

    #[test]
    fn an_ingress_names_the_services_port_and_a_route_the_pods() {
        let service = json!({"spec": {"ports": [{"name": "dashboard", "port": 80, "targetPort": 8265}]}});
        let spec = json!({"headGroupSpec": {"template": template(), "headService": service}});
        let blueprint = Blueprint {
            config: &Config::default(),
            metadata: &Meta::default(),
            spec: &Json::of(&spec).parse("spec").unwrap(),
        };
        let path = &blueprint.ingress().body["spec"]["rules"][0]["http"]["paths"][0];
        assert_eq!(path["backend"]["service"]["port"]["number"], 80);
        assert_eq!(blueprint.route().body["spec"]["port"]["targetPort"], 8265);
    }
}
