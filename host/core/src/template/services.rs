//! How a cluster is reached: its Services, and the dashboard's Ingress or Route.

use k8s_openapi::api::core::v1::{Container, Service, ServicePort};
use rayprism_api::{Kind, Pod, StringMap, Violation, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use crate::Draft;
use crate::names::{short_label, short_name, string_map};

const DEFAULT_SERVE_PORT: u16 = 8000;
const DEFAULT_PORTS: [(&str, i32); 3] = [
    ("client", 10001),
    ("metrics", 8080),
    ("serve", DEFAULT_SERVE_PORT as i32),
];
const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";

impl Blueprint<'_> {
    /// The head container's declared ports, or else Ray's usual ones; by name.
    fn head_ports(&self) -> Vec<ServicePort> {
        let declared = self
            .spec
            .head_container()
            .into_iter()
            .flat_map(|head| head.ports.iter().flatten());
        let mut ports: std::collections::BTreeMap<_, _> = declared
            .map(|port| {
                let name = port.name.clone().filter(|name| !name.is_empty());
                (
                    name.unwrap_or_else(|| format!("{}-port", port.container_port)),
                    port.container_port,
                )
            })
            .collect();
        if ports.is_empty() {
            let usual = DEFAULT_PORTS.into_iter().chain(self.essential_ports());
            ports.extend(usual.map(|(name, number)| (name.to_owned(), number)));
        }
        if !ports.values().any(|number| *number == 8080) {
            ports.entry("metrics".to_owned()).or_insert(8080);
        }
        ports
            .into_iter()
            .map(|(name, number)| service_port(name, number))
            .collect()
    }

    /// The ports of the head Service that the submitter and the workers are sent to.
    pub(super) fn essential_ports(&self) -> [(&'static str, i32); 2] {
        [
            ("dashboard", self.dashboard_service_port()),
            ("gcs-server", self.gcs_port().parse().unwrap_or(6379)),
        ]
    }

    /// Those of them that neither the head nor a custom Service declares.
    pub fn undeclared_ports(&self) -> Vec<ServicePort> {
        let declared = self.declared_ports();
        let missing = self
            .essential_ports()
            .into_iter()
            .filter(|(_, number)| declared.iter().all(|it| it.port != *number));
        let is_free = |name: &str| declared.iter().all(|port| port.name.as_deref() != Some(name));
        let named = |(name, number)| {
            service_port(
                if is_free(name) {
                    name.into()
                } else {
                    format!("{number}-port")
                },
                number,
            )
        };
        missing.map(named).collect()
    }

    /// The head Service's type, if the spec chooses one.
    fn head_service_type(&self) -> Option<&str> {
        let head = &self.spec.head_group_spec;
        let custom = head
            .head_service
            .as_ref()
            .and_then(|service| service.spec.as_ref()?.type_.as_deref());
        Some(custom.unwrap_or(&head.service_type)).filter(|chosen| !chosen.is_empty())
    }

    /// Whether the head Service is open to the outside, and its author has left out a port that Ray needs. Such a port
    /// runs any command for whoever reaches it, so it goes into a second Service, which is not open.
    pub fn has_private_ports(&self) -> bool {
        is_external(self.head_service_type()) && !self.undeclared_ports().is_empty()
    }

    /// The Service through which workers, submitters and the operator reach the head.
    pub fn internal_service_name(&self) -> String {
        if self.has_private_ports() {
            format!("{}-priv-svc", self.name())
        } else {
            self.head_service_name()
        }
    }

    /// It lacks the head Service's labels, since tools expect these to find exactly one Service.
    pub fn private_service(&self, head: Option<&Pod>) -> Option<Draft> {
        if !self.has_private_ports() {
            return None;
        }
        let ports = self.declared_ports().into_iter().chain(self.undeclared_ports());
        let ports: Vec<_> = ports
            .map(|port| ServicePort {
                node_port: None,
                ..port
            })
            .collect();
        let spec = json!({"selector": self.head_selector(head), "ports": ports, "publishNotReadyAddresses": true});
        let body = json!({"metadata": {"labels": self.labels()}, "spec": spec});
        Some(self.child(&Kind::SERVICE, &self.internal_service_name(), body))
    }

    /// Those of a custom head Service, and then the head's own that it lacks.
    fn declared_ports(&self) -> Vec<ServicePort> {
        let custom = self.spec.head_group_spec.head_service.as_ref();
        let mut ports = custom
            .and_then(|service| service.spec.as_ref()?.ports.clone())
            .unwrap_or_default();
        for port in self.head_ports() {
            if !ports
                .iter()
                .any(|given| given.name == port.name || given.port == port.port)
            {
                ports.push(port);
            }
        }
        ports
    }

    /// The labels that select the head. A template may override some, and an edit to it changes only the next head, so
    /// they are read from the Pod if there is one.
    fn head_selector(&self, head: Option<&Pod>) -> StringMap {
        let mut labels = head.map_or_else(
            || self.pod_labels(&self.head_node()),
            |head| head.metadata.labels.to_map(),
        );
        let selecting = [
            keys::CLUSTER,
            keys::NODE_TYPE,
            keys::IDENTIFIER,
            keys::APP_NAME,
            keys::CREATED_BY,
        ];
        labels.retain(|key, _| selecting.contains(&key.as_str()));
        labels
    }

    pub fn head_service_body(&self, head_pod: Option<&Pod>) -> Service {
        let selector = self.head_selector(head_pod);
        let head = &self.spec.head_group_spec;
        let mut service = head.head_service.as_deref().cloned().unwrap_or_default();
        service.status = None;
        service.metadata.labels.get_or_insert_default().extend(selector.clone());
        if !self.spec.head_service_annotations.is_empty() {
            service
                .metadata
                .annotations
                .get_or_insert_default()
                .extend(self.spec.head_service_annotations.clone());
        }
        let spec = service.spec.get_or_insert_default();
        spec.selector = Some(selector);
        let added = if self.has_private_ports() {
            Vec::new()
        } else {
            self.undeclared_ports()
        };
        spec.ports = Some([self.declared_ports(), added].concat());
        spec.type_ = self.head_service_type().map(String::from);
        let is_internal = matches!(spec.type_.as_deref(), None | Some("ClusterIP"));
        if is_internal && head.head_service.is_none() && !self.config.head_service_cluster_ip {
            spec.cluster_ip = Some("None".to_owned());
            // Workers must find the head before it is ready.
            spec.publish_not_ready_addresses = Some(true);
        }
        service
    }

    pub fn head_service(&self, head: Option<&Pod>) -> Draft {
        self.child(
            &Kind::SERVICE,
            &self.head_service_name(),
            json!(self.head_service_body(head)),
        )
    }

    /// The head Service's port for the dashboard.
    pub fn dashboard_service_port(&self) -> i32 {
        let custom = self
            .spec
            .head_group_spec
            .head_service
            .iter()
            .flat_map(|service| &service.spec);
        let named = custom
            .flat_map(|spec| spec.ports.iter().flatten())
            .find(|it| it.name.as_deref() == Some("dashboard"));
        named.map_or(self.dashboard_port().into(), |port| port.port)
    }

    pub fn dashboard_address(&self) -> String {
        format!("{}:{}", self.head_host(), self.dashboard_service_port())
    }

    /// Gives the hosts of a multi-host replica names to find each other by.
    pub fn worker_service(&self) -> Option<Draft> {
        self.spec
            .worker_group_specs
            .iter()
            .any(|group| group.hosts() > 1)
            .then(|| {
                let body = json!({
                    "metadata": {"labels": {"ray.io/headless-worker-svc": self.name()}},
                    "spec": {
                        "type": "ClusterIP",
                        "clusterIP": "None",
                        "publishNotReadyAddresses": true,
                        "selector": {keys::CLUSTER: self.name(), keys::NODE_TYPE: "worker"},
                    },
                });
                self.child(&Kind::SERVICE, &format!("{}-headless", self.name()), body)
            })
    }

    /// The head's ports that a serve Service has.
    pub fn serve_ports(&self) -> Vec<ServicePort> {
        let is_serve = |name: &str| name == "serve" || name.starts_with("serve-");
        let ports = self
            .head_ports()
            .into_iter()
            .filter(|port| port.name.as_deref().is_some_and(is_serve));
        ports
            .map(|port| ServicePort {
                app_protocol: None,
                ..port
            })
            .collect()
    }

    /// Where Serve's HTTP proxy listens on the head.
    pub fn serve_port(&self) -> u16 {
        self.spec.head_container().map_or(DEFAULT_SERVE_PORT, serve_port)
    }

    /// An error if the cluster asks for one, and declares no port for it.
    pub fn serve_service(&self) -> Result<Option<Draft>, Violation> {
        if self.metadata.annotation(keys::SERVE_SERVICE) != Some("true") {
            return Ok(None);
        }
        let ports = self.serve_ports();
        if ports.is_empty() {
            let cause = format!(
                "{} needs a port named serve on the head's Ray container",
                keys::SERVE_SERVICE
            );
            return Err(Violation::new("", cause));
        }
        let serve = short_label(&format!("{}-serve", self.name()));
        let labels = string_map([
            (keys::ORIGIN_NAME, self.name()),
            (keys::ORIGIN_KIND, "RayCluster"),
            (keys::SERVE, &serve),
        ]);
        let mut body =
            json!({"metadata": {"labels": labels}, "spec": {"selector": {keys::CLUSTER: self.name()}, "ports": ports}});
        if !self.spec.head_group_spec.service_type.is_empty() {
            body["spec"]["type"] = json!(self.spec.head_group_spec.service_type);
        }
        Ok(Some(self.child(
            &Kind::SERVICE,
            &format!("{}-serve-svc", self.name()),
            body,
        )))
    }

    pub fn ingress_or_route(&self) -> Option<Draft> {
        let enabled = self.spec.head_group_spec.enable_ingress == Some(true);
        enabled.then(|| {
            if self.config.use_routes {
                self.route()
            } else {
                self.ingress()
            }
        })
    }

    fn ingress_labels(&self) -> StringMap {
        let mut labels = self.labels();
        labels.insert(
            keys::IDENTIFIER.to_owned(),
            short_label(&format!("{}-head", self.name())),
        );
        labels
    }

    /// A Serve config may hold secrets.
    fn ingress_annotations(&self) -> StringMap {
        let mut annotations = self.metadata.annotations.to_map();
        annotations.remove(keys::SERVE_CONFIG);
        annotations
    }

    fn ingress(&self) -> Draft {
        let options = self.spec.head_group_spec.ingress_options.clone().unwrap_or_default();
        let backend = json!({"service": {"name": self.internal_service_name(), "port": {"number": self.dashboard_service_port()}}});
        let mut spec = json!({"rules": [{"http": {"paths": [{
            "path": options.path.filter(|path| !path.is_empty()).as_deref().unwrap_or("/"),
            "pathType": options.path_type.as_deref().unwrap_or("Prefix"),
            "backend": backend,
        }]}}]});
        let mut annotations = self.ingress_annotations();
        annotations
            .remove(INGRESS_CLASS)
            .into_iter()
            .for_each(|class| spec["ingressClassName"] = json!(class));
        options
            .host
            .filter(|host| !host.is_empty())
            .inspect(|host| spec["rules"][0]["host"] = json!(host));
        if !options.tls.is_empty() {
            spec["tls"] = json!(options.tls);
        }
        let body = json!({"metadata": {"labels": self.ingress_labels(), "annotations": annotations}, "spec": spec});
        self.child(
            &Kind::INGRESS,
            &short_name(&format!("{}-head-ingress", self.name())),
            body,
        )
    }

    fn route(&self) -> Draft {
        // OpenShift makes a host name of the Route's name and its namespace.
        let mut name = format!("{}-head-route", self.name());
        name.truncate(51usize.saturating_sub(self.metadata.namespace.len()).max(1));
        let body = json!({
            "metadata": {"labels": self.ingress_labels(), "annotations": self.ingress_annotations()},
            "spec": {
                "to": {"kind": "Service", "name": self.internal_service_name(), "weight": 100},
                "port": {"targetPort": self.dashboard_service_port()},
                "wildcardPolicy": "None",
            },
        });
        self.child(&Kind::ROUTE, &short_name(name.trim_end_matches('-')), body)
    }
}

/// Whether a Service of this type can be reached from outside Kubernetes.
pub(super) fn is_external(service_type: Option<&str>) -> bool {
    matches!(service_type, Some("NodePort" | "LoadBalancer"))
}

pub(super) fn serve_port(ray: &Container) -> u16 {
    let declared = ray
        .ports
        .iter()
        .flatten()
        .find(|port| port.name.as_deref() == Some("serve"));
    declared
        .and_then(|port| port.container_port.try_into().ok())
        .unwrap_or(DEFAULT_SERVE_PORT)
}

fn service_port(name: String, port: i32) -> ServicePort {
    ServicePort {
        name: Some(name),
        port,
        app_protocol: Some("tcp".into()),
        ..Default::default()
    }
}
