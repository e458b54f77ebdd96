//! The operator's reconciles of one RayJob, RayCluster or RayService, and the tasks that they start.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::guest::Event;
use rayprism_api::json::to_value;
use rayprism_api::supervision::CallAnswer;
use rayprism_api::{Kind, Meta, ObjectRef, RayCluster, RayJob, RayService};
use serde::Serialize;

use super::activity::{Asker, Script};
use super::effects::perform_all;
use super::history::History;
use super::player::Guests;
use super::ray::Ray;
use super::server::Server;
use crate::actions::Pacing;
use crate::config::Config;
use crate::decision::Decision;
use crate::job::{LogOutcome, RayTask, RayView};
use crate::policy::{Policies, PolicyFailure, Selection};
use crate::service::{ServeReports, ServeTask};
use crate::supervision::{CallId, CallTask};
use crate::{cluster, job, service, supervision};

/// All that the operator holds in memory for one resource.
pub(super) struct Controller {
    state: State,
    schedule: Schedule,
    /// The calls that have been sent, and await their outcome.
    pub calls: Vec<CallTask>,
    asker: Asker,
}

enum State {
    Job(Box<JobState>),
    Cluster(Box<cluster::Memory>),
    Service(Box<ServiceState>),
}

#[derive(Default)]
struct JobState {
    memory: job::Memory,
    task: Option<RayTask>,
    view: Option<RayView>,
}

#[derive(Default)]
struct ServiceState {
    memory: service::Memory,
    tasks: BTreeMap<String, ServeTask>,
    reports: ServeReports,
}

/// When the next reconcile is due.
#[derive(Default)]
struct Schedule {
    /// The server's version at the last decision. It is `None` if anything else calls for another.
    decided_at: Option<u64>,
    wake_at: Option<Timestamp>,
}

/// What one reconcile reads and writes.
pub(super) struct Reconcile<'a> {
    pub target: &'a ObjectRef,
    /// Whether the resource is the scenario's workload, whose events are recorded.
    pub is_workload: bool,
    pub config: &'a Config,
    pub guests: &'a Guests<'a>,
    pub server: &'a mut Server,
    pub history: &'a mut History,
}

impl Controller {
    pub fn new(kind: &Kind) -> Self {
        let state = if *kind == Kind::RAY_JOB {
            State::Job(Box::default())
        } else if *kind == Kind::RAY_SERVICE {
            State::Service(Box::default())
        } else {
            State::Cluster(Box::default())
        };
        Self {
            state,
            schedule: Schedule::default(),
            calls: Vec::new(),
            asker: Asker::default(),
        }
    }

    /// A change to any object counts, which wakes the resource more often than the operator would.
    pub fn is_due(&self, server: &Server) -> bool {
        let Schedule { decided_at, wake_at } = self.schedule;
        decided_at != Some(server.version) || wake_at.is_some_and(|time| time <= server.now)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.schedule
            .wake_at
            .into_iter()
            .chain(self.asker.next_question())
            .min()
    }

    /// Makes one decision and carries it out.
    pub fn reconcile(&mut self, mut run: Reconcile) {
        let Some(stored) = run.server.get(run.target) else {
            return;
        };
        let version = run.server.version;
        let activity = self.asker.report.clone();
        let (pacing, supervision) = self.state.shared_memory();
        supervision.activity = activity;
        // The operator holds a small change of status back for seconds, which a scenario should not have to wait out.
        pacing.held_since = Some(Timestamp::UNIX_EPOCH);

        let next = match (&mut self.state, &stored.job, &stored.cluster, &stored.service) {
            (State::Job(state), Some(job), ..) => run.job(job, state),
            (State::Cluster(memory), _, Some(cluster), _) => run.cluster(cluster, memory),
            (State::Service(state), .., Some(service)) => run.service(service, state),
            _ => Next::At(None),
        };
        self.schedule = match next {
            Next::Now => Schedule::default(),
            Next::At(wake_at) => Schedule {
                decided_at: Some(version),
                wake_at,
            },
        };
        self.start_tasks(run.server.now, run.history);
    }

    fn start_tasks(&mut self, now: Timestamp, history: &mut History) {
        let (_, supervision) = self.state.shared_memory();
        let tasks = &supervision.tasks;
        for task in &tasks.calls {
            if !self.calls.iter().any(|sent| sent.id == task.id) {
                history.record_call(now, &task.call);
            }
        }
        self.calls.clone_from(&tasks.calls);
        self.asker.set(tasks.activity.as_ref(), now);
    }

    /// Ends a call that is under way with the endpoint's answer, or with why there was none.
    pub fn end_call(&mut self, id: &CallId, outcome: Result<CallAnswer, String>, now: Timestamp) {
        let (_, supervision) = self.state.shared_memory();
        supervision.record_call(id.clone(), outcome, now);
        self.calls.retain(|sent| sent.id != *id);
        self.schedule = Schedule::default();
    }

    /// Has each task ask Ray once. Any news calls for another reconcile.
    pub fn ask_ray(&mut self, ray: &mut Ray, script: &Script, server: &Server) {
        let has_news = match &mut self.state {
            State::Job(state) => state.poll(ray, server.now),
            State::Service(state) => state.poll(ray),
            State::Cluster(_) => false,
        };
        let has_new_activity = self.asker.ask_if_due(script, ray, server);
        if has_news || has_new_activity {
            self.schedule = Schedule::default();
        }
    }
}

impl State {
    fn shared_memory(&mut self) -> (&mut Pacing, &mut supervision::Memory) {
        match self {
            Self::Job(state) => (&mut state.memory.pacing, &mut state.memory.supervision),
            Self::Cluster(memory) => (&mut memory.pacing, &mut memory.supervision),
            Self::Service(state) => (&mut state.memory.pacing, &mut state.memory.supervision),
        }
    }
}

impl JobState {
    /// Returns whether the view has changed.
    fn poll(&mut self, ray: &mut Ray, now: Timestamp) -> bool {
        let Some(task) = &self.task else { return false };
        let earlier = self.view.take().filter(|view| view.subject == task.subject);
        self.view = Some(ray.poll(task, earlier.as_ref(), now));
        self.view != earlier
    }
}

impl ServiceState {
    /// Returns whether a report has changed.
    fn poll(&mut self, ray: &mut Ray) -> bool {
        let earlier = std::mem::take(&mut self.reports);
        for (head, task) in &self.tasks {
            self.reports.insert(head.clone(), ray.serve(task, earlier.get(head)));
        }
        self.reports != earlier
    }
}

/// When a reconcile asks for the next, if nothing changes.
enum Next {
    Now,
    At(Option<Timestamp>),
}

impl Reconcile<'_> {
    fn job(&mut self, job: &RayJob, state: &mut JobState) -> Next {
        let sources = job::Sources {
            now: self.server.now,
            config: self.config,
            world: &*self.server,
            modes: self.guests.modes,
            policies: &*self,
            ray: state.view.as_ref(),
        };
        let (decision, memory) = job::decide(&job::observe(job, &state.memory, sources));
        state.memory = memory;
        let memory = &mut state.memory;
        self.record_faults(memory.policy_failures());
        if let Some(ongoing) = &memory.fault {
            self.history.record_fault(format!("the mode: {}", ongoing.fault));
        }
        if !self.perform(&decision.kubernetes, &mut memory.pacing) {
            return Next::Now;
        }
        state.task = decision.ray;

        if !decision.event_queries.is_empty() {
            for query in decision.event_queries {
                memory.evidence.record(query, None, self.server.now);
            }
            return Next::Now;
        }
        let status = decision.kubernetes.status.as_ref();
        if let Some(event) = status.and_then(|status| job::event_between(&job.status, status)) {
            self.record_event(&event);
        }
        let next = self.write_status(&decision.kubernetes);
        let Some(log) = decision.log else { return next };
        memory.saved_log = Some(LogOutcome {
            request: log.request,
            failures: Vec::new(),
            shortfall: None,
        });
        Next::Now
    }

    fn cluster(&mut self, cluster: &RayCluster, memory: &mut cluster::Memory) -> Next {
        let sources = cluster::Sources {
            now: self.server.now,
            config: self.config,
            world: &*self.server,
            policies: &*self,
            new_token: &|| "token".to_owned(),
        };
        let (decision, next_memory) = cluster::decide(&cluster::observe(cluster, memory, &sources));
        *memory = next_memory;
        self.record_faults(memory.policy_failures());
        if !self.perform(&decision, &mut memory.pacing) {
            return Next::Now;
        }
        self.write_status(&decision)
    }

    fn service(&mut self, service: &RayService, state: &mut ServiceState) -> Next {
        let sources = service::Sources {
            now: self.server.now,
            config: self.config,
            world: &*self.server,
            policies: &*self,
            reports: &state.reports,
        };
        let (decision, memory) = service::decide(&service::observe(service, &state.memory, &sources));
        state.memory = memory;
        self.record_faults(state.memory.policy_failures());
        if !self.perform(&decision.kubernetes, &mut state.memory.pacing) {
            return Next::Now;
        }
        state.tasks = decision.tasks;
        self.write_status(&decision.kubernetes)
    }

    /// Returns whether all of the decision's effects went well.
    fn perform<Status>(&mut self, decision: &Decision<Status>, pacing: &mut Pacing) -> bool {
        let mut events = Vec::new();
        let went_well = perform_all(&decision.effects, self.server, pacing, |event| {
            events.push(event.clone())
        });
        for event in &events {
            self.record_event(event);
        }
        went_well
    }

    fn write_status<Status: Serialize>(&mut self, decision: &Decision<Status>) -> Next {
        if let Some(status) = &decision.status {
            // This fails only if the effects have deleted the resource.
            _ = self.server.set_status(self.target, to_value(status));
        }
        Next::At(decision.wake_at)
    }

    fn record_event(&mut self, event: &Event) {
        if self.is_workload {
            self.history.record_event(self.server.now, event);
        }
    }

    fn record_faults<'f>(&mut self, failures: impl Iterator<Item = &'f PolicyFailure>) {
        for fault in failures.filter(|failure| failure.is_fault()) {
            self.history.record_fault(fault.to_string());
        }
    }
}

impl Policies for Reconcile<'_> {
    fn select(&self, workload: &Meta) -> Selection {
        let namespace = match self.server.get(&Kind::NAMESPACE.named("", &workload.namespace)) {
            Some(stored) => stored.metadata().clone(),
            None => Meta {
                name: workload.namespace.clone(),
                ..Meta::default()
            },
        };
        Selection::of(&self.guests.policies, workload, &namespace)
    }

    fn exists(&self, name: &str) -> bool {
        self.guests.policies.iter().any(|policy| policy.name == name)
    }
}
