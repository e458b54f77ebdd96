//! The ports on which the head listens, and those that its Services have.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerPort, ServicePort, ServiceSpec};
use rayprism_api::text::non_empty;

use super::blueprint::Blueprint;

// These are Ray's defaults, but for the port of the metrics, which the operator gives it.
pub(super) const AGENT_PORT: u16 = 52365;
pub(super) const DASHBOARD_PORT: u16 = 8265;
pub(super) const METRICS_PORT: u16 = 8080;
const CLIENT_PORT: u16 = 10001;
const GCS_PORT: u16 = 6379;
const SERVE_PORT: u16 = 8000;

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
        self.spec.head_container().map_or(SERVE_PORT, serve_port)
    }

    /// Returns the head's ports that are named `serve` or `serve-*`, as a serve Service has them.
    pub fn serve_ports(&self) -> Vec<ServicePort> {
        let is_for_serve = |name: &str| name == "serve" || name.starts_with("serve-");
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
                ("serve", SERVE_PORT),
            ] {
                numbers.insert(name.to_owned(), number.into());
            }
            for (name, number) in self.essential_ports() {
                numbers.insert(name.to_owned(), number);
            }
        }
        let metrics = i32::from(METRICS_PORT);
        if !numbers.values().any(|number| *number == metrics) {
            numbers.entry("metrics".to_owned()).or_insert(metrics);
        }
        numbers
            .into_iter()
            .map(|(name, number)| service_port(name, number))
            .collect()
    }
}

/// Returns the port on which Serve's HTTP proxy listens in this container.
pub(super) fn serve_port(ray: &Container) -> u16 {
    port_number(ray, "serve").unwrap_or(SERVE_PORT)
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
