"""The Defaults example, which also says what it is shown of a workload that has the label `probe`."""

from collections.abc import Iterator

import example
import supervisor
from rayprism_sdk import Policy, Subject, Violation


def validate(subject: Subject, _config: example.Config) -> Iterator[Violation]:
    yield from supervisor.validate(subject)
    if subject.label("probe") == "raise":
        print("about to", "fail")
        raise ValueError("no cheese")
    if subject.label("probe") == "every-field":
        for pods in subject.pods:
            images = "+".join(holder.image for holder in [*pods.containers, *pods.image_volumes])
            yield Violation(pods.field, f"{pods.role} x{pods.max_count}: {images}, {pods.resources['memory']}")
        total = subject.totals.resources["memory"].value
        raise Violation("/cluster/spec", f"{subject.totals.workers} and {total:.0f} in {subject.namespace['name']}")


policy = Policy(
    "Probe",
    "0",
    config=example.Config,
    check_config=example.check_config,
    mutate=example.mutate,
    validate=validate,
    validation_lookups=supervisor.validation_lookups,
    supervise=supervisor.supervise,
    **supervisor.DECLARATIONS,
)
