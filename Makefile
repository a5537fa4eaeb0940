# Each target sets up what it needs: Debian packages, a virtual environment and a build.
.PHONY: setup build image-codecs bridge webgpu vulkan run test lint bench bench-adapters gpu-bundle \
        check-all check-random check-clients check-sanitizers check-threads check-arm clean
# The targets share one build folder, and each build is parallel inside.
.NOTPARALLEL:
.DEFAULT_GOAL := build

BUILD := build/release
PYTHON := .venv/bin/python
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
RANDOM_GRAPHS ?= 3000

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

setup:
	@scripts/install-packages $(PACKAGES)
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

gpu-bundle: setup vulkan
	@scripts/install-wgpu
	$(PYTHON) -m bench.gpu.bundle -- $(CMAKE_FLAGS)

check-all: test lint check-random check-clients check-sanitizers check-threads check-arm

check-random: build
	$(NO_GPU) $(PYTHON) -m pytest -q tests/python/test_random_graphs.py --random-graphs $(RANDOM_GRAPHS)

check-clients: build
	$(NO_GPU) $(PYTHON) -m pytest -q -m heavy tests/python/test_ort_clients.py

# Without NDEBUG, so that every pass is checked too. Python holds memory until it exits, and is not built
# with the sanitizers, so their libraries are loaded first and leaks are left to the C++ tests.
SANITIZED := build/sanitized
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
# Debian's TBB, which OpenCV would load first, cannot be told to load its plugins in a way that the sanitizers allow.
TBB = $(wildcard $(CURDIR)/.venv/lib/*/site-packages/openvino/libs/libtbb.so.12)
check-sanitizers: setup
	@scripts/install-packages $(CODEC_PACKAGES) $(VULKAN_PACKAGES)
	@scripts/install-ort-headers
	@scripts/install-wgpu
	$(CONFIGURE) -B $(SANITIZED) -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS="$(SANITIZE)"
	cmake --build $(SANITIZED) -j $(JOBS)
	$(NO_GPU) ASAN_OPTIONS=allocator_may_return_null=1 ctest --test-dir $(SANITIZED) --output-on-failure
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so) $(TBB)" \
	  TBB_ENABLE_SANITIZERS=1 ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CURDIR)/$(SANITIZED)/python \
	  $(NO_GPU) $(PYTHON) -m pytest -q -m 'not hardware and not heavy' --capture=sys

check-threads: setup
	cmake -S tests/threads -B build/threads -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
	cmake --build build/threads -j $(JOBS)
	ctest --test-dir build/threads --output-on-failure

check-arm: setup
	@scripts/install-packages g++-aarch64-linux-gnu qemu-user
	cmake -S tests/arm -B build/arm -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/arm -j $(JOBS)
	qemu-aarch64 build/arm/kernel_tests --gtest_brief=1

clean:
	rm -rf build
