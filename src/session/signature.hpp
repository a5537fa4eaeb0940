// A model's inputs and outputs: from their declarations into the graph, and from a caller's values back.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/model.hpp"

namespace ferrule::detail {

/// It is an error of that option if a name is no dimension of an input, or a size is not positive.
void check_dimension_sizes(const ModelInfo& info, const std::map<std::string, std::int64_t>& sizes,
                           std::string_view option);

/// What the graph knows of a value of this type. Each open dimension of a tensor gets a symbol of its own.
TypeInfo declared_type(const ValueType& declared, SymbolTable& symbols);

/// Applies the overrides to `model.info`, and gives the graph's inputs their dims. Every open dimension gets
/// a symbol of its own, since a run need not honour a repeated name. An overridden dimension keeps
/// its name beside its size, until a `Signature` takes the info.
void declare_inputs(Model& model, const std::map<std::string, std::int64_t>& overrides);

/// Brings the declared outputs in line with what shape inference found.
void refine_outputs(Model& model);

/// Checks a caller's values against the model's declarations. Nothing allocates unless it fails.
class Signature {
 public:
  explicit Signature(ModelInfo info);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const ModelInfo& info() const { return info_; }
  std::size_t input_count() const { return inputs_.size(); }

  /// Sets `bound[i]` to the value for the graph's input `i`, or to null for its default. Tensors may be on
  /// the host or on one of `devices`.
  void bind_inputs(const NamedValues& given, std::span<const Value*> bound,
                   std::span<const DeviceId> devices) const;

  /// A line for each named dimension on whose size the bound inputs disagree, each after a line break.
  std::string describe_disagreements(std::span<const Value* const> bound) const;

  /// Sets `bound[i]` to the buffer for output `i`, or to null. Their shapes are checked by `check_buffer`.
  void bind_buffers(const NamedValues& given, std::span<const Value*> bound,
                    std::span<const DeviceId> devices) const;
  void check_buffer(std::size_t output, const Tensor& buffer, const Value& result) const;

  std::size_t output_index(std::string_view name) const;

 private:
  using Index = std::unordered_map<std::string_view, std::size_t>;

  ModelInfo info_;
  /// Those that must be given, then those with a default. Overridden dimensions have their names here.
  std::vector<ValueInfo> inputs_;
  Index input_index_;
  Index output_index_;
  /// Stands for an optional input that is left out.
  Value none_ = Value::none();
};

}  // namespace ferrule::detail
