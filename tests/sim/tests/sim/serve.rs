//! Ray Serve, the EndpointSlice controller and a Gateway's controller.
//!
//! An application's `import_path` is `EDITION:HOW`. The edition is that of the cluster spec that it was written for.
//! `broken` fails to deploy, `refused` gets a 400, `erring` runs and answers with 500, and any other runs.

use rayprism_api::keys;
use rayprism_api::object::Kind;
use rayprism_operator::ray::Request;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::{NAMESPACE, World, is_deleting, label, text, uid};

pub const PROXY_PATH: &str = "/-/healthz";
pub const PROBE_PATH: &str = "/probe";

pub struct Serve {
    pub config: Value,
    settles: Instant,
    /// Serve takes this from its first config, and ignores any later one.
    port: u64,
}

pub fn import_path(config: &Value) -> (&str, &str) {
    text(&config["applications"][0]["import_path"]).split_once(':').unwrap()
}

impl Serve {
    pub fn is_broken(&self) -> bool {
        import_path(&self.config).1 == "broken"
    }

    pub fn is_erring(&self) -> bool {
        import_path(&self.config).1 == "erring"
    }

    /// With no capacity it has no replica that could fail.
    fn details(&self) -> Value {
        let (status, message) = match self.is_broken() && self.config["target_capacity"] != 0 {
            _ if Instant::now() < self.settles => ("DEPLOYING", ""),
            true => ("DEPLOY_FAILED", "RuntimeError: no model"),
            false => ("RUNNING", ""),
        };
        let config = &self.config["applications"][0];
        json!({"app": {"status": status, "message": message, "deployed_app_config": config, "deployments": {}}})
    }
}

impl World {
    /// `None` unless the request is for Serve.
    pub fn answer_as_serve(&mut self, head: usize, port: u16, request: &Request) -> Option<(u16, String)> {
        if let Some(answer) = self.heads[head].clients.answer(request) {
            return Some(answer);
        }
        let serve = self.heads[head].serve.as_ref();
        let proxy = serve.filter(|serve| serve.port == u64::from(port));
        Some(match (request.method.as_str(), request.path) {
            ("GET", PROXY_PATH | PROBE_PATH) if proxy.is_none() => (503, "no routes".into()),
            ("GET", PROBE_PATH) if proxy.is_some_and(Serve::is_erring) => (500, "Internal Server Error".into()),
            ("GET", PROXY_PATH | PROBE_PATH) => (200, "success".into()),
            ("GET", "/api/serve/applications/?api_type=declarative") => {
                let details = json!({
                    "applications": serve.map_or(json!({}), Serve::details),
                    "target_capacity": serve.map(|serve| &serve.config["target_capacity"]),
                });
                (200, details.to_string())
            }
            ("PUT", "/api/serve/applications/") => {
                let config: Value = serde_json::from_str(request.body).unwrap();
                let cluster = self.heads[head].cluster.clone();
                let asked_port = config["http_options"]["port"].as_u64().unwrap_or(8000);
                let port = serve.map_or(asked_port, |serve| serve.port);
                self.note(format_args!("ray: {cluster} is sent {config}"));
                self.check_config_is_the_clusters_own(&cluster, &config);
                if import_path(&config).1 == "refused" {
                    return Some((400, "1 validation error\napplications\n  is wrong".to_owned()));
                }
                self.heads[head].serve = Some(Serve {
                    config,
                    settles: self.soon(6),
                    port,
                });
                (200, String::new())
            }
            _ => return None,
        })
    }

    pub fn run_network(&mut self) {
        for (target, service) in self
            .all(&Kind::SERVICE)
            .iter()
            .filter(|(_, it)| !label(it, keys::SERVE).is_empty())
        {
            let is_selected = |pod: &Value| {
                service["spec"]["selector"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .all(|(key, value)| value == label(pod, key))
            };
            let endpoint = |pod: &Value| {
                let ready = pod["status"]["conditions"][0]["status"] == "True" && !is_deleting(pod);
                json!({"addresses": [], "conditions": {"ready": ready}, "targetRef": {"uid": uid(pod)}})
            };
            let pods = self.all(&Kind::POD);
            let endpoints: Value = pods
                .iter()
                .filter(|(_, pod)| is_selected(pod))
                .map(|(_, pod)| endpoint(pod))
                .collect();
            let owner = json!({"apiVersion": "v1", "kind": "Service", "name": target.name, "uid": uid(service)});
            let metadata = json!({"labels": service["metadata"]["labels"], "ownerReferences": [owner]});
            let slice = json!({"metadata": metadata, "endpoints": endpoints});
            let target = Kind::ENDPOINT_SLICE.named(&target.namespace, &format!("{}-{}", target.name, uid(service)));
            if self.create(&target, slice.clone()).is_err() {
                self.edit(&target, slice);
            }
        }
        for (target, object) in [Kind::GATEWAY, Kind::HTTP_ROUTE]
            .iter()
            .flat_map(|kind| self.all(kind))
            .collect::<Vec<_>>()
        {
            let generation = &object["metadata"]["generation"];
            let holds = |name| json!({"type": name, "status": "True", "observedGeneration": generation});
            let status = if target.kind == Kind::GATEWAY {
                json!({"conditions": [holds("Accepted"), holds("Programmed")]})
            } else {
                let mut backends = object["spec"]["rules"][0]["backendRefs"].as_array().unwrap().iter();
                let mut resolved = holds("ResolvedRefs");
                if !backends.all(|backend| self.has_endpoints(text(&backend["name"]))) {
                    resolved["status"] = json!("False");
                }
                json!({"parents": [{"conditions": [holds("Accepted"), resolved]}]})
            };
            self.edit(&target, json!({"status": status}));
        }
    }

    fn has_endpoints(&self, name: &str) -> bool {
        let slice = |service: &Value| Kind::ENDPOINT_SLICE.named(NAMESPACE, &format!("{name}-{}", uid(service)));
        let slice = self
            .get(&Kind::SERVICE.named(NAMESPACE, name))
            .and_then(|service| self.get(&slice(&service)));
        slice.is_ok_and(|slice| {
            slice["endpoints"]
                .as_array()
                .is_some_and(|endpoints| !endpoints.is_empty())
        })
    }
}
