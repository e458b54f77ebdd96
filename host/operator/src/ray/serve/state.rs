//! Reading what one head's Serve runs.

use std::collections::{BTreeMap, BTreeSet};

use rayprism_api::Json;
use rayprism_api::service::{ApplicationStatus, DeploymentStatus};
use rayprism_api::text::{keep_end, keep_start, without_escapes};
use rayprism_core::service::ServeState;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use crate::kube::Unusable;
use crate::ray::client::RayClient;
use crate::ray::reply::Reply;

pub(super) const APPLICATIONS_PATH: &str = "/api/serve/applications/";
const STATUS_BYTES: usize = 64;
/// Each application and each deployment has a message in the service's status, whose size the API server limits.
const MESSAGE_BYTES: usize = 2000;

pub(super) async fn read_state(client: &mut RayClient<'_>) -> Result<ServeState, Unusable> {
    // The query leaves out the applications that code has started, but Ray 2.49 and older ignore it.
    let path = format!("{APPLICATIONS_PATH}?api_type=declarative");
    let reply = client.get(&path).await?;
    parse_state(&reply)
}

fn parse_state(reply: &Reply) -> Result<ServeState, Unusable> {
    if reply.status == 501 {
        return Err("HTTP 501: its image lacks ray[serve]".into());
    }
    let mut instance: Instance = reply.parse()?;
    instance
        .applications
        .retain(|_, application| application.is_from_config());

    let mut applications = BTreeMap::new();
    let mut without_replicas = BTreeSet::new();
    for (name, application) in &instance.applications {
        let name = if name.is_empty() { "default" } else { name };
        applications.insert(name.to_owned(), application.to_status());
        if application.deployments.values().any(Deployment::lacks_replicas) {
            without_replicas.insert(name.to_owned());
        }
    }
    Ok(ServeState {
        applications,
        without_replicas,
        deployed: instance.deployed_config(),
        target_capacity: instance.target_capacity,
    })
}

/// Serve's description of itself.
#[derive(Deserialize)]
struct Instance {
    applications: BTreeMap<String, Application>,
    proxy_location: Option<Value>,
    http_options: Option<Value>,
    grpc_options: Option<Value>,
    target_capacity: Option<f64>,
}

impl Instance {
    /// Returns a config that would deploy the same applications, if there are any.
    fn deployed_config(&self) -> Option<Json> {
        let applications: Vec<&Value> = self
            .applications
            .values()
            .filter(|application| application.status != "DELETING")
            .filter_map(|application| application.deployed_app_config.as_ref())
            .collect();
        if applications.is_empty() {
            return None;
        }
        let mut config = json!({"applications": applications});
        let options = json!({
            "proxy_location": self.proxy_location,
            "http_options": self.http_options,
            "grpc_options": self.grpc_options,
        });
        // The merge leaves out each option that is null.
        json_patch::merge(&mut config, &options);
        Some(Json::of(&config))
    }
}

#[derive(Deserialize)]
struct Application {
    status: String,
    #[serde(default)]
    message: ByteBuf,
    deployed_app_config: Option<Value>,
    /// Older versions of Ray do not say this.
    source: Option<String>,
    #[serde(default)]
    deployments: BTreeMap<String, Deployment>,
}

impl Application {
    fn is_from_config(&self) -> bool {
        match self.source.as_deref() {
            Some("declarative") => true,
            Some("imperative") => false,
            _ => self.deployed_app_config.is_some(),
        }
    }

    fn to_status(&self) -> ApplicationStatus {
        let deployments = self
            .deployments
            .iter()
            .map(|(name, deployment)| (name.clone(), deployment.to_status()));
        ApplicationStatus {
            status: keep_start(&self.status, STATUS_BYTES),
            message: readable_message(&self.message),
            serve_deployment_statuses: deployments.collect(),
        }
    }
}

#[derive(Deserialize)]
struct Deployment {
    status: String,
    #[serde(default)]
    message: ByteBuf,
    #[serde(default)]
    target_num_replicas: u32,
    #[serde(default)]
    replicas: Vec<Replica>,
}

#[derive(Deserialize)]
struct Replica {
    #[serde(default)]
    state: String,
}

impl Deployment {
    /// Returns whether the deployment is meant to have replicas, and all that it has are starting or stopping.
    fn lacks_replicas(&self) -> bool {
        let is_meant_to = self.target_num_replicas > 0 || self.replicas.iter().any(|it| it.state == "STARTING");
        let is_in_service = |replica: &Replica| !matches!(replica.state.as_str(), "STARTING" | "STOPPING");
        is_meant_to && !self.replicas.iter().any(is_in_service)
    }

    fn to_status(&self) -> DeploymentStatus {
        DeploymentStatus {
            status: keep_start(&self.status, STATUS_BYTES),
            message: readable_message(&self.message),
        }
    }
}

/// Returns the end of a message as plain text. It comes as bytes, since Python writes a byte that is not UTF-8 as a
/// lone surrogate.
fn readable_message(message: &[u8]) -> String {
    let text = without_escapes(&String::from_utf8_lossy(message));
    keep_end(&text, MESSAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_in_a_message_costs_only_itself() {
        let health = r#""status": "DEPLOY_FAILED", "message": "no \udcff module", "source": "declarative""#;
        let body = format!(r#"{{"applications": {{"": {{{health}, "deployments": {{"A": {{{health}}}}}}}}}}}"#);
        let reply = Reply {
            status: 200,
            body: body.into(),
        };
        let state = parse_state(&reply).unwrap();
        let application = &state.applications["default"];
        assert!(
            application.message.ends_with(" module") && state.deployed.is_none(),
            "{state:?}"
        );
        assert_eq!(application.serve_deployment_statuses["A"].message, application.message);
    }

    fn state_of(applications: Value) -> ServeState {
        let body = json!({"applications": applications}).to_string().into();
        parse_state(&Reply { status: 200, body }).unwrap()
    }

    #[test]
    fn an_application_that_code_has_started_does_not_count_on_any_ray() {
        let state = state_of(json!({
            "config on 2.9": {"status": "RUNNING", "deployed_app_config": {}},
            "code on 2.9": {"status": "DEPLOY_FAILED", "deployed_app_config": null},
            "config on 2.49": {"status": "RUNNING", "deployed_app_config": {}, "source": "declarative"},
            "code on 2.49": {"status": "DEPLOY_FAILED", "deployed_app_config": null, "source": "imperative"},
        }));
        assert_eq!(
            Vec::from_iter(state.applications.keys()),
            ["config on 2.49", "config on 2.9"]
        );
    }

    #[test]
    fn a_deployment_lacks_replicas_only_if_it_should_have_some() {
        let application = |target: u32, states: &[&str]| {
            let replicas: Value = states.iter().map(|state| json!({"state": state})).collect();
            let deployment = json!({"status": "UPDATING", "target_num_replicas": target, "replicas": replicas});
            json!({"status": "DEPLOYING", "source": "declarative", "deployments": {"A": deployment}})
        };
        let state = state_of(json!({
            "rolling": application(2, &["RUNNING", "STARTING"]),
            "replaced": application(1, &["STOPPING", "STARTING"]),
            "scaled to zero": application(0, &["STOPPING"]),
        }));
        assert_eq!(Vec::from_iter(state.without_replicas), ["replaced"]);
    }
}
