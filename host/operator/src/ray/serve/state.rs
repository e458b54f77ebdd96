//! Reading what one head's Serve runs.

use std::collections::BTreeMap;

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
    // The query leaves out the applications that code has started.
    let path = format!("{APPLICATIONS_PATH}?api_type=declarative");
    let reply = client.get(&path).await?;
    parse_state(&reply)
}

fn parse_state(reply: &Reply) -> Result<ServeState, Unusable> {
    if reply.status == 501 {
        return Err("HTTP 501: its image lacks ray[serve]".into());
    }
    let instance: Instance = reply.parse()?;
    let mut applications = BTreeMap::new();
    for (name, application) in &instance.applications {
        let name = if name.is_empty() { "default" } else { name };
        applications.insert(name.to_owned(), application.to_status());
    }
    Ok(ServeState {
        applications,
        deployed: instance.deployed_config(),
    })
}

/// Serve's description of itself.
#[derive(Deserialize)]
struct Instance {
    applications: BTreeMap<String, Application>,
    proxy_location: Option<Value>,
    http_options: Option<Value>,
    grpc_options: Option<Value>,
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
    #[serde(default)]
    deployments: BTreeMap<String, Deployment>,
}

impl Application {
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
}

impl Deployment {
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
        let health = r#""status": "DEPLOY_FAILED", "message": "no \udcff module""#;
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
}
