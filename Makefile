# Every target does its own set-up on Debian 12. On another Linux, add PACKAGES=conda to `make demo`,
# `make build` or `make install`; they then take environment.yml's packages, with micromamba.
#
#   make demo     build the command and run a small trained model; needs no Python packages
#   make build    build the libraries, the tools and the examples
#   make install  put the command, the libraries and the headers under PREFIX, /usr/local by default
#   make venv     also build the Python package, for build/venv/bin/python
#   make wheel    build a wheel for this Python and this Linux, in build/dist
#   make portable-wheel  build one for Python 3.10+ and glibc 2.28+, in build/portable/dist
#   make aarch64  cross-compile the runtime, and a command that runs .hrx files, in build/aarch64
#   make companions  install tensorflow-text and YDF, for tests, in build/companions-venv
#   make test     test every feature
#   make test-all also run the slow sweeps: QEMU, sanitizers, the portable wheel, and every op on a device
#   make fuzz     fuzz each parser for ten minutes
#   make lint     check formatting, naming and types; `make format` fixes what it can
#   make docs     write the pages that are generated: the ops, the dialect and the passes
#   make bench    run every benchmark; its part bench-race also writes the docs' tables and chart

PACKAGES := apt
BUILD ?= $(if $(filter conda,$(PACKAGES)),build/portable,build)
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
PORTABLE := $(abspath $(BUILD))$(if $(filter conda,$(PACKAGES)),,/portable)
CONDA := $(PORTABLE)/conda
CONDA_CREATE := scripts/conda-create.sh
OLDER_PYTHONS := $(PORTABLE)/python3.10/bin/python $(PORTABLE)/python3.11/bin/python
C_SOURCES = $(shell find . \( -path './build*' -o -path './.?*' \) -prune -o -type f \
  \( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.hpp' \) -print)

.NOTPARALLEL:
.PHONY: build demo install venv wheel aarch64 sanitized fuzz test test-all lint format docs bench
.PHONY: companions bench-race bench-growth bench-mesh bench-serve bench-models
.PHONY: portable-wheel portable-test-packages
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

ifeq ($(PACKAGES),conda)

export PATH := $(CONDA)/bin:$(PATH)
export CMAKE_PREFIX_PATH := $(CONDA)
# Before GCC 12, the shared libgcc cannot convert float16, so take that from the static one.
CONFIGURE += $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-lgcc)

build-packages: $(CONDA)/environment.yml

wheel: portable-wheel

portable-wheel: build-packages $(CONDA)/requirements.txt $(OLDER_PYTHONS)
	$(CONFIGURE) -DHEADRACE_PYTHON=$(CONDA)/bin/python \
	  -DHEADRACE_OLDER_PYTHONS="$$(echo $(OLDER_PYTHONS) | tr ' ' ';')" > /dev/null
	$(COMPILE) --target headrace-python headrace-cli headrace-runtime headrace-serve
	rm -rf $(BUILD)/dist $(BUILD)/plain
	$(CONDA)/bin/pip wheel --disable-pip-version-check --quiet --no-deps --no-build-isolation \
	  --config-settings build-dir=$(BUILD) --wheel-dir $(BUILD)/plain .
	$(CONDA)/bin/python scripts/make_portable.py $(BUILD)/plain/*.whl $(BUILD)/dist
	rm -r $(BUILD)/plain

else

build-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

portable-wheel:
	$(MAKE) $@ PACKAGES=conda BUILD=$(PORTABLE)

# auditwheel copies in the system's libraries. MPI stays out, since it must be the launcher's own.
wheel: venv
	rm -rf $(BUILD)/dist
	$(VENV)/bin/pip wheel --disable-pip-version-check --quiet --no-deps --no-build-isolation \
	  --config-settings build-dir=$(BUILD) --wheel-dir $(BUILD)/dist/plain .
	PATH=$(VENV)/bin:$$PATH auditwheel repair --exclude 'libmpi.so.*' --wheel-dir $(BUILD)/dist \
	  $(BUILD)/dist/plain/*.whl
	rm -r $(BUILD)/dist/plain

endif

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
test-all: companions $(BUILD)/orbax/orbax-requirements.txt portable-wheel portable-test-packages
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

test-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)

lint-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES)

# The copy records what is installed.
$(VENV)/requirements.txt: requirements.txt | test-packages
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --disable-pip-version-check --requirement $<
	cp $< $@

$(CONDA)/environment.yml: environment.yml scripts/install-conda-packages.sh
	scripts/install-conda-packages.sh $(CONDA)
	cp $< $@

$(CONDA)/requirements.txt: requirements.txt $(CONDA)/environment.yml
	$(CONDA)/bin/pip install --disable-pip-version-check --quiet --constraint $< \
	  auditwheel nanobind numpy patchelf scikit-build-core wheel xla-cpu-pjrt
	cp $< $@

$(PORTABLE)/python%/bin/python:
	$(CONDA_CREATE) $(PORTABLE)/python$* python=$* pip

# The portable wheel is tested beside the libraries of RHEL 8, and on the newest Python too.
portable-test-packages: $(addprefix $(PORTABLE)/python,$(addsuffix /numpy,3.10 3.11 3.14))
portable-test-packages: $(PORTABLE)/oldest/lib/libz.so.1

$(PORTABLE)/oldest/lib/libz.so.1:
	$(CONDA_CREATE) $(PORTABLE)/oldest libgcc-ng=8.5 libstdcxx-ng=8.5 libzlib=1.2.11

.PRECIOUS: $(PORTABLE)/python%/bin/python
$(PORTABLE)/python%/numpy: | $(PORTABLE)/python%/bin/python
	$(@D)/bin/python -m pip install --disable-pip-version-check --quiet numpy
	touch $@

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
