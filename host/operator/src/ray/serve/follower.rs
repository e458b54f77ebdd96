//! The loops that run for each of a service's heads, and the service's handle on them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_core::Dashboard;
use rayprism_core::service::{ServeReport, ServeReports, ServeTask};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::deployer::Deployer;
use crate::kube::Unusable;
use crate::ray::client::{Dashboards, RayClient};
use crate::ray::transport::Request;

const PAUSE: Duration = Duration::from_secs(2);
const PROXY_DEADLINE: Duration = Duration::from_secs(3);
/// A proxy counts as down after this many probes without an answer. One that is only busy must not lose its requests,
/// since it may be the only one.
const PROXY_TRIES: u32 = 3;

/// A service's handle on the loops of its heads. Dropping it ends them.
pub(crate) struct ServeFollower {
    dashboards: Arc<Dashboards>,
    reports: Arc<Mutex<ServeReports>>,
    wake: Arc<Notify>,
    /// The key names one life of a head.
    running: BTreeMap<String, Running>,
}

struct Running {
    task: watch::Sender<ServeTask>,
    _abort_on_drop: JoinSet<Infallible>,
}

impl ServeFollower {
    /// `wake` is notified whenever a report changes.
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

    /// Follows exactly these heads. A head keeps its loops when its task changes, so no config can overtake another.
    pub fn set(&mut self, tasks: BTreeMap<String, ServeTask>) {
        self.running.retain(|head, _| tasks.contains_key(head));
        self.reports.lock().retain(|head, _| tasks.contains_key(head));
        for (head, task) in tasks {
            match self.running.get(&head) {
                Some(running) => self.update(&head, running, task),
                None => self.start(head, task),
            }
        }
    }

    /// Gives a head's loops their new task. If its config differs, the report stops naming an accepted config.
    fn update(&self, head: &str, running: &Running, task: ServeTask) {
        // The loop may be about to replace the accepted config, so it must not be trusted even if a later task asks for
        // it again.
        let has_other_config = running.task.borrow().config != task.config;
        if has_other_config && let Some(report) = self.reports.lock().get_mut(head) {
            report.accepted = None;
        }
        running.task.send_if_modified(|current| {
            let has_changed = *current != task;
            *current = task;
            has_changed
        });
    }

    fn start(&mut self, head: String, task: ServeTask) {
        let (sender, receiver) = watch::channel(task);
        let follower = HeadFollower {
            head: head.clone(),
            task: receiver,
            dashboards: self.dashboards.clone(),
            reports: self.reports.clone(),
            wake: self.wake.clone(),
        };
        let running = Running {
            task: sender,
            _abort_on_drop: JoinSet::from_iter([follower.run()]),
        };
        self.running.insert(head, running);
    }
}

/// Follows one life of one head.
struct HeadFollower {
    head: String,
    task: watch::Receiver<ServeTask>,
    dashboards: Arc<Dashboards>,
    reports: Arc<Mutex<ServeReports>>,
    wake: Arc<Notify>,
}

enum ProxyHealth {
    Healthy,
    Unhealthy,
    Silent,
}

impl HeadFollower {
    async fn run(self) -> Infallible {
        tokio::select! {
            biased;
            never = self.keep_deployed() => never,
            never = self.keep_probing() => never,
        }
    }

    /// Deploys the task's config if that is needed, and reports Serve's state. It repeats after `PAUSE`, or as soon as
    /// the task changes.
    async fn keep_deployed(&self) -> Infallible {
        let mut tasks = self.task.clone();
        let mut deployer = Deployer::default();
        let mut client = RayClient::new(&self.dashboards, tasks.borrow().dashboard.clone());
        loop {
            let task = tasks.borrow_and_update().clone();
            client.dashboard = task.dashboard.clone();
            // The future is large and this loop mostly sleeps, hence the box.
            let state = Box::pin(deployer.deploy(&mut client, &task)).await;
            self.dashboards.metrics.ray_polled(&state);

            // If the task has changed meanwhile, the accepted config may be about to be replaced.
            let is_task_outdated = tasks.has_changed().unwrap_or(true);
            self.edit_report(|report| {
                report.serve = Some(state.map_err(|Unusable(cause)| cause));
                report.accepted = if is_task_outdated {
                    None
                } else {
                    deployer.accepted.clone()
                };
                report.refused = deployer.rejected.clone();
            });
            _ = timeout(PAUSE, tasks.changed()).await;
        }
    }

    /// Probes the head's proxy after each `PAUSE`, if the task names one, and reports its health. An answer counts at
    /// once, and silence only after `PROXY_TRIES` probes in a row.
    async fn keep_probing(&self) -> Infallible {
        let mut unanswered: u32 = 0;
        loop {
            let proxy = self.task.borrow().proxy.clone();
            if let Some(proxy) = proxy {
                let health = self.probe(&proxy).await;
                unanswered = match health {
                    ProxyHealth::Silent => unanswered.saturating_add(1),
                    ProxyHealth::Healthy | ProxyHealth::Unhealthy => 0,
                };
                let is_conclusive = unanswered == 0 || unanswered >= PROXY_TRIES;
                if is_conclusive {
                    let is_healthy = matches!(health, ProxyHealth::Healthy);
                    self.edit_report(|report| report.is_proxy_healthy = Some(is_healthy));
                }
            }
            sleep(PAUSE).await;
        }
    }

    async fn probe(&self, proxy: &Dashboard) -> ProxyHealth {
        let probe = self.dashboards.transport.send(proxy, Request::get("/-/healthz"));
        match timeout(PROXY_DEADLINE, probe).await {
            Ok(Ok(reply)) if reply.status == 200 => ProxyHealth::Healthy,
            Ok(Ok(_)) => ProxyHealth::Unhealthy,
            Ok(Err(_)) | Err(_) => ProxyHealth::Silent,
        }
    }

    /// Edits this head's report, and wakes the service if that changes it.
    fn edit_report(&self, edit: impl FnOnce(&mut ServeReport)) {
        let mut reports = self.reports.lock();
        let report = reports.entry(self.head.clone()).or_default();
        let earlier = report.clone();
        edit(report);
        if *report != earlier {
            self.wake.notify_one();
        }
    }
}
