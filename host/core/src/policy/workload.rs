//! What a review looks at, and how its paths read to the workload's author.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::json::parse_strict;
use rayprism_api::quantity::{Amount, Resources};
use rayprism_api::{Json, Kind, Meta, Object, RayCluster, RayJob, RayJobSpec, RayService, StringMap, Violation, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admission::authored_tags;
use crate::batch_job_has_ended;

#[derive(Clone, Debug)]
pub struct Workload {
    /// As a subject shows it.
    pub owner: Json,
    pub cluster: Option<RayCluster>,
    pub templates: Vec<Template>,
    pub request: Option<Json>,
    /// What the Pods of a job's earlier objects can still hold.
    pub(crate) reserved: Resources,
    /// Whether Kueue has counted the requests as they are.
    pub(crate) has_quota: bool,
    /// What messages call the cluster's spec.
    pub(crate) cluster_field: &'static str,
    pub(crate) reach: Reach,
}

/// The Pods of an object beside the cluster.
#[derive(Clone, Debug)]
pub struct Template {
    /// What messages call it: a word, or else an object's kind, a slash, and more.
    pub name: String,
    pub template: Arc<Value>,
    pub count: u64,
}

/// What mutations can still change. They can always change the templates, which have yet to be created.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reach {
    pub lifecycle: bool,
    pub request: bool,
    pub cluster: bool,
    pub cluster_templates: bool,
}

/// What the Pods of a job's objects can still hold, by the annotation that each got when it was reviewed.
pub(crate) fn held_by(objects: impl Iterator<Item = Arc<Object>>) -> Resources {
    let read = |it: Arc<Object>| serde_json::from_str::<StringMap>(it.metadata.annotation(keys::RESOURCES)?).ok();
    let mut sum = Resources::default();
    for held in objects.filter(|it| !batch_job_has_ended(it)).filter_map(read) {
        let amount = |text: String| text.parse().unwrap_or(Amount::HUGE).max(Amount::default());
        sum.add(
            &Resources(held.into_iter().map(|(name, text)| (name, amount(text))).collect()),
            1,
        );
    }
    sum
}

#[derive(Serialize)]
struct Document<'a, Tags, Spec> {
    #[serde(flatten)]
    kind: Kind,
    metadata: Metadata<'a, Tags>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<Spec>,
}

/// The two maps are there even when empty, so that a patch can add to them.
#[derive(Serialize)]
struct Metadata<'a, Tags> {
    name: &'a str,
    namespace: &'a str,
    labels: Tags,
    annotations: Tags,
}

/// Leaves out what the operator writes, so that only its author can change it.
fn owner_document(kind: Kind, metadata: &Meta, spec: Option<Json>) -> Json {
    let (Meta { name, namespace, .. }, [labels, annotations]) =
        (metadata, authored_tags(metadata).map(BTreeMap::from_iter));
    Json::of(&Document {
        kind,
        metadata: Metadata {
            name,
            namespace,
            labels,
            annotations,
        },
        spec,
    })
}

pub(super) fn cluster_document(RayCluster { metadata, spec, .. }: &RayCluster) -> impl Serialize {
    let Meta {
        name,
        namespace,
        labels,
        annotations,
        ..
    } = metadata;
    let metadata = Metadata {
        name,
        namespace,
        labels,
        annotations,
    };
    Document {
        kind: Kind::RAY_CLUSTER,
        metadata,
        spec: Some(spec),
    }
}

impl Workload {
    /// Just the job's own fields, none of which a mutation can change.
    pub(crate) fn of_owner(job: &Meta, spec: RayJobSpec) -> Self {
        Self {
            owner: owner_document(
                Kind::RAY_JOB,
                job,
                Some(Json::of(&RayJobSpec {
                    ray_cluster_spec: None,
                    ..spec
                })),
            ),
            cluster: None,
            templates: Vec::new(),
            request: None,
            reserved: Resources::default(),
            has_quota: job.labels.contains_key(keys::KUEUE_QUEUE),
            cluster_field: "spec.rayClusterSpec",
            reach: Reach::default(),
        }
    }

    /// A job that has yet to start, as its manifest alone describes it.
    pub fn of_job(job: &RayJob, templates: Vec<Template>) -> Result<Self, Violation> {
        let spec: RayJobSpec = job.spec.parse("spec")?;
        let own = spec
            .ray_cluster_spec
            .as_ref()
            .filter(|_| spec.selected_cluster().is_none());
        let cluster = own.map(|spec| RayCluster {
            metadata: job.metadata.clone(),
            spec: Json::of(spec),
            ..Default::default()
        });
        let request = Some(Json::of(&spec.request()?));
        Ok(Self {
            cluster,
            templates,
            request,
            reach: Reach::ALL,
            ..Self::of_owner(&job.metadata, spec)
        })
    }

    /// A cluster that a user wrote.
    pub fn of_cluster(cluster: &RayCluster) -> Self {
        Self {
            owner: owner_document(Kind::RAY_CLUSTER, &cluster.metadata, None),
            cluster: Some(without_status(cluster)),
            cluster_field: "spec",
            reach: Reach {
                cluster_templates: true,
                ..Reach::default()
            },
            ..Self::of_owner(&cluster.metadata, RayJobSpec::default())
        }
    }

    /// A pool, with a cluster that it is about to create.
    pub(crate) fn of_pool(pool: &Meta, cluster: RayCluster) -> Self {
        Self {
            owner: owner_document(Kind::RAY_CLUSTER_POOL, pool, None),
            cluster: Some(cluster),
            reach: Reach {
                cluster: true,
                cluster_templates: true,
                ..Reach::default()
            },
            ..Self::of_owner(pool, RayJobSpec::default())
        }
    }

    /// The same cluster, as one of that pool's.
    pub(crate) fn in_pool(self, pool: &Meta) -> Self {
        Self {
            owner: owner_document(Kind::RAY_CLUSTER_POOL, pool, None),
            ..self
        }
    }

    /// The same cluster, as one of that service's.
    pub(crate) fn in_service(self, service: &RayService) -> Self {
        let mut spec = service.spec.value();
        spec.as_object_mut().map(|fields| fields.remove("rayClusterConfig"));
        Self {
            owner: owner_document(Kind::RAY_SERVICE, &service.metadata, Some(Json::of(&spec))),
            ..self
        }
    }

    /// With a cluster that exists.
    pub(crate) fn with_live(self, cluster: &RayCluster) -> Self {
        Self {
            cluster: Some(without_status(cluster)),
            ..self
        }
    }

    /// What a patch applies to.
    pub(super) fn document(&self) -> Value {
        let (cluster, templates) = (
            self.cluster.as_ref().map(cluster_document),
            Vec::from_iter(self.templates.iter().map(|it| &it.template)),
        );
        json!({"owner": self.owner, "cluster": cluster, "templates": templates, "request": self.request})
    }

    /// Whether it has a cluster that no mutation can change.
    pub(super) fn is_cluster_fixed(&self) -> bool {
        self.cluster.is_some() && !self.reach.cluster_templates
    }

    /// Whether a mutation could change anything.
    pub(super) fn is_mutable(&self) -> bool {
        self.reach != Reach::default() || !self.templates.is_empty()
    }

    /// A path into the subject as the author knows it, and whether it leads outside the owner's own fields.
    pub(super) fn spell(&self, field: &str) -> (String, bool) {
        let field = &field.strip_prefix('/').map_or(field.to_owned(), path_of_pointer);
        let below = |root: &str| {
            field
                .strip_prefix(root)
                .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let template = below("templates").and_then(|rest| {
            let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
            Some(format!(
                "{}{rest}",
                self.templates.get(index.parse::<usize>().ok()?)?.name
            ))
        });
        match below("cluster.spec")
            .map(|rest| format!("{}{rest}", self.cluster_field))
            .or(template)
        {
            Some(spelt) => (spelt, true),
            None if ["cluster", "templates", "request"]
                .into_iter()
                .any(|root| below(root).is_some()) =>
            {
                (field.to_owned(), true)
            }
            None => (
                below("owner").unwrap_or(field).trim_start_matches('.').to_owned(),
                false,
            ),
        }
    }
}

impl Template {
    /// It ignores fields that a Pod template does not have.
    pub(super) fn parse(&self) -> Result<PodTemplateSpec, Violation> {
        // Only the strict way names the field at fault.
        PodTemplateSpec::deserialize(&*self.template).or_else(|_| self.parse_strict())
    }

    pub(super) fn parse_strict(&self) -> Result<PodTemplateSpec, Violation> {
        parse_strict(Value::clone(&self.template), &self.name)
    }
}

impl Reach {
    pub const ALL: Self = Self {
        lifecycle: true,
        request: true,
        cluster: true,
        cluster_templates: true,
    };
}

fn path_of_pointer(pointer: &str) -> String {
    let spell = |step: &str| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{}", step.replace("~1", "/").replace("~0", "~")),
    };
    pointer
        .split('/')
        .map(spell)
        .collect::<String>()
        .trim_start_matches('.')
        .to_owned()
}

fn without_status(RayCluster { metadata, spec, .. }: &RayCluster) -> RayCluster {
    RayCluster {
        metadata: metadata.clone(),
        spec: spec.clone(),
        ..RayCluster::default()
    }
}
