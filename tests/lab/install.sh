# shellcheck shell=bash
# The lab's programs and images. No image registry is needed: each image is packed from Debian's
# packages and Ray's own wheel, under the name that manifests usually give it.

PAUSE_IMAGE=lab.local/pause:1
IMAGES=$LAB/images

# pack_image ARCHIVE TAG CONFIG_JSON LAYER_TAR...: in the format that `ctr images import` reads.
pack_image() {
  local archive=$1 tag=$2 config=$3 dir layer digest digests=() files=()
  shift 3
  dir=$(mktemp -d)
  for layer; do
    digest=$(sha256sum <"$layer" | cut -d' ' -f1)
    ln -s "$layer" "$dir/$digest.tar"
    digests+=("\"sha256:$digest\"")
    files+=("\"$digest.tar\"")
  done
  local IFS=,
  printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}' \
    "$(dpkg --print-architecture)" "$config" "${digests[*]}" >"$dir/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":[%s]}]' "$tag" "${files[*]}" >"$dir/manifest.json"
  (cd "$dir" && tar -chf "$archive.part" -- *)
  mv "$archive.part" "$archive"
  rm -rf "$dir"
}

# build_layer NAME FILLER ARG...: leaves $LAB/NAME.layer, holding what FILLER puts in an empty folder.
build_layer() {
  local layer=$LAB/$1.layer filler=$2 root=$LAB/$1.root
  shift 2
  [[ ! -f $layer ]] || return 0
  say "building $(basename "$layer")"
  rm -rf "$root"
  mkdir -p "$root"
  "$filler" "$root" "$@"
  tar -C "$root" -cf "$layer.part" .
  mv "$layer.part" "$layer"
  rm -rf "$root"
}

fill_pause() { cp /bin/busybox "$1/"; }

fill_debian() {
  debootstrap --variant=minbase --include=wget,curl,procps,python3,python3-pip,python-is-python3,redis-server \
    bookworm "$1" >/dev/null
  chroot "$1" useradd -m -u 1000 -g 100 -s /bin/bash ray
  mkdir "$1/data"
  rm -rf "$1"/var/cache/apt/archives/*.deb
}

# Redis's official image takes connections without a password, and Debian's build does not.
fill_redis() {
  install -D -m 755 /dev/stdin "$1/usr/local/bin/redis-server" <<'SHELL'
#!/bin/sh
exec /usr/bin/redis-server "$@" --protected-mode no
SHELL
}

# Ray's own 2.9 images have Python 3.8, the oldest that the submitter runs on. The others get Debian's 3.11.
# A version that ends in -serve has Ray Serve too, and no wget, which slim images lack.
fill_ray() {
  local packages=("ray[default]==$2")
  if [[ $2 == *-serve ]]; then
    # Serve 2.55 reads a field that protobuf 7 has removed.
    packages=("ray[serve]==${2%-serve}" 'protobuf<7')
    install -D /dev/null "$1/usr/bin/.wh.wget"
  fi
  local install=(-m pip install -q --root-user-action=ignore --only-binary :all: "${packages[@]}")
  if [[ $2 == 2.9.* ]]; then
    conda_packages "$1/usr/local" python=3.8 pip
    # gpustat has no wheel, and under protobuf 5 the dashboard sees no nodes.
    "$1/usr/local/bin/python" "${install[@]}" 'protobuf<5' --no-warn-script-location --no-binary gpustat
  else
    python_tools
    "$RAYPRISM_CACHE/python/bin/python" "${install[@]}" --target "$1/usr/local/lib/python3.11/dist-packages"
  fi
  install -D -m 755 /dev/stdin "$1/usr/local/bin/ray" <<'PYTHON'
#!/usr/bin/env python3
import sys
from ray.scripts.scripts import main
sys.exit(main())
PYTHON
}

lab_install() {
  mkdir -p "$IMAGES"
  debian_packages runc containerd containernetworking-plugins iptables iproute2 conntrack \
    debootstrap busybox-static openssl procps
  conda_packages "$LAB/programs" kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd coredns

  build_layer pause fill_pause
  build_layer debian fill_debian
  build_layer redis fill_redis
  [[ -f $IMAGES/pause.tar ]] ||
    pack_image "$IMAGES/pause.tar" $PAUSE_IMAGE '{"Entrypoint":["/busybox","sleep","2147483647"]}' "$LAB/pause.layer"
  [[ -f $IMAGES/redis.tar ]] ||
    pack_image "$IMAGES/redis.tar" docker.io/library/redis:7.4 \
      '{"WorkingDir":"/data","Cmd":["redis-server"],"Env":["PATH=/usr/local/bin:/usr/bin:/bin"]}' \
      "$LAB/debian.layer" "$LAB/redis.layer"
  local version
  for version in "${RAY_VERSIONS[@]}"; do
    [[ ! -f $IMAGES/ray-$version.tar ]] || continue
    build_layer "ray-$version" fill_ray "$version"
    # On a busy node Ray's dashboard needs more than the 30 s that it allows itself to start.
    pack_image "$IMAGES/ray-$version.tar" "docker.io/rayproject/ray:$version" \
      '{"User":"1000","WorkingDir":"/home/ray","Cmd":["/bin/bash"],
        "Env":["PATH=/usr/local/bin:/usr/bin:/bin","HOME=/home/ray","RAY_USAGE_STATS_ENABLED=0",
               "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT=180"]}' \
      "$LAB/debian.layer" "$LAB/ray-$version.layer"
    rm "$LAB/ray-$version.layer"
  done
}
