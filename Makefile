# Each target sets up what it needs: Debian packages, a virtual environment and a build.
.PHONY: packages setup build image-codecs bridge webgpu vulkan run test lint bench bench-adapters bench-startup gpu-bundle \
        wheel fuzz configure-sanitized check-install check-all check-random check-clients check-sanitizers check-threads check-arm clean
# The targets share one build folder, and each build is parallel inside.
.NOTPARALLEL:
.DEFAULT_GOAL := build

BUILD := build/release
PYTHON := .venv/bin/python
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
RANDOM_GRAPHS ?= 3000
FUZZ_TARGETS ?= reader run npy
FUZZ_SECONDS ?= 1200

PACKAGES := g++ cmake ninja-build ccache python3-dev python3-venv ca-certificates libhwy-dev libprotozero-dev \
            libfmt-dev libcli11-dev nlohmann-json3-dev libre2-dev libutf8proc-dev libkissfft-dev \
            libgtest-dev libgmock-dev
# Only ImageDecoder needs these, and they are large.
CODEC_PACKAGES := libopencv-imgcodecs-dev
VULKAN_PACKAGES := mesa-vulkan-drivers libvulkan-dev
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
             -DFERRULE_BUILD_TESTS=ON -DFERRULE_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON)

# Lets checkouts in different folders share one compiler cache.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export ORT_DISABLE_TELEMETRY := 1

packages:
	@scripts/install-packages $(PACKAGES)

setup: packages
	@scripts/install-python dev

$(BUILD)/build.ninja: | setup
	$(CONFIGURE) -B $(BUILD) $(CMAKE_FLAGS)

build: $(BUILD)/build.ninja
	cmake --build $(BUILD) -j $(JOBS) --target ferrule_python ferrule_cli ferrule_modules

# The build folder may be older than the packages, so CMake is made to look again.
image-codecs: build
	@scripts/install-packages $(CODEC_PACKAGES)
	cmake --log-level=WARNING -DFERRULE_BUILD_IMAGE_CODECS=ON $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target ferrule_image_codecs

bridge: build
	@scripts/install-ort-headers
	cmake --log-level=WARNING $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target ferrule_modules

webgpu: build
	@scripts/install-wgpu
	cmake --log-level=WARNING $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target ferrule_modules

# Lavapipe, on which the tests run the WebGPU provider, and the headers for their stand-in for a failing driver.
vulkan:
	@scripts/install-packages $(VULKAN_PACKAGES)

run: build
	$(PYTHON) examples/shapes/classify.py

# Most tests leave the provider to the default and expect the CPU, so only those for a GPU get to see one.
NO_GPU := CUDA_VISIBLE_DEVICES=
test: vulkan image-codecs bridge webgpu
	cmake --build $(BUILD) -j $(JOBS)
	$(NO_GPU) ctest --test-dir $(BUILD) --output-on-failure
	$(NO_GPU) $(PYTHON) -m pytest -q -m 'not hardware and not heavy'
	$(PYTHON) -m pytest -q -m hardware tests/python/test_cuda_*.py tests/python/test_webgpu_*.py

lint: vulkan image-codecs bridge webgpu
	@scripts/install-packages git clang-format-22 clang-tidy-22
	cmake --build $(BUILD) -j $(JOBS)
	$(PYTHON) -m scripts.lint $(BUILD)

bench: build
	@scripts/install-python bench
	cmake --build $(BUILD) -j $(JOBS) --target fma_limit
	$(PYTHON) -m bench --fma-limit $(BUILD)/bench/fma_limit $(BENCH_FLAGS)

bench-adapters: bridge
	cmake --build $(BUILD) -j $(JOBS) --target c_api_call
	$(PYTHON) -m bench.adapters $(BUILD)/bench/c_api_call

# Without the modules that link large libraries. The compiler has the name that CMake gives it, for ccache.
wheel: setup
	@scripts/install-ort-headers
	CXX=$${CXX:-c++} CMAKE_ARGS="-DCMAKE_CXX_COMPILER_LAUNCHER=ccache $(patsubst %,-DFERRULE_BUILD_%=OFF,CUDA WEBGPU OPENVINO IMAGE_CODECS) $(CMAKE_FLAGS)" \
	  $(PYTHON) -m pip wheel --no-deps --wheel-dir dist --config-settings build-dir=build/wheel .

bench-startup: build
	$(PYTHON) -m bench.startup

gpu-bundle: setup vulkan
	@scripts/install-wgpu
	$(PYTHON) -m bench.gpu.bundle -- $(CMAKE_FLAGS)

check-all: test lint check-random check-clients check-install check-sanitizers check-threads check-arm

check-random: build
	$(NO_GPU) $(PYTHON) -m pytest -q tests/python/test_random_graphs.py --random-graphs $(RANDOM_GRAPHS)

check-clients: build
	$(NO_GPU) $(PYTHON) -m pytest -q -m heavy tests/python/test_ort_clients.py

CLANG_PACKAGES := clang-22 lld-22 llvm-22 libclang-rt-22-dev
WITH_CLANG := -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=Sanitized \
              $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld)
ASAN_RUNTIME = $(shell clang++-22 -print-file-name=libclang_rt.asan-$(shell uname -m).so)

# One build serves the sanitizers and the fuzzers. It has no NDEBUG, so that every pass is checked too.
SANITIZED := build/sanitized
SANITIZE := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all -shared-libsan \
            -fsanitize-coverage=inline-8bit-counters,pc-table -D_GLIBCXX_ASSERTIONS
SANITIZED_RUN = $(NO_GPU) LD_LIBRARY_PATH=$(dir $(ASAN_RUNTIME)) ASAN_SYMBOLIZER_PATH=$$(command -v llvm-symbolizer-22)
configure-sanitized: setup
	@scripts/install-packages $(CLANG_PACKAGES) $(CODEC_PACKAGES) $(VULKAN_PACKAGES)
	@scripts/install-ort-headers
	@scripts/install-wgpu
	$(SANITIZED_RUN) $(CONFIGURE) -B $(SANITIZED) $(WITH_CLANG) -DCMAKE_CXX_FLAGS="$(SANITIZE)"

# Python holds memory until it exits, and is not built with the sanitizers, so their library is loaded first
# and leaks are left to the C++ tests. Debian's TBB, which OpenCV would load first, cannot be told to load its
# plugins in a way that the sanitizers allow.
TBB = $(wildcard $(CURDIR)/.venv/lib/*/site-packages/openvino/libs/libtbb.so.12)
check-sanitizers: configure-sanitized
	cmake --build $(SANITIZED) -j $(JOBS)
	$(SANITIZED_RUN) ASAN_OPTIONS=allocator_may_return_null=1 ctest --test-dir $(SANITIZED) --output-on-failure
	$(SANITIZED_RUN) LD_PRELOAD="$(ASAN_RUNTIME) $(TBB)" TBB_ENABLE_SANITIZERS=1 \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CURDIR)/$(SANITIZED)/python \
	  $(PYTHON) -m pytest -q -m 'not hardware and not heavy and not unsanitized' --capture=sys

# A finding ends the target, and is saved in $(FUZZED). The corpus there grows from run to run.
FUZZED := build/fuzzed
$(FUZZED)/models.dict: | build
	$(NO_GPU) PYTHONPATH=tests/fuzz $(PYTHON) -m pytest -q -p seeds --seeds $(CURDIR)/$(FUZZED) \
	  $(wildcard $(addprefix tests/python/test_,ops_*.py cpu_*.py $(addsuffix .py,cli control_flow layers \
	    matmul_nbits optimizer reader tensor_encodings types unusual_models)))
	$(PYTHON) tests/fuzz/extremes.py $(FUZZED)/models $(FUZZED)/extremes

# Clang links libFuzzer's C++ library before the sanitizers', which must be loaded first.
fuzz: configure-sanitized $(FUZZED)/models.dict
	cmake --build $(SANITIZED) -j $(JOBS) --target $(FUZZ_TARGETS:%=fuzz_%)
	for name in $(FUZZ_TARGETS); do \
	  seeds=$$([ $$name = npy ] && echo $(FUZZED)/arrays || echo $(FUZZED)/models $(FUZZED)/extremes -dict=$(FUZZED)/models.dict); \
	  mkdir -p $(FUZZED)/$$name && $(SANITIZED_RUN) LD_PRELOAD=$(ASAN_RUNTIME) \
	    $(SANITIZED)/tests/fuzz/fuzz_$$name $(FUZZED)/$$name $$seeds \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=60 -rss_limit_mb=4096 -artifact_prefix=$(FUZZED)/ -verbosity=0 \
	    -print_final_stats=1 || exit; \
	done

# Unoptimized and with one instruction set, which builds several times sooner.
check-threads: setup
	@scripts/install-packages $(CLANG_PACKAGES)
	$(CONFIGURE) -B build/threads $(WITH_CLANG) -DCMAKE_CXX_FLAGS="-gline-tables-only -fsanitize=thread -DHWY_COMPILE_ONLY_STATIC"
	cmake --build build/threads -j $(JOBS) --target thread_tests
	build/threads/tests/thread_tests --gtest_brief=1 --gtest_repeat=3

check-install: wheel
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(PYTHON) -m pytest -q -m heavy tests/python/test_install.py

check-arm: setup
	@scripts/install-packages g++-aarch64-linux-gnu qemu-user
	cmake -S tests/arm -B build/arm -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/arm -j $(JOBS)
	qemu-aarch64 build/arm/kernel_tests --gtest_brief=1

clean:
	rm -rf build
