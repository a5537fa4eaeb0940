// Loads the bytes with the optimizer on or off, and runs them on made-up inputs of two sizes.
#include <random>

#include "ferrule/ferrule.hpp"
#include "target.hpp"

namespace {

using namespace ferrule;

constexpr std::int64_t kMaxInputElements = 1 << 14;

Tensor made_up(const ValueType& type, std::int64_t open_size, std::minstd_rand& random) {
  Shape shape;
  for (const Dimension& dim : type.shape.value_or(std::vector<Dimension>(2)))
    shape.push_back(dim.size.value_or(open_size));
  if (shape.element_count() > kMaxInputElements)
    throw Error(ErrorCode::InvalidArgument, "too slow to be worth it");
  Tensor tensor = Tensor::zeros(type.dtype, shape);
  const auto fill = [&]<typename T>(T step) {
    for (T& value : tensor.values<T>()) value = static_cast<T>(static_cast<T>(random() % 5) - 1) * step;
  };
  if (type.dtype == DataType::Float32) {
    fill(0.75F);
  } else if (type.dtype == DataType::Int64) {
    fill(std::int64_t{1});
  } else if (type.dtype == DataType::Int32) {
    fill(std::int32_t{1});
  } else if (type.dtype != DataType::String) {
    for (std::byte& byte : std::span(tensor.bytes(), tensor.byte_size()))
      byte = static_cast<std::byte>(random() % 3 * 63);
  }
  return tensor;
}

Value value_of(const ValueType& type, std::int64_t open_size, std::minstd_rand& random) {
  if (type.kind == ValueKind::Tensor) return made_up(type, open_size, random);
  const Value item = value_of(type.item.at(0), open_size, random);
  if (type.kind == ValueKind::Map) return Value::map(Tensor::zeros(type.dtype, {1}), {item});
  return type.kind == ValueKind::Sequence ? Value::sequence({item, item}) : Value::optional(item);
}

}  // namespace

void try_bytes(std::span<const std::byte> bytes) {
  std::minstd_rand random(
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  const Session session(
      bytes, {.providers = Require("cpu"), .optimize = random() % 4 > 0, .memory_limit = 8U << 20U});
  for (const std::int64_t open_size : {std::int64_t{2}, static_cast<std::int64_t>(random() % 4)}) {
    NamedValues inputs;
    for (const ValueInfo& input : session.info().inputs)
      inputs.add(input.name, value_of(input, open_size, random));
    session.run(inputs, {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50)});
  }
}
