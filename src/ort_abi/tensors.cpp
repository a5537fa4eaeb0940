// Making tensors, and reaching their elements.
#include "ferrule/memory.hpp"
#include "objects.hpp"

namespace ferrule::ort_abi {
namespace {

using Sizes = const std::int64_t*;

Tensor view_of(void* data, std::size_t bytes, const Shape& shape, DataType type, DeviceId device,
               std::shared_ptr<const void> owner = {}) {
  Tensor view = Tensor::view(data, type, shape, std::move(owner), device);
  if (bytes < view.byte_size())
    refuse("{} needs {} bytes, and the buffer has {}", to_string(view), view.byte_size(), bytes);
  return view;
}

std::shared_ptr<const void> freed_by(OrtAllocator& allocator, void* memory) {
  return {memory, [&allocator](void* block) { allocator.Free(&allocator, block); }};
}

DeviceId device_of(const OrtAllocator& allocator) {
  return checked<const OrtMemoryInfo&>(allocator.Info(&allocator)).device;
}

Tensor allocate_with(OrtAllocator& allocator, DataType type, const Shape& shape) {
  const auto count = static_cast<std::size_t>(shape.element_count());
  if (&allocator == &default_allocator() || type == DataType::String) return Tensor::empty(type, shape);
  if (count == 0) return allocate(type, shape, device_of(allocator));
  std::size_t bits = 0;
  if (__builtin_mul_overflow(count, bit_width(type), &bits)) throw std::bad_alloc();
  const std::size_t bytes = (bits - 1) / 8 + 1;
  void* memory = Allocation(allocator, bytes).release<void>();
  const std::shared_ptr<const void> owner = freed_by(allocator, memory);
  return view_of(memory, bytes, shape, type, device_of(allocator), owner);
}

void* element_at(Tensor& tensor, std::span<const std::int64_t> place) {
  if (tensor.dtype() == DataType::String || bit_width(tensor.dtype()) < 8)
    refuse("an element of {} has no address of its own", to_string(tensor));
  if (place.size() != tensor.shape().rank())
    refuse("{} indices name no element of {}", place.size(), to_string(tensor));
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < place.size(); ++axis) {
    if (place[axis] < 0 || place[axis] >= tensor.shape()[axis])
      refuse("{} is outside {}", to_string(Shape(place)), to_string(tensor));
    offset = offset * tensor.shape()[axis] + place[axis];
  }
  return tensor.bytes() + static_cast<std::size_t>(offset) * (bit_width(tensor.dtype()) / 8);
}

void add_constructors(OrtApi& api) {
  implement(api.CreateTensorAsOrtValue, [](OrtAllocator& allocator, Sizes sizes, std::size_t rank,
                                           ONNXTensorElementDataType type, OrtValue*& out) {
    out = new OrtValue{allocate_with(allocator, to_data_type(type), array(sizes, rank))};
  });
  implement(api.CreateTensorWithDataAsOrtValue,
            [](const OrtMemoryInfo& info, void* data, std::size_t bytes, Sizes sizes, std::size_t rank,
               ONNXTensorElementDataType type, OrtValue*& out) {
              out = new OrtValue{view_of(data, bytes, array(sizes, rank), to_data_type(type), info.device)};
            });
  implement(api.CreateTensorWithDataAndDeleterAsOrtValue, [](OrtAllocator& deleter, void* data,
                                                             std::size_t bytes, Sizes sizes, std::size_t rank,
                                                             ONNXTensorElementDataType type, OrtValue*& out) {
    // Checked first, since the memory stays the caller's after an error.
    const Tensor view = view_of(data, bytes, array(sizes, rank), to_data_type(type), device_of(deleter));
    out = new OrtValue{
        view_of(data, bytes, view.shape(), view.dtype(), view.device(), freed_by(deleter, data))};
  });
  release_by_delete(api.ReleaseValue);
}

}  // namespace

void add_tensors(OrtApi& api) {
  add_constructors(api);
  implement(api.IsTensor, [](const OrtValue& value, int& out) { out = value.value.is_tensor() ? 1 : 0; });
  implement(api.IsSparseTensor, [](const OrtValue&, int& out) { out = 0; });
  implement(api.HasValue,
            [](const OrtValue& value, int& out) { out = value.value.kind() != ValueKind::Optional ? 1 : 0; });
  implement(api.GetTensorMutableData,
            [](OrtValue& value, void*& out) { out = value.value.tensor().bytes(); });
  implement(api.GetTensorData,
            [](const OrtValue& value, const void*& out) { out = value.value.tensor().bytes(); });
  implement(api.GetTensorSizeInBytes, [](const OrtValue& value, std::size_t& out) {
    if (value.value.tensor().dtype() == DataType::String)
      refuse("strings have no fixed size. Use GetStringTensorDataLength.");
    out = value.value.tensor().byte_size();
  });
  implement(api.GetTensorMemoryInfo, [](const OrtValue& value, const OrtMemoryInfo*& out) {
    out = &memory_info_of(value.value.tensor().device());
  });
  implement(api.GetTensorElementTypeAndShapeDataReference,
            [](const OrtValue& value, ONNXTensorElementDataType& type, Sizes& sizes, std::size_t& rank) {
              const Tensor& tensor = value.value.tensor();
              type = to_element_type(tensor.dtype());
              rank = tensor.shape().rank();
              sizes = rank > 0 ? tensor.shape().begin() : nullptr;
            });
  implement(api.TensorAt, [](OrtValue& value, Sizes place, std::size_t rank, void*& out) {
    out = element_at(value.value.tensor(), array(place, rank));
  });
  // No function here makes a stream, so there is none to copy on.
  implement(api.CopyTensors, [](const OrtEnv*, const OrtValue* const* sources, OrtValue* const* destinations,
                                OrtSyncStream*, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      copy_into(checked<const OrtValue&>(array(sources, count)[i]).value.tensor(),
                checked<OrtValue&>(array(destinations, count)[i]).value.tensor());
    }
  });
}

}  // namespace ferrule::ort_abi
