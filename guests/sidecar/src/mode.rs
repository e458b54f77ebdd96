//! SidecarMode: a container in the head Pod submits and prints the job's log.

use rayprism_sdk::settings::{SIDECAR_WITHOUT_MOUNTS, StartWhen};
use rayprism_sdk::{
    Completion, Descriptor, Document, Mode, Plan, Request, Result, Retry, Snapshot, Submitter, Value, Violation,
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
    for field in ["clusterSelector", "submitterConfig"] {
        if !spec[field].is_null() && spec[field] != json!({}) {
            violations.push(Violation::new(
                format!("spec.{field}"),
                "cannot be used: the submitter runs in the head Pod",
            ));
        }
    }
    let head = &spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"];
    let field = |name| format!("spec.rayClusterSpec.headGroupSpec.template.spec.{name}");
    if !matches!(head["restartPolicy"].as_str(), None | Some("" | "Never")) {
        violations.push(Violation::new(
            field("restartPolicy"),
            "must be Never, or the job could run twice",
        ));
    }
    if head["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|container| container["name"] == submitter::CONTAINER)
    {
        violations.push(Violation::new(
            field("containers"),
            format!("the name {} is taken", submitter::CONTAINER),
        ));
    }
    let template = &spec["submitterPodTemplate"]["spec"];
    let is_queued = || job.string("/metadata/labels/kueue.x-k8s.io~1queue-name").is_some();
    if template["containers"][0]["resources"]
        .as_object()
        .is_some_and(|it| !it.is_empty())
        && is_queued()
    {
        let message = "cannot be set under Kueue, which counts only the default for a sidecar";
        violations.push(Violation::new(
            "spec.submitterPodTemplate.spec.containers[0].resources",
            message,
        ));
    }
    violations.extend(validate_volumes(template, head));
    violations
}

/// The template's volumes join the head's, in one Pod.
fn validate_volumes(template: &Value, head: &Value) -> Vec<Violation> {
    let named = |pod: &Value, name: &Value| items(&pod["volumes"]).iter().find(|it| it["name"] == *name).cloned();
    let violation = |field, message| Violation::new(format!("spec.submitterPodTemplate.spec.{field}"), message);
    let clashes = items(&template["volumes"])
        .iter()
        .enumerate()
        .filter_map(|(index, volume)| {
            named(head, &volume["name"]).filter(|of_head| of_head != volume)?;
            Some(violation(
                format!("volumes[{index}].name"),
                "is the name of another volume, which the head has",
            ))
        });
    let unknown = items(&template["containers"][0]["volumeMounts"])
        .iter()
        .enumerate()
        .filter_map(|(index, mount)| {
            let is_known = [template, head].iter().any(|pod| named(pod, &mount["name"]).is_some());
            (!is_known).then(|| {
                violation(
                    format!("containers[0].volumeMounts[{index}].name"),
                    "names no volume, here or in the head",
                )
            })
        });
    clashes.chain(unknown).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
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
    let (cluster, head) = (&snapshot.cluster, snapshot.cluster.head_spec());
    let template = snapshot.job.at("/spec/submitterPodTemplate/spec");
    let mut container = template["containers"].get(0).cloned().unwrap_or(json!({}));
    container["name"] = json!(submitter::CONTAINER);
    if container["resources"]
        .as_object()
        .is_none_or(|resources| resources.is_empty())
    {
        container["resources"] = submitter::default_container(&head)["resources"].take();
    }
    submitter::inherit_container(&mut container, &head);
    if !SIDECAR_WITHOUT_MOUNTS.is_on(snapshot) {
        mount_as(&mut container, &head["containers"][0]);
    }
    share_pod(plan, &template, &head);

    let workers = match settings::start_when(snapshot) {
        StartWhen::Head => 0,
        StartWhen::MinWorkers => cluster.min_workers,
        _ => cluster.desired_workers,
    };
    submitter::set_env(&mut container, "RAYPRISM_WORKERS", &workers.to_string());
    if cluster.at("/spec/enableInTreeAutoscaling") == true {
        submitter::set_env(
            &mut container,
            "RAYPRISM_MIN_WORKERS",
            &cluster.min_workers.min(workers).to_string(),
        );
    }
    submitter::configure(
        &mut container,
        snapshot,
        &format!("127.0.0.1:{}", snapshot.access.port),
        request,
    );
    submitter::warn_of_local_variables(plan, snapshot, &container, request);

    plan.patch_cluster(&format!("{HEAD_SPEC}/containers/-"), container);
    plan.patch_cluster(&format!("{HEAD_SPEC}/restartPolicy"), json!("Never"));
    // A second head would submit the job again. The first annotation is for KubeRay, should it take the job back.
    plan.annotate_cluster("ray.io/disable-provisioned-head-restart", "true");
    plan.annotate_cluster("rayprism.dev/head-runs-once", "true");
}

/// Gives `container` each of Ray's mounts at whose path it has none, with the variables that a `subPathExpr` uses.
fn mount_as(container: &mut Value, ray: &Value) {
    for mount in items(&ray["volumeMounts"]) {
        let names = mount["subPathExpr"]
            .as_str()
            .unwrap_or_default()
            .split("$(")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        let variable = |name: &str| items(&ray["env"]).iter().find(|it| it["name"] == name).cloned();
        // One that comes by `envFrom` cannot be had alone, and without it the container would not start.
        if let Some(variables) = names.map(variable).collect::<Option<Value>>() {
            submitter::merge(container, "env", &variables, "name");
            submitter::merge(container, "volumeMounts", &json!([mount]), "mountPath");
        }
    }
}

/// Adds to the head what the template's first container needs of its Pod, and warns of the rest.
fn share_pod(plan: &mut Plan, template: &Value, head: &Value) {
    const SHARED: [&str; 2] = ["volumes", "imagePullSecrets"];
    for field in SHARED.into_iter().filter(|field| !items(&template[field]).is_empty()) {
        let mut merged = json!({field: head[field]});
        submitter::merge(&mut merged, field, &template[field], "name");
        plan.patch_cluster(&format!("{HEAD_SPEC}/{field}"), merged[field].take());
    }
    let is_used = |field: &str| match field {
        "containers" => items(&template[field]).len() <= 1,
        _ => field == "restartPolicy" || SHARED.contains(&field),
    };
    let fields = template
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .map(String::as_str);
    let ignored = Vec::from_iter(fields.filter(|field| !is_used(field))).join(", ");
    if !ignored.is_empty() {
        let used =
            "The submitter runs in the head Pod, and takes only the first container, the volumes and the pull secrets";
        plan.warn(
            "SubmitterTemplate",
            format!("{used} of submitterPodTemplate. These go unused, in whole or in part: {ignored}."),
        );
    }
}
