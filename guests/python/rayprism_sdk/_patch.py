"""How a policy changes a workload."""

from typing import Any

from ._document import escape
from ._json_patch import JsonPatch
from ._subject import Subject


class Patch(JsonPatch):
    """Changes to a `Subject`, each at a JSON Pointer such as `/cluster/spec/rayVersion`.

    A `PodSet` and a `Container` have their pointers at hand. Each change sees those before it.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject._parts(), [])
        self._subject = subject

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
