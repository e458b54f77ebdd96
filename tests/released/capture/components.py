"""Saves a release's compiled guests and its scaffolds."""

from __future__ import annotations

import gzip
import re
import shutil
import tomllib
from pathlib import Path

from lab import run

LANGUAGES = {"rust": "Rust", "python": "Python", "typescript": "TypeScript"}
# Each of these holds an interpreter of several megabytes, so there is one for each language and one for each role.
INTERPRETED = {"PythonMode": "mode", "TypeScriptPolicy": "policy"}


def save_rust_guests(checkout: Path, release: Path) -> None:
    for cases in checkout.glob("guests/**/cases"):
        name = cases.parent.name
        package = tomllib.loads(cases.with_name("Cargo.toml").read_text())["package"]["name"]
        is_policy = package.endswith("-policy")
        role = "policy" if is_policy else "mode"
        folder = release / ("policies" if is_policy else "guests") / name
        shutil.copytree(cases, folder / "cases")
        shutil.copyfile(checkout / f"target/guests/components/{package}.wasm", folder / f"{role}.wasm")


def save_scaffolds(rayprism: Path, folder: Path) -> None:
    folder.mkdir()
    for role in ("mode", "policy"):
        for language, prefix in LANGUAGES.items():
            run(rayprism, role, "new", prefix + role.title(), "--lang", language, cwd=folder)


def without_builders_folders(component: bytes) -> bytes:
    """The interpreters name their own builders' folders in panic messages. Blanks of equal length move no data."""
    folder = rb"(/root|/home/\w+)/\.cargo(/registry/src/[\w.-]+)?"
    return re.sub(folder, lambda found: b"_" * len(found[0]), component)


def save_interpreted_guests(rayprism: Path, release: Path, scratch: Path) -> None:
    """Builds scaffolds, whose case files then serve for the components too."""
    jco = shutil.which("jco")
    if jco is None:
        raise FileNotFoundError("jco is not on PATH; run this under `scripts/with python node`")
    (release / "interpreted").mkdir()
    for name, role in INTERPRETED.items():
        project = scratch / name
        shutil.copytree(release / "scaffolds" / name, project)
        if (project / "package.json").exists():
            (project / "node_modules").symlink_to(Path(jco).parents[1])
        run(rayprism, role, "build", cwd=project)
        component = without_builders_folders((project / f"dist/{role}.wasm").read_bytes())
        (release / f"interpreted/{name}.wasm.gz").write_bytes(gzip.compress(component, mtime=0))


def remove_sdks(scaffolds: Path) -> None:
    """The tests put today's SDK in the place of each scaffold's copy."""
    for sdk in [*scaffolds.glob("*/sdk"), *scaffolds.glob("*/rayprism_sdk")]:
        shutil.rmtree(sdk)


def save_guests(rayprism: Path, checkout: Path, release: Path, scratch: Path) -> None:
    save_rust_guests(checkout, release)
    save_scaffolds(rayprism, release / "scaffolds")
    save_interpreted_guests(rayprism, release, scratch)
    remove_sdks(release / "scaffolds")
