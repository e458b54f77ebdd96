//! A cluster's Services, and the addresses that they give its head.

use k8s_openapi::api::core::v1::Service;
use rayprism_api::text::non_empty;
use rayprism_api::{Kind, Pod, StringMap, Violation, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::decision::Draft;
use crate::names::{short_label, string_map};

/// The labels by which a Service selects the head.
const HEAD_SELECTOR_KEYS: [&str; 5] = [
    keys::CLUSTER,
    keys::NODE_TYPE,
    keys::IDENTIFIER,
    keys::APP_NAME,
    keys::CREATED_BY,
];

impl Blueprint<'_> {
    pub fn head_service_name(&self) -> String {
        match self.spec.head_service_name() {
            Some(chosen) => chosen.to_owned(),
            None => format!("{}-head-svc", self.name()),
        }
    }

    /// Returns the name of the Service through which workers, submitters and the operator reach the head.
    pub fn internal_service_name(&self) -> String {
        if self.has_private_ports() {
            format!("{}-priv-svc", self.name())
        } else {
            self.head_service_name()
        }
    }

    /// Returns the full name in DNS of the Service that `internal_service_name` names.
    pub fn head_host(&self) -> String {
        let service = self.internal_service_name();
        format!(
            "{service}.{}.svc.{}",
            self.metadata.namespace, self.config.cluster_domain
        )
    }

    /// Returns the dashboard's `host:port` inside Kubernetes.
    pub fn dashboard_address(&self) -> String {
        format!("{}:{}", self.head_host(), self.dashboard_service_port())
    }

    /// Whether the head Service is open to the outside, and its author has left out a port that Ray needs. Such a port
    /// runs any command for whoever reaches it, so it goes into a second Service, which is not open.
    pub fn has_private_ports(&self) -> bool {
        is_external(self.head_service_type()) && !self.undeclared_ports().is_empty()
    }

    pub fn head_service(&self, head: Option<&Pod>) -> Draft {
        let body = json!(self.head_service_body(head));
        self.child(&Kind::SERVICE, &self.head_service_name(), body)
    }

    /// Builds the head Service, on the base of `headGroupSpec.headService` if there is one. Without that, a Service of
    /// type ClusterIP is headless, unless the operator's settings say otherwise.
    pub fn head_service_body(&self, head: Option<&Pod>) -> Service {
        let custom = self.spec.head_group_spec.head_service.as_deref();
        let selector = self.head_selector(head);
        let mut service = custom.cloned().unwrap_or_default();
        service.status = None;
        service.metadata.labels.get_or_insert_default().extend(selector.clone());
        if !self.spec.head_service_annotations.is_empty() {
            let annotations = service.metadata.annotations.get_or_insert_default();
            annotations.extend(self.spec.head_service_annotations.clone());
        }

        let mut ports = self.declared_ports();
        if !self.has_private_ports() {
            ports.extend(self.undeclared_ports());
        }
        let spec = service.spec.get_or_insert_default();
        spec.selector = Some(selector);
        spec.ports = Some(ports);
        spec.type_ = self.head_service_type().map(String::from);

        let is_internal = matches!(spec.type_.as_deref(), None | Some("ClusterIP"));
        if is_internal && custom.is_none() && !self.config.head_service_cluster_ip {
            spec.cluster_ip = Some("None".to_owned());
            // Workers must find the head before it is ready.
            spec.publish_not_ready_addresses = Some(true);
        }
        service
    }

    /// Builds the second Service of a head that [has private ports](Self::has_private_ports).
    pub fn private_service(&self, head: Option<&Pod>) -> Option<Draft> {
        if !self.has_private_ports() {
            return None;
        }
        let mut ports = self.declared_ports();
        ports.extend(self.undeclared_ports());
        for port in &mut ports {
            port.node_port = None;
        }
        let body = json!({
            // Tools expect the head Service's labels to find exactly one Service, so this one has fewer.
            "metadata": {"labels": self.labels()},
            "spec": {"selector": self.head_selector(head), "ports": ports, "publishNotReadyAddresses": true},
        });
        Some(self.child(&Kind::SERVICE, &self.internal_service_name(), body))
    }

    /// Builds the Service that gives the hosts of a multi-host replica names to find each other by.
    pub fn worker_service(&self) -> Option<Draft> {
        let has_multi_host_group = self.spec.worker_group_specs.iter().any(|group| group.hosts() > 1);
        if !has_multi_host_group {
            return None;
        }
        let body = json!({
            "metadata": {"labels": {"ray.io/headless-worker-svc": self.name()}},
            "spec": {
                "type": "ClusterIP",
                "clusterIP": "None",
                "publishNotReadyAddresses": true,
                "selector": {keys::CLUSTER: self.name(), keys::NODE_TYPE: "worker"},
            },
        });
        Some(self.child(&Kind::SERVICE, &format!("{}-headless", self.name()), body))
    }

    /// Builds the Service for Serve's proxies, if the cluster's annotation asks for one. Returns a violation if it
    /// does, and the head has no port for Serve.
    pub fn serve_service(&self) -> Result<Option<Draft>, Violation> {
        if self.metadata.annotation(keys::SERVE_SERVICE) != Some("true") {
            return Ok(None);
        }
        let ports = self.serve_ports();
        if ports.is_empty() {
            let annotation = keys::SERVE_SERVICE;
            let message = format!("{annotation} needs a port named serve on the head's Ray container");
            return Err(Violation::new("", message));
        }
        let labels = string_map([
            (keys::ORIGIN_NAME, self.name()),
            (keys::ORIGIN_KIND, "RayCluster"),
            (keys::SERVE, &short_label(&format!("{}-serve", self.name()))),
        ]);
        let mut body = json!({
            "metadata": {"labels": labels},
            "spec": {"selector": {keys::CLUSTER: self.name()}, "ports": ports},
        });
        let service_type = &self.spec.head_group_spec.service_type;
        if !service_type.is_empty() {
            body["spec"]["type"] = json!(service_type);
        }
        let name = format!("{}-serve-svc", self.name());
        Ok(Some(self.child(&Kind::SERVICE, &name, body)))
    }

    /// Returns the head Service's type, if the spec chooses one.
    fn head_service_type(&self) -> Option<&str> {
        let of_custom_service = self.custom_service().and_then(|service| service.type_.as_deref());
        non_empty(of_custom_service.or(Some(&self.spec.head_group_spec.service_type)))
    }

    /// Returns the labels that select the head. A template may override some of them, and an edit to it changes only
    /// the next head, so they are read from the Pod if there is one.
    fn head_selector(&self, head: Option<&Pod>) -> StringMap {
        let mut labels = match head {
            Some(head) => head.metadata.labels.to_map(),
            None => self.pod_labels(&self.head_node()),
        };
        labels.retain(|key, _| HEAD_SELECTOR_KEYS.contains(&key.as_str()));
        labels
    }
}

/// Whether a Service of this type can be reached from outside Kubernetes.
pub(super) fn is_external(service_type: Option<&str>) -> bool {
    matches!(service_type, Some("NodePort" | "LoadBalancer"))
}
