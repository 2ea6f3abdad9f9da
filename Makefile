PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# One more than the cores, since a test often waits to see that its loop is idle.
WORKERS := $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))
OPENCODE := 1.19.5
CLAUDE_ACP := 0.117.1
CODEX_ACP := 2.13.0
AGENTS := .agents-test/claude-$(CLAUDE_ACP)-codex-$(CODEX_ACP)
NPM_INSTALL := npm install --ignore-scripts --no-save --no-audit --no-fund
ON_POSTGRES := $(sort tests/unit/storage tests/behaviour tests/process \
	$(shell grep -rlE --include='test_*.py' 'mark\.postgres\b' tests | grep -oE '^tests/(unit/)?[^/]+'))

.PHONY: run test test-slow test-postgres test-install test-opencode test-agents lint fuzz bench bench-all

run: .venv/.run
	@$(BIN)/larkwatch

test: .venv/.dev
	$(BIN)/pytest -n $(WORKERS) --maxprocesses 4 --dist worksteal

test-slow: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m 'slow or heavy'

test-postgres: .venv/.dev
	$(BIN)/python -m tests.support.postgres $(BIN)/pytest -n auto --maxprocesses 4 \
		-m 'not sqlite_only and not slow' $(ON_POSTGRES)

test-install: .venv/.dev
	$(BIN)/pytest -m packaging tests/packaging

test-opencode: .venv/.dev .opencode-test/$(OPENCODE)
	$(BIN)/python -m tests.third_party.isolation tests/third_party --agent opencode

test-agents: $(AGENTS) .venv/.dev .opencode-test/$(OPENCODE)
	$(BIN)/python -m tests.third_party.isolation tests/third_party

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: .venv/.dev
	@$(INSTALL) atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-all: .venv/.bench
	$(BIN)/python -m benchmarks --all $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "larkwatch needs Python 3.11 or later: name one with make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing larkwatch into .venv"
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing larkwatch and its test tools into .venv"
	@$(INSTALL) -e '.[dev]'
	@touch .venv/.run $@

.venv/.bench: .venv/.dev
	@echo "Installing the benchmarks' peers into .venv"
	@$(INSTALL) -e '.[bench]'
	@touch $@

.opencode-test/$(OPENCODE):
	$(NPM_INSTALL) --prefix .opencode-test opencode-ai@$(OPENCODE)
	@touch $@

# The tests have no PATH of the developer's, so they find Node by the link.
$(AGENTS):
	@node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null || { \
		echo "Claude's adapter needs Node 22 or later, and PATH has $$(node --version 2>/dev/null || echo none)."; exit 1; }
	$(NPM_INSTALL) --prefix .agents-test \
		@agentclientprotocol/claude-agent-acp@$(CLAUDE_ACP) @agentclientprotocol/codex-acp@$(CODEX_ACP)
	@ln -sf "$$(node -p process.execPath)" .agents-test/node
	@touch $@
