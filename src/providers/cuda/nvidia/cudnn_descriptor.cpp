#include "providers/cuda/nvidia/cudnn_descriptor.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace ferrule::detail::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
  return handles;
}

}  // namespace

void check(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const bool is_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  fail(is_memory ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure, "{} failed: {} {}", call,
       cudnnGetErrorString(status), detail.data());
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  check(cudnnBackendCreateDescriptor(type, &created), "cudnnBackendCreateDescriptor");
  handle_.reset(created, cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set(Name name, cudnnBackendAttributeType_t type, std::int64_t count,
                            const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values), "cudnnBackendSetAttribute");
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<std::int64_t>& values) {
  return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& parts) {
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts),
             static_cast<const void*>(handles_of(parts).data()));
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "cudnnBackendFinalize");
  return *this;
}

bool Descriptor::try_finalize() const {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, "cudnnBackendFinalize");
  return true;
}

std::size_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, std::size_t limit,
                             void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(limit), &count, values),
        "cudnnBackendGetAttribute");
  return std::min(static_cast<std::size_t>(count), limit);
}

std::vector<Descriptor> Descriptor::read(Name name, cudnnBackendDescriptorType_t type,
                                         std::size_t limit) const {
  std::vector<Descriptor> found;
  for (std::size_t i = 0; i < limit; ++i) found.emplace_back(type).parts_.push_back(*this);
  const std::size_t count =
      read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, static_cast<void*>(handles_of(found).data()));
  found.erase(found.begin() + static_cast<std::ptrdiff_t>(count), found.end());
  return found;
}

}  // namespace ferrule::detail::cuda
