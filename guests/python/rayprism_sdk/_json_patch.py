"""Writing a JSON Patch in which each change sees those before it."""

from collections.abc import Sequence
from typing import Any

from ._document import clone, find, unescape


class JsonPatch:
    """Changes to a document, each at a JSON Pointer. Each change sees those before it, whoever made them."""

    def __init__(self, document: dict[str, Any] | None, operations: list[dict[str, Any]]) -> None:
        self.operations = operations
        """The JSON Patch so far."""
        self._original = document
        # The parts of the document that have been looked at, after the first `_applied` operations.
        self._parts: dict[str, Any] = {}
        self._copied: set[str] = set()
        self._applied = 0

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

        appends = isinstance(parent, list) and step in ("-", str(len(parent)))
        if is_new and not appends and not isinstance(parent, dict):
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

    def remove(self, pointer: str) -> None:
        """Removes the value at `pointer`, if there is one."""
        if self._find(pointer) is not None:
            self.operations.append({"op": "remove", "path": pointer})

    def _find(self, pointer: str) -> Any:
        """Follows `pointer` in the document as the operations so far leave it."""
        for operation in self.operations[self._applied :]:
            self._apply(operation)
        self._applied = len(self.operations)
        return self._follow(pointer)

    def _follow(self, pointer: str) -> Any:
        """Follows `pointer`, and first copies the part of the document that it names if that is new."""
        if self._original is None:
            raise ValueError("there is no cluster to patch: the job selects one, or the guest does not read `cluster`")
        part = unescape(pointer.removeprefix("/").partition("/")[0])
        if part and part not in self._copied:
            self._copied.add(part)
            self._parts[part] = clone(self._original.get(part))
        return find(self._parts, pointer)

    def _apply(self, operation: dict[str, Any]) -> None:
        """Carries out an operation as far as it fits. The host reports one that does not."""
        kind = operation["op"]
        value = self._follow(operation["from"]) if kind in ("copy", "move") else operation.get("value")
        if kind == "move":
            self._take_out(operation["from"])
        if kind in ("remove", "replace"):
            self._take_out(operation["path"])
        if kind not in ("remove", "test"):
            self._put_in(operation["path"], clone(value))

    def _take_out(self, pointer: str) -> None:
        parent, key = self._place(pointer)
        if isinstance(parent, dict):
            parent.pop(key, None)
        elif isinstance(parent, list) and key.isdecimal() and int(key) < len(parent):
            del parent[int(key)]

    def _put_in(self, pointer: str, value: Any) -> None:
        parent, key = self._place(pointer)
        if isinstance(parent, dict):
            parent[key] = value
        elif isinstance(parent, list):
            parent.insert(int(key) if key.isdecimal() else len(parent), value)

    def _place(self, pointer: str) -> tuple[Any, str]:
        """Returns the parent of the value at `pointer`, and the value's key in it."""
        self._follow(pointer)
        above, _, step = pointer.rpartition("/")
        return self._follow(above), unescape(step)
