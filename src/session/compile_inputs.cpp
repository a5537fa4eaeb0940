#include "session/compile_inputs.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <sstream>

#include "base/fail.hpp"
#include "base/float16.hpp"

namespace ferrule::detail {
namespace {

struct Guess {
  /// Of every open dimension.
  std::int64_t size;
  /// Of every integer, and of the bools of a mask.
  std::uint8_t integer;
};

// A size of 2 hides no broadcast, and a 1 is a valid token, mask, count and divisor. Other models want a
// batch of one, an index of 0, or an image that can be halved five times.
constexpr Guess kGuesses[] = {{2, 1}, {1, 1}, {2, 0}, {1, 0}, {32, 1}};
// Made-up inputs may keep a loop from ever ending.
constexpr std::chrono::minutes kLongestRun{1};

/// The sizes that `shapes` gives an input.
std::optional<std::vector<Dimension>> listed_shape(std::string_view shapes, const std::string& name) {
  const std::string list = fmt::format(",{}", shapes);
  const std::size_t at = list.find("," + name + ":");
  if (at == std::string::npos) return std::nullopt;
  std::istringstream text(list.substr(at + name.size() + 2));
  std::vector<Dimension> dims;
  char separator = 'x';
  for (std::int64_t size = 0; separator == 'x' && text >> size; text >> separator)
    dims.push_back({.size = size});
  return dims;
}

class InputMaker {
 public:
  explicit InputMaker(Guess guess) : guess_(guess) {}

  /// Later inputs give the named dimensions the sizes that they have here.
  void note_sizes(const ValueType& declared, const Shape& shape) {
    if (!declared.shape || declared.shape->size() != shape.rank()) return;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const std::string& symbol = (*declared.shape)[axis].symbol;
      if (!symbol.empty()) sizes_.emplace(symbol, shape[axis]);
    }
  }

  Value make(const ValueType& type) {
    if (type.kind == ValueKind::Tensor) return make_tensor(type.dtype, shape_of(type));
    const Value item = make(type.item.at(0));
    if (type.kind == ValueKind::Map) return Value::map(make_tensor(type.dtype, {1}), {item});
    return type.kind == ValueKind::Optional ? Value::optional(item)
                                            : Value::sequence({item, make(type.item[0])});
  }

 private:
  Shape shape_of(const ValueType& type) const {
    Shape shape;
    for (const Dimension& dim : type.shape.value_or(std::vector<Dimension>(1))) {
      const auto named = sizes_.find(dim.symbol);
      shape.push_back(dim.size.value_or(named != sizes_.end() ? named->second : guess_.size));
    }
    return shape;
  }

  Tensor make_tensor(DataType type, const Shape& shape) {
    Tensor tensor = Tensor::zeros(type, shape);
    // A lone bool is a flag, and may be the condition on which a loop goes on.
    if (type == DataType::Bool && tensor.element_count() == 1) return tensor;
    if (type == DataType::Float32) fill<float>(tensor, [](float x) { return x; });
    if (type == DataType::Float64) fill<double>(tensor, [](float x) { return static_cast<double>(x); });
    if (type == DataType::Float16) fill<Float16>(tensor, Float16::from);
    if (type == DataType::BFloat16) fill<BFloat16>(tensor, BFloat16::from);
    if (type == DataType::String) std::ranges::fill(tensor.values<std::string>(), "1");
    if (type == DataType::UInt8 || type == DataType::Int8) {
      // These are pixels or quantized values, and never indices.
      fill<std::uint8_t>(tensor, [](float x) { return static_cast<std::uint8_t>(1 + x * 126); });
    } else if (is_integer(type) || type == DataType::Bool) {
      const std::size_t step = std::max<std::size_t>(bit_width(type) / 8, 1);
      for (std::size_t at = 0; at < tensor.byte_size(); at += step)
        tensor.bytes()[at] = std::byte{guess_.integer};
    }
    return tensor;
  }

  /// From numbers between 0 and 1, which have a root and a logarithm.
  template <typename T>
  void fill(Tensor& tensor, T (*convert)(float)) {
    std::uniform_real_distribution<float> uniform(0.01F, 0.99F);
    std::generate_n(reinterpret_cast<T*>(tensor.bytes()), tensor.element_count(),
                    [&] { return convert(uniform(random_)); });
  }

  Guess guess_;
  std::map<std::string, std::int64_t> sizes_;
  std::minstd_rand random_;
};

NamedValues complete_inputs(const ModelInfo& info, NamedValues inputs, std::string_view shapes, Guess guess) {
  InputMaker maker(guess);
  for (const ValueInfo& declared : info.inputs) {
    const Value* given = inputs.find(declared.name);
    if (given != nullptr && given->is_tensor()) maker.note_sizes(declared, given->tensor().shape());
  }
  for (ValueInfo declared : info.inputs) {
    if (inputs.find(declared.name) != nullptr) continue;
    if (auto listed = listed_shape(shapes, declared.name)) declared.shape = std::move(listed);
    inputs.add(declared.name, maker.make(declared));
  }
  return inputs;
}

}  // namespace

Sample run_sample(const Session& source, const NamedValues& given, std::string_view shapes) {
  const auto is_given = [&](const ValueInfo& input) { return given.find(input.name) != nullptr; };
  if (std::ranges::all_of(source.info().inputs, is_given)) return {given, source.run(given)};

  std::string first_error;
  for (const Guess guess : kGuesses) {
    try {
      const NamedValues inputs = complete_inputs(source.info(), given, shapes, guess);
      return {inputs, source.run(inputs, {.deadline = std::chrono::steady_clock::now() + kLongestRun})};
    } catch (const Error& error) {
      if (first_error.empty()) first_error = error.what();
      if (error.code() == ErrorCode::DeadlineExceeded) break;
    }
  }
  fail(ErrorCode::InvalidArgument,
       "the source does not run on made-up inputs, so the result cannot be checked: {}\nGive compile inputs "
       "that suit the model.",
       first_error);
}

}  // namespace ferrule::detail
