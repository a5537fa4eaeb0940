#include "runtime/nvidia_probe.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

namespace ferrule::detail {
namespace {

/// A library that is loaded already answers to its name.
[[noreturn]] void probe_and_exit(int result, int devices) {
  void* driver = dlopen(PROBED_DRIVER, RTLD_NOW);
  reinterpret_cast<void (*)(int, int)>(dlsym(driver, "set_answers"))(result, devices);
  const std::optional<Error>& reason = why_no_nvidia_gpu();
  std::cerr << (reason ? std::string(to_string(reason->code())) + ": " + reason->what() : "there is a GPU");
  std::_Exit(0);
}

// The driver is asked once in a process, so each case gets a new one.
TEST(NvidiaProbe, TellsAMissingGpuFromABrokenDriver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto succeeds = testing::ExitedWithCode(0);
  EXPECT_EXIT(probe_and_exit(0, 1), succeeds, "there is a GPU");
  EXPECT_EXIT(probe_and_exit(0, 0), succeeds, "not_found: .* finds no GPU");
  EXPECT_EXIT(probe_and_exit(100, 0), succeeds, "not_found: .* finds no GPU");
  EXPECT_EXIT(probe_and_exit(803, 1), succeeds, "provider_failure: .* error 803");
}

}  // namespace
}  // namespace ferrule::detail
