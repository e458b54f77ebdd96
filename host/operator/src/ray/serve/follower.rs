//! The loops that run for each of a service's heads, and the service's handle on them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_core::Dashboard;
use rayprism_core::service::{ServeReport, ServeReports, ServeState, ServeTask};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::deployer::Deployer;
use super::drainer;
use super::prober::Prober;
use crate::kube::Unusable;
use crate::ray::client::{Dashboards, RayClient};
use crate::ray::transport::Request;

const PAUSE: Duration = Duration::from_secs(2);
/// The pause just after a config has been sent, when someone waits for what comes of it.
const SHORT_PAUSE: Duration = Duration::from_millis(500);
/// A busy head may miss a few polls, which says nothing about its applications.
const LONG_SILENCE: Duration = Duration::from_secs(30);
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
            never = self.keep_watching_proxy() => never,
            never = self.keep_draining() => never,
        }
    }

    /// Deploys the task's config if that is needed, reports Serve's state, and sends the promotion probe once the
    /// applications run. It repeats after a pause, or as soon as the task changes.
    async fn keep_deployed(&self) -> Infallible {
        let mut tasks = self.task.clone();
        let mut deployer = Deployer::default();
        let mut prober = Prober::default();
        let mut client = RayClient::new(&self.dashboards, tasks.borrow().dashboard.clone());
        let mut last_answer = Instant::now();
        loop {
            let task = tasks.borrow_and_update().clone();
            client.dashboard = task.dashboard.clone();
            // The future is large and this loop mostly sleeps, hence the box.
            let state = Box::pin(deployer.deploy(&mut client, &task)).await;
            self.dashboards.metrics.ray_polled(&state);
            if state.is_ok() {
                last_answer = Instant::now();
            }
            let has_config = task.config.is_none() || task.config == deployer.accepted;
            let is_running = has_config && state.as_ref().is_ok_and(ServeState::is_running);
            prober.forget_if_outdated(&task, is_running);

            // If the task has changed meanwhile, the accepted config may be about to be replaced.
            let is_task_outdated = tasks.has_changed().unwrap_or(true);
            self.edit_report(|report| {
                report.serve = Some(state.map_err(|Unusable(cause)| cause));
                report.is_long_silent = last_answer.elapsed() >= LONG_SILENCE;
                report.accepted = if is_task_outdated {
                    None
                } else {
                    deployer.accepted.clone()
                };
                report.refused = deployer.rejected.clone();
                report.probed = prober.probed.clone();
            });

            let wait = async {
                // A new result is reported at once, together with the state that Serve has after it.
                if !is_running || !Box::pin(prober.probe(&*self.dashboards.transport, &task)).await {
                    let is_awaited = !is_running && deployer.has_just_sent();
                    sleep(if is_awaited { SHORT_PAUSE } else { PAUSE }).await;
                }
            };
            tokio::select! {
                biased;
                Ok(()) = tasks.changed() => {}
                () = wait => {}
            }
        }
    }

    /// Carries out each order about draining that the task has, and reports how it has ended.
    async fn keep_draining(&self) -> Infallible {
        let mut tasks = self.task.clone();
        loop {
            let order = tasks.borrow_and_update().drain;
            if let Some(order) = order {
                let mut client = RayClient::new(&self.dashboards, tasks.borrow().dashboard.clone());
                if let Some(result) = Box::pin(drainer::carry_out(&mut client, order, &mut tasks)).await {
                    self.edit_report(|report| report.drained = Some((order, result)));
                }
            }
            drainer::wait_for_other_order(&mut tasks, order).await;
        }
    }

    /// Probes the head's proxy after each `PAUSE`, if the task asks for that, and reports its health. An answer counts
    /// at once, and silence only after `PROXY_TRIES` probes in a row.
    async fn keep_watching_proxy(&self) -> Infallible {
        let mut unanswered: u32 = 0;
        loop {
            let should_watch = self.task.borrow().should_watch_proxy;
            if should_watch {
                let proxy = self.task.borrow().proxy.clone();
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
