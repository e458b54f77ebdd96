//! Finds the dashboard that a workload's name leads to.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::PodSpec;
use rayprism_api::{Json, Kind, Object, ObjectRef, Pod, RayCluster};
use rayprism_core::{Dashboard, dashboard_of_head};
use rayprism_operator::kube::Api;
use serde_json::Value;

use crate::subject::Subject;

/// The kinds that have a dashboard, in the order in which a name without a kind is looked up.
const KINDS: [Kind; 3] = [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::RAY_SERVICE];

/// Goes from a workload to its cluster, and on to that cluster's head. It gets each object by name, so the user needs
/// no right to list.
pub async fn find_dashboard(api: &dyn Api, namespace: &str, subject: &str) -> Result<Dashboard> {
    let Subject { kind, name } = Subject::parse(subject)?;
    let workload = Workload::find(api, namespace, kind, name).await?;
    let target = workload.kind.named(namespace, name);
    dashboard_of_cluster(api, &target, workload.cluster_name()).await
}

/// Finds the dashboard of one of a workload's clusters.
pub async fn dashboard_of_cluster(api: &dyn Api, workload: &ObjectRef, cluster_name: &str) -> Result<Dashboard> {
    let namespace = &workload.namespace;
    let cluster_json = find(api, &Kind::RAY_CLUSTER, namespace, cluster_name)
        .await?
        .with_context(|| has_no(workload, "cluster"))?;
    let cluster: RayCluster = serde_json::from_str(cluster_json.text())?;

    let head_json = find(api, &Kind::POD, namespace, &cluster.status.head.pod_name)
        .await?
        .with_context(|| has_no(workload, "head"))?;
    let head: Pod = serde_json::from_str(head_json.text())?;
    // Our `Pod` keeps only a part of the spec, and the dashboard's settings need all of it.
    let head_spec: PodSpec = Object::parse(Kind::POD, head_json.text())?.try_field("spec")?;
    ensure!(
        head.metadata.is_controlled_by(&cluster.metadata),
        has_no(workload, "head")
    );

    let cluster_spec = cluster.spec.parse("spec")?;
    dashboard_of_head(&cluster_spec, &head, head_spec).with_context(|| has_no(workload, "running head"))
}

/// A RayJob, a RayCluster or a RayService.
struct Workload<'a> {
    kind: Kind,
    name: &'a str,
    status: Value,
}

impl<'a> Workload<'a> {
    /// Looks the name up as that kind, or else as each kind that has a dashboard.
    async fn find(api: &dyn Api, namespace: &str, kind: Option<Kind>, name: &'a str) -> Result<Self> {
        let candidates = match &kind {
            None => KINDS.to_vec(),
            Some(kind) if KINDS.contains(kind) => vec![kind.clone()],
            Some(kind) => bail!(
                "a {} has no dashboard of its own; name one of its jobs or clusters",
                kind.kind
            ),
        };
        for kind in candidates {
            if let Some(object) = find(api, &kind, namespace, name).await? {
                let status = object.value()["status"].take();
                return Ok(Self { kind, name, status });
            }
        }
        let wanted = match &kind {
            Some(kind) => &kind.kind,
            None => "RayJob, RayCluster or RayService",
        };
        bail!("there is no {wanted} {name} in the namespace {namespace}")
    }

    /// Returns the name of the workload's cluster, which is empty if it has none. For a service, that is the active
    /// cluster, or else the pending one.
    fn cluster_name(&self) -> &str {
        if self.kind == Kind::RAY_CLUSTER {
            return self.name;
        }
        if self.kind == Kind::RAY_JOB {
            return cluster_name_in(&self.status);
        }
        match cluster_name_in(&self.status["activeServiceStatus"]) {
            "" => cluster_name_in(&self.status["pendingServiceStatus"]),
            active => active,
        }
    }
}

/// Returns the message for a part that a workload lacks.
pub fn has_no(workload: &ObjectRef, part: &str) -> String {
    let kind = &workload.kind.kind;
    let name = &workload.name;
    let subject = format!("{}/{name}", kind.to_lowercase());
    format!("{kind} {name} has no {part}; `rayprism explain {subject}` says why")
}

fn cluster_name_in(status: &Value) -> &str {
    status["rayClusterName"].as_str().unwrap_or_default()
}

/// Gets an object that may not exist, and names it in any error.
pub async fn find(api: &dyn Api, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Json>> {
    let target = kind.named(namespace, name);
    api.find(&target).await.with_context(|| format!("cannot read {target}"))
}
