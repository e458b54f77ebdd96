# The targets for what is not Rust. The root Makefile includes this.

PYTHON_SCRIPTS := guests/sdk/src/submitter.py host/core/src/template/redis_cleanup.py \
	host/operator/src/ray/serve/drain.py tests/released/capture
PYTHON_SDK := guests/python/rayprism_sdk
# The binary carries what is under guests/, and a new file there would have it built again.
PYTEST := PYTHONDONTWRITEBYTECODE=1 RAYPRISM=$(CURDIR)/target/release/rayprism scripts/with python node pytest -q -n 2

.PHONY: lint-languages test-languages test-languages-long

# The two worlds' bindings have the same name, as have all files `app.py`, so each is checked on its own.
# TypeScript is checked in `test-languages`, as each project is built.
lint-languages:
	$(TOOLS) ruff check
	$(TOOLS) ruff format --check $(PYTHON_SCRIPTS) guests/python guests/tests host/cli/templates/*/app.py tests/e2e/serve
	$(TOOLS) componentize-py --quiet -d wit -w mode bindings "$$(rm -rf target/bindings; echo target/bindings)"
	$(TOOLS) mypy --exclude _component/policy.py $(PYTHON_SCRIPTS) $(PYTHON_SDK) guests/python/examples/*.py \
		host/cli/templates/mode/app.py
	$(TOOLS) componentize-py --quiet -d wit/policy -d wit/supervisor -w rayprism:supervisor/supervising-policy \
		bindings "$$(rm -rf target/bindings; echo target/bindings)"
	$(TOOLS) mypy $(PYTHON_SDK)/_component/policy.py host/cli/templates/policy/app.py
	for app in guests/python/examples/*/app.py; do $(TOOLS) mypy "$$app" || exit; done

test-languages: build
	$(PYTEST) -m 'not long'

test-long: test-languages-long

test-languages-long: build
	$(PYTEST) -m long
