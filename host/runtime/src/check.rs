//! The plan check, which stands between a mode's answer and the operator. A plan that fails any part of it is refused
//! whole.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::guest::{ClusterPlan, Descriptor, Fault, Identity, JobIdSource, Phase, Plan, Snapshot};
use rayprism_api::planned::{MAX_EVENT_MESSAGE_BYTES, ObjectRules, fail, prepare_events};
use rayprism_api::text::{self, keep_end, keep_start};
use rayprism_api::{Json, RayJob, Reason, Violation, cluster};
use serde_json::json;

use crate::permissions::Permissions;

const MAX_STATE_BYTES: usize = 1024;

/// Checks a plan against the snapshot that it answers, and against what its guest has declared and is permitted.
pub(crate) struct PlanCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub descriptor: &'a Descriptor,
    pub permissions: &'a Permissions,
}

impl PlanCheck<'_> {
    /// Returns the plan if it passes, with its messages cut to the lengths that Kubernetes takes.
    pub fn run(&self, mut plan: Plan) -> Result<Plan, Fault> {
        if let Err(violation) = self.check(&plan).and_then(|()| prepare_events(&mut plan.events)) {
            let cause = keep_start(&violation.to_string(), MAX_EVENT_MESSAGE_BYTES);
            if self.has_kind_that_is_not_allowed(&plan) {
                return Err(Fault::KindNotAllowed(cause));
            }
            return Err(Fault::Refused(cause));
        }
        if let Some(message) = &mut plan.status.message {
            *message = keep_end(message, text::MESSAGE_BYTES);
        }
        Ok(plan)
    }

    /// Returns whether the plan needs a grant that only the admin can give, so that the guest is not to blame.
    fn has_kind_that_is_not_allowed(&self, plan: &Plan) -> bool {
        let identities = plan
            .objects
            .iter()
            .filter_map(|planned| planned.object.parse::<Identity>("").ok());
        let mut kinds = identities.map(|identity| identity.kind());
        kinds.any(|kind| self.descriptor.kinds.contains(&kind) && !self.permissions.allowed_kinds.contains(&kind))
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
        plan.extensions.requests().check(&self.descriptor.extensions.needs)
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

    fn check_objects(&self, plan: &Plan) -> Result<(), Violation> {
        // Most plans have no objects, and need not pay for parsing the job.
        if plan.objects.is_empty() {
            return Ok(());
        }
        let job: RayJob = self.snapshot.job.parse("job")?;
        let rules = ObjectRules {
            namespace: &job.metadata.namespace,
            declared_kinds: &self.descriptor.kinds,
            allowed_kinds: &self.permissions.allowed_kinds,
            role: "mode",
        };
        rules.check_all(plan.objects.iter().map(|planned| &planned.object))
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
