//! SidecarMode: a container in the head Pod submits and prints the job's log.

use rayprism_sdk::settings::{SIDECAR_WITHOUT_MOUNTS, StartWhen};
use rayprism_sdk::{
    Completion, Descriptor, Document, Mode, Plan, Request, Result, Retry, Snapshot, Status, Submitter, Value, Violation,
};
use rayprism_sdk::{follow, json, settings, submitter};

/// The JSON Pointer of the head's Pod spec in a RayCluster.
const HEAD_SPEC: &str = "/spec/headGroupSpec/template/spec";
/// The lists of the submitter's Pod spec that are added to the head's.
const SHARED_LISTS: [&str; 2] = ["volumes", "imagePullSecrets"];

/// The mode itself. Another mode can build on the functions below.
pub struct Sidecar;

impl Mode for Sidecar {
    fn describe() -> Descriptor {
        describe("SidecarMode", env!("CARGO_PKG_VERSION"))
            .submits_by(&[Submitter::Sidecar])
            .sidecars(&[submitter::CONTAINER])
            .host_settings(settings::OF_HOST)
            .min_ttl_seconds(0)
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        plan(snapshot, snapshot.request())
    }
}

/// Describes a mode of this kind, under any name.
pub fn describe(name: &str, version: &str) -> Descriptor {
    Descriptor::new(name, version)
}

/// Checks a RayJob against the mode's rules.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let mut violations = settings::validate(job, config);
    let spec = job.at("/spec");
    for field in ["clusterSelector", "submitterConfig"] {
        if !spec[field].is_null() && spec[field] != json!({}) {
            let message = "cannot be used: the submitter runs in the head Pod";
            violations.push(Violation::new(format!("spec.{field}"), message));
        }
    }

    let head = &spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"];
    let template = &spec["submitterPodTemplate"]["spec"];
    violations.extend(validate_head(head));
    if has_resources(&template["containers"][0]) && is_under_kueue(job) {
        let message = "cannot be set under Kueue, which counts only the default for a sidecar";
        violations.push(template_violation("containers[0].resources", message));
    }
    violations.extend(validate_volumes(template, head));
    violations
}

/// Checks that the head's Pod spec can take the sidecar.
fn validate_head(head: &Value) -> Vec<Violation> {
    let path = "spec.rayClusterSpec.headGroupSpec.template.spec";
    let mut violations = Vec::new();
    if !matches!(head["restartPolicy"].as_str(), None | Some("" | "Never")) {
        let message = "must be Never, or the job could run twice";
        violations.push(Violation::new(format!("{path}.restartPolicy"), message));
    }
    if find_named(&head["containers"], &json!(submitter::CONTAINER)).is_some() {
        let message = format!("the name {} is taken", submitter::CONTAINER);
        violations.push(Violation::new(format!("{path}.containers"), message));
    }
    violations
}

/// Checks the template's volumes and mounts against the head's volumes, which they join in one Pod.
fn validate_volumes(template: &Value, head: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (index, volume) in items(&template["volumes"]).iter().enumerate() {
        if let Some(namesake) = find_named(&head["volumes"], &volume["name"])
            && namesake != volume
        {
            let message = "is the name of another volume, which the head has";
            violations.push(template_violation(&format!("volumes[{index}].name"), message));
        }
    }
    for (index, mount) in items(&template["containers"][0]["volumeMounts"]).iter().enumerate() {
        let has_volume = |pod: &Value| find_named(&pod["volumes"], &mount["name"]).is_some();
        if !has_volume(template) && !has_volume(head) {
            let field = format!("containers[0].volumeMounts[{index}].name");
            violations.push(template_violation(&field, "names no volume, here or in the head"));
        }
    }
    violations
}

/// Makes a violation for a field of the submitter's Pod spec.
fn template_violation(field: &str, message: &str) -> Violation {
    Violation::new(format!("spec.submitterPodTemplate.spec.{field}"), message)
}

fn is_under_kueue(job: &Document) -> bool {
    job.string("/metadata/labels/kueue.x-k8s.io~1queue-name").is_some()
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

/// Plans by how far the sidecar and Ray's job have come. While the cluster does not exist, the plan also patches the
/// sidecar into it, unless the attempt has already lost a head.
fn follow_sidecar(snapshot: &Snapshot, request: &Request) -> Plan {
    let sidecar = match &snapshot.cluster.head_pod {
        Some(head) => Completion::of_container(head, submitter::CONTAINER),
        None if is_head_lost(snapshot) => return Plan::new(status_without_head(snapshot)),
        None => Completion::Unfinished,
    };
    let mut plan = match follow::with_submitter(snapshot, &sidecar) {
        Some(plan) => plan,
        None => Plan::new(follow::before_submission(snapshot)),
    };
    if snapshot.cluster.live.is_none() {
        add_sidecar(&mut plan, snapshot, request);
    }
    plan
}

/// Whether an attempt that has no head Pod now has had one. The signs are that Ray has seen the job, that the job's
/// status names the head of a cluster that is gone, or that the cluster reports the loss.
fn is_head_lost(snapshot: &Snapshot) -> bool {
    if snapshot.ray.has_seen_job() {
        return true;
    }
    if snapshot.cluster.live.is_none() {
        return !snapshot.job.at("/status/rayClusterStatus/head/podName").is_null();
    }
    let conditions = snapshot.cluster.at("/status/conditions");
    items(&conditions)
        .iter()
        .any(|condition| condition["type"] == "HeadPodLost" && condition["status"] == "True")
}

/// Returns the status once the head is lost: Ray's result if the job had ended by then, and otherwise a failure.
fn status_without_head(snapshot: &Snapshot) -> Status {
    match follow::by_ray(snapshot) {
        Some(status) if snapshot.ray.result().is_some() => status,
        _ => follow::lost(),
    }
}

/// Patches the cluster that is about to be created, so that its head submits `request`, and is neither restarted nor
/// replaced. Also warns of what in the job will not work as written.
fn add_sidecar(plan: &mut Plan, snapshot: &Snapshot, request: &Request) {
    let head = snapshot.cluster.head_spec();
    let template = snapshot.job.at("/spec/submitterPodTemplate/spec");
    add_shared_lists(plan, &template, &head);
    warn_of_unused_fields(plan, &template);

    let mut container = sidecar_container(snapshot, &template, &head);
    set_awaited_workers(&mut container, snapshot);
    let address = format!("127.0.0.1:{}", snapshot.access.port);
    submitter::configure(&mut container, snapshot, &address, request);
    submitter::warn_of_local_variables(plan, snapshot, &container, request);

    plan.patch_cluster(&format!("{HEAD_SPEC}/containers/-"), container);
    plan.patch_cluster(&format!("{HEAD_SPEC}/restartPolicy"), json!("Never"));
    // A second head would submit the job again. The first annotation is for KubeRay, should it take the job back.
    plan.annotate_cluster("ray.io/disable-provisioned-head-restart", "true");
    plan.annotate_cluster("rayprism.dev/head-runs-once", "true");
}

/// Builds the sidecar from the template's first container, or from nothing if there is none. It gets a fixed name, and
/// where it has none of its own, the default resources and the head's image, pull policy and security context. It gets
/// the head's mounts too, unless `sidecarMounts` is `None`.
fn sidecar_container(snapshot: &Snapshot, template: &Value, head: &Value) -> Value {
    let mut container = template["containers"].get(0).cloned().unwrap_or(json!({}));
    container["name"] = json!(submitter::CONTAINER);
    if !has_resources(&container) {
        container["resources"] = submitter::default_container(head)["resources"].take();
    }
    submitter::inherit_container(&mut container, head);
    if !SIDECAR_WITHOUT_MOUNTS.is_on(snapshot) {
        copy_mounts(&mut container, &head["containers"][0]);
    }
    container
}

/// Tells the sidecar how many workers to wait for, since it starts with the head.
fn set_awaited_workers(container: &mut Value, snapshot: &Snapshot) {
    let cluster = &snapshot.cluster;
    let workers = match settings::start_when(snapshot) {
        StartWhen::Head => 0,
        StartWhen::MinWorkers => cluster.min_workers,
        _ => cluster.desired_workers,
    };
    submitter::set_env(container, "RAYPRISM_WORKERS", &workers.to_string());
    // The autoscaler may remove workers that nothing uses, so after a while the sidecar settles for the fewest.
    if cluster.at("/spec/enableInTreeAutoscaling") == true {
        let fewest = cluster.min_workers.min(workers);
        submitter::set_env(container, "RAYPRISM_MIN_WORKERS", &fewest.to_string());
    }
}

/// Gives `container` each mount of Ray's container at whose path it has none, and the variables that the mounts'
/// `subPathExpr`s use. A mount is skipped if one of its variables is not in the `env` of Ray's container.
fn copy_mounts(container: &mut Value, ray: &Value) {
    for mount in items(&ray["volumeMounts"]) {
        // A variable that comes by `envFrom` cannot be had alone, and without it the container would not start.
        let Some(variables) = sub_path_variables(mount, ray) else {
            continue;
        };
        submitter::merge(container, "env", &variables, "name");
        submitter::merge(container, "volumeMounts", &json!([mount]), "mountPath");
    }
}

/// Returns an array with the `EnvVar` of each `$(NAME)` in a mount's `subPathExpr`, or `None` if `ray` lacks one.
fn sub_path_variables(mount: &Value, ray: &Value) -> Option<Value> {
    let expression = mount["subPathExpr"].as_str().unwrap_or_default();
    let mut variables = Vec::new();
    for reference in expression.split("$(").skip(1) {
        let name = reference.split_once(')').map_or(reference, |(name, _)| name);
        variables.push(find_named(&ray["env"], &json!(name))?.clone());
    }
    Some(Value::Array(variables))
}

/// Patches the template's volumes and pull secrets into the head's Pod spec. Where both have a name, the head's stays.
fn add_shared_lists(plan: &mut Plan, template: &Value, head: &Value) {
    for list in SHARED_LISTS {
        if items(&template[list]).is_empty() {
            continue;
        }
        let mut merged = json!({list: head[list]});
        submitter::merge(&mut merged, list, &template[list], "name");
        plan.patch_cluster(&format!("{HEAD_SPEC}/{list}"), merged[list].take());
    }
}

/// Warns of the fields of the template's Pod spec that a sidecar cannot honour.
fn warn_of_unused_fields(plan: &mut Plan, template: &Value) {
    let Some(fields) = template.as_object() else {
        return;
    };
    let is_used = |field: &str| match field {
        "containers" => items(&template[field]).len() <= 1,
        "restartPolicy" => true,
        _ => SHARED_LISTS.contains(&field),
    };
    let unused: Vec<&str> = fields
        .keys()
        .map(String::as_str)
        .filter(|field| !is_used(field))
        .collect();
    if unused.is_empty() {
        return;
    }
    let message = format!(
        "The submitter runs in the head Pod, and takes only the first container, the volumes and the pull secrets \
         of submitterPodTemplate. These go unused, in whole or in part: {}.",
        unused.join(", ")
    );
    plan.warn("SubmitterTemplate", message);
}

fn has_resources(container: &Value) -> bool {
    let resources = container["resources"].as_object();
    resources.is_some_and(|resources| !resources.is_empty())
}

/// Returns the item of a list that has that `name`.
fn find_named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == *name)
}

/// Returns the items of a list. Anything else has none.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
