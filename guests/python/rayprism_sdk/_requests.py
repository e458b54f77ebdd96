"""What both a mode and a supervisor can ask the host for: lookups and calls."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from ._document import Document, clone

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


@dataclass(frozen=True)
class Lookup:
    """Objects to read: the one with `name`, or else those that have all of `labels`."""

    api_version: str
    kind: str
    name: str = ""
    _: KW_ONLY
    labels: Mapping[str, str] = field(default_factory=dict)
    namespace: str = ""
    """By default, the workload's."""

    def _spell(self) -> dict[str, Any]:
        """Writes the lookup as the host does, which leaves out what is empty."""
        spelt = {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "labels": dict(self.labels),
        }
        return {key: value for key, value in spelt.items() if value}

    def _found_in(self, shown: Mapping[str, Any]) -> list[Document] | None:
        """Returns the result of this lookup, if a view or the extensions of a snapshot or a subject have it."""
        for found in shown.get("lookups", []):
            asked = Lookup(
                found["apiVersion"],
                found["kind"],
                found.get("name", ""),
                labels=found.get("labels", {}),
                namespace=found.get("namespace", ""),
            )
            if asked._spell() == self._spell():
                return [Document(each) for each in found.get("objects", [])]
        return None


@dataclass(frozen=True, kw_only=True)
class CallResult:
    """What has come of a call."""

    state: Literal["pending", "answered", "abandoned"]
    """A call is abandoned if it gets no answer for a day."""
    status: int | None = None
    """The HTTP status of the answer."""
    body: str = ""
    truncated: bool = False
    """Whether the body was cut, at 4 KiB."""

    @property
    def answered(self) -> bool:
        """Whether there is an answer, of any status."""
        return self.state == "answered"

    @property
    def ok(self) -> bool:
        """Whether there is an answer with a status of 2xx."""
        return self.status is not None and 200 <= self.status < 300

    def json(self) -> Any:
        """Parses the body. Returns `None` if it is not JSON, or not all of it is there."""
        if self.truncated:
            return None
        try:
            return json.loads(self.body)
        except ValueError:
            return None


def call_results(shown: Mapping[str, Any]) -> dict[str, CallResult]:
    """Reads the calls of a view, or of a snapshot's extensions."""
    results = {}
    for key, call in shown.get("calls", {}).items():
        results[key] = CallResult(
            state=call["state"],
            status=call.get("status"),
            body=call.get("body", ""),
            truncated=call.get("truncated", False),
        )
    return results


class Requester:
    """Asks for lookups and calls, and returns their results once the host shows them."""

    _asked: dict[str, Any]
    """What goes into the answer."""

    def _shown(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def look_up(self, lookup: Lookup) -> list[Document] | None:
        """Returns the objects that a lookup finds, and has the guest called again when they change.

        It returns `None` if the host has yet to look. The host then drops the rest of this answer, and calls again at
        once. So ask for the same lookups each time.
        """
        add_request(self._asked, "lookups", lookup._spell())
        return lookup._found_in(self._shown())

    def call(
        self,
        key: str,
        endpoint: str,
        path: str = "",
        *,
        method: Method = "POST",
        query: Mapping[str, str] | None = None,
        body: Any = None,
    ) -> CallResult | None:
        """Has the host send an HTTP request, at least once. Returns `None` until it is answered or abandoned.

        `key` names the call for as long as the workload lasts: a later call with the same key is not sent. `path` is
        added to the endpoint's URL, and `body` is sent as JSON.
        """
        request: dict[str, Any] = {"key": key, "endpoint": endpoint}
        if method != "POST":
            request["method"] = method
        if path:
            request["path"] = path
        if query:
            request["query"] = dict(query)
        if body is not None:
            request["body"] = clone(body)
        add_request(self._asked, "calls", request)
        result = call_results(self._shown()).get(key)
        return result if result is not None and result.state in ("answered", "abandoned") else None


def add_request(answer: dict[str, Any], key: str, request: dict[str, Any]) -> None:
    """Adds to one of an answer's lists. Two helpers may ask for the same, which must count once toward the limits."""
    earlier = answer.get(key, [])
    if request not in earlier:
        answer[key] = [*earlier, request]


def set_key(answer: dict[str, Any], field: str, key: str, value: Any) -> None:
    """Sets a key in one of an answer's maps."""
    answer[field] = {**answer.get(field, {}), key: clone(value)}


def set_output(answer: dict[str, Any], key: str, value: str | None) -> None:
    if not isinstance(value, str | None):
        raise TypeError(f"the output {key} must be a str, not {value!r}")
    set_key(answer, "outputs", key, value)
