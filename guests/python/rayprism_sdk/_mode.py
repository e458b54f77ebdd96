"""A submission mode, and what the host asks of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from ._config import parse_config, parser_for
from ._document import Document
from ._plan import Plan, Status
from ._requests import add_request
from ._snapshot import Kind, Phase, Snapshot
from ._violation import Found, Violation, collect

# How long the host keeps the cluster for a user's client, unless the mode says otherwise.
_USERS_CLIENT_SECONDS = 10


class JobIdSource(StrEnum):
    """Who names the job in Ray."""

    HOST = "host"
    """`spec.jobId`, or else a generated id."""
    USER = "user"
    """The user, in `spec.jobId`, at any time. Only such a mode may be `WAITING`."""
    NONE = "none"
    """Nobody: there is no Ray job to follow."""


class Submitter(StrEnum):
    """What may submit the job, besides the host."""

    JOB = "Job"
    """The batch Jobs of the plan."""
    SIDECAR = "Sidecar"
    """A container that the plan adds to a head that runs once."""


@dataclass(frozen=True)
class Descriptor:
    """A mode's name, its version, and what it needs from the host."""

    name: str
    version: str
    _: KW_ONLY
    kinds: Sequence[Kind] = ()
    job_id: JobIdSource = JobIdSource.HOST
    submitters: Sequence[Submitter] | None = None
    capabilities: Sequence[str] = ()
    _declared: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def creates(self, api_version: str, kind: str) -> Self:
        """Declares a kind that its plans may hold."""
        return replace(self, kinds=(*self.kinds, Kind(api_version, kind)))

    def submits_by(self, *submitters: Submitter) -> Self:
        """Says what submits the job: nothing, if the host or the user does. By default, it may be either kind.

        The host stops a submitter before it concludes that Ray will never have the job.
        """
        return replace(self, submitters=submitters)

    def requires(self, capability: str) -> Self:
        """Names a capability, such as `headRunsOnce`. A host that lacks it does not load the mode, and says why."""
        if capability in self.capabilities:
            return self
        return replace(self, capabilities=(*self.capabilities, capability))

    def looks_up(self, api_version: str, kind: str) -> Self:
        """Declares a kind for `Snapshot.look_up`. The SubmissionMode must list it in `readableKinds`."""
        return self._declare_item("looksUp", {"apiVersion": api_version, "kind": kind})

    def calls(self, endpoint: str) -> Self:
        """Declares an endpoint for `Snapshot.call`. The SubmissionMode must list it in `endpoints`."""
        return self._declare_item("calls", endpoint)

    def reads_pods(self) -> Self:
        """Asks for `Snapshot.pods`."""
        return self._declare_item("reads", "pods")

    def grace_period_seconds(self, seconds: int) -> Self:
        """Asks to be called at the end of every attempt, and to be able to hold its teardown for that long."""
        return self._declare("gracePeriodSeconds", seconds).requires("supervise")

    def owns_result(self) -> Self:
        """Lets an attempt go on after Ray's job has ended, until a plan gives its result."""
        return self._declare("ownsResult", True).requires("supervise")

    def sidecars(self, *names: str) -> Self:
        """Names the containers that the mode adds to the head to submit the job. By default, any may be one."""
        return self._declare("sidecars", list(names))

    def host_settings(self, *keys: str) -> Self:
        """Names the keys of the config on which the host is to act, such as `failFastSeconds`. By default, all."""
        return self._declare("hostSettings", list(keys))

    def min_ttl_seconds(self, seconds: int) -> Self:
        """Has the cluster outlast the job by at least that long, whatever the job asks."""
        declared = self._declare("minTtlSeconds", seconds)
        given_by_any_host = _USERS_CLIENT_SECONDS if self.job_id == JobIdSource.USER else 0
        return declared.requires("supervise") if seconds > given_by_any_host else declared

    def _declare(self, key: str, value: Any) -> Self:
        return replace(self, _declared={**self._declared, key: value})

    def _declare_item(self, key: str, item: Any) -> Self:
        """Adds to a list that an older host would ignore."""
        return self._declare(key, [*self._declared.get(key, []), item]).requires("supervise")

    def _extensions(self) -> dict[str, Any]:
        extensions = dict(self._declared)
        if self.submitters is not None:
            extensions["submitters"] = list(self.submitters)
        if self.capabilities:
            extensions["requires"] = list(self.capabilities)
        return extensions


class Mode:
    """A submission mode. An exception in either function applies nothing: the host shows it, and calls again later.

    `reconcile` says what should exist now, and where the attempt stands. `validate` takes the RayJob and the config,
    and a job with a violation gets no cluster. `config` is a dataclass that the config must fit, as
    `parse_config` reads it; other keys are allowed, since the built-in modes' settings lie beside a mode's own.
    """

    def __init__(
        self,
        descriptor: Descriptor,
        *,
        reconcile: Callable[[Snapshot], Plan],
        validate: Callable[[Document, Document], Found] = lambda _job, _config: (),
        config: type = Document,
    ) -> None:
        self.descriptor = descriptor
        self._reconcile = reconcile
        self._validate = validate
        self._config = config
        # The parser is made now, so that a type that cannot be read fails the build, and no call pays for making it.
        parser_for(config)

    def validate(self, job: Document, config: Document) -> list[Violation]:
        """Returns the violations that the host gets: the mode's own, and that of a config which does not fit."""
        of_config = self._config_violations(config)
        try:
            own = collect(lambda: self._validate(job, config))
        except Exception:
            # The mode may count on a config that fits, and the violation says more than the traceback would.
            if of_config:
                return of_config
            raise
        return own + [violation for violation in of_config if violation not in own]

    def _config_violations(self, config: Document) -> list[Violation]:
        try:
            parse_config(self._config, config)
        except Violation as violation:
            return [violation]
        return []

    def reconcile(self, snapshot: Snapshot) -> Plan:
        """Returns the plan that the host gets."""
        snapshot = replace(snapshot, _asked={})
        plan = self._reconcile(snapshot)
        if not isinstance(plan, Plan):
            raise TypeError(f"reconcile must return a Plan, not {plan!r}")
        if not isinstance(plan.status, Status):
            raise TypeError(f"a plan's status must be a Status, such as Status(Phase.RUNNING), not {plan.status!r}")
        plan = _completed(plan, snapshot)
        # The host allows no move out of a final phase, and a mode should not have to remember that.
        if snapshot.attempt.phase in (Phase.COMPLETE, Phase.FAILED):
            return replace(plan, status=replace(plan.status, phase=snapshot.attempt.phase))
        return plan


def _completed(plan: Plan, snapshot: Snapshot) -> Plan:
    """Adds the lookups and calls that were asked of the snapshot, and the keys that the plan leaves alone."""
    extensions = dict(plan.extensions)
    for key, requests in snapshot._asked.items():
        for request in requests:
            add_request(extensions, key, request)
    return replace(plan, extensions=extensions, remembered={**snapshot.remembered, **plan.remembered})
