# shellcheck shell=bash
# Gives the running node more images.

# lab_load ARCHIVE: as `make image` or `docker save` writes it.
lab_load() {
  [[ -f ${1:-} ]] || die "there is no image archive '${1:-}'; \`make image\` builds Rayprism's"
  lab_ctr images import "$1" >/dev/null
}

# lab_image TAG FILE: Debian and that one program, run by a user that is not root.
lab_image() {
  local dir name
  dir=$(mktemp -d) name=$(basename "$2")
  install -D "$2" "$dir/root/usr/local/bin/$name"
  tar -C "$dir/root" -cf "$dir/program.layer" .
  pack_image "$dir/image.tar" "$1" "{\"User\":\"65532:65532\",\"Entrypoint\":[\"/usr/local/bin/$name\"]}" \
    "$LAB/debian.layer" "$dir/program.layer"
  lab_load "$dir/image.tar"
  rm -rf "$dir"
}
