// The layer over wgpu-native, on whichever adapter is first, with mistakes that no kernel makes.
#include "providers/webgpu/gpu.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "errors.hpp"
#include "providers/webgpu/wgpu/driver_thread.hpp"

namespace ferrule::detail::webgpu {
namespace {

constexpr std::string_view kStore = R"(
  @group(0) @binding(0) var<uniform> given: u32;
  @group(0) @binding(1) var<storage, read_write> result: array<u32>;
  @compute @workgroup_size(1) fn main() { result[0] = given; })";

Gpu& gpu() { return open_gpu({.allow_software = true}); }

/// Has a shader store 7 at an offset in a new buffer, and reads that back.
std::uint32_t store(std::size_t offset, std::uint32_t groups = 1) {
  const std::shared_ptr<std::byte> memory = gpu().allocate(1024);
  const Location place = gpu().locate(memory.get() + offset, 4);
  const auto launch =
      std::make_shared<Launch>(Launch{&gpu().compile(std::string(kStore), {false}), {7}, {groups, 1}});
  std::uint32_t result = 0;
  gpu().run(std::vector<Command>{gpu().bind(launch, {{place, 4}}),
                                 Download{place, reinterpret_cast<std::byte*>(&result), 4}});
  return result;
}

TEST(WebGpuTest, AValidationErrorIsAnErrorAndLeavesTheDeviceUsable) {
  EXPECT_THAT([] { gpu().compile("fn main( {", {}); },
              fails_with(ErrorCode::ProviderFailure, "Validation Error"));
  EXPECT_THAT([] { gpu().compile(std::string(kStore) + " ", {true}); },
              fails_with(ErrorCode::ProviderFailure, "Validation Error"));
  EXPECT_THAT([] { store(4); },
              fails_with(ErrorCode::ProviderFailure, "min_storage_buffer_offset_alignment"));
  EXPECT_THAT([] { store(0, ~0U); }, fails_with(ErrorCode::ProviderFailure, "Validation Error"));
  EXPECT_EQ(store(kBindingAlignment), 7);
}

TEST(WebGpuTest, AnAddressOutsideEveryBufferIsTheCallersError) {
  std::shared_ptr<std::byte> memory = gpu().allocate(32);
  const std::byte* address = memory.get();
  const auto refuses = [](const std::byte* start, std::size_t size) {
    EXPECT_THAT([&] { gpu().locate(start, size); }, fails_with(ErrorCode::InvalidArgument, "a tensor"));
  };
  EXPECT_EQ(gpu().locate(address + 28, 4).offset, 28);
  refuses(address + 28, 8);
  refuses(address + 2, 4);
  refuses(nullptr, 4);
  memory.reset();
  refuses(address, 4);
}

TEST(DriverThreadTest, AnAbortInAJobEndsOnlyTheThread) {
  DriverThread thread;
  EXPECT_THROW(thread.call([] { throw std::out_of_range("passed on"); }), std::out_of_range);
  EXPECT_TRUE(thread.is_alive());
  EXPECT_THAT([&] { thread.call([] { std::abort(); }); }, fails_with(ErrorCode::ProviderFailure, "lost"));
  EXPECT_THAT([&] { thread.call([] {}); }, fails_with(ErrorCode::ProviderFailure, "lost"));
  EXPECT_EQ(std::signal(SIGABRT, SIG_DFL), SIG_DFL);
}

TEST(DriverThreadDeathTest, AnAbortOnAnotherThreadStillEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto abort_beside_a_job = [] {
    DriverThread().call([] { std::thread([] { std::abort(); }).join(); });
  };
  EXPECT_EXIT(abort_beside_a_job(), testing::KilledBySignal(SIGABRT), "");
}

}  // namespace
}  // namespace ferrule::detail::webgpu

// Lavapipe 22.3 loses 48 bytes once in a process. An object that Ferrule failed to release would still show,
// by its memory in wgpu-native.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:libvulkan_lvp.so"; }
