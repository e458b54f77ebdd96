//! What each batch scheduler needs on Pods, and beside them.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::quantity::Resources;
use rayprism_api::{Kind, Meta, Object, RayClusterSpec, keys};
use serde_json::{Value, json};

use crate::config::BatchScheduler;
use crate::decision::{Draft, Effect};

const GANG_LABEL: &str = "ray.io/gang-scheduling-enabled";
const VOLCANO_QUEUE: &str = "volcano.sh/queue-name";
const PRIORITY_CLASS: &str = "ray.io/priority-class-name";
pub const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";
/// The group of the Pods that a job runs beside its cluster.
pub const SUBMITTER_GROUP: &str = "submittergroup";

/// The Pods that must be placed together: a cluster's, and those that its job adds later.
pub struct Gang<'a> {
    /// The RayCluster, or the RayJob.
    pub parent: &'a Meta,
    pub cluster: &'a RayClusterSpec,
    pub later_pods: &'a [PodTemplateSpec],
}

impl Gang<'_> {
    /// Marks `pod`, which has a `metadata` and a `spec`, as a member of `group`.
    pub fn enrol(&self, scheduler: BatchScheduler, pod: &mut Value, group: &str) {
        let mut copy_label = |from: &str, to: &str| {
            if let Some(value) = self.parent.label(from).filter(|value| !value.is_empty()) {
                pod["metadata"]["labels"][to] = json!(value);
            }
        };
        let scheduler_name = match scheduler {
            BatchScheduler::Volcano => {
                copy_label(VOLCANO_QUEUE, VOLCANO_QUEUE);
                copy_label(PRIORITY_CLASS, PRIORITY_CLASS);
                pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = json!(volcano_name(self.parent));
                pod["metadata"]["annotations"]["volcano.sh/task-spec"] = json!(group);
                "volcano"
            }
            BatchScheduler::YuniKorn => {
                copy_label("yunikorn.apache.org/app-id", "applicationId");
                copy_label("yunikorn.apache.org/queue", "queue");
                if let Some(groups) = self.task_groups() {
                    pod["metadata"]["annotations"][TASK_GROUPS] = json!(groups);
                    pod["metadata"]["annotations"]["yunikorn.apache.org/task-group-name"] = json!(group);
                }
                "yunikorn"
            }
            BatchScheduler::Kai => {
                copy_label("kai.scheduler/queue", "kai.scheduler/queue");
                "kai-scheduler"
            }
            BatchScheduler::SchedulerPlugins => {
                if self.is_ganged() {
                    pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = json!(self.parent.name);
                }
                "scheduler-plugins-scheduler"
            }
        };
        pod["spec"]["schedulerName"] = json!(scheduler_name);
    }

    fn is_ganged(&self) -> bool {
        self.parent.labels.contains_key(GANG_LABEL)
    }

    /// YuniKorn's description of the gang, if the parent asks for one.
    pub fn task_groups(&self) -> Option<String> {
        if !self.is_ganged() {
            return None;
        } else if let Some(given) = self.parent.annotation(TASK_GROUPS).filter(|given| !given.is_empty()) {
            return Some(given.to_owned());
        }
        let head = (keys::HEAD_GROUP, 1, &self.cluster.head_group_spec.template);
        let workers = self
            .cluster
            .active_groups()
            .map(|it| (&*it.group_name, it.pods(it.min_replicas), &it.template));
        let later = self
            .later_pods
            .first()
            .map(|pod| (SUBMITTER_GROUP, self.later_pods.len() as u64, pod));
        let describe = |(name, members, template): (&str, u64, &PodTemplateSpec)| {
            let mut group =
                json!({"name": name, "minMember": members, "minResource": Resources::of_pod(template).quantities()});
            let spec = json!(template.spec);
            for field in ["nodeSelector", "tolerations", "affinity"]
                .into_iter()
                .filter(|field| !spec[field].is_null())
            {
                group[field] = spec[field].clone();
            }
            group
        };
        Some(
            [head]
                .into_iter()
                .chain(workers)
                .chain(later)
                .map(describe)
                .collect::<Value>()
                .to_string(),
        )
    }

    /// The scheduler's own object for this gang, if it has one.
    pub fn pod_group(&self, scheduler: BatchScheduler, parent_kind: &Kind) -> Option<Draft> {
        let owner = (parent_kind, self.parent);
        match scheduler {
            BatchScheduler::Volcano => {
                let mut spec = self.size();
                for (label, field) in [(VOLCANO_QUEUE, "queue"), (PRIORITY_CLASS, "priorityClassName")] {
                    self.parent
                        .label(label)
                        .into_iter()
                        .for_each(|value| spec[field] = json!(value));
                }
                if let Some(mode) = self.parent.label("volcano.sh/network-topology-mode") {
                    spec["networkTopology"]["mode"] = json!(mode);
                    let tier = self.parent.label("volcano.sh/network-topology-highest-tier-allowed");
                    let tier = tier.and_then(|tier| tier.parse::<i32>().ok());
                    tier.into_iter()
                        .for_each(|tier| spec["networkTopology"]["highestTierAllowed"] = json!(tier));
                }
                let mut annotations = self.parent.annotations.to_map();
                annotations.remove(keys::ATTEMPT);
                let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
                Some(Draft::child(
                    &Kind::VOLCANO_GROUP,
                    &volcano_name(self.parent),
                    owner,
                    body,
                ))
            }
            BatchScheduler::SchedulerPlugins if self.is_ganged() => Some(Draft::child(
                &Kind::COSCHEDULING_GROUP,
                &self.parent.name,
                owner,
                json!({"spec": self.size()}),
            )),
            _ => None,
        }
    }

    /// Later Pods add their resources, but are no members: the gang would wait for them, and they for the gang.
    pub fn size(&self) -> Value {
        let replicas = |group: &WorkerGroupSpec| {
            if self.cluster.is_autoscaling() {
                group.min_replicas
            } else {
                group.desired_replicas()
            }
        };
        let mut resources = Resources::of_pod(&self.cluster.head_group_spec.template);
        for group in self.cluster.active_groups() {
            resources.add(&Resources::of_pod(&group.template), group.pods(replicas(group)));
        }
        self.later_pods
            .iter()
            .for_each(|pod| resources.add(&Resources::of_pod(pod), 1));
        json!({"minMember": 1 + self.cluster.count_workers(replicas), "minResources": resources.quantities()})
    }
}

/// The patch that gives a live PodGroup the members and resources in `spec`, unless it has them.
pub fn resize(live: &Object, spec: &Value) -> Option<Effect> {
    let current: Value = live.field("spec");
    let amounts = |spec: &Value| -> serde_json::Map<String, Value> {
        let entries = spec["minResources"].as_object().into_iter().flatten();
        let text = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), String::from);
        entries
            .map(|(name, amount)| (name.clone(), text(amount).into()))
            .collect()
    };
    let members = |spec: &Value| spec["minMember"].as_u64().unwrap_or(0);
    if members(&current) == members(spec) && amounts(&current) == amounts(spec) {
        return None;
    }
    let dropped = amounts(&current).into_iter().map(|(name, _)| (name, Value::Null));
    let resources: serde_json::Map<_, _> = dropped.chain(amounts(spec)).collect();
    let patch = json!({"spec": {"minMember": members(spec), "minResources": resources}});
    Some(Effect::patch(&live.kind, &live.metadata, patch))
}

/// A job's cluster joins the job's group.
pub fn volcano_name(parent: &Meta) -> String {
    let job = parent
        .label(keys::ORIGIN_NAME)
        .filter(|_| parent.label(keys::ORIGIN_KIND) == Some("RayJob"));
    format!("ray-{}-pg", job.unwrap_or(&parent.name))
}
