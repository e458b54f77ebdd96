"""What a supervisor answers."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from ._document import Document, clone
from ._history import RetryKind
from ._json_patch import JsonPatch
from ._plan import ObjectPolicy, manifest_of
from ._requests import Requester, add_request, set_key, set_output
from ._snapshot import Object
from ._time import to_millis, to_seconds
from ._view import View


class Actions(Requester):
    """What should be so for a workload. It is desired state: asking for the same again does nothing more.

    An action that does not fit the moment, such as a `hold` for a job that is running, does nothing.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._asked = {}

    @property
    def answer(self) -> Document:
        """A copy of what the host gets."""
        answer = Document(clone(self._asked))
        # To the host, an empty patch would still be a patch, which not every job can take.
        if "retry" in answer and not answer["retry"]["patch"]:
            del answer["retry"]["patch"]
        return answer

    def hold(self, message: str) -> None:
        """Keeps the job's next attempt from starting, for as long as each call asks for it."""
        self._add_sentence("hold", message)

    def end(self, cause: str, message: str) -> None:
        """Fails the attempt, which may then be retried. `cause` is one word in UpperCamelCase. The first end counts."""
        self._asked.setdefault("end", {"cause": cause, "message": message})

    def retry(
        self,
        kind: RetryKind,
        message: str = "",
        *,
        delay: timedelta = timedelta(),
        patch: Sequence[dict[str, Any]] = (),
    ) -> JsonPatch:
        """Decides the retry of `view.failure`. The last answer wins, whole.

        What you set in the result changes `view.cluster`, below `/spec`, for all later attempts. It builds on `patch`,
        which may be `view.failure.retry.patch`.
        """
        operations = clone(patch)
        self._asked["retry"] = {
            "kind": kind,
            "message": message,
            "delaySeconds": to_seconds(delay),
            "patch": operations,
        }
        return JsonPatch(self._view.cluster, operations)

    def suspend_cluster(self) -> None:
        """Suspends a RayCluster, a RayService, or a finished job's own cluster, unless that is to be deleted."""
        self._asked.setdefault("cluster", "suspend")

    def delete_cluster(self) -> None:
        """Deletes a RayCluster, or a finished job's own cluster."""
        self._asked["cluster"] = "delete"

    def create_once(self, manifest: dict[str, Any], *, lasting: bool = False) -> Object | None:
        """Creates an object at most once, and returns it once the view has it.

        It is removed at a retry or a suspension. If it is `lasting`, it stays until the workload is deleted.
        """
        return self._want(ObjectPolicy.CREATE_ONCE, manifest, lasting)

    def apply(self, manifest: dict[str, Any], *, lasting: bool = False) -> Object | None:
        """Keeps an object in this form. It is otherwise like `create_once`."""
        return self._want(ObjectPolicy.APPLY, manifest, lasting)

    def delete(self, api_version: str, kind: str, name: str) -> None:
        """Removes one of this policy's objects."""
        self._want(ObjectPolicy.DELETE, manifest_of(api_version, kind, name), lasting=False)

    def save(self, key: str, value: Any) -> None:
        """Sets one key of `view.state` for later calls. `None` removes the key, and other keys stay."""
        set_key(self._asked, "state", key, value)

    def output(self, key: str, value: str | None) -> None:
        """Sets one of the workload's `status.outputs`. `None` removes it, and other outputs stay."""
        set_output(self._asked, key, value)

    def message(self, text: str) -> None:
        """Puts a sentence before the workload's message, for as long as each call asks for it."""
        self._add_sentence("message", text)

    def event(self, reason: str, message: str) -> None:
        """Records an event on the workload, when it first appears. `reason` is one word in UpperCamelCase."""
        add_request(self._asked, "events", {"reason": reason, "message": message, "warning": False})

    def warn(self, reason: str, message: str) -> None:
        """Records a warning, as `event` does."""
        add_request(self._asked, "events", {"reason": reason, "message": message, "warning": True})

    def wake_at(self, time: datetime) -> None:
        """Asks to be called again at that time, even if nothing changes. The earliest time counts."""
        millis = to_millis(time)
        self._asked["wakeAt"] = min(millis, self._asked.get("wakeAt", millis))

    def activity_every(self, interval: timedelta | None) -> None:
        """Says how often to ask for Ray's activity, from 5 s to an hour, or `None` if none is needed for now.

        The shortest interval counts.
        """
        asked = [0 if interval is None else to_seconds(interval), self._asked.get("activitySeconds", 0)]
        self._asked["activitySeconds"] = min((seconds for seconds in asked if seconds), default=0)

    def _shown(self) -> Mapping[str, Any]:
        return self._view._given

    def _add_sentence(self, key: str, sentence: str) -> None:
        self._asked[key] = f"{self._asked[key]} {sentence}" if key in self._asked else sentence

    def _want(self, policy: ObjectPolicy, manifest: dict[str, Any], lasting: bool) -> Object | None:
        wanted = {"policy": policy, "object": clone(manifest), "lasts": "job" if lasting else "attempt"}
        add_request(self._asked, "objects", wanted)
        return self._view.object(manifest.get("kind", ""), Document(manifest).name)
