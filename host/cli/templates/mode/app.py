"""@NAME@: has the operator submit the job, with the variables in the mode's `config.env` added to it."""

from dataclasses import dataclass, field

from rayprism_sdk import Mode, Plan, Snapshot, parse_config
from rayprism_sdk.builtin import http


@dataclass
class Config:
    env: dict[str, str] = field(default_factory=dict)


def reconcile(snapshot: Snapshot) -> Plan:
    config = parse_config(Config, snapshot.config)
    request = snapshot.request()
    for name, value in config.env.items():
        request.set_env(name, value)
    return http.plan(snapshot, request)


mode = Mode(http.describe("@NAME@", "0.1.0"), reconcile=reconcile, validate=http.validate, config=Config)
