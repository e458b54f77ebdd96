# Each target installs what it needs into ~/.cache/rayprism, or $RAYPRISM_CACHE.

RUST := scripts/with rust
TOOLS := scripts/with rust python deploy
# Always the whole workspace and one profile, so that wasmtime is built only once.
CARGO_TEST := $(RUST) cargo test --release --workspace --locked
SHELL_SOURCES := .ci/run $(wildcard scripts/* tests/lab/lab tests/lab/*.sh)

.PHONY: build dist image chart demo test forget-left-out lint test-generated test-unit test-guests test-sim
.PHONY: test-links test-scale test-e2e test-long test-install test-all bench generate
.NOTPARALLEL:

build:
	$(RUST) cargo build --release --workspace --locked

include guests/languages.mk

dist: build
	scripts/dist

image: build
	scripts/image

# REPOSITORY=registry.example.com/rayprism becomes the chart's default image.
chart:
	scripts/with deploy scripts/chart "$$REPOSITORY"

# Only from the command line: a CONTEXT that happens to be in the environment must not choose a cluster.
option = $(if $(filter command,$(origin $1)),--$2="$$$1")

# ON=kind uses Docker, and CONTEXT=name a cluster of yours, with IMAGE=tag or BINARY=file in place of a build.
demo:
	@scripts/demo $(call option,ON,on) $(call option,CONTEXT,context) $(call option,IMAGE,image) $(call option,BINARY,binary)

test: export RAYPRISM_LEFT_OUT = $(CURDIR)/target/left-out
test: forget-left-out lint test-generated test-links test-unit test-guests test-languages test-sim test-scale test-e2e
	@scripts/test-summary

forget-left-out:
	@mkdir -p target && rm -f "$$RAYPRISM_LEFT_OUT"

lint: lint-languages
	$(RUST) cargo fmt --all --check
	$(RUST) cargo clippy --workspace --all-targets --locked -- -D warnings
	$(RUST) cargo clippy --workspace --test e2e --locked -- -D warnings
	scripts/with go go vet tests/e2e/serve/client.go
	$(TOOLS) shellcheck -x $(SHELL_SOURCES)
	$(TOOLS) scripts/lint-workflows

generate: build
	$(TOOLS) scripts/generate .

test-generated: build
	$(TOOLS) scripts/generate --check

# It is in the end-to-end tests' program, but needs no cluster, so a broken link shows early and on any machine.
test-links:
	$(CARGO_TEST) --test e2e -- manual::

test-unit:
	$(CARGO_TEST) --lib --bins --test 'host_*'
	$(CARGO_TEST) --doc

test-guests:
	$(CARGO_TEST) --test cases

# SEEDS=100000 runs more of them, and SEED=7 replays one.
test-sim:
	$(CARGO_TEST) --test sim -- --nocapture

# ONLY=sidecar runs the tests whose names hold that, long ones too.
test-e2e: dist
	$(TOOLS) scripts/e2e $(if $(ONLY),--include-ignored $(ONLY))

# Not part of `test`, which would then take over 70 minutes on a bare machine with two cores.
test-long: dist
	scripts/as-root "the tests of size" target/release/rayprism-bench --runs 1 --output target/scale.json size
	scripts/as-root "the long end-to-end tests" $(TOOLS) scripts/e2e --ignored

# Not part of `test`: it builds the last commit from scratch.
test-install:
	installed=$$(mktemp -d) && trap 'rm -rf "$$installed"' EXIT && \
		(cd / && $(CURDIR)/$(RUST) cargo install --locked --root "$$installed" --git file://$(CURDIR) rayprism) && \
		INSTALLED=$$installed/bin $(TOOLS) scripts/e2e packaged

# What the release workflow runs.
test-all: test test-long test-install

test-scale: build
	scripts/as-root "the tests at scale" scripts/with python mlflow \
		target/release/rayprism-bench --runs 1 --output target/scale.json chaos race calls

# PEER=path takes turns with that KubeRay. ONLY="burst idle" picks trials, and RUNS=1 is quicker.
# ONLY=logs, which prints gigabytes, runs only when it is named.
bench: build
	target/release/rayprism-bench $(if $(PEER),--peer "$(PEER)") $(if $(RUNS),--runs $(RUNS)) $(ONLY)
