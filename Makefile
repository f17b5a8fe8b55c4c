# `make demo` and `make test` set up what they need in $(VENV). They want Python 3.10 or newer, make and a C compiler.
PYTHON ?= python3
OWN_VENV := .venv
ifneq ($(words $(CURDIR)),1)
# MPICH's mpicc does not work from a path with a space in it.
OWN_VENV := $(HOME)/.cache/gvarp/venv-$(firstword $(shell pwd | cksum))
endif
VENV ?= $(OWN_VENV)

BIN := $(VENV)/bin
IN_VENV := PATH="$$(cd $(BIN) && pwd):$$PATH"
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Python sources are used in place. The tracer is a copy, so a change to it needs a new install.
INSTALLED_FROM := setup.cfg setup.py gvarp/trace/format.h gvarp/native/crc.c gvarp/native/secrets.c \
	$(shell find tracer -path tracer/build -prune -o -type f -print)

.PHONY: help wheel benchmarks demo test sanitize lint mpi clean
.NOTPARALLEL:
# The tests start Python a thousand times, and only what they import is compiled, once.
unexport PYTHONDONTWRITEBYTECODE

help:
	@echo "make demo      trace a small solver while a busy process disturbs one rank, and analyse it"
	@echo "make test      run the tests (PYTEST_ARGS='-k heatmap' picks some)"
	@echo "make sanitize  run the tracer's tests under the sanitizers"
	@echo "make lint      check style, types and C warnings"
	@echo "make benchmarks  measure the tracer's overhead and the analysis's speed"
	@echo "make wheel     build a wheel for glibc 2.28 and newer into dist/"
	@echo "make clean     remove what these built"

demo: $(VENV)/.gvarp mpi
	@$(IN_VENV) examples/host_computation/run.sh build/demo

test: $(VENV)/.gvarp-dev mpi
	$(IN_VENV) python -m pytest -n 2 --dist loadfile $(PYTEST_ARGS)

sanitize: $(VENV)/.gvarp-dev mpi
	$(IN_VENV) PYTHON=python scripts/checks/sanitizers.sh

benchmarks: $(VENV)/.gvarp mpi
	@$(IN_VENV) scripts/benchmarks/all.sh

wheel: | $(BIN)/pip
	$(PIP_INSTALL) auditwheel build patchelf 'setuptools>=70.1' ziglang
	$(IN_VENV) PYTHON=python scripts/build_wheel.sh

lint: $(VENV)/.gvarp-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache
	$(MAKE) -j2 -C tracer BUILD=../build/lint WERROR=1
	$(BIN)/python gvarp/native/compiler.py build/lint -Werror

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.gvarp: $(INSTALLED_FROM) | $(BIN)/pip
	@echo "Installing gvarp and its libraries into $(VENV); the first time takes a minute or two."
	$(PIP_INSTALL) --editable .
	@touch $@

$(VENV)/.gvarp-dev: $(INSTALLED_FROM) | $(BIN)/pip
	@echo "Installing gvarp and the development tools into $(VENV); the first time takes a minute or two."
	$(PIP_INSTALL) --no-compile --editable '.[dev]'
	@touch $@ $(VENV)/.gvarp

# An mpicc without its headers is no use, so ask it for mpi.h.
mpi: | $(BIN)/pip
	@export $(IN_VENV); \
	if ! { command -v "$${MPIEXEC:-mpiexec}" && echo '#include <mpi.h>' | "$${MPICC:-mpicc}" -E -x c -; } >/dev/null 2>&1; \
	then echo "No MPI with a compiler found; installing MPICH into $(VENV)."; $(PIP_INSTALL) mpich; fi

clean:
	rm -rf "$(OWN_VENV)" build tracer/build gvarp/native/built dist gvarp.egg-info
