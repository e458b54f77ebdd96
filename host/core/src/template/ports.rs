//! The ports on which the head listens, and those that its Services have.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerPort, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::keys;
use rayprism_api::service::ServePorts;
use rayprism_api::text::non_empty;

use super::blueprint::Blueprint;

// These are Ray's defaults, but for the port of the metrics, which the operator gives it.
pub(super) const AGENT_PORT: u16 = 52365;
pub(super) const DASHBOARD_PORT: u16 = 8265;
pub(super) const METRICS_PORT: u16 = 8080;
const CLIENT_PORT: u16 = 10001;
const GCS_PORT: u16 = 6379;
const SERVE_PORT: u16 = 8000;

const HTTP_PORT_NAME: &str = "serve";
const GRPC_PORT_NAME: &str = "serve-grpc";

impl Blueprint<'_> {
    /// Returns the port by which workers join the head. It is text, since a parameter may hold a shell variable.
    pub fn gcs_port(&self) -> &str {
        self.head_param("port").unwrap_or("6379")
    }

    /// Returns the port on which the dashboard listens in the head Pod: the parameter `dashboard-port`, or else the
    /// container's port named `dashboard`, or else Ray's default.
    pub fn dashboard_port(&self) -> u16 {
        if let Some(param) = self.head_param("dashboard-port")
            && let Ok(port) = param.parse()
        {
            return port;
        }
        let declared = self
            .spec
            .head_container()
            .and_then(|head| port_number(head, "dashboard"));
        declared.unwrap_or(DASHBOARD_PORT)
    }

    /// Returns the head Service's port for the dashboard.
    pub fn dashboard_service_port(&self) -> i32 {
        let is_dashboard = |port: &&ServicePort| port.name.as_deref() == Some("dashboard");
        match self.custom_ports().iter().find(is_dashboard) {
            Some(custom) => custom.port,
            None => self.dashboard_port().into(),
        }
    }

    /// Returns the port on which Serve's HTTP proxy listens in the head Pod.
    pub fn serve_port(&self) -> u16 {
        match self.spec.head_container() {
            Some(head) => self.serve_port_of(head),
            None => SERVE_PORT,
        }
    }

    /// Returns the port on which Serve's HTTP proxy listens in this container: the one in the Serve config, or else the
    /// container's port named `serve`, or else Ray's default.
    pub(super) fn serve_port_of(&self, ray: &Container) -> u16 {
        let configured = self.configured_ports().http;
        configured.or(port_number(ray, HTTP_PORT_NAME)).unwrap_or(SERVE_PORT)
    }

    /// Returns the ports that a RayService's config has chosen for this cluster.
    fn configured_ports(&self) -> ServePorts {
        let text = self.metadata.annotation(keys::SERVE_PORTS);
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Has a Service's ports `serve` and `serve-grpc` lead to the ports in the Serve config, unless they have a target.
    /// Their own numbers stay, since clients use those.
    pub fn aim_at_proxies(&self, ports: &mut [ServicePort]) {
        let configured = self.configured_ports();
        for port in ports {
            let target = match port.name.as_deref() {
                Some(HTTP_PORT_NAME) => configured.http,
                Some(GRPC_PORT_NAME) => configured.grpc,
                _ => None,
            };
            // Go clients write 0 for a target that is not set.
            let has_target = !matches!(port.target_port, None | Some(IntOrString::Int(0)));
            if let Some(target) = target
                && !has_target
            {
                port.target_port = Some(IntOrString::Int(target.into()));
            }
        }
    }

    /// Returns the port of a serve Service that leads to Serve's HTTP proxy, if one does.
    pub fn http_service_port(&self) -> Option<i32> {
        let proxy_port = i32::from(self.serve_port());
        let ports = self.serve_ports();
        let named = ports.iter().find(|port| port.name.as_deref() == Some(HTTP_PORT_NAME));
        let by_number = || ports.iter().find(|port| port.port == proxy_port);
        named.or_else(by_number).map(|port| port.port)
    }

    /// Returns the head's ports that are named `serve` or `serve-*`, as a serve Service has them.
    pub fn serve_ports(&self) -> Vec<ServicePort> {
        let is_for_serve = |name: &str| name == HTTP_PORT_NAME || name.starts_with("serve-");
        let mut ports = self.head_ports();
        ports.retain(|port| port.name.as_deref().is_some_and(is_for_serve));
        for port in &mut ports {
            port.app_protocol = None;
        }
        ports
    }

    /// Returns the names and numbers of the head Service's ports that the submitter and the workers are sent to.
    pub(super) fn essential_ports(&self) -> [(&'static str, i32); 2] {
        [
            ("dashboard", self.dashboard_service_port()),
            ("gcs-server", self.gcs_port().parse().unwrap_or(GCS_PORT.into())),
        ]
    }

    /// Returns the ports of a custom head Service, and then those of the head that it lacks.
    pub(super) fn declared_ports(&self) -> Vec<ServicePort> {
        let mut ports = self.custom_ports().to_vec();
        for port in self.head_ports() {
            let is_covered = ports
                .iter()
                .any(|given| given.name == port.name || given.port == port.port);
            if !is_covered {
                ports.push(port);
            }
        }
        ports
    }

    /// Returns the ports of the dashboard and the GCS, where neither the head nor a custom Service declares that
    /// number.
    pub fn undeclared_ports(&self) -> Vec<ServicePort> {
        let declared = self.declared_ports();
        let mut undeclared = Vec::new();
        for (name, number) in self.essential_ports() {
            if declared.iter().any(|port| port.port == number) {
                continue;
            }
            let is_name_taken = declared.iter().any(|port| port.name.as_deref() == Some(name));
            let name = if is_name_taken {
                name_by_number(number)
            } else {
                name.to_owned()
            };
            undeclared.push(service_port(name, number));
        }
        undeclared
    }

    /// Returns the spec in `headGroupSpec.headService`.
    pub(super) fn custom_service(&self) -> Option<&ServiceSpec> {
        self.spec.head_group_spec.head_service.as_ref()?.spec.as_ref()
    }

    fn custom_ports(&self) -> &[ServicePort] {
        let ports = self.custom_service().and_then(|service| service.ports.as_deref());
        ports.unwrap_or_default()
    }

    /// Returns the ports that the head's container declares, or else Ray's usual ones, sorted by name. The port for
    /// metrics is added unless its name or its number is there.
    fn head_ports(&self) -> Vec<ServicePort> {
        let declared = self.spec.head_container().and_then(|head| head.ports.as_deref());
        let mut numbers = BTreeMap::new();
        for port in declared.unwrap_or_default() {
            let name = match non_empty(port.name.as_deref()) {
                Some(name) => name.to_owned(),
                None => name_by_number(port.container_port),
            };
            numbers.insert(name, port.container_port);
        }
        if numbers.is_empty() {
            for (name, number) in [
                ("client", CLIENT_PORT),
                ("metrics", METRICS_PORT),
                (HTTP_PORT_NAME, self.serve_port()),
            ] {
                numbers.insert(name.to_owned(), number.into());
            }
            if let Some(grpc) = self.configured_ports().grpc {
                numbers.insert(GRPC_PORT_NAME.to_owned(), grpc.into());
            }
            for (name, number) in self.essential_ports() {
                numbers.insert(name.to_owned(), number);
            }
        }
        let metrics = i32::from(METRICS_PORT);
        if !numbers.values().any(|number| *number == metrics) {
            numbers.entry("metrics".to_owned()).or_insert(metrics);
        }
        let mut ports: Vec<_> = numbers
            .into_iter()
            .map(|(name, number)| service_port(name, number))
            .collect();
        self.aim_at_proxies(&mut ports);
        ports
    }
}

pub(super) fn named_port<'a>(container: &'a Container, name: &str) -> Option<&'a ContainerPort> {
    let ports = container.ports.as_ref()?;
    ports.iter().find(|port| port.name.as_deref() == Some(name))
}

fn port_number(container: &Container, name: &str) -> Option<u16> {
    named_port(container, name)?.container_port.try_into().ok()
}

fn name_by_number(number: i32) -> String {
    format!("{number}-port")
}

fn service_port(name: String, port: i32) -> ServicePort {
    ServicePort {
        name: Some(name),
        port,
        app_protocol: Some("tcp".into()),
        ..Default::default()
    }
}
