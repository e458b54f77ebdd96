# shellcheck shell=bash
# Shared by the set-up scripts and the local cluster. Source it; do not run it.

RAYPRISM_CACHE=${RAYPRISM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rayprism}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# need PROGRAM...: for what the scripts cannot install.
need() {
  local program
  for program; do
    command -v "$program" >/dev/null || die "$program is missing; install it, and put it on PATH"
  done
}

# The version in Cargo.toml, from the repository's root.
version() { sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"$/\1/p' Cargo.toml; }

# need_static PROGRAM: it is about to go where there may be another C library, or none.
need_static() {
  [[ -x $1 ]] || die "there is no $1; run: make build"
  need readelf
  [[ $(readelf --program-headers "$1") != *INTERP* ]] ||
    die "$1 is not static. That takes glibc 2.34 or later with its libc.a, and no RUSTC_WRAPPER; then: touch host/cli/src/main.rs"
}

need_repository() {
  [[ $1 =~ ^[a-z0-9][a-z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+$ ]] ||
    die "'$1' is not a repository of images; give one in lower case and with no tag, such as registry.example.com/rayprism"
}

# Prints why this machine cannot have the local cluster, or nothing if it can.
lab_obstacle() {
  if ! command -v dpkg-query >/dev/null; then
    echo "the local cluster needs Debian 12"
  elif ((EUID != 0)); then
    echo "the local cluster needs root"
  fi
}

# leave_out TESTS REASON: says so now, and notes it for the end of `make test`.
leave_out() {
  [[ -z ${CI:-} ]] || die "CI may not leave out $1, but $2"
  printf '\n!!! LEFT OUT: %s, since %s !!!\n\n' "$1" "$2" >&2
  [[ -z ${RAYPRISM_LEFT_OUT:-} ]] || printf '  - %s, since %s\n' "$1" "$2" >>"$RAYPRISM_LEFT_OUT"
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
  local dir apt=(apt-get -qq -o APT::Sandbox::User=root)
  dir=$(mktemp -d)
  say "fetching $2"
  if ((EUID != 0)); then
    # Only root may update the machine's own lists.
    mkdir -p "$dir/lists/partial"
    apt+=(-o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir")
  fi
  "${apt[@]}" update >&2
  (cd "$dir" && "${apt[@]}" download "$1" && dpkg-deb -x ./*.deb .) >&2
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

# python_packages DIR SPEC...: makes DIR a virtual environment that holds these packages.
python_packages() {
  local prefix=$1
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
  python_tools
  say "installing $*"
  "$RAYPRISM_CACHE/python/bin/python" -m venv --clear "$prefix"
  "$prefix/bin/pip" install -q --disable-pip-version-check "$@" >&2
  echo "$*" >"$prefix/.specs"
}
