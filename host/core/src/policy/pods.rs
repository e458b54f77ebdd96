//! Summing up a workload's Pods, so that no policy has to know where a container can hide.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, ResourceRequirements};
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::policy::Subject;
use rayprism_api::quantity::{Amount, Resources};
use rayprism_api::{Json, Meta, RayClusterSpec, Violation, keys};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::workload::{Workload, cluster_document};
use crate::Config;
use crate::template::Blueprint;

#[derive(Default)]
pub(super) struct Summary {
    pub pods: Vec<PodSet>,
    /// These two are of the workload at its largest.
    pub workers: u64,
    pub resources: Resources,
    /// What it asks for now, which is what Kueue counts.
    pub requests: Resources,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSet {
    pub role: &'static str,
    name: String,
    field: String,
    pub pointer: String,
    pub max_count: u64,
    #[serde(serialize_with = "as_quantities")]
    pub resources: Resources,
    containers: Vec<ContainerSummary>,
    image_volumes: Vec<ImageVolume>,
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
    serializer.collect_map(resources.quantities())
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

impl Workload {
    pub(super) fn subject(&self, namespace: &Json, config: &Config) -> Result<(Subject, Summary), Violation> {
        let summary = Summary::of(self, config)?;
        let subject = Subject {
            owner: self.owner.clone(),
            namespace: namespace.clone(),
            cluster: self.cluster.as_ref().map(cluster_document),
            templates: Json::of(&Vec::from_iter(self.templates.iter().map(|it| &it.template))),
            request: self.request.clone(),
            pods: Json::of(&summary.pods),
            totals: Json::of(&json!({"workers": summary.workers, "resources": summary.resources.quantities()})),
            extensions: Json::default(),
        };
        Ok((subject, summary))
    }
}

impl Summary {
    fn of(workload: &Workload, config: &Config) -> Result<Self, Violation> {
        let mut summary = Self { resources: workload.reserved.clone(), ..Self::default() };
        if let Some(cluster) = &workload.cluster {
            summary.add_cluster(&cluster.metadata, &cluster.spec.parse(workload.cluster_field)?, config);
        }
        for (index, other) in workload.templates.iter().enumerate() {
            let (name, field, count) = (&*other.name, format!("templates[{index}]"), other.count);
            let template = &other.template.parse(name)?;
            summary.add(Source {
                role: "other",
                name,
                field,
                below: "",
                template,
                added: Vec::new(),
                count,
                max_count: count,
            });
        }
        Ok(summary)
    }

    fn add_cluster(&mut self, metadata: &Meta, spec: &RayClusterSpec, config: &Config) {
        fn sidecars<'a>(setting: &str, all: &'a [Container]) -> Vec<(String, &'a Container)> {
            all.iter().enumerate().map(|(index, it)| (format!("cluster.{setting}[{index}]"), it)).collect()
        }
        let blueprint = Blueprint { config, metadata, spec };
        let autoscaler =
            spec.head_container().filter(|_| spec.is_autoscaling()).map(|ray| blueprint.autoscaler_container(ray));
        let mut added = sidecars("headSidecarContainers", &config.head_sidecars);
        added.extend(autoscaler.iter().map(|it| ("cluster.spec.autoscalerOptions".to_owned(), it)));
        let (field, below, template) =
            ("cluster.spec.headGroupSpec".to_owned(), ".template", &spec.head_group_spec.template);
        self.add(Source {
            role: "head",
            name: keys::HEAD_GROUP,
            field,
            below,
            template,
            added,
            count: 1,
            max_count: 1,
        });

        for (index, group) in spec.worker_group_specs.iter().enumerate() {
            // A suspended group counts, since one edit brings it back.
            let WorkerGroupSpec { group_name: name, template, replicas, min_replicas, max_replicas, .. } = group;
            let count = group.pods(*replicas.min(max_replicas).max(min_replicas));
            let max_count = if spec.is_autoscaling() { group.pods(*max_replicas) } else { count };
            let field = format!("cluster.spec.workerGroupSpecs[{index}]");
            let added = sidecars("workerSidecarContainers", &config.worker_sidecars);
            self.workers = self.workers.saturating_add(max_count);
            self.add(Source { role: "worker", name, field, below, template, added, count, max_count });
        }
    }

    fn add(&mut self, Source { role, name, field, below, template, added, count, max_count }: Source) {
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
            containers
                .extend(all.iter().enumerate().map(|(index, it)| describe(at(index), it, list != "containers", true)));
        }
        containers.extend(added.iter().map(|(field, it)| describe(field.clone(), it, false, false)));
        let image_volumes = pod.volumes.iter().flatten().enumerate().filter_map(|(index, volume)| {
            let image = volume.image.as_ref()?.reference.clone().unwrap_or_default();
            Some(ImageVolume { image, field: format!("{path}.spec.volumes[{index}].image.reference") })
        });

        let added = Vec::from_iter(added.iter().map(|(_, container)| *container));
        let resources = of_pod(pod, &added, Amount::max);
        self.resources.add(&resources, max_count);
        self.requests.add(&of_pod(pod, &added, |_limit, request| request), count);
        let (name, pointer, image_volumes) = (name.to_owned(), pointer_of(&path), image_volumes.collect());
        self.pods.push(PodSet { role, name, field, pointer, max_count, resources, containers, image_volumes });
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
        for (name, quantity) in resources.iter().flat_map(|it| [&it.limits, &it.requests]).flatten().flatten() {
            // No spelling may pass a cap: Kubernetes reads some that we cannot, and a negative one would offset others.
            let amount = quantity.0.trim().parse().unwrap_or(Amount::HUGE).max(Amount::default());
            chosen.0.entry(name.clone()).and_modify(|limit| *limit = choose(*limit, amount)).or_insert(amount);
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
    pod.containers.iter().chain(added.iter().copied()).for_each(|it| running.add(&amounts(&it.resources), 1));
    peak.raise_to(&running);
    peak
}

/// Each Pod template in an object of any kind: its JSON Pointer, and how many Pods it leads to at once.
pub(crate) fn templates_in(object: &Value) -> Vec<(String, u64)> {
    if object["spec"]["containers"].is_array() {
        return vec![(String::new(), 1)];
    }
    let copies = ["parallelism", "replicas"].iter().find_map(|field| object[field].as_f64()).unwrap_or(1.0) as u64;
    let children: Vec<(String, &Value)> = match object {
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
        _ => Vec::new(),
    };
    let below = |(step, child): (String, &Value)| {
        templates_in(child)
            .into_iter()
            .map(move |(rest, count)| (format!("/{step}{rest}"), count.saturating_mul(copies)))
    };
    children.into_iter().flat_map(below).collect()
}
