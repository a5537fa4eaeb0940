// The three ways to run: with arrays of names and values, the same without waiting, and with a binding.
#include <algorithm>

#include "ferrule/memory.hpp"
#include "objects.hpp"

namespace ferrule::ort_abi {

/// An output that the caller wants.
struct Target {
  std::string name;
  /// The caller's own tensor for it.
  std::optional<Tensor> buffer{};
  DeviceId device{};
};

}  // namespace ferrule::ort_abi

struct OrtIoBinding {
  ferrule::NamedValues inputs;
  std::vector<ferrule::ort_abi::Target> targets;
  /// What the last run gave.
  mutable ferrule::NamedValues results;
};

namespace ferrule::ort_abi {
namespace {

using Names = const char* const*;
using Values = const OrtValue* const*;

/// The C API has no optional that holds something, so a value is made one where the model takes that. And
/// ONNX Runtime takes any tensor of one element for a scalar.
Value as_input(const OrtSession& self, std::string_view name, const Value& value) {
  const std::vector<ValueInfo>& inputs = self.session.info().inputs;
  const auto input = std::ranges::find(inputs, name, &ValueInfo::name);
  if (input == inputs.end()) return value;
  if (input->kind == ValueKind::Optional && value.kind() != ValueKind::Optional)
    return Value::optional(value);
  const bool is_scalar =
      input->shape && input->shape->empty() && value.is_tensor() && value.tensor().element_count() == 1;
  return is_scalar ? value.tensor().reshaped({}) : value;
}

const Value& content_of(const Value& value) {
  return value.kind() == ValueKind::Optional && !value.items().empty() ? value.items()[0] : value;
}

NamedValues to_inputs(const OrtSession& self, Names names, Values values, std::size_t count) {
  NamedValues inputs;
  inputs.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto name = checked<std::string_view>(array(names, count)[i]);
    inputs.add(std::string(name),
               as_input(self, name, checked<const OrtValue&>(array(values, count)[i]).value));
  }
  return inputs;
}

Target to_target(std::string_view name, const OrtValue* given) {
  if (given == nullptr || !given->value.is_tensor()) return {std::string(name)};
  return {std::string(name), given->value.tensor(), given->value.tensor().device()};
}

std::vector<Target> to_targets(Names names, OrtValue** outputs, std::size_t count) {
  std::vector<Target> targets;
  targets.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    targets.push_back(to_target(checked<std::string_view>(array(names, count)[i]), array(outputs, count)[i]));
  return targets;
}

RunOptions stoppable_by(const OrtRunOptions* given) {
  if (given == nullptr) return {};
  const std::lock_guard lock(given->mutex);
  return {.cancellation = given->cancellation};
}

/// Asks for each output once. They stay on a device if all are wanted there.
RunOptions options_for(std::span<const Target> targets, const OrtRunOptions* given) {
  if (targets.empty()) refuse("no output is asked for. Name or bind at least one.");
  RunOptions options = stoppable_by(given);
  options.outputs.reserve(targets.size());
  options.output_device = targets[0].device;
  for (const Target& target : targets) {
    if (std::ranges::find(options.outputs, target.name) == options.outputs.end())
      options.outputs.push_back(target.name);
    if (target.device != options.output_device) options.output_device = {};
  }
  return options;
}

/// The target's result, in its buffer or on its device.
Value deliver(const Target& target, const NamedValues& results) {
  const Value& result = content_of(results[target.name]);
  if (!result.is_tensor() || (!target.buffer && result.tensor().device() == target.device)) return result;
  const Tensor& source = result.tensor();
  const Tensor destination =
      target.buffer ? *target.buffer : allocate(source.dtype(), source.shape(), target.device);
  copy_into(source, destination);
  return destination;
}

/// Computes straight into the buffers, if each target has one and is a plain tensor. False if not.
bool run_into_buffers(const OrtSession& self, const NamedValues& inputs, std::span<const Target> targets,
                      const OrtRunOptions* given) {
  const auto is_optional = [](const ValueInfo& output) { return output.kind == ValueKind::Optional; };
  if (targets.empty() || std::ranges::any_of(self.session.info().outputs, is_optional)) return false;
  NamedValues buffers;
  for (const Target& target : targets) {
    if (!target.buffer || buffers.find(target.name) != nullptr) return false;
    buffers.add(target.name, *target.buffer);
  }
  self.session.run_into(inputs, buffers, stoppable_by(given));
  return true;
}

/// After an error, the caller's null entries are still null.
void hand_over(std::span<const Target> targets, const NamedValues& results, OrtValue** outputs) {
  std::vector<std::unique_ptr<OrtValue>> made;
  made.reserve(targets.size());
  for (const Target& target : targets) made.push_back(std::make_unique<OrtValue>(deliver(target, results)));
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (outputs[i] == nullptr) {
      outputs[i] = made[i].release();
    } else {
      *outputs[i] = *made[i];
    }
  }
}

void add_plain_runs(OrtApi& api) {
  implement(api.Run,
            [](OrtSession& self, const OrtRunOptions* options, Names input_names, Values values,
               std::size_t input_count, Names output_names, std::size_t output_count, OrtValue** outputs) {
              const NamedValues inputs = to_inputs(self, input_names, values, input_count);
              const std::vector<Target> targets = to_targets(output_names, outputs, output_count);
              if (!run_into_buffers(self, inputs, targets, options))
                hand_over(targets, self.session.run(inputs, options_for(targets, options)), outputs);
            });
  implement(api.RunAsync, [](OrtSession& self, const OrtRunOptions* options, Names input_names, Values values,
                             std::size_t input_count, Names output_names, std::size_t output_count,
                             OrtValue** outputs, RunAsyncCallbackFn callback, void* user_data) {
    if (callback == nullptr) refuse("RunAsync needs a callback");
    const std::vector<Target> targets = to_targets(output_names, outputs, output_count);
    self.session.run_async(to_inputs(self, input_names, values, input_count), options_for(targets, options),
                           [=](std::future<NamedValues> results) {
                             OrtStatus* status = nullptr;
                             try {
                               hand_over(targets, results.get(), outputs);
                             } catch (...) {
                               status = current_status();
                             }
                             callback(user_data, outputs, status == nullptr ? targets.size() : 0, status);
                           });
  });
}

void bind_output(OrtIoBinding& binding, Target target) {
  if (binding.results.find(target.name) != nullptr) binding.results[target.name] = Value::none();
  const auto earlier = std::ranges::find(binding.targets, target.name, &Target::name);
  (earlier != binding.targets.end() ? *earlier : binding.targets.emplace_back()) = std::move(target);
}

void run_with_binding(const OrtSession& self, const OrtRunOptions* options, const OrtIoBinding& binding) {
  NamedValues inputs;
  for (const auto& [name, value] : binding.inputs) inputs.add(name, as_input(self, name, value));
  if (run_into_buffers(self, inputs, binding.targets, options)) return;
  const NamedValues results = self.session.run(inputs, options_for(binding.targets, options));
  binding.results = {};
  for (const Target& target : binding.targets) binding.results.add(target.name, deliver(target, results));
}

void add_bound_outputs(OrtApi& api) {
  // The names follow each other in one buffer, with no zeros between them.
  implement(api.GetBoundOutputNames, [](const OrtIoBinding& binding, OrtAllocator& allocator, char*& buffer,
                                        std::size_t*& lengths, std::size_t& count) {
    std::string names;
    Allocation sizes(allocator, binding.targets.size() * sizeof(std::size_t));
    for (auto* size = sizes.as<std::size_t>(); const Target& target : binding.targets) {
      names += target.name;
      *size++ = target.name.size();
    }
    count = binding.targets.size();
    buffer = count > 0 ? allocate_text(allocator, names).release<char>() : nullptr;
    lengths = sizes.release<std::size_t>();
  });
  implement(api.GetBoundOutputValues, [](const OrtIoBinding& binding, OrtAllocator& allocator,
                                         OrtValue**& out, std::size_t& count) {
    std::vector<std::unique_ptr<OrtValue>> values;
    for (const Target& target : binding.targets) {
      const Value* result = binding.results.find(target.name);
      values.push_back(std::make_unique<OrtValue>(target.buffer       ? *target.buffer
                                                  : result != nullptr ? *result
                                                                      : Value::none()));
    }
    Allocation list(allocator, values.size() * sizeof(void*));
    std::ranges::transform(values, list.as<OrtValue*>(), [](auto& value) { return value.release(); });
    count = values.size();
    out = list.release<OrtValue*>();
  });
}

void add_bindings(OrtApi& api) {
  implement(api.CreateIoBinding, [](OrtSession&, OrtIoBinding*& out) { out = new OrtIoBinding; });
  implement(api.BindInput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    if (binding.inputs.find(name) == nullptr) binding.inputs.add(std::string(name), {});
    binding.inputs[name] = value.value;
  });
  implement(api.BindOutput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_output(binding, to_target(name, &value));
  });
  implement(api.BindOutputToDevice,
            [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& memory) {
              bind_output(binding, {.name = std::string(name), .device = memory.device});
            });
  api.ClearBoundInputs = [](OrtIoBinding* binding) noexcept { binding->inputs = {}; };
  api.ClearBoundOutputs = [](OrtIoBinding* binding) noexcept {
    binding->targets.clear();
    binding->results = {};
  };
  implement(api.RunWithBinding,
            [](OrtSession& self, const OrtRunOptions* options, const OrtIoBinding& binding) {
              run_with_binding(self, options, binding);
            });
  // A run waits for what produces its inputs, and returns when its outputs are complete.
  accept(api.SynchronizeBoundInputs, api.SynchronizeBoundOutputs);
  release_by_delete(api.ReleaseIoBinding);
}

}  // namespace

void add_runs(OrtApi& api) {
  add_plain_runs(api);
  add_bindings(api);
  add_bound_outputs(api);
}

}  // namespace ferrule::ort_abi
