//! K8sJobMode: a batch Job, named after the RayJob, submits and prints the job's log.

use std::collections::BTreeSet;

use rayprism_sdk::{
    Completion, Descriptor, Document, JobView, Mode, Object, ObjectState, Phase, Plan, Request, Result, Snapshot,
};
use rayprism_sdk::{JobStatus, Status, Submitter, Value, Violation, follow, json, settings, submitter};

const DEFAULT_BACKOFF_LIMIT: i64 = 2;

/// The mode itself. Another can build on the functions below.
pub struct K8sJob;

impl Mode for K8sJob {
    fn describe() -> Descriptor {
        describe("K8sJobMode", env!("CARGO_PKG_VERSION")).submits_by(&[Submitter::Job])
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
    Descriptor::new(name, version).creates("batch/v1", "Job")
}

/// The mode's rules for a RayJob.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let mut violations = settings::validate(job, config);
    violations.extend(validate_template(&job.at("/spec/submitterPodTemplate/spec")));
    if job
        .at("/spec/submitterConfig/backoffLimit")
        .as_i64()
        .is_some_and(|limit| limit < 0)
    {
        violations.push(Violation::new(
            "spec.submitterConfig.backoffLimit",
            "must not be negative",
        ));
    }
    violations
}

/// What no batch Job can have. The API server would say so only once the cluster is running.
fn validate_template(pod: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    // A template with no container is not used.
    if pod["containers"][0].is_null() {
        return violations;
    }
    let mut require = |holds: bool, field: &str, message: &str| {
        violations.extend((!holds).then(|| Violation::new(format!("spec.submitterPodTemplate.spec.{field}"), message)));
    };
    let ends = matches!(pod["restartPolicy"].as_str(), None | Some("" | "Never" | "OnFailure"));
    require(
        ends,
        "restartPolicy",
        "must be Never or OnFailure: the submitter runs in a batch Job",
    );
    let deadline = pod["activeDeadlineSeconds"].as_i64();
    require(
        deadline.is_none_or(|seconds| seconds > 0),
        "activeDeadlineSeconds",
        "must be positive",
    );
    require(
        pod["ephemeralContainers"][0].is_null(),
        "ephemeralContainers",
        "cannot be in a template",
    );
    let mut names = BTreeSet::new();
    for list in ["containers", "initContainers"] {
        for (index, container) in pod[list].as_array().into_iter().flatten().enumerate() {
            let (name, field) = (
                container["name"].as_str().unwrap_or_default(),
                format!("{list}[{index}].name"),
            );
            require(
                is_dns_label(name),
                &field,
                "must be 1 to 63 lower-case letters, digits and inner dashes",
            );
            require(names.insert(name), &field, "is the name of another container");
            let inherits_image = (list, index) == ("containers", 0);
            let has_image = container["image"].as_str().is_some_and(|image| !image.is_empty());
            require(
                inherits_image || has_image,
                &format!("{list}[{index}].image"),
                "is required",
            );
        }
    }
    violations
}

fn is_dns_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(is_allowed) && name.trim_matches('-') == name
}

/// Starts the submitter once the job may start, and ends when both it and Ray's job have.
pub fn plan(snapshot: &Snapshot, request: Request) -> Result<Plan> {
    let name = snapshot.job.name();
    let job = snapshot.object("Job", &name);
    if let Some(job) = job.filter(|job| matches!(job.state, ObjectState::Live { .. } | ObjectState::Gone)) {
        let plan = follow::with_submitter(snapshot, &completion(job, snapshot));
        return Ok(plan.unwrap_or(Plan::new(Status::new(Phase::Running))));
    }
    if let Some(status) = follow::by_ray(snapshot) {
        return Ok(Plan::new(status));
    }

    let mut plan = Plan::new(follow::before_submission(snapshot));
    let mut template = pod_template(snapshot);
    // Once Ray has answered, its session is known, and the submitter can be tied to it.
    let Some(address) = snapshot
        .access
        .address
        .as_ref()
        .filter(|_| is_ready_for_submission(snapshot))
    else {
        plan.later_pods.push(template);
        return Ok(plan);
    };
    let container = template
        .pointer_mut("/spec/containers/0")
        .ok_or("submitterPodTemplate has no container")?;
    let runs_our_program = container["command"].is_null();
    submitter::configure(container, snapshot, address, &request);
    if runs_our_program {
        submitter::warn_of_local_variables(&mut plan, snapshot, container, &request);
    }
    submitter::merge(
        &mut template["spec"],
        "volumes",
        &snapshot.access.volumes.value(),
        "name",
    );
    let backoff_limit = snapshot
        .job
        .at("/spec/submitterConfig/backoffLimit")
        .as_i64()
        .unwrap_or(DEFAULT_BACKOFF_LIMIT);
    plan.create_once(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": backoff_limit, "template": template},
    }));
    if !job.is_some_and(|job| matches!(job.state, ObjectState::Refused(_))) {
        plan.status = Status::new(Phase::Running);
    }
    Ok(plan)
}

/// After a success, only the log is awaited, and the Pod says that it is whole a second before the Job does.
/// Any other result waits for the Job, since clients read its counts to tell whether the submitter was at fault.
fn completion(job: &Object, snapshot: &Snapshot) -> Completion {
    let ray_has_succeeded = snapshot
        .ray
        .result()
        .is_some_and(|record| record.status == JobStatus::Succeeded);
    let has_succeeded = |pod: &Document| pod.at("/status/phase") == "Succeeded";
    match &job.state {
        ObjectState::Live { pods, .. } if ray_has_succeeded && pods.iter().any(has_succeeded) => {
            Completion::Succeeded(String::new())
        }
        _ => job.completion(),
    }
}

fn is_ready_for_submission(snapshot: &Snapshot) -> bool {
    snapshot.ray.job == JobView::NotFound && follow::may_start(snapshot)
}

/// The user's template or the default one, with what it leaves unset taken from the head.
fn pod_template(snapshot: &Snapshot) -> Value {
    let head = snapshot.cluster.head_spec();
    let mut template = snapshot.job.at("/spec/submitterPodTemplate");
    match template.pointer_mut("/spec/containers/0") {
        Some(container) => submitter::inherit_container(container, &head),
        None => {
            let container = submitter::default_container(&head);
            template = json!({"spec": {"automountServiceAccountToken": false, "containers": [container]}});
        }
    }
    submitter::inherit_pod(&mut template["spec"], &head);
    submitter::inherit(
        &mut template["spec"],
        &json!({"restartPolicy": "Never"}),
        &["restartPolicy"],
    );
    template
}
