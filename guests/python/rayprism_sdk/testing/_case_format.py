"""Snapshots and plans as case files spell them, where an empty field is left out."""

from datetime import datetime
from typing import Any

import rayprism_sdk as sdk

from .._document import document, optional_document
from .._state import join_state, split_state
from .._time import from_millis, to_millis

Json = dict[str, Any]


def mode_descriptor(described: sdk.Descriptor) -> Json:
    return {
        "name": described.name,
        "version": described.version,
        "kinds": [{"apiVersion": api_version, "kind": kind} for api_version, kind in described.kinds],
        "jobId": described.job_id,
        "extensions": described._extensions(),
    }


def policy_descriptor(policy: sdk.Policy[Any]) -> Json:
    return {
        "name": policy.name,
        "version": policy.version,
        "mutates": policy.mutates,
        "validates": policy.validates,
        "extensions": policy._extensions(),
    }


def violations(found: list[sdk.Violation]) -> list[Json]:
    return [{"field": violation.field, "message": violation.message} for violation in found]


def plan(planned: sdk.Plan) -> Json:
    status = planned.status
    return {
        "cluster": "hold" if planned.hold_cluster else {"create": planned.cluster_patch},
        "laterPods": planned.later_pods,
        "objects": [{"policy": entry.policy, "object": entry.object} for entry in planned.objects],
        "submit": planned.submit,
        "status": {
            "phase": status.phase,
            "reason": status.reason,
            "message": status.message,
            "jobStatus": status.job_status,
            "retry": status.retry,
        },
        "events": [_event(event) for event in planned.events],
        "state": join_state(planned.state, planned.remembered),
        "wakeAt": None if planned.wake_at is None else _in_whole_millis(planned.wake_at).isoformat(),
        "holdTeardown": planned.hold_teardown,
        "extensions": planned.extensions,
    }


def _event(event: sdk.Event) -> Json:
    return {"warning": event.warning, "reason": event.reason, "message": event.message}


def snapshot(given: Json) -> sdk.Snapshot:
    cluster = given["cluster"]
    access = given["access"]
    state, remembered = split_state(given.get("state", ""))
    return sdk.Snapshot(
        now=_time(given["now"]),
        config=document(given.get("config")),
        state=state,
        remembered=remembered,
        job=document(given["job"]),
        _request=document(given["request"]),
        attempt=_attempt(given["attempt"]),
        cluster=sdk.Cluster(
            desired=optional_document(cluster.get("desired")),
            live=optional_document(cluster.get("live")),
            ready=cluster.get("ready", False),
            desired_workers=cluster.get("desiredWorkers", 0),
            min_workers=cluster.get("minWorkers", 0),
            head_pod=optional_document(cluster.get("headPod")),
        ),
        access=sdk.Access(
            address=access.get("address"),
            port=access.get("port", 0),
            env=access.get("env", []),
            env_from=access.get("envFrom", []),
            volumes=access.get("volumes", []),
            volume_mounts=access.get("volumeMounts", []),
            shell=access.get("shell", []),
        ),
        objects=[_object(observed) for observed in given.get("objects", [])],
        ray=_ray(given["ray"]),
        extensions=document(given.get("extensions")),
    )


def _in_whole_millis(time: datetime) -> datetime:
    """Rounds a time down, as happens on its way to or from a component."""
    return from_millis(to_millis(time))


def _time(text: str) -> datetime:
    return _in_whole_millis(datetime.fromisoformat(text))


def _optional_time(text: str | None) -> datetime | None:
    return None if text is None else _time(text)


def _variant(given: str | Json) -> tuple[str, Json]:
    """Reads a variant, which is spelt `name` or `{name: value}`. Returns the name, and that map or an empty one."""
    if isinstance(given, str):
        return given, {}
    return next(iter(given)), given


def _attempt(given: Json) -> sdk.Attempt:
    end = given.get("ending")
    return sdk.Attempt(
        number=given["number"],
        job_id=given.get("jobId"),
        cluster_name=given["clusterName"],
        started_at=_time(given["startedAt"]),
        phase=sdk.Phase(given["phase"]),
        ending=sdk.Ending(cause=sdk.EndingCause(end["cause"]), since=_time(end["since"])) if end else None,
    )


def _object(given: Json) -> sdk.Object:
    state, values = _variant(given["state"])
    live = values.get("live", {})
    return sdk.Object(
        kind=sdk.Kind(given["kind"]["apiVersion"], given["kind"]["kind"]),
        name=given["name"],
        state=sdk.ObjectState(state),
        live=optional_document(live.get("object")),
        pods=[document(pod) for pod in live.get("pods", [])],
        refusal=values.get("refused"),
    )


def _ray(given: Json) -> sdk.Ray:
    view, of_view = _variant(given.get("job", "notAsked"))
    outcome, of_outcome = _variant(given.get("submit", "none"))
    return sdk.Ray(
        job=sdk.JobView(view),
        record=_record(of_view["found"]) if "found" in of_view else None,
        unreachable_since=_optional_time(of_view.get("unreachable")),
        session=given.get("session"),
        seen_at=_optional_time(given.get("seenAt")),
        submit=sdk.SubmitOutcome(outcome),
        rejection=of_outcome.get("rejected"),
    )


def _record(given: Json) -> sdk.JobRecord:
    return sdk.JobRecord(
        status=sdk.JobStatus(given["status"]),
        message=given.get("message", ""),
        error_type=given.get("errorType"),
        exit_code=given.get("exitCode"),
        started_at=_optional_time(given.get("startedAt")),
        ended_at=_optional_time(given.get("endedAt")),
    )
