//! The plan check, which stands between a mode's answer and the operator. A plan that fails any part of it is refused
//! whole.

use std::collections::BTreeSet;
use std::fmt::Display;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::guest::{ClusterPlan, Descriptor, Event, Fault, Identity, JobIdSource, Phase, Plan, Snapshot};
use rayprism_api::text::{self, keep_end, keep_start};
use rayprism_api::{Json, RayJob, Reason, Violation, cluster, keys};
use serde_json::json;

use crate::permissions::Permissions;

const MAX_STATE_BYTES: usize = 1024;
const MAX_EVENTS: usize = 16;
const MAX_EVENT_REASON_BYTES: usize = 128;
/// The API server's limit on an event's note.
const MAX_EVENT_MESSAGE_BYTES: usize = 1024;
/// The fields of an object's metadata that a guest may set.
const OPEN_METADATA: [&str; 4] = ["name", "namespace", "labels", "annotations"];

/// Checks a plan against the snapshot that it answers, and against what its guest has declared and is permitted.
pub(crate) struct PlanCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub descriptor: &'a Descriptor,
    pub permissions: &'a Permissions,
}

impl PlanCheck<'_> {
    /// Returns the plan if it passes, with its messages cut to the lengths that Kubernetes takes.
    pub fn run(&self, mut plan: Plan) -> Result<Plan, Fault> {
        if let Err(violation) = self.check(&plan) {
            let cause = keep_start(&violation.to_string(), MAX_EVENT_MESSAGE_BYTES);
            return Err(Fault::Refused(cause));
        }
        if let Some(message) = &mut plan.status.message {
            *message = keep_end(message, text::MESSAGE_BYTES);
        }
        for event in &mut plan.events {
            event.message = keep_start(&event.message, MAX_EVENT_MESSAGE_BYTES);
        }
        Ok(plan)
    }

    fn check(&self, plan: &Plan) -> Result<(), Violation> {
        self.check_status(plan)?;
        check_state(&plan.state)?;
        self.check_object_count(plan)?;
        for template in &plan.later_pods {
            template.parse::<PodTemplateSpec>("later-pods")?;
        }
        self.check_objects(plan)?;
        self.check_cluster(&plan.cluster)?;
        if let Some(request) = &plan.submit {
            self.check_request(request)?;
        }
        check_events(&plan.events)
    }

    fn check_status(&self, plan: &Plan) -> Result<(), Violation> {
        let from = self.snapshot.attempt.phase;
        let to = plan.status.phase;
        if from.is_final() && from != to {
            return fail(format!("it moves the attempt from {from:?} to {to:?}"));
        }
        if to == Phase::Waiting && self.descriptor.job_id != JobIdSource::User {
            return fail("only a mode whose job id comes from the user may be Waiting");
        }
        if plan.status.reason == Some(Reason::ValidationFailed) {
            return fail("ValidationFailed is for `validate` to cause");
        }
        Ok(())
    }

    /// Checks the objects and the later Pods against `limits.planObjects`, each list on its own.
    fn check_object_count(&self, plan: &Plan) -> Result<(), Violation> {
        let count = plan.objects.len().max(plan.later_pods.len());
        let limit = self.permissions.limits.plan_objects;
        if count > limit {
            return fail(format!("it has {count} objects, and limits.planObjects is {limit}"));
        }
        Ok(())
    }

    /// Checks each planned object, and that no two have the same kind and name.
    fn check_objects(&self, plan: &Plan) -> Result<(), Violation> {
        // Most plans have no objects, and need not pay for parsing the job.
        if plan.objects.is_empty() {
            return Ok(());
        }
        let job: RayJob = self.snapshot.job.parse("job")?;
        let mut seen = BTreeSet::new();
        for (index, planned) in plan.objects.iter().enumerate() {
            let identity: Identity = serde_json::from_str(planned.object.text())
                .map_err(|error| Violation::new(format!("object {index} is not a Kubernetes object"), error))?;
            let target = identity.kind().named("", &identity.metadata.name);
            self.check_object(&planned.object, &identity, &job)
                .map_err(|violation| Violation::new(&target, violation))?;
            if !seen.insert(target.clone()) {
                return fail(format!("{target} appears twice"));
            }
        }
        Ok(())
    }

    fn check_object(&self, object: &Json, identity: &Identity, job: &RayJob) -> Result<(), Violation> {
        let kind = identity.kind();
        if !self.permissions.allowed_kinds.contains(&kind) {
            return fail(format!("{kind} is not among the mode's allowedKinds"));
        }
        if !self.descriptor.kinds.contains(&kind) {
            return fail(format!("{kind} is not among the kinds that `describe` names"));
        }
        if !text::is_dns_subdomain(&identity.metadata.name) {
            return fail("metadata.name is not a valid name");
        }
        let namespace = &identity.metadata.namespace;
        if !namespace.is_empty() && *namespace != job.metadata.namespace {
            return fail(format!("it is in the namespace {namespace}, not the job's"));
        }
        check_hosts_metadata_is_untouched(object, identity)
    }

    /// Checks that the plan's patch applies to the job's cluster. A selected cluster takes only an empty patch.
    fn check_cluster(&self, plan: &ClusterPlan) -> Result<(), Violation> {
        let ClusterPlan::Create(patch) = plan else {
            return Ok(());
        };
        // This is the usual patch, and needs no parsing.
        if patch.text() == "[]" {
            return Ok(());
        }
        match &self.snapshot.cluster.desired {
            Some(desired) => match cluster::patched(desired, patch) {
                Ok(_) => Ok(()),
                Err(cause) => Err(Violation::new("its cluster patch fails", cause)),
            },
            None if patch.value() == json!([]) => Ok(()),
            None => fail("it patches a selected cluster, which is not the job's own"),
        }
    }

    fn check_request(&self, request: &Json) -> Result<(), Violation> {
        if self.descriptor.job_id == JobIdSource::None {
            return fail("it submits, but `describe` says that there is no job id");
        }
        let request = request.value();
        if !request["entrypoint"].is_string() {
            return fail("its request has no entrypoint");
        }
        if request.get("submission_id").is_some() || request.get("job_id").is_some() {
            return fail("its request has an id, which is the host's to set");
        }
        Ok(())
    }
}

fn check_state(state: &str) -> Result<(), Violation> {
    let bytes = state.len();
    if bytes > MAX_STATE_BYTES {
        return fail(format!("its state has {bytes} bytes, and may have {MAX_STATE_BYTES}"));
    }
    Ok(())
}

/// Fails if a label or an annotation has the host's prefix, or the metadata has a field outside `OPEN_METADATA`.
fn check_hosts_metadata_is_untouched(object: &Json, identity: &Identity) -> Result<(), Violation> {
    let metadata = &identity.metadata;
    for (key, _) in metadata.labels.iter().chain(metadata.annotations.iter()) {
        if key.starts_with(keys::HOST_PREFIX) {
            return fail(format!("{key} is the host's to set"));
        }
    }
    let object = object.value();
    let Some(fields) = object["metadata"].as_object() else {
        return fail("it is not an object, or nests too deeply");
    };
    for field in fields.keys() {
        if !OPEN_METADATA.contains(&field.as_str()) {
            return fail(format!("metadata.{field} is the host's to set"));
        }
    }
    Ok(())
}

fn check_events(events: &[Event]) -> Result<(), Violation> {
    if events.len() > MAX_EVENTS {
        return fail(format!("it has {} events, and may have {MAX_EVENTS}", events.len()));
    }
    if !events.iter().all(|event| is_one_word(&event.reason)) {
        return fail("an event's reason is not one word");
    }
    Ok(())
}

fn is_one_word(reason: &str) -> bool {
    (1..=MAX_EVENT_REASON_BYTES).contains(&reason.len()) && reason.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Fails the check with a violation that names no field.
fn fail(message: impl Display) -> Result<(), Violation> {
    Err(Violation::new("", message))
}
