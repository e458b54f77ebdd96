"""Saves what a release makes. ../README.md says how to run it."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from commands import save_commands
from components import save_guests
from jobs import save_jobs
from lab import kubectl, run
from workloads import save_workloads


def prepare_cluster(rayprism: Path, scratch: Path) -> None:
    # The default namespace is changed in a copy of the kubeconfig.
    os.environ["KUBECONFIG"] = str(shutil.copy(os.environ["KUBECONFIG"], scratch))
    kubectl("apply", "-f", "-", stdin=run(rayprism, "crds"))
    kubectl("wait", "crds", "--all", "--for=jsonpath={.status.acceptedNames.kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the release, after `make build`")
    parser.add_argument("folder", type=Path, help="the folder to make")
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    rayprism = checkout / "target/release/rayprism"
    release = arguments.folder.resolve()

    release.mkdir()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        save_guests(rayprism, checkout, release, scratch)
        save_commands(rayprism, release / "commands.txt")
        prepare_cluster(rayprism, scratch)
        save_jobs(rayprism, release, scratch)
        save_workloads(rayprism, release, scratch)


if __name__ == "__main__":
    main()
