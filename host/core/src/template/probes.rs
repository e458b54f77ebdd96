//! The Ray container's probes.

use k8s_openapi::api::core::v1::{Container, ExecAction, HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::StringMap;

use super::blueprint::Blueprint;
use super::node::Node;
use super::ports::{AGENT_PORT, DASHBOARD_PORT};

const PERIOD_SECONDS: i32 = 5;
const LIVENESS_DELAY_SECONDS: i32 = 30;
const LIVENESS_FAILURES: i32 = 120;
const READINESS_FAILURES: i32 = 10;

impl Blueprint<'_> {
    /// Gives Ray's container the liveness and readiness probes that its template lacks, and a startup probe only if it
    /// lacks all three. `params` are those of `ray start`.
    pub(super) fn add_probes(&self, node: &Node, ray: &mut Container, params: &StringMap) {
        let health = self.health_probe(node, params);
        if ray.liveness_probe.is_none() && ray.readiness_probe.is_none() {
            // The kubelet checks readiness as soon as a startup probe passes. So a quick one gets a node noticed within
            // a second, and costs nothing afterwards. It is as patient as the liveness probe that it postpones.
            ray.startup_probe.get_or_insert(Probe {
                period_seconds: Some(1),
                failure_threshold: Some(LIVENESS_DELAY_SECONDS + LIVENESS_FAILURES * PERIOD_SECONDS),
                ..health.clone()
            });
        }

        let readiness = if self.has_serving_proxy(node) {
            serving_probe(node, self.serve_port_of(ray), params)
        } else {
            Probe {
                failure_threshold: Some(READINESS_FAILURES),
                ..health.clone()
            }
        };
        ray.readiness_probe.get_or_insert(readiness);
        ray.liveness_probe.get_or_insert(Probe {
            initial_delay_seconds: Some(LIVENESS_DELAY_SECONDS),
            failure_threshold: Some(LIVENESS_FAILURES),
            ..health
        });
    }

    /// Builds a probe of the raylet and, on the head, of the GCS.
    fn health_probe(&self, node: &Node, params: &StringMap) -> Probe {
        let mut probe = base_probe(node);
        // Ray has had one endpoint for both checks since 2.53.
        if self.spec.is_at_least((2, 53)) {
            probe.http_get = Some(HTTPGetAction {
                path: Some("/api/healthz".into()),
                port: IntOrString::Int(agent_port(params).into()),
                ..Default::default()
            });
        } else {
            probe.exec = Some(all_of(&health_checks(node, params)));
        }
        probe
    }
}

/// Builds the readiness probe of a worker that takes requests, which also asks Serve's proxy.
fn serving_probe(node: &Node, serve_port: u16, params: &StringMap) -> Probe {
    let mut checks = health_checks(node, params);
    checks.push(says_success(serve_port, "-/healthz"));
    Probe {
        exec: Some(all_of(&checks)),
        failure_threshold: Some(1),
        ..base_probe(node)
    }
}

fn base_probe(node: &Node) -> Probe {
    Probe {
        timeout_seconds: Some(if node.is_head { 5 } else { 2 }),
        period_seconds: Some(PERIOD_SECONDS),
        success_threshold: Some(1),
        ..Probe::default()
    }
}

/// Returns the shell commands that check the raylet and, on the head, the GCS.
fn health_checks(node: &Node, params: &StringMap) -> Vec<String> {
    let mut checks = vec![says_success(agent_port(params), "api/local_raylet_healthz")];
    if node.is_head {
        let dashboard_port = port_param(params, "dashboard-port").unwrap_or(DASHBOARD_PORT);
        checks.push(says_success(dashboard_port, "api/gcs_healthz"));
    }
    checks
}

fn agent_port(params: &StringMap) -> u16 {
    port_param(params, "dashboard-agent-listen-port").unwrap_or(AGENT_PORT)
}

fn port_param(params: &StringMap, name: &str) -> Option<u16> {
    params.get(name)?.parse().ok()
}

/// Returns a command that succeeds if the endpoint answers "success". The probe's timeout bounds it.
///
/// It uses bash's own sockets, since an image may have neither wget nor curl.
fn says_success(port: u16, path: &str) -> String {
    // Ray 2.9's dashboard fails on a request that has no User-Agent.
    let request = format!(r"GET /{path} HTTP/1.0\r\nHost: localhost\r\nUser-Agent: probe\r\n\r\n");
    format!("{{ printf '{request}' >&0 && grep -q success; }} <>/dev/tcp/localhost/{port}")
}

fn all_of(checks: &[String]) -> ExecAction {
    ExecAction {
        command: Some(vec!["bash".to_owned(), "-c".to_owned(), checks.join(" && ")]),
    }
}
