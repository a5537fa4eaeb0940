// Lavapipe as an integrated GPU. Calls are known by their names without "vk", such as "QueueSubmit".
#include <dlfcn.h>
#include <vulkan/vk_icd.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace {

struct Tally {
  std::int64_t calls = 0;
  std::int64_t failing_call = 0;
  VkResult failure = VK_SUCCESS;
};

std::mutex mutex;
std::map<std::string, Tally, std::less<>> tallies;

template <typename Function>
Function in_lavapipe(const char* name) {
  static void* const library = dlopen("libvulkan_lvp.so", RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Function>(dlsym(library, name));
}

template <typename Function>
struct Watched;

template <typename Result, typename... Args>
struct Watched<Result (*)(Args...)> {
  // No two of the watched functions have one type.
  static inline Result (*real)(Args...) = nullptr;
  static inline std::string name;

  static Result call(Args... args) {
    std::unique_lock lock(mutex);
    Tally& tally = tallies[name];
    const VkResult result = ++tally.calls == tally.failing_call ? tally.failure : VK_SUCCESS;
    if (tally.calls == tally.failing_call && result != VK_ERROR_DEVICE_LOST) ++tally.failing_call;
    lock.unlock();
    if constexpr (std::is_same_v<Result, VkResult>) {
      if (result != VK_SUCCESS) return result;
    }
    return real(args...);
  }

  static PFN_vkVoidFunction wrap(std::string_view own, PFN_vkVoidFunction function) {
    name = own.substr(2);
    real = reinterpret_cast<decltype(real)>(function);
    return reinterpret_cast<PFN_vkVoidFunction>(call);
  }
};

PFN_vkGetPhysicalDeviceProperties real_properties = nullptr;
PFN_vkGetDeviceProcAddr real_device_lookup = nullptr;

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  constexpr std::string_view kName = "Stand-in";
  real_properties(device, properties);
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  std::memcpy(properties->deviceName, kName.begin(), kName.size() + 1);
}

PFN_vkVoidFunction look_up_in_device(VkDevice device, const char* name);

PFN_vkVoidFunction wrapped(std::string_view name, PFN_vkVoidFunction function) {
  if (function == nullptr) return nullptr;
  if (name == "vkQueueSubmit") return Watched<PFN_vkQueueSubmit>::wrap(name, function);
  if (name == "vkGetSemaphoreCounterValue")
    return Watched<PFN_vkGetSemaphoreCounterValue>::wrap(name, function);
  if (name == "vkAllocateMemory") return Watched<PFN_vkAllocateMemory>::wrap(name, function);
  if (name == "vkCreateBuffer") return Watched<PFN_vkCreateBuffer>::wrap(name, function);
  if (name == "vkDestroyBuffer") return Watched<PFN_vkDestroyBuffer>::wrap(name, function);
  if (name == "vkCreateComputePipelines") return Watched<PFN_vkCreateComputePipelines>::wrap(name, function);
  if (name == "vkUpdateDescriptorSets") return Watched<PFN_vkUpdateDescriptorSets>::wrap(name, function);
  if (name == "vkCmdCopyBuffer") return Watched<PFN_vkCmdCopyBuffer>::wrap(name, function);
  if (name == "vkGetPhysicalDeviceProperties") {
    real_properties = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties>(function);
    return reinterpret_cast<PFN_vkVoidFunction>(get_properties);
  }
  if (name != "vkGetDeviceProcAddr") return function;
  real_device_lookup = reinterpret_cast<PFN_vkGetDeviceProcAddr>(function);
  return reinterpret_cast<PFN_vkVoidFunction>(look_up_in_device);
}

PFN_vkVoidFunction look_up_in_device(VkDevice device, const char* name) {
  return wrapped(name, real_device_lookup(device, name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): the
// loader's names
extern "C" {

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(std::uint32_t* version) {
  return in_lavapipe<PFN_vk_icdNegotiateLoaderICDInterfaceVersion>(
      "vk_icdNegotiateLoaderICDInterfaceVersion")(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  return wrapped(name,
                 in_lavapipe<PFN_vk_icdGetInstanceProcAddr>("vk_icdGetInstanceProcAddr")(instance, name));
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

std::int64_t vulkan_double_count(const char* call) {
  const std::lock_guard lock(mutex);
  return tallies[call].calls;
}

/// Makes the next such call lose the device, or with another result, makes all from it on fail. Success ends
/// that.
void vulkan_double_fail(const char* call, std::int32_t result) {
  const std::lock_guard lock(mutex);
  Tally& tally = tallies[call];
  tally = {tally.calls, tally.calls + 1, static_cast<VkResult>(result)};
}
}
