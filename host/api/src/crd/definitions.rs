//! Each CRD: its names, its printer columns and its subresources.

use schemars::JsonSchema;
use serde_json::{Value, json};

use super::schema;
use crate::cluster::{RayClusterSpec, RayClusterStatus};
use crate::cron::{RayCronJobSpec, RayCronJobStatus};
use crate::job::{RayJobSpec, RayJobStatus};
use crate::mode::{SubmissionModeSpec, SubmissionModeStatus};
use crate::object::Kind;
use crate::policy::{RayPolicySpec, RayPolicyStatus};
use crate::pool::{RayClusterPoolSpec, RayClusterPoolStatus};
use crate::service::{RayServiceSpec, RayServiceStatus};

const READY_STATUS: &str = r#".status.conditions[?(@.type=="Ready")].status"#;
const READY_REASON: &str = r#".status.conditions[?(@.type=="Ready")].reason"#;
const READY_MESSAGE: &str = r#".status.conditions[?(@.type=="Ready")].message"#;
const UPGRADE_STATUS: &str = r#".status.conditions[?(@.type=="UpgradeInProgress")].status"#;
const PROBLEM_REASON: &str = r#".status.conditions[?(@.status=="False")].reason"#;
const PROBLEM_MESSAGE: &str = r#".status.conditions[?(@.status=="False")].message"#;

/// Returns each CRD, in the order in which to install them.
pub fn all() -> [Value; 7] {
    [
        ray_cluster(),
        ray_job(),
        ray_service(),
        ray_cron_job(),
        ray_cluster_pool(),
        submission_mode(),
        ray_policy(),
    ]
}

fn ray_job() -> Value {
    let columns = [
        column("job status", "string", ".status.jobStatus"),
        column("deployment status", "string", ".status.jobDeploymentStatus"),
        column("ray cluster name", "string", ".status.rayClusterName"),
        column("start time", "string", ".status.startTime"),
        column("end time", "string", ".status.endTime"),
        age(),
        column("problem", "string", PROBLEM_REASON),
        wide(column("mode", "string", ".spec.submissionMode")),
        wide(column("reason", "string", ".status.reason")),
        wide(column("message", "string", ".status.message")),
    ];
    define::<RayJobSpec, RayJobStatus>(&Kind::RAY_JOB, &columns)
}

fn ray_cluster() -> Value {
    let columns = [
        column("desired workers", "integer", ".status.desiredWorkerReplicas"),
        column("available workers", "integer", ".status.availableWorkerReplicas"),
        column("cpus", "string", ".status.desiredCPU"),
        column("memory", "string", ".status.desiredMemory"),
        column("gpus", "string", ".status.desiredGPU"),
        wide(column("tpus", "string", ".status.desiredTPU")),
        column("status", "string", ".status.state"),
        age(),
        wide(column("head pod IP", "string", ".status.head.podIP")),
        wide(column("head service IP", "string", ".status.head.serviceIP")),
        wide(column("reason", "string", ".status.reason")),
    ];
    define::<RayClusterSpec, RayClusterStatus>(&Kind::RAY_CLUSTER, &columns)
}

fn ray_service() -> Value {
    let columns = [
        column("service status", "string", ".status.serviceStatus"),
        column("num serve endpoints", "string", ".status.numServeEndpoints"),
        column("upgrading", "string", UPGRADE_STATUS),
        age(),
        wide(column("message", "string", READY_MESSAGE)),
    ];
    define::<RayServiceSpec, RayServiceStatus>(&Kind::RAY_SERVICE, &columns)
}

fn ray_cron_job() -> Value {
    let columns = [
        column("schedule", "string", ".spec.schedule"),
        column("timezone", "string", ".spec.timeZone"),
        column("last schedule", "date", ".status.lastScheduleTime"),
        age(),
        column("suspend", "boolean", ".spec.suspend"),
    ];
    define::<RayCronJobSpec, RayCronJobStatus>(&Kind::RAY_CRON_JOB, &columns)
}

fn ray_cluster_pool() -> Value {
    let columns = [
        column("desired", "integer", ".spec.replicas"),
        column("ready", "integer", ".status.readyReplicas"),
        column("status", "string", READY_REASON),
        age(),
        wide(column("message", "string", READY_MESSAGE)),
    ];
    let mut crd = define::<RayClusterPoolSpec, RayClusterPoolStatus>(&Kind::RAY_CLUSTER_POOL, &columns);
    use_rayprism_category(&mut crd);
    require_spec(&mut crd);
    crd["spec"]["versions"][0]["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    });
    crd
}

fn submission_mode() -> Value {
    let columns = [
        column("mode", "string", ".spec.mode"),
        column("version", "string", ".status.version"),
        column("revision", "string", ".status.revision"),
        wide(column("canary", "string", ".status.canaryRevision")),
        column("ready", "string", READY_STATUS),
        column("reason", "string", READY_REASON),
        column("jobs", "integer", ".status.jobs"),
        age(),
        wide(column("message", "string", READY_MESSAGE)),
    ];
    let crd = define::<SubmissionModeSpec, SubmissionModeStatus>(&Kind::SUBMISSION_MODE, &columns);
    for_guest_resource(crd)
}

fn ray_policy() -> Value {
    let columns = [
        column("guest", "string", ".status.guest"),
        column("action", "string", ".spec.action"),
        column("ready", "string", READY_STATUS),
        column("violations", "integer", ".status.violations"),
        column("problem", "string", PROBLEM_REASON),
        age(),
        wide(column("order", "integer", ".spec.order")),
        wide(column("revision", "string", ".status.revision")),
        wide(column("message", "string", PROBLEM_MESSAGE)),
    ];
    let crd = define::<RayPolicySpec, RayPolicyStatus>(&Kind::RAY_POLICY, &columns);
    for_guest_resource(crd)
}

/// Completes the CRD of a kind that installs a guest, which is cluster-scoped.
fn for_guest_resource(mut crd: Value) -> Value {
    crd["spec"]["scope"] = json!("Cluster");
    use_rayprism_category(&mut crd);
    require_spec(&mut crd);
    crd
}

/// Takes a kind out of the category `all`, since `kubectl get all` must not fail for those with rights only in ray.io.
fn use_rayprism_category(crd: &mut Value) {
    crd["spec"]["names"]["categories"] = json!(["rayprism"]);
}

fn require_spec(crd: &mut Value) {
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
}

/// Builds a namespaced CRD with one version, as KubeRay's are.
fn define<Spec: JsonSchema, Status: JsonSchema>(kind: &Kind, columns: &[Value]) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap_or_default();
    let singular = kind.kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{singular}s"),
    };
    let spec = schema::structural::<Spec>();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.kind,
                "listKind": format!("{}List", kind.kind),
                "singular": singular,
                "plural": plural,
                "categories": ["all"],
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": spec["description"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": spec,
                        "status": schema::structural::<Status>(),
                    },
                }},
            }],
        },
    })
}

fn column(name: &str, r#type: &str, path: &str) -> Value {
    json!({"name": name, "type": r#type, "jsonPath": path})
}

fn age() -> Value {
    column("age", "date", ".metadata.creationTimestamp")
}

/// Has kubectl show the column only with `-o wide`.
fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}
