//! The plan check. A plan that fails any part of it is refused whole.

use std::collections::BTreeSet;

use rayprism_api::guest::{ClusterPlan, Descriptor, Event, Fault, Identity, JobIdSource, Phase, Plan, Snapshot};
use rayprism_api::text::{self, keep_end, keep_start};
use rayprism_api::{Json, RayJob, Reason, Violation, cluster, keys};
use serde_json::json;

use crate::{Limits, Permissions};

const STATE_BYTES: usize = 1024;
const HOSTS: &str = "is the host's to set";
const EVENTS: usize = 16;
/// The API server's limit on an event's note.
const EVENT_MESSAGE_BYTES: usize = 1024;

/// The error says what is wrong with the plan.
type Verdict = Result<(), Violation>;

pub(crate) fn too_large(limits: &Limits) -> Fault {
    Fault::OverLimit(format!(
        "its answer is too large (limits.planSize is {})",
        limits.plan_bytes
    ))
}

pub(crate) fn plan(mut plan: Plan, snapshot: &Snapshot, guest: &Descriptor, may: &Permissions) -> Result<Plan, Fault> {
    check_status(&plan, snapshot, guest)
        .and_then(|()| check_objects(&plan, snapshot, guest, may))
        .and_then(|()| check_cluster(&plan.cluster, snapshot))
        .and_then(|()| {
            plan.submit
                .as_ref()
                .map_or(Ok(()), |request| check_request(request, guest))
        })
        .and_then(|()| check_events(&plan.events))
        .map_err(|cause| Fault::Refused(keep_start(&cause.to_string(), EVENT_MESSAGE_BYTES)))?;
    plan.status.message = plan
        .status
        .message
        .map(|message| keep_end(&message, text::MESSAGE_BYTES));
    plan.events
        .iter_mut()
        .for_each(|event| event.message = keep_start(&event.message, EVENT_MESSAGE_BYTES));
    Ok(plan)
}

fn refuse_if(broken: bool, cause: impl std::fmt::Display) -> Verdict {
    if broken { Err(Violation::new("", cause)) } else { Ok(()) }
}

fn check_status(plan: &Plan, snapshot: &Snapshot, guest: &Descriptor) -> Verdict {
    let (from, to) = (snapshot.attempt.phase, plan.status.phase);
    refuse_if(
        from.is_final() && from != to,
        format_args!("it moves the attempt from {from:?} to {to:?}"),
    )?;
    let may_wait = guest.job_id == JobIdSource::User;
    refuse_if(
        to == Phase::Waiting && !may_wait,
        "only a mode whose job id comes from the user may be Waiting",
    )?;
    refuse_if(
        plan.status.reason == Some(Reason::ValidationFailed),
        "ValidationFailed is for `validate` to cause",
    )?;
    let bytes = plan.state.len();
    refuse_if(
        bytes > STATE_BYTES,
        format_args!("its state has {bytes} bytes, and may have {STATE_BYTES}"),
    )
}

fn check_objects(plan: &Plan, snapshot: &Snapshot, guest: &Descriptor, may: &Permissions) -> Verdict {
    let (count, most) = (plan.objects.len().max(plan.later_pods.len()), may.limits.plan_objects);
    refuse_if(
        count > most,
        format_args!("it has {count} objects, and limits.planObjects is {most}"),
    )?;
    for template in &plan.later_pods {
        template.parse::<k8s_openapi::api::core::v1::PodTemplateSpec>("later-pods")?;
    }
    if plan.objects.is_empty() {
        return Ok(());
    }
    let job: RayJob = snapshot.job.parse("job")?;
    let mut seen = BTreeSet::new();
    for (index, planned) in plan.objects.iter().enumerate() {
        let identity: Identity = serde_json::from_str(planned.object.text())
            .map_err(|error| Violation::new(format!("object {index} is not a Kubernetes object"), error))?;
        let target = identity.kind().named("", &identity.metadata.name);
        check_object(&planned.object, &identity, &job, guest, may).map_err(|cause| Violation::new(&target, cause))?;
        refuse_if(!seen.insert(target.clone()), format_args!("{target} appears twice"))?;
    }
    Ok(())
}

fn check_object(object: &Json, id: &Identity, job: &RayJob, guest: &Descriptor, may: &Permissions) -> Verdict {
    let (kind, metadata) = (id.kind(), &id.metadata);
    refuse_if(
        !may.allowed_kinds.contains(&kind),
        format_args!("{kind} is not among the mode's allowedKinds"),
    )?;
    refuse_if(
        !guest.kinds.contains(&kind),
        format_args!("{kind} is not among the kinds that `describe` names"),
    )?;
    refuse_if(
        !text::is_dns_subdomain(&metadata.name),
        "metadata.name is not a valid name",
    )?;
    let elsewhere = !metadata.namespace.is_empty() && metadata.namespace != job.metadata.namespace;
    refuse_if(
        elsewhere,
        format_args!("it is in the namespace {}, not the job's", metadata.namespace),
    )?;
    let mut tags = metadata.labels.iter().chain(metadata.annotations.iter());
    tags.try_for_each(|(key, _)| refuse_if(key.starts_with(keys::HOST_PREFIX), format_args!("{key} {HOSTS}")))?;
    let object = object.value();
    refuse_if(
        !object["metadata"].is_object(),
        "it is not an object, or nests too deeply",
    )?;
    let mut fields = object["metadata"]
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let is_open = |field: &str| matches!(field, "name" | "namespace" | "labels" | "annotations");
    fields.try_for_each(|field| refuse_if(!is_open(field), format_args!("metadata.{field} {HOSTS}")))
}

fn check_cluster(plan: &ClusterPlan, snapshot: &Snapshot) -> Verdict {
    match (plan, &snapshot.cluster.desired) {
        (ClusterPlan::Hold, _) => Ok(()),
        (ClusterPlan::Create(patch), _) if patch.text() == "[]" => Ok(()),
        (ClusterPlan::Create(patch), None) => refuse_if(
            patch.value() != json!([]),
            "it patches a selected cluster, which is not the job's own",
        ),
        (ClusterPlan::Create(patch), Some(desired)) => cluster::patched(desired, patch)
            .map(drop)
            .map_err(|cause| Violation::new("its cluster patch fails", cause)),
    }
}

fn check_request(request: &Json, guest: &Descriptor) -> Verdict {
    refuse_if(
        guest.job_id == JobIdSource::None,
        "it submits, but `describe` says that there is no job id",
    )?;
    let request = request.value();
    refuse_if(!request["entrypoint"].is_string(), "its request has no entrypoint")?;
    let names_job = request.get("submission_id").or(request.get("job_id")).is_some();
    refuse_if(names_job, "its request has an id, which is the host's to set")
}

fn check_events(events: &[Event]) -> Verdict {
    refuse_if(
        events.len() > EVENTS,
        format_args!("it has {} events, and may have {EVENTS}", events.len()),
    )?;
    let is_word =
        |reason: &str| (1..=128).contains(&reason.len()) && reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
    refuse_if(
        !events.iter().all(|event| is_word(&event.reason)),
        "an event's reason is not one word",
    )
}
