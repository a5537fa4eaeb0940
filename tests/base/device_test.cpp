#include "ferrule/device.hpp"

#include <gtest/gtest.h>

#include <unordered_set>

namespace ferrule {
namespace {

TEST(Device, NamesRoundTrip) {
  for (const std::string name : {"cpu", "cuda", "rocm", "coreml", "mlx", "webgpu", "qnn", "openvino",
                                 "custom:7", "custom:4294967295"}) {
    const auto type = parse_device_type(name);
    ASSERT_TRUE(type) << name;
    EXPECT_EQ(to_string(*type), name);
    EXPECT_EQ(type->is_host_accessible(), name == "cpu" || name == "mlx") << name;
  }
}

TEST(Device, ParsingTrimsAndIgnoresCase) {
  EXPECT_EQ(parse_device_type("  CUDA\n"), DeviceType::Cuda);
  EXPECT_EQ(parse_device_type("Metal"), DeviceType::Mlx);
  EXPECT_EQ(parse_device_type("Custom:7"), DeviceType::custom(7));
}

TEST(Device, UnknownNamesGiveNothing) {
  for (const char* name :
       {"", " ", "gpu", "custom", "custom:", "custom:-1", "custom:7x", "custom:4294967296"}) {
    EXPECT_EQ(parse_device_type(name), std::nullopt) << name;
  }
}

TEST(Device, IdsDefaultToTheCpuAndHash) {
  EXPECT_EQ(to_string(DeviceId{}), "cpu:0");
  const std::unordered_set<DeviceId> ids = {
      {}, {DeviceType::Cpu, 0}, {DeviceType::Cuda, 0}, {DeviceType::Cuda, 1}, {DeviceType::custom(1), 0}};
  EXPECT_EQ(ids.size(), 4);
}

}  // namespace
}  // namespace ferrule
