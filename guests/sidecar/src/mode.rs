//! SidecarMode: a container in the head Pod submits and prints the job's log.

use rayprism_sdk::{
    Completion, Descriptor, Document, Mode, Plan, Request, Result, Retry, Snapshot, Submitter, Violation,
};
use rayprism_sdk::{follow, json, settings, submitter};

const HEAD_SPEC: &str = "/spec/headGroupSpec/template/spec";

/// The mode itself. Another can build on the functions below.
pub struct Sidecar;

impl Mode for Sidecar {
    fn describe() -> Descriptor {
        describe("SidecarMode", env!("CARGO_PKG_VERSION")).submits_by(&[Submitter::Sidecar])
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        plan(snapshot, snapshot.request())
    }
}

/// A mode of this kind, under any name.
pub fn describe(name: &str, version: &str) -> Descriptor {
    Descriptor::new(name, version)
}

/// The mode's rules for a RayJob.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let mut violations = settings::validate(job, config);
    let spec = job.at("/spec");
    for field in ["clusterSelector", "submitterPodTemplate", "submitterConfig"] {
        if !spec[field].is_null() && spec[field] != json!({}) {
            violations
                .push(Violation::new(format!("spec.{field}"), "cannot be used: the submitter runs in the head Pod"));
        }
    }
    let head = &spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"];
    let field = |name| format!("spec.rayClusterSpec.headGroupSpec.template.spec.{name}");
    if !matches!(head["restartPolicy"].as_str(), None | Some("" | "Never")) {
        violations.push(Violation::new(field("restartPolicy"), "must be Never, or the job could run twice"));
    }
    if head["containers"].as_array().into_iter().flatten().any(|container| container["name"] == submitter::CONTAINER) {
        violations.push(Violation::new(field("containers"), format!("the name {} is taken", submitter::CONTAINER)));
    }
    violations
}

/// Adds the submitter to the head, and ends when both it and Ray's job have.
///
/// The job may start, and even end, before the cluster is seen ready, so readiness plays no part here.
pub fn plan(snapshot: &Snapshot, request: Request) -> Result<Plan> {
    let mut plan = follow_sidecar(snapshot, &request);
    // The sidecar of this cluster has had its one run.
    if plan.status.retry == Retry::SameCluster {
        plan.status.retry = Retry::NewCluster;
    }
    Ok(plan)
}

fn follow_sidecar(snapshot: &Snapshot, request: &Request) -> Plan {
    let sidecar = match &snapshot.cluster.head_pod {
        Some(head) => Completion::of_container(head, submitter::CONTAINER),
        None if is_head_lost(snapshot) => {
            let result = snapshot.ray.result().and_then(|_| follow::by_ray(snapshot));
            return Plan::new(result.unwrap_or_else(follow::lost));
        }
        None => Completion::Unfinished,
    };
    let mut plan =
        follow::with_submitter(snapshot, &sidecar).unwrap_or_else(|| Plan::new(follow::before_submission(snapshot)));
    if snapshot.cluster.live.is_none() {
        add_sidecar(&mut plan, snapshot, request);
    }
    plan
}

fn is_head_lost(snapshot: &Snapshot) -> bool {
    if snapshot.cluster.live.is_none() {
        return !snapshot.job.at("/status/rayClusterStatus/head/podName").is_null() || snapshot.ray.has_seen_job();
    }
    let conditions = snapshot.cluster.at("/status/conditions");
    let mut conditions = conditions.as_array().into_iter().flatten();
    snapshot.ray.has_seen_job() || conditions.any(|held| held["type"] == "HeadPodLost" && held["status"] == "True")
}

fn add_sidecar(plan: &mut Plan, snapshot: &Snapshot, request: &Request) {
    let cluster = &snapshot.cluster;
    let mut container = submitter::default_container(&cluster.head_spec());
    submitter::set_env(&mut container, "RAYPRISM_WORKERS", &cluster.desired_workers.to_string());
    if cluster.at("/spec/enableInTreeAutoscaling") == true {
        submitter::set_env(&mut container, "RAYPRISM_MIN_WORKERS", &cluster.min_workers.to_string());
    }
    submitter::configure(&mut container, snapshot, &format!("127.0.0.1:{}", snapshot.access.port), request);
    submitter::warn_of_local_variables(plan, snapshot, &container, request);

    plan.patch_cluster(&format!("{HEAD_SPEC}/containers/-"), container);
    plan.patch_cluster(&format!("{HEAD_SPEC}/restartPolicy"), json!("Never"));
    // A second head would submit the job again. The first annotation is for KubeRay, should it take the job back.
    plan.annotate_cluster("ray.io/disable-provisioned-head-restart", "true");
    plan.annotate_cluster("rayprism.dev/head-runs-once", "true");
}
