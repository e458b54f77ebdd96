//! The Ray container's probes.

use k8s_openapi::api::core::v1::{Container, ExecAction, HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::StringMap;

use super::blueprint::{Blueprint, DEFAULT_DASHBOARD_PORT};
use super::node::Node;

const LIVENESS_DELAY: i32 = 30;
const LIVENESS_FAILURES: i32 = 120;
const PERIOD: i32 = 5;

impl Blueprint<'_> {
    pub(super) fn add_probes(&self, node: &Node, ray: &mut Container, params: &StringMap) {
        let port = |name: &str, default: u16| params.get(name).and_then(|port| port.parse().ok()).unwrap_or(default);
        let agent_port = port("dashboard-agent-listen-port", 52365);
        let mut checks = vec![wget(agent_port, "api/local_raylet_healthz", 2)];
        if node.is_head {
            checks.push(wget(port("dashboard-port", DEFAULT_DASHBOARD_PORT), "api/gcs_healthz", 10));
        }
        let base = Probe {
            timeout_seconds: Some(if node.is_head { 5 } else { 2 }),
            period_seconds: Some(PERIOD),
            success_threshold: Some(1),
            ..Probe::default()
        };
        // Ray has had one endpoint for both checks since 2.53.
        let health = if self.spec.is_at_least((2, 53)) {
            let (path, port) = (Some("/api/healthz".into()), IntOrString::Int(agent_port.into()));
            let get = HTTPGetAction { path, port, ..Default::default() };
            Probe { http_get: Some(get), ..base.clone() }
        } else {
            Probe { exec: Some(all_of(&checks)), ..base.clone() }
        };

        // The kubelet checks readiness as soon as a startup probe passes. So a quick one gets a node noticed within
        // a second, and costs nothing afterwards. It is as patient as the liveness probe that it postpones.
        if ray.liveness_probe.is_none() && ray.readiness_probe.is_none() {
            let failure_threshold = Some(LIVENESS_DELAY + LIVENESS_FAILURES * PERIOD);
            ray.startup_probe.get_or_insert(Probe { period_seconds: Some(1), failure_threshold, ..health.clone() });
        }
        let readiness = if self.origin() == "RayService" && !node.is_head {
            let serve = ray.ports.iter().flatten().find(|port| port.name.as_deref() == Some("serve"));
            let port = serve.and_then(|port| port.container_port.try_into().ok());
            checks.push(wget(port.unwrap_or(8000), "-/healthz", 10));
            Probe { exec: Some(all_of(&checks)), failure_threshold: Some(1), ..base }
        } else {
            Probe { failure_threshold: Some(10), ..health.clone() }
        };
        ray.readiness_probe.get_or_insert(readiness);
        let (initial_delay_seconds, failure_threshold) = (Some(LIVENESS_DELAY), Some(LIVENESS_FAILURES));
        ray.liveness_probe.get_or_insert(Probe { initial_delay_seconds, failure_threshold, ..health });
    }
}

fn wget(port: u16, path: &str, timeout: u32) -> String {
    format!("wget -q -t 1 -T {timeout} -O - http://localhost:{port}/{path} | grep -q success")
}

fn all_of(checks: &[String]) -> ExecAction {
    ExecAction { command: Some(vec!["bash".to_owned(), "-c".to_owned(), checks.join(" && ")]) }
}
