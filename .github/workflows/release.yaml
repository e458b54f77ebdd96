# A tag such as v0.1.0 publishes a release. A run by hand builds the same files, and publishes nothing.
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
    needs: [binaries, chart]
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
