//! Summing up a workload's Pods, so that no policy has to know where a container can hide.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ResourceRequirements};
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::quantity::Resources;
use rayprism_api::{Meta, RayClusterSpec, Violation, keys};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::workload::{Template, Workload, cautious_amount};
use crate::config::Config;
use crate::template::Blueprint;

/// A set of Pods for each template in a workload. Clones share the sets, so a mutation rebuilds only those it changes.
#[derive(Clone, Default)]
pub(super) struct Summary {
    /// The head, and then each worker group.
    cluster: Arc<[PodSet]>,
    /// One set for each of the workload's `templates`.
    others: Vec<Arc<PodSet>>,
}

/// The workload at its largest.
#[derive(Serialize)]
pub(super) struct Totals {
    workers: u64,
    #[serde(serialize_with = "as_quantities")]
    resources: Resources,
}

/// The Pods of one template. `wit/policy/policy.wit` describes the fields that a guest sees.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSet {
    role: Role,
    name: String,
    field: String,
    pub pointer: String,
    max_count: u64,
    #[serde(serialize_with = "as_quantities")]
    resources: Resources,
    containers: Vec<ContainerSummary>,
    image_volumes: Vec<ImageVolume>,
    /// How many Pods the set has now.
    #[serde(skip)]
    count: u64,
    /// What each Pod requests.
    #[serde(skip)]
    requests: Resources,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Head,
    Worker,
    Other,
}

#[derive(Serialize)]
struct ContainerSummary {
    name: String,
    image: String,
    init: bool,
    field: String,
    /// A container that the operator adds is not in the subject, so nothing points to it.
    pointer: Option<String>,
}

#[derive(Serialize)]
struct ImageVolume {
    image: String,
    field: String,
}

fn as_quantities<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(resources.0.iter().map(|(name, amount)| (name, amount.to_string())))
}

/// One template, and where it stands in the subject.
struct Source<'a> {
    role: Role,
    name: &'a str,
    /// The path of the group, or else of the template.
    field: String,
    template: &'a PodTemplateSpec,
    added: Vec<AddedContainer<'a>>,
    count: u64,
    max_count: u64,
}

/// A container that the operator adds to a template, with the path of the setting that asks for it.
struct AddedContainer<'a> {
    field: String,
    container: &'a Container,
}

/// Which amount counts for a container that has both a request and a limit.
#[derive(Clone, Copy)]
enum Counting {
    Larger,
    Request,
}

impl Summary {
    pub fn of(workload: &Workload, config: &Config) -> Result<Self, Violation> {
        let mut summary = Self::default();
        if let Some(cluster) = &workload.cluster {
            summary.set_cluster(&cluster.metadata, &cluster.spec.parse(workload.cluster_field)?, config);
        }
        for (index, template) in workload.templates.iter().enumerate() {
            summary
                .others
                .push(PodSet::other(index, template, &template.parse()?).into());
        }
        Ok(summary)
    }

    pub fn set_cluster(&mut self, metadata: &Meta, spec: &RayClusterSpec, config: &Config) {
        let mut sets = vec![PodSet::head(Blueprint { config, metadata, spec })];
        for (index, group) in spec.worker_group_specs.iter().enumerate() {
            sets.push(PodSet::workers(index, group, spec, config));
        }
        self.cluster = sets.into();
    }

    pub fn set_template(&mut self, index: usize, template: &Template, parsed: &PodTemplateSpec) {
        self.others[index] = PodSet::other(index, template, parsed).into();
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodSet> {
        self.cluster.iter().chain(self.others.iter().map(Arc::as_ref))
    }

    /// Sums the workers and the resources of every set at its largest, on top of `reserved`.
    pub fn totals(&self, reserved: &Resources) -> Totals {
        let mut totals = Totals {
            workers: 0,
            resources: reserved.clone(),
        };
        for pods in self.pods() {
            totals.resources.add(&pods.resources, pods.max_count);
            if pods.role == Role::Worker {
                totals.workers = totals.workers.saturating_add(pods.max_count);
            }
        }
        totals
    }

    /// Returns what the workload requests now, which is what Kueue counts.
    pub fn requests(&self) -> Resources {
        let mut sum = Resources::default();
        for pods in self.pods() {
            sum.add(&pods.requests, pods.count);
        }
        sum
    }

    /// Returns what the Pods of each of the workload's `templates` can hold.
    pub fn template_resources(&self) -> Vec<Resources> {
        let held = |pods: &Arc<PodSet>| {
            let mut sum = Resources::default();
            sum.add(&pods.resources, pods.max_count);
            sum
        };
        self.others.iter().map(held).collect()
    }
}

impl PodSet {
    pub fn is_in_cluster(&self) -> bool {
        self.role != Role::Other
    }

    /// Describes the head, with the sidecars and the autoscaler that the operator adds to it.
    fn head(blueprint: Blueprint) -> Self {
        let spec = blueprint.spec;
        let autoscaler = match spec.head_container() {
            Some(ray) if spec.is_autoscaling() => Some(blueprint.autoscaler_container(ray)),
            _ => None,
        };
        let mut added = sidecars("headSidecarContainers", &blueprint.config.head_sidecars);
        if let Some(container) = &autoscaler {
            added.push(AddedContainer {
                field: "cluster.spec.autoscalerOptions".to_owned(),
                container,
            });
        }
        Self::of(Source {
            role: Role::Head,
            name: keys::HEAD_GROUP,
            field: "cluster.spec.headGroupSpec".to_owned(),
            template: &spec.head_group_spec.template,
            added,
            count: 1,
            max_count: 1,
        })
    }

    /// Describes a worker group. Its largest size is `maxReplicas` if the cluster autoscales, and otherwise its present
    /// size. A suspended group counts, since one edit brings it back.
    fn workers(index: usize, group: &WorkerGroupSpec, spec: &RayClusterSpec, config: &Config) -> Self {
        let count = group.pods(group.replicas.min(group.max_replicas).max(group.min_replicas));
        Self::of(Source {
            role: Role::Worker,
            name: &group.group_name,
            field: format!("cluster.spec.workerGroupSpecs[{index}]"),
            template: &group.template,
            added: sidecars("workerSidecarContainers", &config.worker_sidecars),
            count,
            max_count: if spec.is_autoscaling() {
                group.pods(group.max_replicas)
            } else {
                count
            },
        })
    }

    fn other(index: usize, template: &Template, parsed: &PodTemplateSpec) -> Self {
        // The object's name is left out, since it would make each job's summary differ from the last.
        let kind = template.name.split('/').next().unwrap_or_default();
        Self::of(Source {
            role: Role::Other,
            name: kind,
            field: format!("templates[{index}]"),
            template: parsed,
            added: Vec::new(),
            count: template.count,
            max_count: template.count,
        })
    }

    fn of(source: Source) -> Self {
        let path = match source.role {
            Role::Head | Role::Worker => format!("{}.template", source.field),
            Role::Other => source.field.clone(),
        };
        let empty = PodSpec::default();
        let pod = source.template.spec.as_ref().unwrap_or(&empty);
        Self {
            role: source.role,
            name: source.name.to_owned(),
            field: source.field,
            pointer: pointer_of(&path),
            max_count: source.max_count,
            resources: pod_resources(pod, &source.added, Counting::Larger),
            containers: containers(pod, &path, &source.added),
            image_volumes: image_volumes(pod, &path),
            count: source.count,
            requests: pod_resources(pod, &source.added, Counting::Request),
        }
    }
}

fn sidecars<'a>(setting: &str, containers: &'a [Container]) -> Vec<AddedContainer<'a>> {
    let added = |(index, container)| AddedContainer {
        field: format!("cluster.{setting}[{index}]"),
        container,
    };
    containers.iter().enumerate().map(added).collect()
}

/// Lists the containers of the template at `path`, then its init containers, and then those that the operator adds.
fn containers(pod: &PodSpec, path: &str, added: &[AddedContainer]) -> Vec<ContainerSummary> {
    let summary = |container: &Container, field: String| ContainerSummary {
        name: container.name.clone(),
        image: container.image.clone().unwrap_or_default(),
        init: false,
        pointer: Some(pointer_of(&field)),
        field,
    };
    let mut all = Vec::new();
    for (index, container) in pod.containers.iter().enumerate() {
        all.push(summary(container, format!("{path}.spec.containers[{index}]")));
    }
    for (index, container) in pod.init_containers.iter().flatten().enumerate() {
        all.push(ContainerSummary {
            init: true,
            ..summary(container, format!("{path}.spec.initContainers[{index}]"))
        });
    }
    for AddedContainer { field, container } in added {
        all.push(ContainerSummary {
            pointer: None,
            ..summary(container, field.clone())
        });
    }
    all
}

fn image_volumes(pod: &PodSpec, path: &str) -> Vec<ImageVolume> {
    let mut all = Vec::new();
    for (index, volume) in pod.volumes.iter().flatten().enumerate() {
        if let Some(source) = &volume.image {
            let field = format!("{path}.spec.volumes[{index}].image.reference");
            all.push(ImageVolume {
                image: source.reference.clone().unwrap_or_default(),
                field,
            });
        }
    }
    all
}

/// Turns `a[0].b` into `/a/0/b`.
fn pointer_of(field: &str) -> String {
    format!("/{}", field.replace(['.', '['], "/").replace(']', ""))
}

/// Returns the most that one Pod needs at a time, and at least what the Pod itself declares. This counts as the
/// scheduler does: init containers take turns, each beside the sidecars that have started before it.
fn pod_resources(pod: &PodSpec, added: &[AddedContainer], counting: Counting) -> Resources {
    let mut peak = amounts(&pod.resources, counting);
    let mut running = Resources::default();
    for container in pod.init_containers.iter().flatten() {
        let mut during = running.clone();
        during.add(&amounts(&container.resources, counting), 1);
        peak.raise_to(&during);
        if container.restart_policy.as_deref() == Some("Always") {
            running = during;
        }
    }
    for container in pod.containers.iter().chain(added.iter().map(|added| added.container)) {
        running.add(&amounts(&container.resources, counting), 1);
    }
    peak.raise_to(&running);
    peak
}

/// Returns one amount for each resource, and `counting` chooses where there are two. A limit without a request is also
/// the request, as in Kubernetes.
fn amounts(requirements: &Option<ResourceRequirements>, counting: Counting) -> Resources {
    let mut amounts = Resources::default();
    let Some(requirements) = requirements else {
        return amounts;
    };
    for (name, limit) in requirements.limits.iter().flatten() {
        amounts.0.insert(name.clone(), cautious_amount(&limit.0));
    }
    for (name, request) in requirements.requests.iter().flatten() {
        let request = cautious_amount(&request.0);
        let amount = match (counting, amounts.0.get(name)) {
            (Counting::Larger, Some(limit)) => (*limit).max(request),
            _ => request,
        };
        amounts.0.insert(name.clone(), amount);
    }
    amounts
}

/// Finds each Pod template in an object of any kind, as a value that has `spec.containers`. Returns its JSON Pointer,
/// and how many Pods it leads to at once: the product of each `parallelism` or `replicas` above it.
pub(crate) fn templates_in(object: &Value) -> Vec<(String, u64)> {
    if object["spec"]["containers"].is_array() {
        return vec![(String::new(), 1)];
    }
    let children: Vec<(String, &Value)> = match object {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => return Vec::new(),
    };
    let copies = ["parallelism", "replicas"]
        .iter()
        .find_map(|field| object[field].as_f64())
        .unwrap_or(1.0) as u64;
    let mut found = Vec::new();
    for (step, child) in children {
        for (rest, count) in templates_in(child) {
            found.push((format!("/{step}{rest}"), count.saturating_mul(copies)));
        }
    }
    found
}
