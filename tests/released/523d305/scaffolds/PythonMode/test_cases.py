from pathlib import Path

import pytest

import app
from rayprism_sdk import testing


@pytest.mark.parametrize("case", testing.cases(Path(__file__).with_name("cases")), ids=lambda case: case.stem)
def test_case(case: Path) -> None:
    testing.assert_passes(app.mode, case)
