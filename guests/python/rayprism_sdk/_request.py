"""What is submitted to Ray."""

from typing import Any

from ._document import Document


class Request(Document):
    """The body of Ray's `POST /api/jobs/`, without an id."""

    @property
    def entrypoint(self) -> str:
        """The command that Ray runs."""
        return self._string("/entrypoint") or ""

    @entrypoint.setter
    def entrypoint(self, command: str) -> None:
        self["entrypoint"] = command

    def set_env(self, name: str, value: str) -> None:
        """Sets a variable for the driver and its tasks."""
        self._set(["runtime_env", "env_vars"], name, value)

    def set_metadata(self, key: str, value: str) -> None:
        """Sets an entry of the metadata that Ray stores with the job."""
        self._set(["metadata"], key, value)

    def _set(self, path: list[str], key: str, value: str) -> None:
        # Ray would say so only once the cluster is running.
        if not isinstance(value, str):
            raise TypeError(f"the value of {key} must be a str, not {value!r}")
        parent: dict[str, Any] = self
        for step in path:
            if parent.get(step) is None:
                parent[step] = {}
            parent = parent[step]
        parent[key] = value
