"""How a policy changes a workload."""

from collections.abc import Sequence
from typing import Any

from ._document import clone, escape, find, unescape
from ._subject import Subject


class Patch:
    """Changes to a `Subject`, each at a JSON Pointer such as `/cluster/spec/rayVersion`.

    A `PodSet` and a `Container` have their pointers at hand. Each change sees those before it.
    """

    def __init__(self, subject: Subject) -> None:
        self.operations: list[dict[str, Any]] = []
        """The JSON Patch so far."""
        self._subject = subject
        # The parts of the subject that have been looked at, with the changes so far.
        self._parts: dict[str, Any] = {}

    def get(self, pointer: str, default: Any = None) -> Any:
        """Returns a copy of the value at `pointer`, or `default` if there is none."""
        found = self._find(pointer)
        return default if found is None else clone(found)

    def set(self, pointer: str, value: Any) -> None:
        """Sets the value at `pointer`, and adds the objects that lead to it. A last step of `-` appends to a list."""
        is_new = self._find(pointer) is None
        above, _, step = pointer.rpartition("/")
        parent = self._find(above)
        if parent is None:
            # An `add` needs its parent to exist, so the parent is added with the value in it.
            self.set(above, [value] if step == "-" else {unescape(step): value})
            return

        if isinstance(parent, dict):
            parent[unescape(step)] = clone(value)
        elif isinstance(parent, list) and not is_new:
            parent[int(step)] = clone(value)
        elif isinstance(parent, list) and step in ("-", str(len(parent))):
            parent.append(clone(value))
        else:
            raise ValueError(f"cannot set {pointer}: the value at {above} has no such place")
        self.operations.append({"op": "add" if is_new else "replace", "path": pointer, "value": clone(value)})

    def set_default(self, pointer: str, value: Any) -> None:
        """Sets the value at `pointer`, unless there is one."""
        if self._find(pointer) is None:
            self.set(pointer, value)

    def push_default(self, pointer: str, item: dict[str, Any], *, keys: Sequence[str] = ("name",)) -> None:
        """Appends `item` to the list at `pointer`, unless an item there has the same values for `keys`."""
        for present in self._find(pointer) or []:
            if all(present.get(key) == item.get(key) for key in keys):
                return
        self.set(f"{pointer}/-", item)

    def default_env(self, variable: dict[str, Any]) -> None:
        """Gives each container of each Pod template an `EnvVar`, unless it has one of that name.

        Init containers get none.
        """
        for container in self._subject.containers():
            if container.pointer and not container.init:
                self.push_default(f"{container.pointer}/env", variable)

        # A selected cluster has its Pods already, so only the request reaches the driver.
        runs_on_selected_cluster = self._subject.cluster is None and self._subject.request is not None
        name = variable.get("name")
        value = variable.get("value")
        if runs_on_selected_cluster and isinstance(name, str) and isinstance(value, str):
            self.set_default(f"/request/runtime_env/env_vars/{escape(name)}", value)

    def remove(self, pointer: str) -> None:
        """Removes the value at `pointer`, if there is one."""
        if self._find(pointer) is None:
            return
        above, _, step = pointer.rpartition("/")
        parent = self._find(above)
        if isinstance(parent, list):
            del parent[int(step)]
        else:
            del parent[unescape(step)]
        self.operations.append({"op": "remove", "path": pointer})

    def _find(self, pointer: str) -> Any:
        """Follows `pointer`, and first copies the part of the subject that it names if that is new."""
        part = pointer.removeprefix("/").partition("/")[0]
        if part and part not in self._parts:
            self._parts[part] = self._subject.at(f"/{part}")
        return find(self._parts, pointer)
