// What lies behind the handles that more than one subject uses. The names are those of the C header.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ferrule/ort.hpp"
#include "slots.hpp"

struct OrtThreadingOptions {
  int intra_op_threads = 0;
  int inter_op_threads = 0;
};

struct OrtEnv {
  /// For sessions that have no counts of their own.
  OrtThreadingOptions threading;
};

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  ferrule::DeviceId device{};

  friend bool operator==(const OrtMemoryInfo&, const OrtMemoryInfo&) = default;
};

struct OrtValue {
  /// Never an optional that holds something: the C API shows the content in its place.
  ferrule::Value value;
};

struct OrtSessionOptions {
  ferrule::ort::Settings settings;
  bool has_own_threads = true;
};

struct OrtRunOptions {
  /// Guards `cancellation`, which is replaced when a termination is taken back.
  mutable std::mutex mutex;
  ferrule::Cancellation cancellation;
  std::string tag;
  int log_severity = -1;
  int log_verbosity = 0;
  std::map<std::string, std::string, std::less<>> config;
};

struct OrtSession {
  /// Writes the profile, if that has not been done.
  ~OrtSession();
  /// The profile's path, or nothing if none is being recorded.
  std::string end_profiling();

  ferrule::Session session;
  std::atomic<bool> is_profiling = false;
  std::uint64_t profiling_start_ns = 0;
};

namespace ferrule::ort_abi {

/// The description of a device's memory. It lasts as long as the process.
const OrtMemoryInfo& memory_info_of(DeviceId device);

/// Memory from the caller's allocator, which gets it back unless it is released.
class Allocation {
 public:
  Allocation(OrtAllocator& allocator, std::size_t bytes);

  template <typename T>
  T* as() const {
    return static_cast<T*>(memory_.get());
  }
  template <typename T>
  T* release() {
    return static_cast<T*>(memory_.release());
  }

 private:
  struct Free {
    void operator()(void* memory) const { allocator->Free(allocator, memory); }
    OrtAllocator* allocator;
  };

  std::unique_ptr<void, Free> memory_;
};

/// A copy with a zero at its end.
Allocation allocate_text(OrtAllocator& allocator, std::string_view text);
/// An array of such copies; null if there are none.
char** allocate_texts(OrtAllocator& allocator, std::span<const std::string> texts);
OrtAllocator& default_allocator();

DataType to_data_type(ONNXTensorElementDataType type);
ONNXTensorElementDataType to_element_type(DataType type);
OrtTypeInfo* new_type_info(const ValueType& type);

}  // namespace ferrule::ort_abi
