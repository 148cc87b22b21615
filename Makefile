PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/.runnable
INSTALLED := $(VENV)/.installed
SOURCES := pyproject.toml setup.py constraints.txt $(wildcard modeling/kernels/csrc/*)

.PHONY: quickstart test lint install test-asan test-arm test-triton

quickstart: $(RUNNABLE)
	$(BIN)/statetrack quickstart

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# mypy cannot follow the folder mapping in pyproject.toml, so it is given the package's shape as links.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/statetrack
	for part in src/statetrack/* dataset_scripts eval model_cards modeling train; do \
		ln -s "../../../$$part" build/typing/statetrack/; done
	cd build/typing && "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache \
		-p statetrack

install: $(INSTALLED)

define install-package
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "statetrack needs Python 3.11: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '$(1)'
endef

# What the commands need.
$(RUNNABLE): $(SOURCES)
	$(call install-package,.)
	touch $@

# That, and the tools that test and lint.
$(INSTALLED): $(SOURCES)
	$(call install-package,.[dev])
	touch $@ $(RUNNABLE)

# The kernels' tests, on a second build of every instruction set under the address sanitizer. Needs GCC on Linux.
# Python itself leaks, and torch.compile would run its compiler under the sanitizer too.
test-asan: $(INSTALLED)
	STATETRACK_BUILD_FLAGS='-fsanitize=address -O1 -g1' $(BIN)/pip install --quiet --upgrade --no-deps --target build/asan .
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/asan $(BIN)/pytest --capture=sys -k 'not compiles' \
		tests/modeling/kernels tests/modeling/fast_paths

# The kernels' tests, on their build for Arm in an emulator. Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: $(INSTALLED)
	mkdir -p build
	aarch64-linux-gnu-g++ -std=c++17 -O3 -ffp-contract=fast -fno-math-errno -pthread -rdynamic \
		modeling/kernels/csrc/*.cpp tests/arm/server.cpp -o build/arm-kernels
	STATETRACK_EMULATED='qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm-kernels' $(BIN)/pytest -p arm.emulated \
		-k 'not (compiles or opcheck or thread)' tests/modeling/kernels tests/modeling/fast_paths/test_whole_layers.py

# Against the kernels of flash-linear-attention: on a GPU if there is one, and otherwise in Triton's interpreter.
test-triton: $(INSTALLED)
	$(BIN)/python -c 'import triton' 2>/dev/null || test -d build/triton || \
		$(BIN)/pip install --quiet --target build/triton triton==3.9.0
	PYTHONPATH=build/triton $(BIN)/pytest tests/with_fla
