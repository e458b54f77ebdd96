"""The SDK as a package that is installed."""

import subprocess
import sys
import zipfile
from pathlib import Path

from rayprism_sdk import submitter

PACKAGE = Path(__file__).parents[1]


def test_the_wheel_is_typed_and_works_on_its_own(tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, PACKAGE], check=True)
    (wheel,) = tmp_path.glob("rayprism_sdk-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    assert (tmp_path / "rayprism_sdk/py.typed").exists()
    script = "from rayprism_sdk.builtin.k8s_job import submitter; print(submitter.PROGRAM, end='')"
    # Python runs without site-packages, which shows that the wheel needs nothing else.
    printed = subprocess.check_output([sys.executable, "-E", "-S", "-c", script], cwd=tmp_path, text=True)
    assert printed == submitter.PROGRAM
