# The targets for what is not Rust. The root Makefile includes this.

PYTHON_SOURCES := guests/sdk/src/submitter.py host/core/src/template/redis_cleanup.py host/cli/templates/mode/app.py \
	tests/released/capture.py
# It has the name of the other template, and other bindings, so it is checked on its own.
PYTHON_POLICY := host/cli/templates/policy/app.py

.PHONY: lint-languages test-languages

lint-languages:
	$(TOOLS) ruff check
	$(TOOLS) ruff format --check $(PYTHON_SOURCES) $(PYTHON_POLICY)
	$(TOOLS) componentize-py --quiet -d wit -w mode bindings "$$(rm -rf target/bindings; echo target/bindings)"
	$(TOOLS) mypy $(PYTHON_SOURCES)
	$(TOOLS) componentize-py --quiet -d wit/policy -w policy bindings "$$(rm -rf target/bindings; echo target/bindings)"
	$(TOOLS) mypy $(PYTHON_POLICY)
