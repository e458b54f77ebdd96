//! A node on which every Pod is ready at once. Pods stay unbound: the controller manager would evict them from a
//! Node that has no kubelet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Meta, Object};
use rayprism_operator::kube::{Api, Client, Filter, Patch, Scope, WatchEvent};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, sleep_until};

use super::Ray;

const SUBMITTER: &str = "ray-job-submitter";
static WRITERS: Semaphore = Semaphore::const_new(16);

struct Pod {
    metadata: Meta,
    spec: Spec,
}

impl From<Object> for Pod {
    fn from(pod: Object) -> Self {
        Self {
            spec: pod.field("spec"),
            metadata: pod.metadata,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    scheduling_gates: Vec<Value>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
    #[serde(default)]
    env: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

pub async fn run(api: Client, ray: Arc<Ray>) {
    let mut events = api.watch(&Scope {
        kind: Kind::POD,
        namespace: None,
        filter: Filter::All,
    });
    let mut started = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(WatchEvent::Present(pod)) if !started.contains(&pod.metadata.uid) => {
                let pod = Pod::from(pod);
                if pod.spec.scheduling_gates.is_empty() {
                    started.insert(pod.metadata.uid.clone());
                    tokio::spawn(run_pod(api.clone(), ray.clone(), pod));
                }
            }
            Ok(WatchEvent::Deleted(pod)) => {
                Pod::from(pod)
                    .headed_cluster()
                    .map(|cluster| ray.lock().heads.remove(cluster));
            }
            _ => {}
        }
    }
}

async fn run_pod(api: Client, ray: Arc<Ray>, pod: Pod) -> Option<()> {
    let address = ray.lock().new_address();
    pod.headed_cluster()
        .inspect(|cluster| ray.lock().start_head(cluster, &address, pod.wants_token()));
    pod.report(&api, &address, false).await;

    let submitter = pod
        .spec
        .containers
        .iter()
        .find(|container| container.name == SUBMITTER)?;
    let env = |name: &str| {
        submitter
            .env
            .iter()
            .find(|variable| variable.name == name)?
            .value
            .as_deref()
    };
    let cluster = pod
        .headed_cluster()
        .map(String::from)
        .or_else(|| ray.lock().cluster_at(env("RAY_DASHBOARD_ADDRESS")?))?;
    // KubeRay's submitter has no such variables.
    let request: String = (0..)
        .map_while(|index| env(&format!("RAYPRISM_REQUEST_{index}")))
        .collect();
    let request = serde_json::from_str(&request).unwrap_or_default();
    let id = env("RAY_JOB_SUBMISSION_ID")?;
    // A Job gets a second Pod if the answer to its first create is lost. That one follows the job that Ray has.
    let submitted = ray.lock().submit(&cluster, id, request);
    let ends = submitted.or_else(|| Some(ray.lock().heads.get(&cluster)?.runs.get(id)?.ends))?;
    sleep_until(ends).await;
    pod.report(&api, &address, true).await;
    Some(())
}

impl Pod {
    fn headed_cluster(&self) -> Option<&str> {
        self.metadata
            .label(keys::CLUSTER)
            .filter(|_| self.metadata.label(keys::NODE_TYPE) == Some("head"))
    }

    fn wants_token(&self) -> bool {
        let mut variables = self.spec.containers.iter().take(1).flat_map(|ray| &ray.env);
        variables.any(|variable| variable.name == "RAY_AUTH_MODE" && variable.value.as_deref() == Some("token"))
    }

    fn status(&self, address: &str, submitter_has_ended: bool) -> Value {
        let now = whole_seconds(Timestamp::now());
        let container = |Container { name, env }: &Container| {
            let message = env
                .iter()
                .any(|variable| variable.name == "RAYPRISM_PROGRAM")
                .then_some(keys::LOG_PRINTED);
            let has_ended = submitter_has_ended && name == SUBMITTER;
            let state = match has_ended {
                true => {
                    json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": message, "finishedAt": now}})
                }
                false => json!({"running": {"startedAt": now}}),
            };
            json!({"name": name, "ready": !has_ended, "restartCount": 0, "image": "", "imageID": "", "state": state})
        };
        json!({
            "phase": if submitter_has_ended && self.spec.containers.len() == 1 { "Succeeded" } else { "Running" },
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": if submitter_has_ended { "False" } else { "True" }}],
            "containerStatuses": self.spec.containers.iter().map(container).collect::<Value>(),
        })
    }

    /// Keeps trying while the API server is away, as a kubelet does.
    async fn report(&self, api: &Client, address: &str, submitter_has_ended: bool) {
        let Value::Object(fields) = self.status(address, submitter_has_ended) else {
            return;
        };
        let set = |(field, value)| json!({"op": "add", "path": format!("/status/{field}"), "value": value});
        let patch = fields.into_iter().map(set).collect();
        let (target, _turn) = (
            Kind::POD.named(&self.metadata.namespace, &self.metadata.name),
            WRITERS.acquire().await,
        );
        while api
            .patch(&target, Patch::Status, &patch)
            .await
            .is_err_and(|error| error.code != 404)
        {
            sleep(Duration::from_millis(200)).await;
        }
    }
}
