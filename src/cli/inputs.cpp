#include "inputs.hpp"

#include <fmt/format.h>

#include <map>
#include <random>
#include <set>

#include "elements.hpp"
#include "ferrule/text.hpp"
#include "files.hpp"
#include "refuse.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

// Both a name and a path may hold '=', so the model's names decide where an argument is split.
const ValueInfo& input_named_by(const std::string& argument, const ModelInfo& info) {
  const ValueInfo* longest = nullptr;
  for (const auto* inputs : {&info.inputs, &info.overridable_inputs}) {
    for (const ValueInfo& input : *inputs) {
      if (!argument.starts_with(input.name + '=')) continue;
      if (longest == nullptr || input.name.size() > longest->name.size()) longest = &input;
    }
  }
  if (longest != nullptr) return *longest;
  std::vector<std::string> names;
  for (const ValueInfo& input : info.inputs) names.push_back(fmt::format("'{}'", printable(input.name)));
  if (names.empty()) names.emplace_back("none");
  refuse("the model has no input '{}'. It takes {}.", printable(argument.substr(0, argument.find('='))),
         fmt::join(names, ", "));
}

class InputMaker {
 public:
  explicit InputMaker(std::uint64_t seed) : generator_(seed) {}

  void agree_with(const Value& given, const ValueType& type) {
    if (!given.is_tensor() || !type.shape || type.shape->size() != given.tensor().shape().rank()) return;
    for (std::size_t axis = 0; const Dimension& dimension : *type.shape) {
      if (!dimension.symbol.empty()) sizes_.emplace(dimension.symbol, given.tensor().shape()[axis]);
      ++axis;
    }
  }

  Value make(const ValueType& type, const std::string& name) {
    if (type.kind == ValueKind::Tensor) return make_tensor(type.dtype, shape_for(type, name));
    Value item = make(type.item.at(0), name);
    if (type.kind == ValueKind::Sequence) return Value::sequence({std::move(item)});
    if (type.kind == ValueKind::Optional) return Value::optional(std::move(item));
    return Value::map(make_tensor(type.dtype, {1}), {std::move(item)});
  }

  const std::set<std::string>& taken_as_one() const { return taken_as_one_; }

 private:
  Shape shape_for(const ValueType& type, const std::string& name) {
    if (!type.shape || type.dtype == DataType::Undefined) {
      refuse("cannot make up input '{0}', as the model says only that it is {1}. Give it with -i {0}=FILE.",
             printable(name), to_string(type));
    }
    Shape shape;
    for (const auto& [size, symbol] : *type.shape) {
      if (size || sizes_.contains(symbol)) {
        shape.push_back(size ? *size : sizes_[symbol]);
        continue;
      }
      taken_as_one_.insert(symbol.empty() ? fmt::format("axis {} of {}", shape.rank(), name) : symbol);
      shape.push_back(1);
    }
    return shape;
  }

  // The standard fixes the generator's bits but not its distributions, so these use the bits directly.
  Element make_element(DataType type) {
    const std::uint64_t bits = generator_();
    if (type == DataType::String) return std::string(1, static_cast<char>('a' + bits % 26));
    // Bytes are mostly pixels or quantized values. Other integers are mostly indices, token types or masks,
    // and only 0 and 1 are valid as all of those.
    if (type == DataType::UInt8) return bits % 256;
    if (type == DataType::Int8) return static_cast<std::int64_t>(bits % 256) - 128;
    if (is_integer(type) || type == DataType::Bool) return bits % 2;
    // Above 0 and at most 1, which logarithms, roots and divisions all accept.
    return static_cast<double>(bits % (1U << 24U) + 1) * 0x1p-24;
  }

  Tensor make_tensor(DataType type, const Shape& shape) {
    Tensor tensor = Tensor::zeros(type, shape);
    for (std::int64_t index = 0; index < tensor.element_count(); ++index) {
      if (!set_element(tensor, index, make_element(type)))
        refuse("cannot make up {} values.", to_string(type));
    }
    return tensor;
  }

  std::mt19937_64 generator_;
  std::map<std::string, std::int64_t> sizes_;
  std::set<std::string> taken_as_one_;
};

}  // namespace

NamedValues gather_inputs(const InputRequest& request, const ModelInfo& info) {
  NamedValues values;
  InputMaker maker(request.seed);
  for (const std::string& argument : request.files) {
    const ValueInfo& input = input_named_by(argument, info);
    if (values.find(input.name) != nullptr) refuse("input '{}' is given twice.", printable(input.name));
    values.add(input.name, read_input(input, argument.substr(input.name.size() + 1)));
    maker.agree_with(values[input.name], input);
  }
  if (request.others == InputRequest::Others::LeaveOut) return values;
  for (const ValueInfo& input : info.inputs) {
    if (values.find(input.name) != nullptr) continue;
    if (request.others == InputRequest::Others::MakeUp) {
      values.add(input.name, maker.make(input, input.name));
    } else {
      refuse("input '{0}', {1}, is missing. Give it with -i {0}=FILE, or make it up with --random.",
             printable(input.name), to_string(input));
    }
  }
  if (!maker.taken_as_one().empty()) {
    print_note(fmt::format("took {} as 1. Set a named dimension with --dimension-overrides NAME=SIZE.",
                           fmt::join(maker.taken_as_one(), ", ")));
  }
  return values;
}

std::string describe(const Value& value) {
  if (value.is_tensor()) return to_string(value.tensor());
  if (value.kind() == ValueKind::Optional) return value.items().empty() ? "none" : describe(value.items()[0]);
  return fmt::format("{} of {}", to_string(value.kind()), value.items().size());
}

}  // namespace ferrule::cli
