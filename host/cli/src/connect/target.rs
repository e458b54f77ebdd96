//! Finding the dashboard that a name leads to.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::PodSpec;
use rayprism_api::{Json, Kind, Object, Pod, RayCluster};
use rayprism_core::{Dashboard, dashboard_of_head};
use rayprism_operator::kube::Api;

use crate::explain::parse_subject;

/// In the order in which a name without a kind is looked up.
const KINDS: [Kind; 3] = [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::RAY_SERVICE];

/// Reads only the objects on the way, so that it needs no right to list.
pub async fn find_dashboard(api: &dyn Api, namespace: &str, subject: &str) -> Result<Dashboard> {
    let (kind, name) = parse_subject(subject)?;
    let (kind, workload) = find_workload(api, namespace, kind, name).await?;
    let status = workload.value()["status"].take();
    let cluster_name = if kind == Kind::RAY_CLUSTER {
        Some(name)
    } else if kind == Kind::RAY_JOB {
        status["rayClusterName"].as_str()
    } else {
        let cluster_of = |field: &str| status[field]["rayClusterName"].as_str().filter(|name| !name.is_empty());
        cluster_of("activeServiceStatus").or_else(|| cluster_of("pendingServiceStatus"))
    };
    let subject = format!("{}/{name}", kind.kind.to_lowercase());
    let lacks = |what: &str| {
        format!(
            "{} {name} has no {what}; `rayprism explain {subject}` says why",
            kind.kind
        )
    };

    let cluster = find(api, &Kind::RAY_CLUSTER, namespace, cluster_name.unwrap_or_default()).await?;
    let cluster: RayCluster = serde_json::from_str(cluster.with_context(|| lacks("cluster"))?.text())?;
    let head = find(api, &Kind::POD, namespace, &cluster.status.head.pod_name).await?;
    let head = head.with_context(|| lacks("head"))?;
    let pod: Pod = serde_json::from_str(head.text())?;
    let pod_spec: PodSpec = Object::parse(Kind::POD, head.text())?.try_field("spec")?;
    ensure!(pod.metadata.is_controlled_by(&cluster.metadata), lacks("head"));
    dashboard_of_head(&cluster.spec.parse("spec")?, &pod, pod_spec).with_context(|| lacks("running head"))
}

async fn find_workload(api: &dyn Api, namespace: &str, kind: Option<Kind>, name: &str) -> Result<(Kind, Json)> {
    let (candidates, noun) = match &kind {
        Some(kind) if KINDS.contains(kind) => (vec![kind.clone()], &*kind.kind),
        Some(kind) => bail!(
            "a {} has no dashboard of its own; name one of its jobs or clusters",
            kind.kind
        ),
        None => (KINDS.to_vec(), "RayJob, RayCluster or RayService"),
    };
    for kind in candidates {
        if let Some(workload) = find(api, &kind, namespace, name).await? {
            return Ok((kind, workload));
        }
    }
    bail!("there is no {noun} {name} in the namespace {namespace}")
}

async fn find(api: &dyn Api, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Json>> {
    let target = kind.named(namespace, name);
    api.find(&target).await.with_context(|| format!("cannot read {target}"))
}
