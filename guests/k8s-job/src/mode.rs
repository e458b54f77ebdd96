//! K8sJobMode: a batch Job, named after the RayJob, submits and prints the job's log.

use std::collections::BTreeSet;

use rayprism_sdk::{
    Completion, Descriptor, Document, JobView, Mode, Object, ObjectState, Phase, Plan, Request, Result, Snapshot,
};
use rayprism_sdk::{JobStatus, Status, Submitter, Value, Violation, follow, json, settings, submitter};

/// How often the batch Job starts the submitter again, unless `submitterConfig` says otherwise.
const DEFAULT_BACKOFF_LIMIT: i64 = 2;

/// The mode itself. Another mode can build on the functions below.
pub struct K8sJob;

impl Mode for K8sJob {
    fn describe() -> Descriptor {
        describe("K8sJobMode", env!("CARGO_PKG_VERSION"))
            .submits_by(&[Submitter::Job])
            .sidecars(&[])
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
    Descriptor::new(name, version).creates("batch/v1", "Job")
}

/// Checks a RayJob against the mode's rules.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let mut violations = settings::validate(job, config);
    violations.extend(validate_template(&job.at("/spec/submitterPodTemplate/spec")));
    if backoff_limit(job) < 0 {
        let field = "spec.submitterConfig.backoffLimit";
        violations.push(Violation::new(field, "must not be negative"));
    }
    violations
}

fn backoff_limit(job: &Document) -> i64 {
    let configured = job.at("/spec/submitterConfig/backoffLimit").as_i64();
    configured.unwrap_or(DEFAULT_BACKOFF_LIMIT)
}

/// Checks the submitter's Pod spec for what no batch Job can have. The API server would say so only once the cluster is
/// running.
fn validate_template(pod: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    // A template with no container is not used.
    if pod["containers"][0].is_null() {
        return violations;
    }
    if !matches!(pod["restartPolicy"].as_str(), None | Some("" | "Never" | "OnFailure")) {
        let message = "must be Never or OnFailure: the submitter runs in a batch Job";
        violations.push(template_violation("restartPolicy", message));
    }
    let deadline = pod["activeDeadlineSeconds"].as_i64();
    if deadline.is_some_and(|seconds| seconds <= 0) {
        violations.push(template_violation("activeDeadlineSeconds", "must be positive"));
    }
    if !pod["ephemeralContainers"][0].is_null() {
        violations.push(template_violation("ephemeralContainers", "cannot be in a template"));
    }
    violations.extend(validate_containers(pod));
    violations
}

/// Checks that each container has a valid name of its own, and an image. The first may take its image from the head.
fn validate_containers(pod: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut names = BTreeSet::new();
    for list in ["containers", "initContainers"] {
        for (index, container) in pod[list].as_array().into_iter().flatten().enumerate() {
            let name = container["name"].as_str().unwrap_or_default();
            let name_field = format!("{list}[{index}].name");
            if !is_dns_label(name) {
                let message = "must be 1 to 63 lower-case letters, digits and inner dashes";
                violations.push(template_violation(&name_field, message));
            }
            if !names.insert(name) {
                violations.push(template_violation(&name_field, "is the name of another container"));
            }

            let inherits_image = list == "containers" && index == 0;
            if !inherits_image && container["image"].as_str().is_none_or(str::is_empty) {
                violations.push(template_violation(&format!("{list}[{index}].image"), "is required"));
            }
        }
    }
    violations
}

/// Makes a violation for a field of the submitter's Pod spec.
fn template_violation(field: &str, message: &str) -> Violation {
    Violation::new(format!("spec.submitterPodTemplate.spec.{field}"), message)
}

fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let has_outer_dash = name.starts_with('-') || name.ends_with('-');
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && !has_outer_dash
}

/// Starts the submitter once the job may start, and ends when both it and Ray's job have.
pub fn plan(snapshot: &Snapshot, request: Request) -> Result<Plan> {
    let name = snapshot.job.name();
    let batch_job = snapshot.object("Job", &name);
    // Once the batch Job has existed, it is only followed, and never planned again.
    if let Some(batch_job) = batch_job
        && matches!(batch_job.state, ObjectState::Live { .. } | ObjectState::Gone)
    {
        let plan = follow::with_submitter(snapshot, &completion(batch_job, snapshot));
        return Ok(plan.unwrap_or(Plan::new(Status::new(Phase::Running))));
    }
    if let Some(status) = follow::by_ray(snapshot) {
        return Ok(Plan::new(status));
    }

    let mut plan = Plan::new(follow::before_submission(snapshot));
    let Some(address) = address_once_ready(snapshot) else {
        // A gang scheduler must count the submitter's Pod before it exists.
        plan.later_pods.push(pod_template(snapshot));
        return Ok(plan);
    };
    create_submitter(&mut plan, snapshot, &name, address, &request)?;
    let was_refused = batch_job.is_some_and(|batch_job| matches!(batch_job.state, ObjectState::Refused(_)));
    // The attempt is not moved to Running while the batch Job cannot be created, as under a quota.
    if !was_refused {
        plan.status = Status::new(Phase::Running);
    }
    Ok(plan)
}

/// Returns how far the submitter has come, which is usually how far its batch Job has.
///
/// Once Ray's job has succeeded, only the log is awaited, so a Pod that has succeeded is enough. It says so a second
/// before the Job does. Any other result waits for the Job, since clients read its counts to tell whether the submitter
/// was at fault.
fn completion(batch_job: &Object, snapshot: &Snapshot) -> Completion {
    if let Some(record) = snapshot.ray.result()
        && record.status == JobStatus::Succeeded
        && let ObjectState::Live { pods, .. } = &batch_job.state
        && pods.iter().any(|pod| pod.at("/status/phase") == "Succeeded")
    {
        return Completion::Succeeded(String::new());
    }
    batch_job.completion()
}

/// Returns the dashboard's address, if it is time to start the submitter.
fn address_once_ready(snapshot: &Snapshot) -> Option<&str> {
    // Once Ray has answered, its session is known, and the submitter can be tied to it.
    let ray_has_answered = snapshot.ray.job == JobView::NotFound;
    if ray_has_answered && follow::may_start(snapshot) {
        snapshot.access.address.as_deref()
    } else {
        None
    }
}

/// Adds to the plan the batch Job that submits `request`, and a warning for each variable that the request uses and
/// only the submitter has.
fn create_submitter(plan: &mut Plan, snapshot: &Snapshot, name: &str, address: &str, request: &Request) -> Result<()> {
    let mut template = pod_template(snapshot);
    let container = template
        .pointer_mut("/spec/containers/0")
        .ok_or("submitterPodTemplate has no container")?;
    let runs_our_program = container["command"].is_null();
    submitter::configure(container, snapshot, address, request);
    if runs_our_program {
        submitter::warn_of_local_variables(plan, snapshot, container, request);
    }
    let volumes = snapshot.access.volumes.value();
    submitter::merge(&mut template["spec"], "volumes", &volumes, "name");

    plan.create_once(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": backoff_limit(&snapshot.job), "template": template},
    }));
    Ok(())
}

/// Returns the user's template or the default one, with what it leaves unset taken from the head.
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
    let pod = &mut template["spec"];
    submitter::inherit_pod(pod, &head);
    submitter::inherit(pod, &json!({"restartPolicy": "Never"}), &["restartPolicy"]);
    template
}
