# A tag such as v0.1.0 publishes a release. A run by hand runs the same tests and builds the same files,
# but publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  TAG: ${{ github.event_name == 'push' && github.ref_name || '' }}

jobs:
  # The local cluster needs Debian 12, root, and the right to make network namespaces, cgroups and mounts.
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    container:
      image: debian:12
      options: --privileged --cgroupns=host --init
      # The cluster's images are overlay mounts, which cannot lie on the container's own overlay.
      volumes: ["/mnt/rayprism:/cache"]
    env:
      RAYPRISM_CACHE: /cache
    steps:
      - name: Install what the checkout and the Makefile need
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends build-essential bzip2 ca-certificates curl git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: make test-all

  binaries:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: 1.96.0
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust and buildah
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy --target wasm32-unknown-unknown
          sudo apt-get update -qq
          sudo apt-get install -y -qq buildah
      - run: make dist image
      - run: scripts/check-release "$TAG"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            target/rayprism-linux-*.tar.gz
            target/rayprism-image-*.tar
          if-no-files-found: error

  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}" make chart
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: target/rayprism-*.tgz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: [tests, binaries, chart]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - name: Push the image
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq buildah
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          scripts/push-image "ghcr.io/${GITHUB_REPOSITORY,,}" release/rayprism-image-*.tar
      - name: Publish the files
        working-directory: release
        run: |
          sha256sum rayprism-* >SHA256SUMS
          gh release create "$TAG" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
