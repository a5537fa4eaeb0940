#include "session/signature.hpp"

#include <algorithm>
#include <set>

#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

std::string listing(std::span<const ValueInfo> values) {
  std::vector<std::string> entries;
  for (const ValueInfo& value : values)
    entries.push_back(fmt::format("{} ({})", quote(value.name), to_string(value)));
  return entries.empty() ? "none" : fmt::format("{}", fmt::join(entries, ", "));
}

void apply_overrides(ModelInfo& info, const std::map<std::string, std::int64_t>& overrides) {
  check_dimension_sizes(info, overrides, "dimension_overrides");
  for (auto* values : {&info.inputs, &info.overridable_inputs}) {
    for (ValueInfo& value : *values) {
      if (!value.shape) continue;
      for (Dimension& dim : *value.shape) {
        if (const auto size = overrides.find(dim.symbol); size != overrides.end()) dim.size = size->second;
      }
    }
  }
}

/// The items of a container may differ in every size that is not fixed.
TypeInfo item_type(const ValueType& declared) {
  if (!declared.item.empty())
    return TypeInfo::container(declared.kind, item_type(declared.item[0]), declared.dtype);
  TypeInfo type{.kind = declared.kind, .dtype = declared.dtype};
  if (!declared.shape) return type;
  type.dims.emplace();
  for (const Dimension& dim : *declared.shape)
    type.dims->push_back(dim.size ? Dim(*dim.size) : Dim::unknown());
  return type;
}

void declare_input(Edge& edge, const ValueInfo& declared, SymbolTable& symbols) {
  if (declared.kind == ValueKind::Tensor && declared.dtype == DataType::Undefined) {
    fail(ErrorCode::InvalidModel, "the input {} has no element type. Export the model again.",
         quote(declared.name));
  }
  if (declared.shape && declared.shape->size() > kMaxRank) {
    fail(ErrorCode::Unsupported, "the input {} has {} dimensions, and the limit is {}", quote(declared.name),
         declared.shape->size(), kMaxRank);
  }
  edge.type = declared_type(declared, symbols);
}

bool fits(std::span<const std::int64_t> shape, std::span<const Dimension> declared) {
  return std::ranges::equal(shape, declared, [](std::int64_t size, const Dimension& dim) {
    return dim.size.value_or(size) == size;
  });
}

bool fits(const Value& value, const ValueType& declared) {
  if (value.kind() != declared.kind) return false;
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    return tensor.dtype() == declared.dtype && (!declared.shape || fits(tensor.shape(), *declared.shape));
  }
  if (value.kind() == ValueKind::Map && value.keys().dtype() != declared.dtype) return false;
  if (declared.item.empty()) return true;
  const ValueType& wanted = declared.item[0];
  return std::ranges::all_of(value.items(), [&](const Value& item) {
    // Exporters declare a map's numbers with the shape [1].
    const bool is_number =
        value.kind() == ValueKind::Map && item.is_tensor() && item.tensor().shape().rank() == 0;
    return fits(item, wanted) || (is_number && fits(item.tensor().reshaped({1}), wanted));
  });
}

std::string shape_advice(const Shape& shape, std::span<const Dimension> declared) {
  if (shape.rank() + 1 == declared.size() && fits(shape, declared.subspan(1)))
    return "add a batch dimension in front";
  if (shape.rank() == declared.size() && shape.rank() > 2) {
    Shape moved = shape;
    std::rotate(&moved[1], &moved[shape.rank() - 1], &moved[0] + shape.rank());
    if (fits(moved, declared)) return "move the channels first";
    std::rotate(&(moved = shape)[1], &moved[2], &moved[0] + shape.rank());
    if (fits(moved, declared)) return "move the channels last";
  }
  return "give it that shape";
}

/// Names the first part of `value` that does not fit, such as "a sequence whose item 2 is float64[3]".
std::string describe_misfit(const Value& value, const ValueType& declared) {
  if (value.is_tensor()) return to_string(value.tensor());
  const bool is_optional = value.kind() == ValueKind::Optional;
  if (is_optional && value.items().empty()) return "none";
  std::string kind = fmt::format("{} {}", is_optional ? "an" : "a", to_string(value.kind()));
  if (value.kind() != declared.kind) return kind;
  if (value.kind() == ValueKind::Map && value.keys().dtype() != declared.dtype) {
    return fmt::format("a map with {} keys", value.keys().dtype());
  }
  const auto items = value.items();
  const auto misfit =
      std::ranges::find_if(items, [&](const Value& item) { return !fits(item, declared.item[0]); });
  return fmt::format("{} whose item {} is {}", kind, misfit - items.begin(),
                     describe_misfit(*misfit, declared.item[0]));
}

std::string override_notes(const Shape& shape, const ValueType& declared) {
  std::string notes;
  if (!declared.shape || declared.shape->size() != shape.rank()) return notes;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const auto& [size, symbol] = (*declared.shape)[axis];
    if (!size || symbol.empty() || *size == shape[axis]) continue;
    notes += fmt::format(" Dimension {} is {}, which dimension_overrides fixes to {}.", axis, quote(symbol),
                         *size);
  }
  return notes;
}

[[noreturn]] void throw_mismatch(const Value& value, const ValueInfo& declared, bool has_default) {
  const std::string takes = fmt::format("but the model takes {}", to_string(declared));
  if (value.kind() == ValueKind::Optional && value.items().empty()) {
    fail(ErrorCode::InvalidArgument, "input {} is none, {}, which is not optional.\n{}.",
         quote(declared.name), takes,
         has_default ? "Leave it out to use its default" : "Give it a value of that type");
  }
  if (!value.is_tensor() || declared.kind != ValueKind::Tensor) {
    fail(ErrorCode::InvalidArgument, "input {} is {}, {}.{}", quote(declared.name),
         describe_misfit(value, declared), takes,
         value.is_tensor() && declared.kind == ValueKind::Sequence ? "\nGive a list of tensors." : "");
  }
  const Tensor& tensor = value.tensor();
  std::vector<std::string> steps;
  if (tensor.dtype() != declared.dtype) steps.push_back(fmt::format("cast it to {}", declared.dtype));
  if (declared.shape && !fits(tensor.shape(), *declared.shape))
    steps.push_back(shape_advice(tensor.shape(), *declared.shape));
  std::string advice = fmt::format("{}", fmt::join(steps, " and "));
  advice[0] = static_cast<char>(advice[0] - 'a' + 'A');
  fail(ErrorCode::InvalidArgument, "input {} is {}, {}.\n{}.{}", quote(declared.name), tensor, takes, advice,
       override_notes(tensor.shape(), declared));
}

void require_reachable(const Value& value, std::span<const DeviceId> devices, std::string_view role,
                       std::string_view name) {
  if (!value.is_tensor()) {
    for (const Value& item : value.items()) require_reachable(item, {}, role, name);
    return;
  }
  const DeviceId device = value.tensor().device();
  if (device.type.is_host_accessible() || std::ranges::count(devices, device) > 0) return;
  fail(ErrorCode::InvalidArgument,
       "{} {} is on {}, but the session runs on {}. Give a tensor in host memory.", role, quote(name), device,
       devices.empty() ? "the CPU" : fmt::format("{}", fmt::join(devices, " and ")));
}

/// The named dimensions of a model's inputs.
using NamedDims = std::vector<std::pair<Dim, std::string>>;

NamedDims named_dims(const Model& model) {
  NamedDims named;
  for (std::size_t i = 0; i < model.info.inputs.size(); ++i) {
    const auto& shape = model.info.inputs[i].shape;
    const auto& dims = model.graph->inputs()[i]->type.dims;
    if (!shape || !dims || shape->size() != dims->size()) continue;
    for (std::size_t axis = 0; axis < dims->size(); ++axis) {
      if (!(*shape)[axis].symbol.empty()) named.emplace_back((*dims)[axis], (*shape)[axis].symbol);
    }
  }
  return named;
}

/// Declared sizes and names stay where inference knows no better.
void refine(ValueType& declared, const TypeInfo& found, bool trust_dims, const NamedDims& named) {
  if (found.kind == ValueKind::Tensor && found.dtype == DataType::Undefined) return;
  if (declared.kind != found.kind) declared = {.kind = found.kind};
  declared.dtype = found.dtype;
  if (found.kind != ValueKind::Tensor) {
    declared.item.resize(1);
    if (found.item) refine(declared.item[0], *found.item, trust_dims && !found.is_empty, named);
    return;
  }
  if (!found.dims || !trust_dims) return;
  if (!declared.shape || declared.shape->size() != found.dims->size())
    declared.shape.emplace(found.dims->size());
  for (std::size_t axis = 0; axis < found.dims->size(); ++axis) {
    const Dim dim = (*found.dims)[axis];
    Dimension& shown = (*declared.shape)[axis];
    if (dim.is_constant()) shown = {.size = dim.value()};
    if (shown != Dimension{}) continue;
    const auto input = std::ranges::find_if(named, [&](const auto& entry) { return same(entry.first, dim); });
    if (input != named.end()) shown.symbol = input->second;
  }
}

void drop_overridden_names(ValueType& type) {
  if (!type.shape) return;
  for (Dimension& dim : *type.shape) {
    if (dim.size) dim.symbol.clear();
  }
}

}  // namespace

TypeInfo declared_type(const ValueType& declared, SymbolTable& symbols) {
  TypeInfo type = item_type(declared);
  if (declared.kind != ValueKind::Tensor || !declared.shape) return type;
  Dims& dims = type.dims.emplace();
  for (const Dimension& dim : *declared.shape) {
    dims.push_back(dim.size ? Dim(*dim.size)
                            : symbols.new_symbol(dim.symbol.empty() ? "?" : printable(dim.symbol)));
  }
  return type;
}

void check_dimension_sizes(const ModelInfo& info, const std::map<std::string, std::int64_t>& sizes,
                           std::string_view option) {
  std::set<std::string> symbols;
  for (const auto* values : {&info.inputs, &info.overridable_inputs}) {
    for (const ValueInfo& value : *values) {
      if (!value.shape) continue;
      for (const Dimension& dim : *value.shape) symbols.insert(dim.symbol);
    }
  }
  symbols.erase("");
  for (const auto& [symbol, size] : sizes) {
    if (!symbols.contains(symbol)) {
      fail(ErrorCode::InvalidArgument, "{} names {}, which is no dimension of an input. {}", option,
           quote(symbol),
           symbols.empty()
               ? "The model has no named dimensions."
               : fmt::format("The names are: {}.", fmt::join(symbols | std::views::transform(quote), ", ")));
    }
    if (size <= 0)
      fail(ErrorCode::InvalidArgument, "{} sets {} to {}, but a size must be positive", option, quote(symbol),
           size);
  }
}

void declare_inputs(Model& model, const std::map<std::string, std::int64_t>& overrides) {
  apply_overrides(model.info, overrides);
  auto edge = model.graph->inputs().begin();
  for (const ValueInfo& input : model.info.inputs) declare_input(**edge++, input, *model.graph->symbols());
  for (ValueInfo& input : model.info.overridable_inputs) {
    // The default is a value of the input too, so a declaration that it contradicts cannot be relied on.
    const Weight& fallback = (*edge)->weight.value();
    input.kind = ValueKind::Tensor;
    input.dtype = fallback.dtype;
    if (input.shape && !fits(fallback.shape, *input.shape)) input.shape.reset();
    declare_input(**edge++, input, *model.graph->symbols());
  }
}

void refine_outputs(Model& model) {
  const NamedDims named = named_dims(model);
  for (std::size_t i = 0; i < model.info.outputs.size(); ++i)
    refine(model.info.outputs[i], model.graph->outputs()[i]->type, true, named);
}

Signature::Signature(ModelInfo info) : info_(std::move(info)) {
  for (auto* group : {&info_.inputs, &info_.overridable_inputs}) {
    for (ValueInfo& input : *group) {
      input_index_.emplace(input.name, inputs_.size());
      inputs_.push_back(input);
      drop_overridden_names(input);
    }
  }
  for (std::size_t i = 0; i < info_.outputs.size(); ++i) output_index_.emplace(info_.outputs[i].name, i);
}

void Signature::bind_inputs(const NamedValues& given, std::span<const Value*> bound,
                            std::span<const DeviceId> devices) const {
  std::ranges::fill(bound, nullptr);
  for (const auto& [name, value] : given) {
    const auto entry = input_index_.find(name);
    if (entry == input_index_.end()) {
      fail(ErrorCode::InvalidArgument, "the model has no input named {}. Use the names of its inputs: {}.",
           quote(name), listing(info_.inputs));
    }
    const std::size_t index = entry->second;
    if (bound[index] != nullptr) fail(ErrorCode::InvalidArgument, "input {} is given twice", quote(name));
    if (!fits(value, inputs_[index])) throw_mismatch(value, inputs_[index], index >= info_.inputs.size());
    require_reachable(value, devices, "input", name);
    bound[index] = &value;
  }
  for (std::size_t i = 0; i < info_.inputs.size(); ++i) {
    if (bound[i] != nullptr) continue;
    if (inputs_[i].kind != ValueKind::Optional) {
      fail(ErrorCode::InvalidArgument, "input {} is missing. Give all of the model's inputs: {}.",
           quote(inputs_[i].name), listing(info_.inputs));
    }
    bound[i] = &none_;
  }
}

std::string Signature::describe_disagreements(std::span<const Value* const> bound) const {
  struct Uses {
    std::set<std::int64_t> sizes;
    std::vector<std::string> places;
  };
  std::map<std::string, Uses> by_name;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const auto& declared = inputs_[i].shape;
    if (bound[i] == nullptr || !declared) continue;
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      const std::string& symbol = (*declared)[axis].symbol;
      if (symbol.empty()) continue;
      const std::int64_t size = bound[i]->tensor().shape()[axis];
      by_name[symbol].sizes.insert(size);
      by_name[symbol].places.push_back(fmt::format("{} in {} (axis {})", size, quote(inputs_[i].name), axis));
    }
  }
  std::string lines;
  for (const auto& [symbol, uses] : by_name) {
    if (uses.sizes.size() < 2) continue;
    lines += fmt::format("\nThe inputs disagree on the dimension {}: it is {}.", quote(symbol),
                         fmt::join(uses.places, ", "));
  }
  return lines;
}

void Signature::bind_buffers(const NamedValues& given, std::span<const Value*> bound,
                             std::span<const DeviceId> devices) const {
  if (given.empty())
    fail(ErrorCode::InvalidArgument, "no output buffer is given. The outputs are: {}.",
         listing(info_.outputs));
  std::ranges::fill(bound, nullptr);
  for (auto entry = given.begin(); entry != given.end(); ++entry) {
    const auto& [name, value] = *entry;
    const std::size_t index = output_index(name);
    if (bound[index] != nullptr) fail(ErrorCode::InvalidArgument, "output {} is given twice", quote(name));
    if (!value.is_tensor() || value.tensor().is_read_only()) {
      fail(ErrorCode::InvalidArgument, "the buffer for output {} must be a writable tensor", quote(name));
    }
    require_reachable(value, devices, "the buffer for output", name);
    for (auto earlier = given.begin(); earlier != entry; ++earlier) {
      if (overlap(earlier->value.tensor(), value.tensor())) {
        fail(ErrorCode::InvalidArgument,
             "the buffers for outputs {} and {} overlap. Give each its own memory.", quote(earlier->name),
             quote(name));
      }
    }
    bound[index] = &value;
  }
}

void Signature::check_buffer(std::size_t output, const Tensor& buffer, const Value& result) const {
  const std::string& name = info_.outputs[output].name;
  if (!result.is_tensor()) {
    fail(ErrorCode::InvalidArgument, "output {} is not a tensor, so it has no buffer. Use run.", quote(name));
  }
  if (buffer.dtype() != result.tensor().dtype() || buffer.shape() != result.tensor().shape()) {
    fail(ErrorCode::InvalidArgument,
         "the buffer for output {} is {}, but these inputs give {}.\nGive a buffer of that type and shape, "
         "or use run.",
         quote(name), buffer, result.tensor());
  }
}

std::size_t Signature::output_index(std::string_view name) const {
  const auto entry = output_index_.find(name);
  if (entry == output_index_.end()) {
    fail(ErrorCode::InvalidArgument, "the model has no output named {}. Use the names of its outputs: {}.",
         quote(name), listing(info_.outputs));
  }
  return entry->second;
}

}  // namespace ferrule::detail
