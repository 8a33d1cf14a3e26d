PYTHON ?= python3
DEMO = .venv-demo/bin
DEV = .venv/bin

# Without bytecode, each command that a test or benchmark starts would compile Numba anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: $(DEMO)/.installed
	$(DEMO)/netwright compile "z*exp(-abs(z)^2)" --domain "z=disc(1)" --activation cardioid \
		--tol 1e-4 --max-width 5 --out bump.npz

test: $(DEV)/.installed
	$(DEV)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(DEV)/.installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# ONLY names some of the benchmarks: make bench ONLY="inference fit"
bench: $(DEV)/.installed
	$(DEV)/python -m benchmarks $(ONLY)

$(DEMO)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/pip install -q -e .
	touch $@

$(DEV)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/pip install -q --no-compile -e '.[dev]'
	touch $@
