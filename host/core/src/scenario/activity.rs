//! What Ray says of its activity, and the stand-in for the operator's task that asks for it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::quantity::{Resources, is_gpu};
use rayprism_api::supervision::{
    Activity, CpuActivity, Demands, Drivers, LogActivity, Millis, Part, RayResources, TaskActivity,
};
use rayprism_api::{Kind, ObjectRef};
use serde_json::json;

use super::format::ActivityChange;
use super::ray::{Head, NO_ANSWER, Ray};
use super::server::Server;
use crate::supervision::{ActivityReport, ActivityTask};
use crate::time::seconds_after;

/// What the scenario's steps have said of Ray's activity so far.
#[derive(Default)]
pub(super) struct Script {
    said: ActivityChange,
    /// When a step last lowered the number of drivers.
    driver_ended_at: Option<Millis>,
}

/// Asks Ray for one workload's activity.
#[derive(Default)]
pub(super) struct Asker {
    /// The task, and when it next asks.
    task: Option<(ActivityTask, Timestamp)>,
    pub report: Option<ActivityReport>,
    /// The last log and tasks that Ray gave for the subject of that report.
    last_given: Activity,
}

impl Script {
    pub fn change(&mut self, change: &ActivityChange, now: Timestamp) {
        let new = change.clone();
        let old = std::mem::take(&mut self.said);
        if new.drivers.is_some() && new.drivers < old.drivers {
            self.driver_ended_at = Some(now.as_millisecond());
        }
        self.said = ActivityChange {
            log_bytes: new.log_bytes.or(old.log_bytes),
            tasks: new.tasks.or(old.tasks),
            used_cores: new.used_cores.or(old.used_cores),
            unmet: new.unmet.or(old.unmet),
            nodes: new.nodes.or(old.nodes),
            drivers: new.drivers.or(old.drivers),
            applications: new.applications.or(old.applications),
            error: new.error.or(old.error).filter(|error| !error.is_empty()),
        };
    }

    /// Returns every part, as if the log and the tasks had changed just now.
    fn answer(&self, cluster: &ObjectRef, head: &Head, server: &Server) -> Activity {
        let now = server.now.as_millisecond();
        let said = self.said.clone();
        let running = head.jobs.values().filter(|job| !job.status.is_final()).count() as u32;
        let last_end = head.jobs.values().filter_map(|job| job.ended_at).max();
        Activity {
            asked_at: now,
            error: None,
            log: Some(LogActivity {
                bytes: said.log_bytes.unwrap_or_default(),
                grew_at: now,
            }),
            tasks: Some(TaskActivity {
                by_state: said.tasks.unwrap_or_default(),
                changed_at: now,
            }),
            cpu: Some(CpuActivity {
                used_cores: said.used_cores.unwrap_or_default(),
            }),
            demands: Some(Demands {
                unmet: said.unmet.unwrap_or_default(),
                nodes: said.nodes.unwrap_or_else(|| nodes_of(cluster, server)),
            }),
            drivers: Some(Drivers {
                running: said.drivers.unwrap_or(running),
                last_ended_at: last_end.map(Timestamp::as_millisecond).max(self.driver_ended_at),
            }),
            applications: Some(said.applications.unwrap_or_else(|| head.applications.clone())),
        }
    }
}

/// Returns the resources of each of the cluster's ready Pods, by Ray's names.
fn nodes_of(cluster: &ObjectRef, server: &Server) -> Vec<RayResources> {
    let Some(cluster) = server.get(cluster) else {
        return Vec::new();
    };
    let mut nodes = Vec::new();
    for stored in server.controlled_by(&Kind::POD, cluster.metadata()) {
        if !stored.pod.as_ref().is_some_and(|pod| pod.is_ready()) {
            continue;
        }
        let ray_alone = json!({"spec": {"containers": [stored.manifest["spec"]["containers"][0]]}});
        let template: PodTemplateSpec = serde_json::from_value(ray_alone).unwrap_or_default();
        let resources = Resources::of_pod(&template);
        let amounts = [
            ("CPU", resources.total(|name| name == "cpu").as_f64().ceil()),
            ("GPU", resources.total(is_gpu).as_f64()),
            ("memory", resources.total(|name| name == "memory").as_f64()),
        ];
        let present = amounts.into_iter().filter(|(_, amount)| *amount > 0.0);
        nodes.push(present.map(|(name, amount)| (name.to_owned(), amount)).collect());
    }
    nodes
}

impl Asker {
    /// Says what to ask from now on. A new task first asks one interval from now.
    pub fn set(&mut self, task: Option<&ActivityTask>, now: Timestamp) {
        if self.task.as_ref().map(|(current, _)| current) != task {
            self.task = task.map(|task| (task.clone(), seconds_after(now, task.every_seconds)));
        }
    }

    pub fn next_question(&self) -> Option<Timestamp> {
        self.task.as_ref().map(|(_, time)| *time)
    }

    /// Asks Ray if it is time to, and returns whether it was.
    pub fn ask_if_due(&mut self, script: &Script, ray: &mut Ray, server: &Server) -> bool {
        let Some((task, time)) = self.task.as_mut().filter(|(_, time)| *time <= server.now) else {
            return false;
        };
        *time = seconds_after(server.now, task.every_seconds);
        let task = task.clone();
        if self.report.as_ref().is_some_and(|last| last.subject != task.subject) {
            self.last_given = Activity::default();
        }

        let mut activity = match (ray.head_at(&task.dashboard), &script.said.error) {
            (Some((cluster, head)), None) => script.answer(cluster, head, server),
            (_, error) => Activity {
                asked_at: server.now.as_millisecond(),
                error: Some(error.as_deref().unwrap_or(NO_ANSWER).to_owned()),
                ..Activity::default()
            },
        };
        if activity.error.is_none() {
            self.keep_times_of_unchanged(&mut activity);
        }
        let has_log = !task.subject.job_id.is_empty();
        let parts = task.parts.into_iter().filter(|part| has_log || *part != Part::Log);
        self.report = Some(ActivityReport {
            activity: activity.limited_to(&Vec::from_iter(parts)),
            subject: task.subject,
        });
        true
    }

    fn keep_times_of_unchanged(&mut self, activity: &mut Activity) {
        if let (Some(log), Some(last)) = (&mut activity.log, &self.last_given.log)
            && log.bytes == last.bytes
        {
            log.grew_at = last.grew_at;
        }
        if let (Some(tasks), Some(last)) = (&mut activity.tasks, &self.last_given.tasks)
            && tasks.by_state == last.by_state
        {
            tasks.changed_at = last.changed_at;
        }
        self.last_given.clone_from(activity);
    }
}
