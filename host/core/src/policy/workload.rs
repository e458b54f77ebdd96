//! The only input of a review besides the policies, and how its paths read to the workload's author.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::json::parse_strict;
use rayprism_api::quantity::{Amount, Resources};
use rayprism_api::tags::Tags;
use rayprism_api::{Json, Kind, Meta, Object, RayCluster, RayJob, RayJobSpec, StringMap, Violation, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admission::authored_tags;
use crate::world::batch_job_has_ended;

/// What is about to be created or submitted, and the resource that asks for it.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The resource that a user wrote, as a subject shows it.
    pub owner: Json,
    /// Only the cluster's name, namespace, labels, annotations and spec count.
    pub cluster: Option<RayCluster>,
    pub templates: Vec<Template>,
    pub request: Option<Json>,
    /// What the Pods of a job's earlier objects can still hold. It counts towards the totals.
    pub(crate) reserved: Resources,
    /// Whether Kueue has reserved quota for the requests as they are.
    pub(crate) has_quota: bool,
    /// What messages call the cluster's spec.
    pub(crate) cluster_field: &'static str,
    pub(crate) reach: Reach,
    /// Whether the author gets this review's warnings. This is false where another review gives the same.
    pub(crate) should_warn_author: bool,
}

/// The Pods of an object beside the cluster, such as a submitter.
#[derive(Clone, Debug, Hash)]
pub struct Template {
    /// What messages call it: a word, or else an object's kind, a slash, and the rest of its path.
    pub name: String,
    pub template: Arc<Value>,
    pub count: u64,
}

/// What mutations can still change. They can always change the workload's `templates`, which have yet to be created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Reach {
    /// A job's deadlines and clean-up.
    pub lifecycle: bool,
    pub request: bool,
    /// The cluster's whole spec, its labels and its annotations.
    pub cluster: bool,
    /// The Pod templates in the cluster's spec.
    pub cluster_templates: bool,
}

impl Reach {
    pub const NOTHING: Self = Self {
        lifecycle: false,
        request: false,
        cluster: false,
        cluster_templates: false,
    };
    pub const LIFECYCLE: Self = Self {
        lifecycle: true,
        ..Self::NOTHING
    };
    pub const CLUSTER_TEMPLATES: Self = Self {
        cluster_templates: true,
        ..Self::NOTHING
    };
    pub const CLUSTER: Self = Self {
        cluster: true,
        ..Self::CLUSTER_TEMPLATES
    };
    pub const ALL: Self = Self {
        lifecycle: true,
        request: true,
        ..Self::CLUSTER
    };
}

/// A path into the subject, as the workload's author knows it.
pub(super) struct AuthoredPath {
    pub path: String,
    /// Whether the path leads into the cluster, a template or the request, and not to the owner's own fields.
    pub is_of_pods: bool,
}

/// The gate reuses a review for as long as this hash is the same, so it takes in every field.
impl Hash for Workload {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self {
            owner,
            cluster,
            templates,
            request,
            reserved,
            has_quota,
            cluster_field,
            reach,
            should_warn_author,
        } = self;
        let cluster = cluster.as_ref().map(cluster_document);
        let reserved = Json::of(&reserved.quantities());
        (
            owner,
            cluster,
            templates,
            request,
            reserved,
            has_quota,
            cluster_field,
            reach,
            should_warn_author,
        )
            .hash(hasher);
    }
}

impl Workload {
    /// Returns a workload of nothing but its owner, in which no mutation can change anything.
    pub(crate) fn of_owner(kind: Kind, metadata: &Meta, spec: Option<Json>) -> Self {
        // What the operator writes is left out, so that only the owner's author can change the workload.
        let [labels, annotations] = authored_tags(metadata).map(BTreeMap::from_iter);
        let shown = Metadata {
            name: &metadata.name,
            namespace: &metadata.namespace,
            labels,
            annotations,
        };
        Self {
            owner: Json::of(&Document {
                kind,
                metadata: shown,
                spec,
            }),
            cluster: None,
            templates: Vec::new(),
            request: None,
            reserved: Resources::default(),
            has_quota: metadata.labels.contains_key(keys::KUEUE_QUEUE),
            cluster_field: "spec.rayClusterSpec",
            reach: Reach::NOTHING,
            should_warn_author: true,
        }
    }

    /// Returns a workload of nothing but a job's own fields. A cluster's spec is only ever shown in `cluster`.
    pub(crate) fn of_job_alone(metadata: &Meta, spec: RayJobSpec) -> Self {
        let spec = RayJobSpec {
            ray_cluster_spec: None,
            ..spec
        };
        Self::of_owner(Kind::RAY_JOB, metadata, Some(Json::of(&spec)))
    }

    /// Returns a workload of nothing but a service's own fields.
    pub(crate) fn of_service_alone(metadata: &Meta, mut spec: Value) -> Self {
        if let Some(fields) = spec.as_object_mut() {
            fields.remove("rayClusterConfig");
        }
        Self::of_owner(Kind::RAY_SERVICE, metadata, Some(Json::of(&spec)))
    }

    /// Returns the workload of a job that has yet to start, as its manifest and `templates` describe it.
    pub fn of_job(job: &RayJob, templates: Vec<Template>) -> Result<Self, Violation> {
        let spec: RayJobSpec = job.spec.parse("spec")?;
        let cluster = match &spec.ray_cluster_spec {
            Some(own) if spec.selected_cluster().is_none() => Some(RayCluster {
                metadata: job.metadata.clone(),
                spec: Json::of(own),
                ..RayCluster::default()
            }),
            _ => None,
        };
        let request = Some(Json::of(&spec.request()?));
        Ok(Self {
            cluster,
            templates,
            request,
            reach: Reach::ALL,
            ..Self::of_job_alone(&job.metadata, spec)
        })
    }

    /// Returns the workload of a cluster that a user wrote. The cluster exists, so mutations reach only its Pods, as
    /// each is built.
    pub fn of_cluster(cluster: &RayCluster) -> Self {
        let owner = Self::of_owner(Kind::RAY_CLUSTER, &cluster.metadata, None);
        Self {
            cluster_field: "spec",
            reach: Reach::CLUSTER_TEMPLATES,
            ..owner.with_cluster(cluster)
        }
    }

    pub(crate) fn with_cluster(self, cluster: &RayCluster) -> Self {
        // The status is left out, since a review is kept for as long as its resource.
        let cluster = RayCluster {
            metadata: cluster.metadata.clone(),
            spec: cluster.spec.clone(),
            ..Default::default()
        };
        Self {
            cluster: Some(cluster),
            ..self
        }
    }

    /// Returns what a patch applies to.
    pub(super) fn document(&self) -> Value {
        let templates: Vec<_> = self.templates.iter().map(|template| &template.template).collect();
        json!({
            "owner": self.owner,
            "cluster": self.cluster.as_ref().map(cluster_document),
            "templates": templates,
            "request": self.request,
        })
    }

    /// Returns whether the workload has a cluster that no mutation can change.
    pub(super) fn is_cluster_fixed(&self) -> bool {
        self.cluster.is_some() && !self.reach.cluster_templates
    }

    /// Returns whether a mutation could change anything.
    pub(super) fn is_mutable(&self) -> bool {
        self.reach != Reach::NOTHING || !self.templates.is_empty()
    }

    /// Translates a guest's path or JSON Pointer. In a job, `cluster.spec.x` becomes `spec.rayClusterSpec.x`.
    pub(super) fn authored_path(&self, field: &str) -> AuthoredPath {
        let field = match field.strip_prefix('/') {
            Some(pointer) => path_of_pointer(pointer),
            None => field.to_owned(),
        };
        if let Some(rest) = path_below("cluster.spec", &field) {
            return AuthoredPath {
                path: format!("{}{rest}", self.cluster_field),
                is_of_pods: true,
            };
        }
        if let Some(path) = self.template_path(&field) {
            return AuthoredPath { path, is_of_pods: true };
        }
        if ["cluster", "templates", "request"]
            .iter()
            .any(|root| path_below(root, &field).is_some())
        {
            return AuthoredPath {
                path: field,
                is_of_pods: true,
            };
        }
        let in_owner = path_below("owner", &field).unwrap_or(&field);
        AuthoredPath {
            path: in_owner.trim_start_matches('.').to_owned(),
            is_of_pods: false,
        }
    }

    /// Replaces the `templates[N]` that a path begins with by that template's name.
    fn template_path(&self, field: &str) -> Option<String> {
        let (index, rest) = field.strip_prefix("templates[")?.split_once(']')?;
        let template = self.templates.get(index.parse::<usize>().ok()?)?;
        Some(format!("{}{rest}", template.name))
    }
}

impl Template {
    /// Parses the template, and ignores fields that a Pod template does not have.
    pub(super) fn parse(&self) -> Result<PodTemplateSpec, Violation> {
        // Only the strict way names the field at fault.
        PodTemplateSpec::deserialize(&*self.template).or_else(|_| self.parse_strict())
    }

    pub(super) fn parse_strict(&self) -> Result<PodTemplateSpec, Violation> {
        parse_strict(Value::clone(&self.template), &self.name)
    }
}

/// Sums what the Pods of a job's objects can still hold, by the annotation that each object got when it was reviewed.
pub(crate) fn held_by(objects: impl Iterator<Item = Arc<Object>>) -> Resources {
    let mut sum = Resources::default();
    for object in objects.filter(|object| !batch_job_has_ended(object)) {
        let annotation = object.metadata.annotation(keys::RESOURCES).unwrap_or_default();
        let quantities: StringMap = serde_json::from_str(annotation).unwrap_or_default();
        let amounts = quantities
            .into_iter()
            .map(|(name, quantity)| (name, cautious_amount(&quantity)));
        sum.add(&Resources(amounts.collect()), 1);
    }
    sum
}

/// Reads a quantity so that no spelling passes a cap. One that we cannot read counts as huge, since Kubernetes may read
/// it. A negative one counts as zero, since it would offset others.
pub(super) fn cautious_amount(quantity: &str) -> Amount {
    quantity.trim().parse().unwrap_or(Amount::HUGE).max(Amount::default())
}

/// A resource as a subject shows it.
#[derive(Hash, Serialize)]
pub(super) struct Document<'a, Map, Spec> {
    #[serde(flatten)]
    kind: Kind,
    metadata: Metadata<'a, Map>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<Spec>,
}

/// The two maps are there even when they are empty, so that a patch can add to them.
#[derive(Hash, Serialize)]
struct Metadata<'a, Map> {
    name: &'a str,
    namespace: &'a str,
    labels: Map,
    annotations: Map,
}

pub(super) fn cluster_document(cluster: &RayCluster) -> Document<'_, &Tags, &Json> {
    let Meta {
        name,
        namespace,
        labels,
        annotations,
        ..
    } = &cluster.metadata;
    let metadata = Metadata {
        name,
        namespace,
        labels,
        annotations,
    };
    Document {
        kind: Kind::RAY_CLUSTER,
        metadata,
        spec: Some(&cluster.spec),
    }
}

/// Returns the rest of `path` if it is `root` or leads below it.
pub(super) fn path_below<'p>(root: &str, path: &'p str) -> Option<&'p str> {
    path.strip_prefix(root)
        .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Turns `a/0/b` into `a[0].b`.
fn path_of_pointer(pointer: &str) -> String {
    let mut path = String::new();
    for step in pointer.split('/') {
        match step.parse::<usize>() {
            Ok(index) => path += &format!("[{index}]"),
            Err(_) => path += &format!(".{}", step.replace("~1", "/").replace("~0", "~")),
        }
    }
    path.trim_start_matches('.').to_owned()
}
