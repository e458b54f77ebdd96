# shellcheck shell=bash
# Gives a script buildah, with a store in the temporary folder $WORK. Source it after common.sh.

command -v buildah >/dev/null || debian_packages buildah
WORK=$(mktemp -d)
trap 'chmod -R u+w "$WORK" && rm -rf "$WORK"' EXIT

# vfs works inside a container too, and without root.
own_buildah() { buildah --root "$WORK/store" --runroot "$WORK/run" --storage-driver vfs "$@"; }
