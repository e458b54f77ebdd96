"""Reading a config into a dataclass, and quantities."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, Optional

import pytest

from rayprism_sdk import Document, NoConfig, Policy, Quantity, Violation, parse_config


class Tier(Enum):
    GOLD = "gold"


@dataclass
class Queue:
    name: str
    parent: Optional["Queue"]


@dataclass
class Config:
    max_gpus: int
    dry_run: bool = False
    share: float = 1.0
    memory: Quantity | None = None
    tier: Tier = Tier.GOLD
    action: Literal["Warn", "Deny"] = "Deny"
    queues: list[Queue] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    volume: Document = field(default_factory=Document)
    anything: Any = None
    url: str = field(default="", metadata={"key": "URL"})


def test_each_type_is_read():
    given = {
        "maxGpus": 2,
        "dryRun": None,
        "share": 2,
        "memory": "1Gi",
        "tier": "gold",
        "action": "Warn",
        "queues": [{"name": "a", "parent": {"name": "b"}}],
        "env": {"A": "b"},
        "volume": {"emptyDir": {}},
        "anything": [1],
        "URL": "u",
    }
    expected = Config(
        max_gpus=2,
        dry_run=False,
        share=2.0,
        memory=Quantity("1024Mi"),
        tier=Tier.GOLD,
        action="Warn",
        queues=[Queue("a", Queue("b", None))],
        env={"A": "b"},
        volume=Document(emptyDir={}),
        anything=[1],
        url="u",
    )
    assert parse_config(Config, given, strict=True) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"maxGpus": None}, "config.maxGpus: is required"),
        ({"maxGpus": True}, "config.maxGpus: must be a whole number, not true"),
        ({"maxGpus": "2"}, 'config.maxGpus: must be a whole number, not "2"'),
        ({"memory": "4GB"}, 'config.memory: must be a quantity such as 2, 500m or 4Gi, not "4GB"'),
        ({"action": "Allow"}, 'config.action: must be Warn or Deny, not "Allow"'),
        ({"queues": {}}, "config.queues: must be a list, not {}"),
        ({"queues": [{"name": "a", "parent": {}}]}, "config.queues[0].parent.name: is required"),
        ({"env": {"A": 1}}, "config.env.A: must be a string, not 1"),
        ({"queues": [{"name": "a", "nmae": 1}]}, "config.queues[0].nmae: unknown field"),
    ],
)
def test_the_field_at_fault_is_named(given, message):
    with pytest.raises(Violation) as raised:
        parse_config(Config, {"maxGpus": 1} | given, strict=True)
    assert str(raised.value) == message


def test_only_a_policy_refuses_an_unknown_key():
    assert parse_config(NoConfig, {"retryOn": "SameCluster"}) == NoConfig()
    assert Policy("P", "0", config=NoConfig).check_config({"a": 1}) == [Violation("config.a", "unknown field")]


def test_a_type_that_no_config_can_have_is_refused_before_any_call():
    @dataclass
    class Unreadable:
        names: set[str]

    for _ in range(2):
        with pytest.raises(TypeError, match=r"cannot hold set\[str\]"):
            Policy("P", "0", config=Unreadable)


@pytest.mark.parametrize(("one", "other"), [("300m", 0.3), ("1.5Ki", 1536), ("2e3", "2k"), ("1E", "1e18")])
def test_spellings_of_one_amount_are_equal(one, other):
    assert Quantity(one) == Quantity(other) < Quantity("2Ei")
    assert str(Quantity(one)) == one


@pytest.mark.parametrize("text", ["", "-1", "inf", "NaN", "1e999", "m", "1_000", "1\n"])
def test_other_text_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        Quantity(text)
