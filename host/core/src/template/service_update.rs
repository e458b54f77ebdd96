//! The two rules that a cluster's Services add to those of any [`Child`]. Both keep ports as they are.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use rayprism_api::Object;
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::services::is_external;
use crate::child::Child;
use crate::decision::Draft;

impl Blueprint<'_> {
    /// Returns the Service that `live` should become.
    pub(crate) fn service_child(&self, draft: Draft, live: Option<&Object>) -> Child {
        let mut child = Child::cluster_service(draft);
        if let Some(live) = live
            && !child.is_current(live)
        {
            let live_spec: ServiceSpec = live.field("spec");
            child.adopts_as_is = self.still_works(&live_spec, &child.form["spec"]);
            // The stamp was computed above, so the ports that are kept do not change it.
            self.keep_open_ports(&live_spec, &mut child.form["spec"]["ports"]);
        }
        child
    }

    /// Returns whether a live Service, such as one that another operator made, has the selector and the port numbers of
    /// the `wanted` spec. It may lack the ports of the dashboard and the GCS.
    fn still_works(&self, live: &ServiceSpec, wanted: &Value) -> bool {
        let mut present: Vec<i32> = live.ports.iter().flatten().map(|port| port.port).collect();
        // These count as present, so that a Service is not rewritten only to gain them.
        present.extend(self.essential_ports().map(|(_, number)| number));
        let is_present = |port: &Value| present.iter().any(|number| port["port"] == *number);
        let mut wanted_ports = wanted["ports"].as_array().into_iter().flatten();
        json!(live.selector) == wanted["selector"] && wanted_ports.all(is_present)
    }

    /// Adds to `wanted_ports` each port that should be private, but that `live` already opens to the outside. Running
    /// workers may have been sent to it, so only a person closes it.
    fn keep_open_ports(&self, live: &ServiceSpec, wanted_ports: &mut Value) {
        let Some(wanted_ports) = wanted_ports.as_array_mut() else {
            return;
        };
        if !self.has_private_ports() || !is_external(live.type_.as_deref()) {
            return;
        }
        let private_ports = self.undeclared_ports();
        let is_private = |port: &&ServicePort| {
            private_ports
                .iter()
                .any(|private| private.name == port.name && private.port == port.port)
        };
        for open in live.ports.iter().flatten().filter(is_private) {
            if wanted_ports.iter().all(|wanted| wanted["port"] != open.port) {
                wanted_ports.push(json!(open));
            }
        }
    }
}
