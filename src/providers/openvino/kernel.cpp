#include "providers/openvino/kernel.hpp"

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "providers/openvino/errors.hpp"
#include "providers/openvino/model.hpp"

namespace ferrule::detail::openvino {
namespace {

/// OpenVINO takes no const memory, and writes to no input.
ov::Tensor view_of(const Tensor& tensor) {
  const std::optional<ov::element::Type> type = to_element_type(tensor.dtype());
  if (!type) fail(ErrorCode::ProviderFailure, "OpenVINO has no type {}", tensor.dtype());
  const ov::Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (tensor.element_count() == 0) return {*type, shape};
  return {*type, shape, static_cast<void*>(const_cast<std::byte*>(tensor.bytes()))};
}

void require_narrow_integers(const Tensor& tensor) {
  if (tensor.dtype() != DataType::Int64) return;
  for (const std::int64_t value :
       std::span(tensor.data<std::int64_t>(), static_cast<std::size_t>(tensor.element_count()))) {
    if (!std::in_range<std::int32_t>(value))
      fail(ErrorCode::ProviderFailure, "OpenVINO computes int64 in 32 bits, and an input holds {}", value);
  }
}

Tensor& allocate(const KernelContext& context, std::size_t output, ov::element::Type type,
                 const ov::Shape& shape) {
  return context.allocate_output(output, to_data_type(type), Shape(Ints(shape.begin(), shape.end())));
}

class ModelKernel final : public Kernel {
 public:
  ModelKernel(ov::CompiledModel model, ov::Tensor blob) : blob_(std::move(blob)), model_(std::move(model)) {
    idle_.push_back(model_.create_infer_request());
  }

  bool is_dynamic() const override { return true; }

  // A request that has failed is not used again.
  void run(const KernelContext& context) const override {
    // OpenVINO would wait for ever for threads that only the parent has.
    if (getpid() != process_) {
      fail(ErrorCode::ProviderFailure,
           "OpenVINO compiled the model before this process was forked. Make the session in the child.");
    }
    attempt("run it", [&] {
      ov::InferRequest request = take_request();
      infer(request, context);
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(request));
    });
  }

 private:
  ov::InferRequest take_request() const {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return model_.create_infer_request();
    ov::InferRequest request = std::move(idle_.back());
    idle_.pop_back();
    return request;
  }

  // An output whose shape is fixed is written in place. Another lies in memory that the request uses again.
  // One that is an input under another name shares that input's tensor, which is why inputs are set last.
  void infer(ov::InferRequest& request, const KernelContext& context) const {
    const auto& outputs = model_.outputs();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].get_partial_shape().is_dynamic()) continue;
      request.set_output_tensor(
          i, view_of(allocate(context, i, outputs[i].get_element_type(), outputs[i].get_shape())));
    }
    for (std::size_t i = 0; i < context.input_count(); ++i) {
      require_narrow_integers(context.input(i));
      request.set_input_tensor(i, view_of(context.input(i)));
    }
    // On one thread, `infer` loses a failure and leaves the outputs of the run before.
    request.start_async();
    request.wait();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const ov::Tensor result = request.get_output_tensor(i);
      Tensor& output = outputs[i].get_partial_shape().is_static()
                           ? context.output(i)
                           : allocate(context, i, result.get_element_type(), result.get_shape());
      if (output.byte_size() > 0 && output.bytes() != result.data())
        std::memcpy(output.bytes(), result.data(), output.byte_size());
    }
  }

  const pid_t process_ = getpid();
  ov::Tensor blob_;
  /// Making a request is not const.
  mutable ov::CompiledModel model_;
  mutable std::mutex mutex_;
  mutable std::vector<ov::InferRequest> idle_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(ov::CompiledModel model, ov::Tensor blob) {
  return std::make_unique<ModelKernel>(std::move(model), std::move(blob));
}

}  // namespace ferrule::detail::openvino
