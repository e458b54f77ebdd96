# shellcheck shell=bash
# Shared by the set-up scripts and the local cluster. Source it; do not run it.

RAYPRISM_CACHE=${RAYPRISM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rayprism}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# debian_packages PACKAGE...: installs those that are missing.
debian_packages() {
  command -v dpkg-query >/dev/null || die "this step needs Debian 12, for the packages: $*"
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || die "packages are missing; get them with: sudo apt-get install ${missing[*]}"
  say "installing ${missing[*]}"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# debian_programs PACKAGE PROGRAM: puts PROGRAM in $RAYPRISM_CACHE/bin. Installing the package would start its server.
debian_programs() {
  [[ ! -x $RAYPRISM_CACHE/bin/$2 ]] || return 0
  local dir
  dir=$(mktemp -d)
  say "fetching $2"
  apt-get update -qq >&2
  (cd "$dir" && apt-get -qq -o APT::Sandbox::User=root download "$1" && dpkg-deb -x ./*.deb .) >&2
  install -D "$dir/usr/bin/$2" "$RAYPRISM_CACHE/bin/$2"
  rm -rf "$dir"
}

# conda_packages DIR SPEC...: makes DIR an environment that holds exactly these conda-forge packages.
conda_packages() {
  local prefix=$1
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
  command -v micromamba >/dev/null ||
    die "micromamba is missing; see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  say "installing $*"
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" -c conda-forge "$@" >&2
  echo "$*" >"$prefix/.specs"
}

# A Python of our own: the machine's may lack pip, and the Ray image is built for 3.11.
python_tools() {
  conda_packages "$RAYPRISM_CACHE/python" python=3.11 pip
}
