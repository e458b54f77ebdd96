//! The Ray container's probes.

use k8s_openapi::api::core::v1::{Container, ExecAction, HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rayprism_api::StringMap;

use super::blueprint::{Blueprint, DEFAULT_DASHBOARD_PORT};
use super::node::Node;
use super::services::serve_port;

const LIVENESS_DELAY: i32 = 30;
const LIVENESS_FAILURES: i32 = 120;
const PERIOD: i32 = 5;

impl Blueprint<'_> {
    pub(super) fn add_probes(&self, node: &Node, ray: &mut Container, params: &StringMap) {
        let port = |name: &str, default: u16| params.get(name).and_then(|port| port.parse().ok()).unwrap_or(default);
        let agent_port = port("dashboard-agent-listen-port", 52365);
        let mut checks = vec![says_success(agent_port, "api/local_raylet_healthz")];
        if node.is_head {
            checks.push(says_success(
                port("dashboard-port", DEFAULT_DASHBOARD_PORT),
                "api/gcs_healthz",
            ));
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
            let get = HTTPGetAction {
                path,
                port,
                ..Default::default()
            };
            Probe {
                http_get: Some(get),
                ..base.clone()
            }
        } else {
            Probe {
                exec: Some(all_of(&checks)),
                ..base.clone()
            }
        };

        // The kubelet checks readiness as soon as a startup probe passes. So a quick one gets a node noticed within
        // a second, and costs nothing afterwards. It is as patient as the liveness probe that it postpones.
        if ray.liveness_probe.is_none() && ray.readiness_probe.is_none() {
            let failure_threshold = Some(LIVENESS_DELAY + LIVENESS_FAILURES * PERIOD);
            ray.startup_probe.get_or_insert(Probe {
                period_seconds: Some(1),
                failure_threshold,
                ..health.clone()
            });
        }
        let readiness = if self.has_serving_proxy(node) {
            checks.push(says_success(serve_port(ray), "-/healthz"));
            Probe {
                exec: Some(all_of(&checks)),
                failure_threshold: Some(1),
                ..base
            }
        } else {
            Probe {
                failure_threshold: Some(10),
                ..health.clone()
            }
        };
        ray.readiness_probe.get_or_insert(readiness);
        let (initial_delay_seconds, failure_threshold) = (Some(LIVENESS_DELAY), Some(LIVENESS_FAILURES));
        ray.liveness_probe.get_or_insert(Probe {
            initial_delay_seconds,
            failure_threshold,
            ..health
        });
    }
}

/// With bash's own sockets, since an image may have neither wget nor curl. The probe's timeout bounds it.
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
