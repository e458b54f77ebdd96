//! Keeping a config deployed in the Serve of each of a service's heads, and following its applications and its proxy.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use rayprism_api::Json;
use rayprism_api::service::{ApplicationStatus, DeploymentStatus};
use rayprism_api::text::{keep_end, keep_start, without_escapes};
use rayprism_core::service::{ServeReport, ServeReports, ServeState, ServeTask};
use rayprism_core::{Backoff, Dashboard};
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::client::{Dashboards, RayClient, failure, parse};
use super::{Reply, Request};
use crate::kube::Unusable;

const APPLICATIONS: &str = "/api/serve/applications/";
const PAUSE: Duration = Duration::from_secs(2);
const PROXY_DEADLINE: Duration = Duration::from_secs(3);
/// A proxy that is only busy must not lose its requests, since it may be the only one.
const PROXY_TRIES: u32 = 3;
/// Each application and each deployment has one in the status, which the API server limits.
const MESSAGE_BYTES: usize = 2000;

/// A service's handle on one task for each head. Dropping it ends them.
pub(crate) struct ServeFollower {
    dashboards: Arc<Dashboards>,
    reports: Arc<Mutex<ServeReports>>,
    wake: Arc<Notify>,
    running: BTreeMap<String, (watch::Sender<ServeTask>, JoinSet<Infallible>)>,
}

impl ServeFollower {
    pub fn new(dashboards: Arc<Dashboards>, wake: Arc<Notify>) -> Self {
        Self {
            dashboards,
            reports: Arc::default(),
            wake,
            running: BTreeMap::new(),
        }
    }

    pub fn reports(&self) -> ServeReports {
        self.reports.lock().clone()
    }

    /// A head keeps its task when what is asked changes, so that one config cannot overtake another.
    pub fn set(&mut self, tasks: BTreeMap<String, ServeTask>) {
        self.running.retain(|head, _| tasks.contains_key(head));
        self.reports.lock().retain(|head, _| tasks.contains_key(head));
        for (head, task) in tasks {
            if let Some((asked, _)) = self.running.get(&head) {
                // What was accepted may be about to be replaced, even if it is asked for again.
                let is_other_config = asked.borrow().config != task.config;
                self.reports
                    .lock()
                    .get_mut(&head)
                    .filter(|_| is_other_config)
                    .map(|report| report.accepted.take());
                asked.send_if_modified(|asked| std::mem::replace(asked, task) != *asked);
                continue;
            }
            let (asked, task) = watch::channel(task);
            let Self {
                dashboards,
                reports,
                wake,
                ..
            } = self;
            let follower = Head {
                life: head.clone(),
                task,
                dashboards: dashboards.clone(),
                reports: reports.clone(),
                wake: wake.clone(),
            };
            self.running
                .insert(head, (asked, JoinSet::from_iter([follower.follow()])));
        }
    }
}

struct Head {
    life: String,
    task: watch::Receiver<ServeTask>,
    dashboards: Arc<Dashboards>,
    reports: Arc<Mutex<ServeReports>>,
    wake: Arc<Notify>,
}

impl Head {
    async fn follow(self) -> Infallible {
        tokio::select! { biased; never = self.keep_deployed() => never, never = self.keep_probing() => never }
    }

    fn report(&self, edit: impl FnOnce(&mut ServeReport)) {
        let mut reports = self.reports.lock();
        let report = reports.entry(self.life.clone()).or_default();
        let earlier = report.clone();
        edit(report);
        (*report != earlier).then(|| self.wake.notify_one());
    }

    async fn keep_deployed(&self) -> Infallible {
        let (mut asked, mut sent) = (self.task.clone(), Sent::default());
        let mut client = RayClient {
            dashboards: &self.dashboards,
            dashboard: asked.borrow().dashboard.clone(),
            token: None,
        };
        loop {
            let task = asked.borrow_and_update().clone();
            client.dashboard = task.dashboard.clone();
            let serve = Box::pin(sent.deploy(&mut client, &task))
                .await
                .map_err(|Unusable(cause)| cause);
            self.dashboards
                .metrics
                .ray_poll(if serve.is_ok() { "answered" } else { "silent" });
            let accepted = sent.accepted.clone().filter(|_| !asked.has_changed().unwrap_or(true));
            self.report(|it| (it.serve, it.accepted, it.refused) = (Some(serve), accepted, sent.refused.clone()));
            _ = timeout(PAUSE, asked.changed()).await;
        }
    }

    async fn keep_probing(&self) -> Infallible {
        let mut failures = 0;
        loop {
            let proxy = self.task.borrow().proxy.clone();
            if let Some(proxy) = proxy {
                let answer = self.probe(&proxy).await;
                failures = if answer.is_some() {
                    0
                } else {
                    PROXY_TRIES.min(failures + 1)
                };
                if let Some(is_healthy) = answer.or((failures == PROXY_TRIES).then_some(false)) {
                    self.report(|report| report.is_proxy_healthy = Some(is_healthy));
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// `None` if it does not answer.
    async fn probe(&self, proxy: &Dashboard) -> Option<bool> {
        let request = Request {
            method: Method::GET,
            path: "/-/healthz",
            token: None,
            body: "",
            from_byte: None,
        };
        Some(
            timeout(PROXY_DEADLINE, self.dashboards.transport.send(proxy, request))
                .await
                .ok()?
                .ok()?
                .status
                == 200,
        )
    }
}

/// What has become of the configs that one head was sent.
#[derive(Default)]
struct Sent {
    accepted: Option<Json>,
    refused: Option<(Json, String)>,
    /// For each of a task's two configs: the last one that was sent, and when it may be sent again.
    retries: [Option<(Json, Backoff)>; 2],
}

impl Sent {
    /// Returns what Serve says after any config that it has accepted.
    async fn deploy(&mut self, client: &mut RayClient<'_>, task: &ServeTask) -> Result<ServeState, Unusable> {
        let state = read(client).await?;
        let (is_empty, now) = (state.applications.is_empty(), client.dashboards.clock.now());
        let is_refused = |config| self.refused.as_ref().is_some_and(|(refused, _)| refused == config);
        let due = [
            task.config
                .as_ref()
                .filter(|config| is_empty || self.accepted.as_ref() != Some(config)),
            task.fallback
                .as_ref()
                .filter(|_| is_empty && task.config.as_ref().is_none_or(is_refused)),
        ];
        for (index, config) in due.into_iter().enumerate() {
            let earlier = self.retries[index].take();
            let Some(config) = config else { continue };
            let earlier = earlier
                .filter(|(last, _)| last == config)
                .unwrap_or_else(|| (config.clone(), Backoff::default()));
            let (_, backoff) = self.retries[index].insert(earlier);
            if now >= backoff.retry_at {
                backoff.fail(now);
                self.send(client, config).await?;
                return read(client).await;
            }
        }
        Ok(state)
    }

    async fn send(&mut self, client: &mut RayClient<'_>, config: &Json) -> Result<(), Unusable> {
        // Without an answer, Serve may have either config.
        let earlier = self.accepted.take();
        let reply = client.call(Method::PUT, APPLICATIONS, config.text()).await?;
        match reply.status {
            200 => {
                self.accepted = Some(config.clone());
                self.refused.take_if(|(refused, _)| refused == config);
            }
            400 => {
                // It lists each wrong field, and then its fault on a line of its own.
                let words = String::from_utf8_lossy(&reply.body);
                let cause = keep_start(&Vec::from_iter(words.split_whitespace().take(500)).join(" "), 1000);
                (self.accepted, self.refused) = (earlier, Some((config.clone(), cause)));
            }
            _ => self.refused = Some((config.clone(), failure(&reply).0)),
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Instance {
    applications: BTreeMap<String, Application>,
    proxy_location: Option<Value>,
    http_options: Option<Value>,
    grpc_options: Option<Value>,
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

#[derive(Deserialize)]
struct Deployment {
    status: String,
    #[serde(default)]
    message: ByteBuf,
}

/// A message is bytes, since Python writes one that is not UTF-8 as a lone surrogate.
fn abridged(status: &str, message: &[u8]) -> (String, String) {
    (
        keep_start(status, 64),
        keep_end(&without_escapes(&String::from_utf8_lossy(message)), MESSAGE_BYTES),
    )
}

async fn read(client: &mut RayClient<'_>) -> Result<ServeState, Unusable> {
    // The query leaves out the applications that code has started.
    state_in(
        &client
            .call(Method::GET, &format!("{APPLICATIONS}?api_type=declarative"), "")
            .await?,
    )
}

fn state_in(reply: &Reply) -> Result<ServeState, Unusable> {
    if reply.status == 501 {
        return Err("HTTP 501: its image lacks ray[serve]".into());
    }
    let Instance {
        applications,
        proxy_location,
        http_options,
        grpc_options,
    } = parse(reply)?;
    let staying = applications
        .values()
        .filter(|application| application.status != "DELETING");
    let configs = Vec::from_iter(staying.filter_map(|application| application.deployed_app_config.as_ref()));
    let mut deployed = json!({"applications": configs});
    let options = json!({"proxy_location": proxy_location, "http_options": http_options, "grpc_options": grpc_options});
    json_patch::merge(&mut deployed, &options);

    let statuses = applications.iter().map(|(name, application)| {
        let deployments = application.deployments.iter().map(|(name, deployment)| {
            let (status, message) = abridged(&deployment.status, &deployment.message);
            (name.clone(), DeploymentStatus { status, message })
        });
        let (status, message) = abridged(&application.status, &application.message);
        let name = if name.is_empty() { "default" } else { name };
        (
            name.to_owned(),
            ApplicationStatus {
                status,
                message,
                serve_deployment_statuses: deployments.collect(),
            },
        )
    });
    Ok(ServeState {
        applications: statuses.collect(),
        deployed: (!configs.is_empty()).then(|| Json::of(&deployed)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_in_a_message_costs_only_itself() {
        let health = r#""status": "DEPLOY_FAILED", "message": "no \udcff module""#;
        let body = format!(r#"{{"applications": {{"": {{{health}, "deployments": {{"A": {{{health}}}}}}}}}}}"#);
        let state = state_in(&Reply {
            status: 200,
            body: body.into(),
        })
        .unwrap();
        let application = &state.applications["default"];
        assert!(
            application.message.ends_with(" module") && state.deployed.is_none(),
            "{state:?}"
        );
        assert_eq!(application.serve_deployment_statuses["A"].message, application.message);
    }
}
