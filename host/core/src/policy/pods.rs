//! Summing up a workload's Pods, so that no policy has to know where a container can hide.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ResourceRequirements};
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::quantity::{Amount, Resources};
use rayprism_api::{Meta, RayClusterSpec, Violation, keys};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Template, Workload};
use crate::template::Blueprint;
use crate::{Config, recent};

/// A mutation replaces only the sets whose templates it has changed.
#[derive(Clone, Default)]
pub(super) struct Summary {
    /// The head, and then each worker group.
    cluster: Arc<[PodSet]>,
    /// One for each of the workload's templates.
    others: Vec<Arc<PodSet>>,
}

/// Of the workload at its largest.
#[derive(Serialize)]
pub(super) struct Totals {
    workers: u64,
    #[serde(serialize_with = "as_quantities")]
    resources: Resources,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSet {
    pub role: &'static str,
    name: String,
    field: String,
    pub pointer: String,
    max_count: u64,
    #[serde(serialize_with = "as_quantities")]
    resources: Resources,
    containers: Vec<ContainerSummary>,
    image_volumes: Vec<ImageVolume>,
    /// How many Pods it has now, and what each asks for.
    #[serde(skip)]
    count: u64,
    #[serde(skip)]
    requests: Resources,
}

#[derive(Serialize)]
struct ContainerSummary {
    name: String,
    image: String,
    init: bool,
    field: String,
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
    role: &'static str,
    name: &'a str,
    field: String,
    /// What leads from `field` to the template.
    below: &'static str,
    template: &'a PodTemplateSpec,
    /// The containers that the operator adds, each with its path.
    added: Vec<(String, &'a Container)>,
    count: u64,
    max_count: u64,
}

impl Summary {
    pub fn of(workload: &Workload, config: &Config) -> Result<Self, Violation> {
        let mut summary = Self::default();
        if let Some(cluster) = &workload.cluster {
            let spec = recent::cluster_spec(&cluster.spec, workload.cluster_field)?;
            summary.set_cluster(&cluster.metadata, &spec, config);
        }
        for (index, other) in workload.templates.iter().enumerate() {
            summary.others.push(PodSet::other(index, other, &other.parse()?).into());
        }
        Ok(summary)
    }

    pub fn set_cluster(&mut self, metadata: &Meta, spec: &RayClusterSpec, config: &Config) {
        let workers = spec.worker_group_specs.iter().enumerate();
        let workers = workers.map(|(index, group)| PodSet::workers(index, group, spec.is_autoscaling(), config));
        self.cluster = [PodSet::head(Blueprint { config, metadata, spec })]
            .into_iter()
            .chain(workers)
            .collect();
    }

    pub fn set_template(&mut self, index: usize, other: &Template, parsed: &PodTemplateSpec) {
        self.others[index] = PodSet::other(index, other, parsed).into();
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodSet> {
        self.cluster.iter().chain(self.others.iter().map(Arc::as_ref))
    }

    pub fn totals(&self, reserved: &Resources) -> Totals {
        let workers = self
            .pods()
            .filter(|pods| pods.role == "worker")
            .map(|pods| pods.max_count);
        let mut resources = reserved.clone();
        self.pods()
            .for_each(|pods| resources.add(&pods.resources, pods.max_count));
        Totals {
            workers: workers.fold(0, u64::saturating_add),
            resources,
        }
    }

    /// What the workload asks for now, which is what Kueue counts.
    pub fn requests(&self) -> Resources {
        let mut sum = Resources::default();
        self.pods().for_each(|pods| sum.add(&pods.requests, pods.count));
        sum
    }

    /// What the Pods of each of the workload's templates can hold.
    pub fn template_resources(&self) -> Vec<Resources> {
        let of_set = |pods: &Arc<PodSet>| {
            let mut all = Resources::default();
            all.add(&pods.resources, pods.max_count);
            all
        };
        self.others.iter().map(of_set).collect()
    }
}

fn sidecars<'a>(setting: &str, all: &'a [Container]) -> Vec<(String, &'a Container)> {
    all.iter()
        .enumerate()
        .map(|(index, it)| (format!("cluster.{setting}[{index}]"), it))
        .collect()
}

impl PodSet {
    fn head(blueprint @ Blueprint { config, spec, .. }: Blueprint) -> Self {
        let autoscaler = spec
            .head_container()
            .filter(|_| spec.is_autoscaling())
            .map(|ray| blueprint.autoscaler_container(ray));
        let mut added = sidecars("headSidecarContainers", &config.head_sidecars);
        added.extend(
            autoscaler
                .iter()
                .map(|it| ("cluster.spec.autoscalerOptions".to_owned(), it)),
        );
        let (name, field) = (keys::HEAD_GROUP, "cluster.spec.headGroupSpec".to_owned());
        let template = &spec.head_group_spec.template;
        Self::of(Source {
            role: "head",
            name,
            field,
            below: ".template",
            template,
            added,
            count: 1,
            max_count: 1,
        })
    }

    /// A suspended group counts, since one edit brings it back.
    fn workers(index: usize, group: &WorkerGroupSpec, is_autoscaling: bool, config: &Config) -> Self {
        let WorkerGroupSpec {
            group_name: name,
            template,
            replicas,
            min_replicas,
            max_replicas,
            ..
        } = group;
        let count = group.pods(*replicas.min(max_replicas).max(min_replicas));
        let max_count = if is_autoscaling {
            group.pods(*max_replicas)
        } else {
            count
        };
        let field = format!("cluster.spec.workerGroupSpecs[{index}]");
        let added = sidecars("workerSidecarContainers", &config.worker_sidecars);
        Self::of(Source {
            role: "worker",
            name,
            field,
            below: ".template",
            template,
            added,
            count,
            max_count,
        })
    }

    fn other(index: usize, &Template { ref name, count, .. }: &Template, template: &PodTemplateSpec) -> Self {
        // Without the object's name, which would make each job's summary differ from the last.
        let name = name.split('/').next().unwrap_or_default();
        let (field, added) = (format!("templates[{index}]"), Vec::new());
        Self::of(Source {
            role: "other",
            name,
            field,
            below: "",
            template,
            added,
            count,
            max_count: count,
        })
    }

    fn of(
        Source {
            role,
            name,
            field,
            below,
            template,
            added,
            count,
            max_count,
        }: Source,
    ) -> Self {
        let empty = PodSpec::default();
        let (pod, path) = (template.spec.as_ref().unwrap_or(&empty), format!("{field}{below}"));
        let describe = |field: String, container: &Container, init, is_written: bool| ContainerSummary {
            name: container.name.clone(),
            image: container.image.clone().unwrap_or_default(),
            init,
            pointer: is_written.then(|| pointer_of(&field)),
            field,
        };
        let mut containers = Vec::new();
        for (list, all) in [
            ("containers", &pod.containers[..]),
            ("initContainers", pod.init_containers.as_deref().unwrap_or_default()),
        ] {
            let at = |index| format!("{path}.spec.{list}[{index}]");
            containers.extend(
                all.iter()
                    .enumerate()
                    .map(|(index, it)| describe(at(index), it, list != "containers", true)),
            );
        }
        containers.extend(
            added
                .iter()
                .map(|(field, it)| describe(field.clone(), it, false, false)),
        );
        let image_volumes = pod.volumes.iter().flatten().enumerate().filter_map(|(index, volume)| {
            let image = volume.image.as_ref()?.reference.clone().unwrap_or_default();
            Some(ImageVolume {
                image,
                field: format!("{path}.spec.volumes[{index}].image.reference"),
            })
        });

        let added = Vec::from_iter(added.iter().map(|(_, container)| *container));
        let (resources, requests) = (
            of_pod(pod, &added, Amount::max),
            of_pod(pod, &added, |_limit, request| request),
        );
        let (name, pointer, image_volumes) = (name.to_owned(), pointer_of(&path), image_volumes.collect());
        Self {
            role,
            name,
            field,
            pointer,
            max_count,
            resources,
            containers,
            image_volumes,
            count,
            requests,
        }
    }
}

fn pointer_of(field: &str) -> String {
    format!("/{}", field.replace(['.', '['], "/").replace(']', ""))
}

/// As the scheduler counts: init containers take turns, each beside the sidecars that have started before it.
/// `choose` picks between a limit and a request.
fn of_pod(pod: &PodSpec, added: &[&Container], choose: fn(Amount, Amount) -> Amount) -> Resources {
    let amounts = |resources: &Option<ResourceRequirements>| {
        let mut chosen = Resources::default();
        for (name, quantity) in resources
            .iter()
            .flat_map(|it| [&it.limits, &it.requests])
            .flatten()
            .flatten()
        {
            // No spelling may pass a cap: Kubernetes reads some that we cannot, and a negative one would offset others.
            let amount = quantity.0.trim().parse().unwrap_or(Amount::HUGE).max(Amount::default());
            chosen
                .0
                .entry(name.clone())
                .and_modify(|limit| *limit = choose(*limit, amount))
                .or_insert(amount);
        }
        chosen
    };
    let (mut running, mut peak) = (Resources::default(), amounts(&pod.resources));
    for container in pod.init_containers.iter().flatten() {
        let mut during = running.clone();
        during.add(&amounts(&container.resources), 1);
        peak.raise_to(&during);
        if container.restart_policy.as_deref() == Some("Always") {
            running = during;
        }
    }
    pod.containers
        .iter()
        .chain(added.iter().copied())
        .for_each(|it| running.add(&amounts(&it.resources), 1));
    peak.raise_to(&running);
    peak
}

/// Each Pod template in an object of any kind: its JSON Pointer, and how many Pods it leads to at once.
pub(crate) fn templates_in(object: &Value) -> Vec<(String, u64)> {
    if object["spec"]["containers"].is_array() {
        return vec![(String::new(), 1)];
    }
    let copies = ["parallelism", "replicas"]
        .iter()
        .find_map(|field| object[field].as_f64())
        .unwrap_or(1.0) as u64;
    let children: Vec<(String, &Value)> = match object {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, it)| (index.to_string(), it))
            .collect(),
        _ => Vec::new(),
    };
    let below = |(step, child): (String, &Value)| {
        templates_in(child)
            .into_iter()
            .map(move |(rest, count)| (format!("/{step}{rest}"), count.saturating_mul(copies)))
    };
    children.into_iter().flat_map(below).collect()
}
