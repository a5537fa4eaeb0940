#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ferrule::detail::cuda {

void check(cudnnStatus_t status, std::string_view call);

/// One of cuDNN's backend descriptors. Copies share it, and it keeps alive the descriptors that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <typename T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, std::int64_t count, const void* values);
  Descriptor& set(Name name, const std::vector<std::int64_t>& values);
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);
  Descriptor& finalize();
  /// False if cuDNN does not support what is described.
  bool try_finalize() const;

  /// Reads at most `values.size()` values, and returns the part that was filled.
  template <typename T>
  std::span<T> read(Name name, cudnnBackendAttributeType_t type, std::span<T> values) const {
    return values.first(read(name, type, values.size(), static_cast<void*>(values.data())));
  }
  std::vector<Descriptor> read(Name name, cudnnBackendDescriptorType_t type, std::size_t limit) const;

 private:
  std::size_t read(Name name, cudnnBackendAttributeType_t type, std::size_t limit, void* values) const;

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

}  // namespace ferrule::detail::cuda
