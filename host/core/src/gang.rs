//! Gang scheduling: the labels, annotations and PodGroups by which a batch scheduler places a workload's Pods together.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::quantity::Resources;
use rayprism_api::text::non_empty;
use rayprism_api::{Kind, Meta, Object, RayClusterSpec, keys};
use serde_json::{Map, Value, json};

use crate::config::BatchScheduler;
use crate::decision::{Draft, Effect};

const GANG_LABEL: &str = "ray.io/gang-scheduling-enabled";
const VOLCANO_QUEUE: &str = "volcano.sh/queue-name";
const PRIORITY_CLASS: &str = "ray.io/priority-class-name";
/// The annotation in which YuniKorn reads the parts of a gang.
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
    /// Hands `pod`, which has a `metadata` and a `spec`, to the scheduler, as a member of `group`.
    pub fn add_member(&self, scheduler: BatchScheduler, pod: &mut Value, group: &str) {
        match scheduler {
            BatchScheduler::Volcano => {
                pod["spec"]["schedulerName"] = json!("volcano");
                self.copy_label(pod, VOLCANO_QUEUE, VOLCANO_QUEUE);
                self.copy_label(pod, PRIORITY_CLASS, PRIORITY_CLASS);
                pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = json!(volcano_name(self.parent));
                pod["metadata"]["annotations"]["volcano.sh/task-spec"] = json!(group);
            }
            BatchScheduler::YuniKorn => {
                pod["spec"]["schedulerName"] = json!("yunikorn");
                self.copy_label(pod, "yunikorn.apache.org/app-id", "applicationId");
                self.copy_label(pod, "yunikorn.apache.org/queue", "queue");
                if let Some(groups) = self.task_groups() {
                    pod["metadata"]["annotations"][TASK_GROUPS] = json!(groups);
                    pod["metadata"]["annotations"]["yunikorn.apache.org/task-group-name"] = json!(group);
                }
            }
            BatchScheduler::Kai => {
                pod["spec"]["schedulerName"] = json!("kai-scheduler");
                self.copy_label(pod, "kai.scheduler/queue", "kai.scheduler/queue");
            }
            BatchScheduler::SchedulerPlugins => {
                pod["spec"]["schedulerName"] = json!("scheduler-plugins-scheduler");
                if self.is_requested() {
                    pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = json!(self.parent.name);
                }
            }
        }
    }

    /// Copies the parent's label `from` to the Pod's label `to`.
    fn copy_label(&self, pod: &mut Value, from: &str, to: &str) {
        if let Some(value) = non_empty(self.parent.label(from)) {
            pod["metadata"]["labels"][to] = json!(value);
        }
    }

    /// Whether the parent asks for gang scheduling, which YuniKorn and the scheduler plugins give only on request.
    fn is_requested(&self) -> bool {
        self.parent.labels.contains_key(GANG_LABEL)
    }

    /// Returns YuniKorn's description of the gang, if the parent asks for one.
    pub fn task_groups(&self) -> Option<String> {
        if !self.is_requested() {
            return None;
        }
        if let Some(given) = non_empty(self.parent.annotation(TASK_GROUPS)) {
            return Some(given.to_owned());
        }
        let mut groups = vec![task_group(keys::HEAD_GROUP, 1, &self.cluster.head_group_spec.template)];
        for group in self.cluster.active_groups() {
            groups.push(task_group(
                &group.group_name,
                group.pods(group.min_replicas),
                &group.template,
            ));
        }
        if let Some(first) = self.later_pods.first() {
            groups.push(task_group(SUBMITTER_GROUP, self.later_pods.len() as u64, first));
        }
        Some(Value::Array(groups).to_string())
    }

    /// Builds the scheduler's own object for this gang, if it has one.
    pub fn pod_group(&self, scheduler: BatchScheduler, parent_kind: &Kind) -> Option<Draft> {
        let owner = (parent_kind, self.parent);
        match scheduler {
            BatchScheduler::Volcano => {
                let name = volcano_name(self.parent);
                Some(Draft::child(&Kind::VOLCANO_GROUP, &name, owner, self.volcano_group()))
            }
            BatchScheduler::SchedulerPlugins if self.is_requested() => {
                let body = json!({"spec": self.size()});
                Some(Draft::child(&Kind::COSCHEDULING_GROUP, &self.parent.name, owner, body))
            }
            _ => None,
        }
    }

    fn volcano_group(&self) -> Value {
        let mut spec = self.size();
        if let Some(queue) = self.parent.label(VOLCANO_QUEUE) {
            spec["queue"] = json!(queue);
        }
        if let Some(class) = self.parent.label(PRIORITY_CLASS) {
            spec["priorityClassName"] = json!(class);
        }
        if let Some(mode) = self.parent.label("volcano.sh/network-topology-mode") {
            spec["networkTopology"]["mode"] = json!(mode);
            if let Some(tier) = self.parent.label("volcano.sh/network-topology-highest-tier-allowed")
                && let Ok(tier) = tier.parse::<i32>()
            {
                spec["networkTopology"]["highestTierAllowed"] = json!(tier);
            }
        }
        let mut annotations = self.parent.annotations.to_map();
        annotations.retain(|key, _| !keys::RECORDS.contains(&key.as_str()));
        json!({"metadata": {"annotations": annotations}, "spec": spec})
    }

    /// Returns the `minMember` and the `minResources` of a PodGroup's spec.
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
        // Later Pods add their resources, but are no members: the gang would wait for them, and they for the gang.
        for pod in self.later_pods {
            resources.add(&Resources::of_pod(pod), 1);
        }
        json!({"minMember": 1 + self.cluster.count_workers(replicas), "minResources": resources.quantities()})
    }
}

/// Describes `members` Pods of one template to YuniKorn.
fn task_group(name: &str, members: u64, template: &PodTemplateSpec) -> Value {
    let resources = Resources::of_pod(template).quantities();
    let mut group = json!({"name": name, "minMember": members, "minResource": resources});
    let pod = json!(template.spec);
    for field in ["nodeSelector", "tolerations", "affinity"] {
        if let Some(value) = pod.get(field) {
            group[field] = value.clone();
        }
    }
    group
}

/// Returns the patch that gives a live PodGroup the members and the resources in `desired_spec`, unless it has them.
pub fn resize_patch(live: &Object, desired_spec: &Value) -> Option<Effect> {
    let current = GroupSize::of(&live.field("spec"));
    let wanted = GroupSize::of(desired_spec);
    if current == wanted {
        return None;
    }
    // A merge patch removes a resource only if it says `null`.
    let mut resources = wanted.resources;
    for name in current.resources.keys() {
        resources.entry(name).or_insert(Value::Null);
    }
    let patch = json!({"spec": {"minMember": wanted.members, "minResources": resources}});
    Some(Effect::patch(&live.kind, &live.metadata, patch))
}

/// The part of a PodGroup's spec that follows its cluster.
#[derive(PartialEq)]
struct GroupSize {
    members: u64,
    /// Each amount is text here, since a stored quantity may also be a number.
    resources: Map<String, Value>,
}

impl GroupSize {
    fn of(spec: &Value) -> Self {
        let mut resources = Map::new();
        for (name, amount) in spec["minResources"].as_object().into_iter().flatten() {
            let text = match amount {
                Value::String(text) => text.clone(),
                number => number.to_string(),
            };
            resources.insert(name.clone(), text.into());
        }
        Self {
            members: spec["minMember"].as_u64().unwrap_or(0),
            resources,
        }
    }
}

/// Returns the name of the parent's PodGroup in Volcano. A job's cluster joins the job's group.
pub fn volcano_name(parent: &Meta) -> String {
    let name = match (parent.label(keys::ORIGIN_KIND), parent.label(keys::ORIGIN_NAME)) {
        (Some("RayJob"), Some(job)) => job,
        _ => &parent.name,
    };
    format!("ray-{name}-pg")
}
