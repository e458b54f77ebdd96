//! K8sJobMode: a batch Job, named after the RayJob, submits and prints the job's log.

use crate::{Completion, Descriptor, Document, JobView, Object, ObjectState, Phase, Plan, Request, Result, Snapshot};
use crate::{Status, Value, Violation, follow, json, settings, submitter};

const DEFAULT_BACKOFF_LIMIT: i64 = 2;

/// A mode of this kind, under any name.
pub fn describe(name: &str, version: &str) -> Descriptor {
    Descriptor::new(name, version).creates("batch/v1", "Job")
}

/// The mode's rules for a RayJob.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    settings::validate(job, config)
}

/// Starts the submitter once the cluster is ready, and ends when both it and Ray's job have.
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
    let Some(address) = snapshot.access.address.as_ref().filter(|_| is_ready_for_submission(snapshot)) else {
        plan.later_pods.push(template);
        return Ok(plan);
    };
    let container = template.pointer_mut("/spec/containers/0").ok_or("submitterPodTemplate has no container")?;
    let runs_our_program = container["command"].is_null();
    submitter::configure(container, snapshot, address, &request);
    if runs_our_program {
        submitter::warn_of_local_variables(&mut plan, snapshot, container, &request);
    }
    submitter::merge(&mut template["spec"], "volumes", &snapshot.access.volumes.value(), "name");
    let backoff_limit = snapshot.job.at("/spec/submitterConfig/backoffLimit").as_i64().unwrap_or(DEFAULT_BACKOFF_LIMIT);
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

/// Once Ray has a result, only the log is awaited, and the Pod says that it is whole a second before the Job does.
fn completion(job: &Object, snapshot: &Snapshot) -> Completion {
    let has_succeeded = |pod: &Document| pod.at("/status/phase") == "Succeeded";
    match &job.state {
        ObjectState::Live { pods, .. } if snapshot.ray.result().is_some() && pods.iter().any(has_succeeded) => {
            Completion::Succeeded(String::new())
        }
        _ => job.completion(),
    }
}

fn is_ready_for_submission(snapshot: &Snapshot) -> bool {
    snapshot.cluster.ready && snapshot.ray.job == JobView::NotFound
}

/// The user's template or the default one, with what it leaves unset taken from the head.
fn pod_template(snapshot: &Snapshot) -> Value {
    let head = snapshot.cluster.head_spec();
    let mut template = snapshot.job.at("/spec/submitterPodTemplate");
    match template.pointer_mut("/spec/containers/0") {
        Some(container) => submitter::inherit_container(container, &head),
        None => template = json!({"spec": {"containers": [submitter::default_container(&head)]}}),
    }
    submitter::inherit(&mut template["spec"], &head, &["imagePullSecrets", "securityContext"]);
    submitter::inherit(&mut template["spec"], &json!({"restartPolicy": "Never"}), &["restartPolicy"]);
    template
}
