# Every target does its own set-up on Debian 12.
#
#   make demo     build the command and run a small trained model; needs no Python packages
#   make build    build the libraries, the tools and the examples
#   make install  put the command, the libraries and the headers under PREFIX, /usr/local by default
#   make venv     also build the Python package, for build/venv/bin/python
#   make wheel    build a wheel that needs only NumPy, in build/dist
#   make aarch64  cross-compile the runtime, and a command that runs .hrx files, in build/aarch64
#   make companions  install tensorflow-text and YDF, for tests, in build/companions-venv
#   make test     test every feature
#   make test-all also run the slow sweeps: QEMU, sanitizers, and every op on a device
#   make fuzz     fuzz each parser for ten minutes
#   make lint     check formatting, naming and types; `make format` fixes what it can
#   make docs     write the pages that are generated: the ops, the dialect and the passes
#   make bench    run every benchmark; its part bench-race also writes the docs' tables and chart

BUILD ?= build
PYTHON ?= python3
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

RUNTIME_PACKAGES := libflatbuffers-dev nlohmann-json3-dev libcli11-dev libfmt-dev libprotozero-dev \
  libsnappy-dev libzip-dev libxxhash-dev libisal-dev libre2-dev libfarmhash-dev libutf8proc-dev \
  libjpeg62-turbo-dev libpng-dev libgif-dev libeigen3-dev libicu-dev libsentencepiece-dev \
  libwebp-dev zlib1g-dev libzstd-dev
SERVER_PACKAGES := libgrpc++-dev libprotobuf-dev protobuf-compiler libboost1.81-dev libssl-dev pkgconf
BUILD_PACKAGES := libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools clang-22 lld-22 \
  liblld-22-dev cmake ninja-build ccache flatbuffers-compiler \
  $(RUNTIME_PACKAGES) $(SERVER_PACKAGES)
TEST_PACKAGES := libgtest-dev python3-dev python3-venv libopenmpi-dev openmpi-bin iproute2
TEST_PACKAGES += curl openssl qemu-user chromium libclang-rt-22-dev
LINT_PACKAGES := clang-tidy-22 clang-format-22

VENV := $(abspath $(BUILD))/venv
COMPANIONS := $(abspath $(BUILD))/companions-venv
HEADRACE := $(BUILD)/bin/headrace
CONFIGURE := cmake --preset default -B $(BUILD) --log-level=WARNING
COMPILE := cmake --build $(BUILD) --parallel $(JOBS)
CASES := $(BUILD)/bench-cases
C_SOURCES = $(shell find . \( -path './build*' -o -path './.?*' \) -prune -o -type f \
  \( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.hpp' \) -print)

.NOTPARALLEL:
.PHONY: build demo install venv wheel aarch64 sanitized fuzz test test-all lint format docs bench
.PHONY: companions bench-race bench-growth bench-mesh bench-serve bench-models
.PHONY: build-packages test-packages lint-packages

build: build-packages
	$(CONFIGURE) > /dev/null
	$(COMPILE)

demo: build-packages
	$(CONFIGURE) > /dev/null
	$(COMPILE) --target headrace-cli headrace-opt
	@printf '\nWhich of three spiral arms is each point on?\n'
	$(HEADRACE) run examples/spiral/model --inputs examples/spiral/inputs.json
	@echo
	$(HEADRACE) bench examples/spiral/model --inputs examples/spiral/inputs.json

install: build
	cmake --install $(BUILD) --prefix $(PREFIX) --strip

venv: $(VENV)/requirements.txt
	$(CONFIGURE) -DHEADRACE_TESTS=ON -DHEADRACE_PYTHON=$(VENV)/bin/python > /dev/null
	$(COMPILE)
	echo $(abspath $(BUILD))/python > \
	  "$$($(VENV)/bin/python -c 'import site; print(site.getsitepackages()[0])')/headrace.pth"

# auditwheel copies in the system's libraries. MPI stays out, since it must be the launcher's own.
wheel: venv
	rm -rf $(BUILD)/dist
	$(VENV)/bin/pip wheel --disable-pip-version-check --quiet --no-deps --no-build-isolation \
	  --config-settings build-dir=$(BUILD) --wheel-dir $(BUILD)/dist/plain .
	PATH=$(VENV)/bin:$$PATH auditwheel repair --exclude 'libmpi.so.*' --wheel-dir $(BUILD)/dist \
	  $(BUILD)/dist/plain/*.whl
	rm -r $(BUILD)/dist/plain

aarch64: build-packages $(BUILD)/aarch64/sysroot/complete
	cmake --preset aarch64 -B $(BUILD)/aarch64 --log-level=WARNING > /dev/null
	cmake --build $(BUILD)/aarch64 --parallel $(JOBS)

companions: venv $(COMPANIONS)/requirements.txt

sanitized: venv
	$(COMPILE) --target sanitized

fuzz: sanitized
	$(VENV)/bin/python scripts/fuzz.py $(BUILD) --jobs $(JOBS)

test: venv wheel $(BUILD)/clients/clients.txt $(BUILD)/jax/requirements.txt
	$(VENV)/bin/python scripts/run_tests.py $(BUILD)

test-all: venv wheel $(BUILD)/clients/clients.txt $(BUILD)/jax/requirements.txt aarch64 sanitized
test-all: companions $(BUILD)/orbax/orbax-requirements.txt
	$(VENV)/bin/python scripts/run_tests.py $(BUILD) --all
	.ci/run sweeps

# clang-tidy reads the generated and precompiled headers, so this needs a build.
lint: lint-packages venv
	@echo clang-format-22 --dry-run
	@clang-format-22 --dry-run --Werror $(C_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@echo clang-tidy-22
	@$(VENV)/bin/python scripts/tidy.py --jobs $(JOBS) $(BUILD) $(filter %.c %.cpp,$(C_SOURCES))

format: lint-packages $(VENV)/requirements.txt
	@echo clang-format-22 -i
	@clang-format-22 -i $(C_SOURCES)
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

docs: build
	$(BUILD)/bin/headrace-opt --document-ops > docs/ops.md
	$(PYTHON) scripts/document_dialect.py > docs/dialect.md
	$(PYTHON) scripts/document_passes.py $(BUILD)/bin/headrace-opt > docs/passes.md

bench: bench-race bench-growth bench-mesh bench-serve bench-models

RACE := $(VENV)/bin/python bench/race.py $(CASES)
bench-race: venv $(VENV)/peers.txt $(CASES)/complete $(CASES)/pretrained
	$(VENV)/bin/python bench/peak.py $(CASES) --headrace $(HEADRACE) --output $(BUILD)/peak.json
	$(RACE) --only model,kernel,pretrained,deployed --output $(BUILD)/race.json
	$(RACE) --only hf_distilbert,hf_resnet50,hf_vit,hf_distilgpt2_generate,ranker --sizes unknown \
	  --rounds 3 --output $(BUILD)/unknown.json
	$(RACE) --only batch --rounds 1 --output $(BUILD)/batches.json
	$(VENV)/bin/python bench/int8.py $(CASES) --race $(BUILD)/int8.json
	$(VENV)/bin/python bench/report.py $(BUILD)/race.json $(BUILD)/peak.json \
	  --also $(BUILD)/unknown.json $(BUILD)/batches.json --int8 $(BUILD)/int8.json
	$(RACE) --only model --engines headrace,tensorflow,xla --measure first_ms --rounds 1
	$(RACE) --only model --measure peak_mb --rounds 3

bench-growth: venv $(CASES)/complete
	$(VENV)/bin/python bench/symbolic.py $(CASES)
	$(VENV)/bin/python bench/jit.py
	$(VENV)/bin/python bench/updates.py
	$(VENV)/bin/python bench/ops.py
	$(VENV)/bin/python bench/scaling.py --headrace $(HEADRACE)

bench-mesh: venv
	$(VENV)/bin/python bench/mesh.py
	$(VENV)/bin/python bench/ranks.py --headrace $(HEADRACE)
	$(VENV)/bin/python bench/embedding.py --headrace $(HEADRACE)
	$(VENV)/bin/python bench/mesh_plans.py

bench-serve: venv $(CASES)/complete $(BUILD)/triton-venv/triton.txt
	@scripts/install-packages.sh wrk nghttp2-client nginx-light
	$(VENV)/bin/python bench/serve.py $(CASES) --headrace $(HEADRACE) --triton $(BUILD)/triton-venv

bench-models: companions $(CASES)/jax $(CASES)/pretrained $(CASES)/fashion_mnist/labels.npz
	$(COMPANIONS)/bin/python bench/companions.py
	PYTHONPATH=$(BUILD)/jax $(VENV)/bin/python bench/jax_twins.py $(CASES)
	$(VENV)/bin/python bench/accuracy.py $(CASES)

build-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

test-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)

lint-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES)

# The copy records what is installed.
$(VENV)/requirements.txt: requirements.txt | test-packages
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --disable-pip-version-check --requirement $<
	cp $< $@

# JAX is kept out of the environment, where TensorFlow and Keras would import it in every test.
$(BUILD)/jax/requirements.txt: tests/python/from_jax/requirements.txt | $(VENV)/requirements.txt
	rm -rf $(@D)
	$(VENV)/bin/pip install --disable-pip-version-check --no-deps --target $(@D) --requirement $<
	cp $< $@

$(BUILD)/orbax/orbax-requirements.txt: tests/python/from_jax/orbax-requirements.txt | $(VENV)/requirements.txt
	rm -rf $(@D)
	$(VENV)/bin/pip install --disable-pip-version-check --no-deps --target $(@D) --requirement $<
	cp $< $@

$(BUILD)/clients/clients.txt: tests/clients.txt | $(VENV)/requirements.txt
	rm -rf $(@D)
	$(VENV)/bin/pip install --disable-pip-version-check --no-deps --target $(@D) --requirement $<
	cp $< $@

# These libraries need an older TensorFlow than the tests do.
$(COMPANIONS)/requirements.txt: tests/python/companions/requirements.txt | test-packages
	$(PYTHON) -m venv $(COMPANIONS)
	$(COMPANIONS)/bin/pip install --disable-pip-version-check --requirement $<
	echo $(abspath $(BUILD))/python > \
	  "$$($(COMPANIONS)/bin/python -c 'import site; print(site.getsitepackages()[0])')/headrace.pth"
	cp $< $@

$(BUILD)/aarch64/sysroot/complete: Makefile
	scripts/make-sysroot.sh arm64 $(@D) libstdc++-12-dev $(RUNTIME_PACKAGES)
	touch $@

# NNCF brings a Ninja of its own, whose logs the system's cannot read.
$(VENV)/peers.txt: bench/requirements.txt $(VENV)/requirements.txt
	$(VENV)/bin/pip install --disable-pip-version-check --requirement $<
	$(VENV)/bin/pip uninstall --yes ninja
	cp $< $@

# Triton brings its own libpython, which works with the standard library of Debian's Python.
$(BUILD)/triton-venv/triton.txt: bench/triton-requirements.txt
	/usr/bin/python3 -m venv $(@D)
	$(@D)/bin/pip install --disable-pip-version-check --requirement $<
	cp $< $@

$(CASES)/complete: bench/zoo.py bench/deployed.py bench/recipe.py $(VENV)/requirements.txt
	$(VENV)/bin/python bench/zoo.py $(CASES)
	touch $@

$(CASES)/jax: bench/jax_zoo.py $(CASES)/complete $(BUILD)/jax/requirements.txt
	KERAS_BACKEND=jax PYTHONPATH=$(BUILD)/jax $(VENV)/bin/python bench/jax_zoo.py $(CASES)
	touch $@

$(CASES)/pretrained: bench/pretrained.py bench/pretrained-requirements.txt bench/recipe.py
	$(PYTHON) -m venv $(BUILD)/pretrained-venv
	$(BUILD)/pretrained-venv/bin/pip install --disable-pip-version-check \
	  --requirement bench/pretrained-requirements.txt
	$(BUILD)/pretrained-venv/bin/python bench/pretrained.py $(CASES)
	touch $@

$(CASES)/fashion_mnist/labels.npz: bench/fashion.py bench/recipe.py $(VENV)/requirements.txt
	@scripts/install-packages.sh dataset-fashion-mnist
	$(VENV)/bin/python bench/fashion.py $(CASES)
