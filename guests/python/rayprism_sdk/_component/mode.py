"""The world of `rayprism:mode@1.0.0`. Its generated types go no further than this module."""

import json

from wit_world.imports import types as wit

import rayprism_sdk as sdk

from .._document import document, to_json
from .._state import join_state, split_state
from .._time import from_millis, optional_time, to_millis
from .calls import guarded, load, text

_mode = load("mode", sdk.Mode)
# This runs while the component is built, where an exception can still be shown.
_descriptor = wit.Descriptor(
    name=text(_mode.descriptor.name, "a mode's name"),
    version=text(_mode.descriptor.version, "a mode's version"),
    kinds=[wit.Kind(text(group, "an apiVersion"), text(kind, "a kind")) for group, kind in _mode.descriptor.kinds],
    job_id=wit.JobIdSource[sdk.JobIdSource(_mode.descriptor.job_id).name],
    extensions=to_json(_mode.descriptor._extensions()),
)


class WitWorld:
    def describe(self) -> wit.Descriptor:
        return _descriptor

    def validate(self, job: str, config: str) -> list[wit.Violation]:
        def call() -> list[wit.Violation]:
            violations = _mode.validate(_document(job), _document(config))
            return [_violation(violation) for violation in violations]

        return guarded(call)

    def reconcile(self, snapshot: wit.Snapshot) -> wit.Plan:
        def call() -> wit.Plan:
            plan = _mode.reconcile(_snapshot(snapshot))
            return _plan(plan)

        return guarded(call)


def _violation(violation: sdk.Violation) -> wit.Violation:
    return wit.Violation(text(violation.field, "a field"), text(violation.message, "a message"))


def _document(given: str) -> sdk.Document:
    return document(json.loads(given))


def _optional_document(given: str | None) -> sdk.Document | None:
    return None if given is None else _document(given)


def _snapshot(snapshot: wit.Snapshot) -> sdk.Snapshot:
    cluster = snapshot.cluster
    access = snapshot.access
    state, remembered = split_state(snapshot.state)
    return sdk.Snapshot(
        now=from_millis(snapshot.now),
        config=_document(snapshot.config),
        state=state,
        remembered=remembered,
        job=_document(snapshot.job),
        _request=_document(snapshot.request),
        attempt=_attempt(snapshot.attempt),
        cluster=sdk.Cluster(
            desired=_optional_document(cluster.desired),
            live=_optional_document(cluster.live),
            ready=cluster.ready,
            desired_workers=cluster.desired_workers,
            min_workers=cluster.min_workers,
            head_pod=_optional_document(cluster.head_pod),
        ),
        access=sdk.Access(
            address=access.address,
            port=access.port,
            env=json.loads(access.env),
            env_from=json.loads(access.env_from),
            volumes=json.loads(access.volumes),
            volume_mounts=json.loads(access.volume_mounts),
            shell=access.shell,
        ),
        objects=[_object(observed) for observed in snapshot.objects],
        ray=_ray(snapshot.ray),
        extensions=_document(snapshot.extensions),
    )


def _attempt(attempt: wit.Attempt) -> sdk.Attempt:
    return sdk.Attempt(
        number=attempt.number,
        job_id=attempt.job_id,
        cluster_name=attempt.cluster_name,
        started_at=from_millis(attempt.started_at),
        phase=sdk.Phase[attempt.phase.name],
        ending=None if attempt.ending is None else _ending(attempt.ending),
    )


def _ending(ending: wit.Ending) -> sdk.Ending:
    return sdk.Ending(cause=sdk.EndingCause[ending.cause.name], since=from_millis(ending.since))


_OBJECT_STATES = {
    wit.ObjectState_Pending: sdk.ObjectState.PENDING,
    wit.ObjectState_Live: sdk.ObjectState.LIVE,
    wit.ObjectState_Gone: sdk.ObjectState.GONE,
    wit.ObjectState_Refused: sdk.ObjectState.REFUSED,
}
_JOB_VIEWS = {
    wit.JobView_NotAsked: sdk.JobView.NOT_ASKED,
    wit.JobView_Unreachable: sdk.JobView.UNREACHABLE,
    wit.JobView_NotFound: sdk.JobView.NOT_FOUND,
    wit.JobView_Lost: sdk.JobView.LOST,
    wit.JobView_Found: sdk.JobView.FOUND,
}
_SUBMIT_OUTCOMES = {
    wit.SubmitOutcome_None_: sdk.SubmitOutcome.NONE,
    wit.SubmitOutcome_Pending: sdk.SubmitOutcome.PENDING,
    wit.SubmitOutcome_Accepted: sdk.SubmitOutcome.ACCEPTED,
    wit.SubmitOutcome_Rejected: sdk.SubmitOutcome.REJECTED,
}


def _object(observed: wit.ObservedObject) -> sdk.Object:
    state = observed.state
    live = state.value if isinstance(state, wit.ObjectState_Live) else None
    return sdk.Object(
        kind=sdk.Kind(observed.kind.api_version, observed.kind.kind),
        name=observed.name,
        state=_OBJECT_STATES[type(state)],
        live=_document(live.object) if live else None,
        pods=[_document(pod) for pod in live.pods] if live else [],
        refusal=state.value if isinstance(state, wit.ObjectState_Refused) else None,
    )


def _ray(ray: wit.Ray) -> sdk.Ray:
    return sdk.Ray(
        job=_JOB_VIEWS[type(ray.job)],
        record=_record(ray.job.value) if isinstance(ray.job, wit.JobView_Found) else None,
        unreachable_since=from_millis(ray.job.value) if isinstance(ray.job, wit.JobView_Unreachable) else None,
        session=ray.session,
        seen_at=optional_time(ray.seen_at),
        submit=_SUBMIT_OUTCOMES[type(ray.submit)],
        rejection=ray.submit.value if isinstance(ray.submit, wit.SubmitOutcome_Rejected) else None,
    )


def _record(record: wit.JobRecord) -> sdk.JobRecord:
    return sdk.JobRecord(
        status=sdk.JobStatus[record.status.name],
        message=record.message,
        error_type=record.error_type,
        exit_code=record.exit_code,
        started_at=optional_time(record.started_at),
        ended_at=optional_time(record.ended_at),
    )


def _json(value: object) -> str:
    return text(to_json(value), "JSON")


def _plan(plan: sdk.Plan) -> wit.Plan:
    return wit.Plan(
        cluster=wit.ClusterPlan_Hold() if plan.hold_cluster else wit.ClusterPlan_Create(_json(plan.cluster_patch)),
        later_pods=[_json(template) for template in plan.later_pods],
        objects=[_planned_object(planned) for planned in plan.objects],
        submit=None if plan.submit is None else _json(plan.submit),
        status=_status(plan.status),
        events=[_event(event) for event in plan.events],
        state=text(join_state(plan.state, plan.remembered), "a plan's state"),
        wake_at=None if plan.wake_at is None else to_millis(plan.wake_at),
        hold_teardown=bool(plan.hold_teardown),
        extensions=_json(plan.extensions),
    )


def _planned_object(planned: sdk.PlannedObject) -> wit.PlannedObject:
    policy = sdk.ObjectPolicy(planned.policy)
    return wit.PlannedObject(policy=wit.ObjectPolicy[policy.name], object=_json(planned.object))


def _event(event: sdk.Event) -> wit.Event:
    return wit.Event(
        warning=bool(event.warning),
        reason=text(event.reason, "an event's reason"),
        message=text(event.message, "an event's message"),
    )


def _status(status: sdk.Status) -> wit.Status:
    return wit.Status(
        phase=wit.Phase[sdk.Phase(status.phase).name],
        reason=None if status.reason is None else text(status.reason, "a status's reason"),
        message=None if status.message is None else text(status.message, "a status's message"),
        job_status=None if status.job_status is None else wit.JobStatus[sdk.JobStatus(status.job_status).name],
        retry=wit.Retry[sdk.Retry(status.retry).name],
    )
