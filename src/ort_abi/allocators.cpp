// Descriptions of memory, and allocators.
#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "ferrule/memory.hpp"
#include "ferrule/text.hpp"
#include "objects.hpp"

struct OrtArenaCfg {};

namespace ferrule::ort_abi {
namespace {

// What ONNX Runtime gives, and programs rely on for their own vector code.
constexpr std::size_t kAlignment = 64;
constexpr std::uint32_t kNvidiaVendor = 0x10DE;

OrtMemoryInfo* new_memory_info(std::string_view name, OrtAllocatorType type, int id, OrtMemType memory_type) {
  if (name != "Cpu" && name != "Cuda" && name != "CudaPinned") {
    throw Error(ErrorCode::Unsupported,
                fmt::format("Ferrule has no memory named '{}'. The names are Cpu, Cuda and CudaPinned.",
                            printable(name)));
  }
  if (id < 0) refuse("the device's id is {}, and may not be negative", id);
  const bool is_on_gpu = name == "Cuda" && memory_type == OrtMemTypeDefault;
  return new OrtMemoryInfo{
      std::string(name), type, id, memory_type,
      is_on_gpu ? DeviceId{DeviceType::Cuda, static_cast<std::uint32_t>(id)} : DeviceId{}};
}

class Allocator : public OrtAllocator {
 public:
  explicit Allocator(OrtMemoryInfo info) : OrtAllocator{}, info_(std::move(info)) {
    version = ORT_API_VERSION;
    Alloc = Reserve = [](OrtAllocator* self, std::size_t size) {
      return static_cast<Allocator*>(self)->take(size);
    };
    Free = [](OrtAllocator* self, void* memory) { static_cast<Allocator*>(self)->give_back(memory); };
    Info = [](const OrtAllocator* self) { return &static_cast<const Allocator*>(self)->info_; };
  }

 private:
  /// Null if there is no memory.
  void* take(std::size_t size) noexcept {
    void* memory = nullptr;
    if (info_.device == DeviceId{})
      return size > 0 && posix_memalign(&memory, kAlignment, size) == 0 ? memory : nullptr;
    try {
      Tensor block = allocate(DataType::UInt8, {static_cast<std::int64_t>(size)}, info_.device);
      const std::lock_guard lock(mutex_);
      return device_blocks_.emplace(block.bytes(), block).first->first;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void give_back(void* memory) {
    if (info_.device == DeviceId{}) return std::free(memory);
    const std::lock_guard lock(mutex_);
    device_blocks_.erase(memory);
  }

  OrtMemoryInfo info_;
  std::mutex mutex_;
  std::unordered_map<void*, Tensor> device_blocks_;
};

void add_memory_infos(OrtApi& api) {
  implement(api.CreateMemoryInfo,
            [](std::string_view name, OrtAllocatorType type, int id, OrtMemType memory_type,
               OrtMemoryInfo*& out) { out = new_memory_info(name, type, id, memory_type); });
  implement(api.CreateCpuMemoryInfo, [](OrtAllocatorType type, OrtMemType memory_type, OrtMemoryInfo*& out) {
    out = new_memory_info("Cpu", type, 0, memory_type);
  });
  implement(api.CompareMemoryInfo,
            [](const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& out) { out = a == b ? 0 : -1; });
  implement(api.MemoryInfoGetName,
            [](const OrtMemoryInfo& info, const char*& out) { out = info.name.c_str(); });
  implement(api.MemoryInfoGetId, [](const OrtMemoryInfo& info, int& out) { out = info.id; });
  implement(api.MemoryInfoGetMemType,
            [](const OrtMemoryInfo& info, OrtMemType& out) { out = info.memory_type; });
  implement(api.MemoryInfoGetType,
            [](const OrtMemoryInfo& info, OrtAllocatorType& out) { out = info.allocator_type; });
  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
    *out = info->device == DeviceId{} ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU;
  };
  api.MemoryInfoGetDeviceMemType = [](const OrtMemoryInfo* info) noexcept {
    return info->name == "CudaPinned" ? OrtDeviceMemoryType_HOST_ACCESSIBLE : OrtDeviceMemoryType_DEFAULT;
  };
  api.MemoryInfoGetVendorId = [](const OrtMemoryInfo* info) noexcept {
    return info->name == "Cpu" ? 0U : kNvidiaVendor;
  };
  release_by_delete(api.ReleaseMemoryInfo);
}

}  // namespace

// The two below are never destroyed, since a program's own statics may use them as they go.

const OrtMemoryInfo& memory_info_of(DeviceId device) {
  static std::mutex mutex;
  static auto* const kInfos = new std::unordered_map<DeviceId, OrtMemoryInfo>;
  const OrtMemoryInfo info{.name = device == DeviceId{} ? "Cpu" : "Cuda",
                           .id = static_cast<int>(device.ordinal),
                           .device = device};
  const std::lock_guard lock(mutex);
  return kInfos->try_emplace(device, info).first->second;
}

OrtAllocator& default_allocator() {
  static auto* const kAllocator = new Allocator({});
  return *kAllocator;
}

Allocation::Allocation(OrtAllocator& allocator, std::size_t bytes)
    : memory_(bytes > 0 ? allocator.Alloc(&allocator, bytes) : nullptr, {&allocator}) {
  if (bytes > 0 && !memory_) throw std::bad_alloc();
}

Allocation allocate_text(OrtAllocator& allocator, std::string_view text) {
  Allocation copy(allocator, text.size() + 1);
  *std::ranges::copy(text, copy.as<char>()).out = '\0';
  return copy;
}

char** allocate_texts(OrtAllocator& allocator, std::span<const std::string> texts) {
  std::vector<Allocation> copies;
  for (const std::string& text : texts) copies.push_back(allocate_text(allocator, text));
  Allocation list(allocator, texts.size() * sizeof(char*));
  std::ranges::transform(copies, list.as<char*>(), &Allocation::release<char>);
  return list.release<char*>();
}

void add_allocators(OrtApi& api) {
  add_memory_infos(api);
  implement(api.GetAllocatorWithDefaultOptions, [](OrtAllocator*& out) { out = &default_allocator(); });
  implement(api.CreateAllocator, [](const OrtSession*, const OrtMemoryInfo& info, OrtAllocator*& out) {
    // An allocator cannot say why it fails, so a device that is not there is refused now.
    allocate(DataType::UInt8, {0}, info.device);
    out = new Allocator(info);
  });
  api.ReleaseAllocator = [](OrtAllocator* allocator) {
    if (allocator != &default_allocator()) delete static_cast<Allocator*>(allocator);
  };
  implement(api.AllocatorAlloc, [](OrtAllocator& allocator, std::size_t size, void*& out) {
    out = Allocation(allocator, size).release<void>();
  });
  implement(api.AllocatorFree,
            [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  implement(api.AllocatorGetInfo, [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) {
    out = allocator.Info(&allocator);
  });

  implement(api.CreateArenaCfg, [](std::size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  implement(api.CreateArenaCfgV2, [](const char* const*, const std::size_t*, std::size_t, OrtArenaCfg*& out) {
    out = new OrtArenaCfg;
  });
  release_by_delete(api.ReleaseArenaCfg);
  accept(api.CreateAndRegisterAllocator, api.CreateAndRegisterAllocatorV2, api.UnregisterAllocator);
}

}  // namespace ferrule::ort_abi
