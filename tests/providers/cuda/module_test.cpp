#include <gmock/gmock.h>

#include <filesystem>

#include "session/modules.hpp"

namespace ferrule::detail {
namespace {

// A session looks for the driver first, and would never load the module here.
TEST(CudaModule, LoadsAndStartsOnlyWithADriver) {
  const ProviderModule& module = load_module("cuda");
  EXPECT_TRUE(module.has_operator("Conv"));
  EXPECT_FALSE(module.has_operator("NonZero"));
  const auto start = [&] { return module.start("cuda", {}); };
  if (std::filesystem::exists("/dev/nvidiactl")) {
    EXPECT_EQ(start()->device(), DeviceId{DeviceType::Cuda});
  } else {
    EXPECT_THAT(start, testing::ThrowsMessage<Error>(testing::HasSubstr("needs an NVIDIA GPU")));
  }
}

}  // namespace
}  // namespace ferrule::detail
