#include "providers/cuda/nvidia/cudnn.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "providers/cuda/nvidia/cudnn_descriptor.hpp"
#include "providers/cuda/nvidia/tuning.hpp"

namespace ferrule::detail::cuda {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t kOffers = 48;
constexpr std::size_t kTimedCandidates = 16;

/// The unique ids of the tensors. Those between operations follow.
enum TensorId : std::int64_t { X = 1, Weights, Bias, Residual, Result };

/// One number of each spatial axis, after `leading`. cuDNN has two such axes, or three.
Sizes sizes_of(const Convolution& problem, Index Slide::* member, Sizes leading = {}) {
  for (const Slide& axis : std::span(problem.axes).subspan(problem.axes[0] == Slide{} ? 1 : 0))
    leading.push_back(axis.*member);
  return leading;
}

struct Dims {
  explicit Dims(const Convolution& p)
      : x(sizes_of(p, &Slide::input, {p.batch, p.input_channels})),
        weights(sizes_of(p, &Slide::kernel, {p.output_channels, p.input_channels / p.groups})),
        result(sizes_of(p, &Slide::output, {p.batch, p.output_channels})),
        bias(result.size(), 1) {
    bias[1] = p.output_channels;
  }

  Sizes x;
  Sizes weights;
  Sizes result;
  Sizes bias;
};

std::size_t bytes_in(Element type, const Sizes& dims) {
  return bytes_of(type, std::reduce(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies()));
}

/// cuDNN lists the channels second, wherever they lie.
Descriptor tensor(const Sizes& dims, std::int64_t id, Element type) {
  Sizes strides(dims.size(), 1);
  std::int64_t stride = dims[1];
  for (std::size_t axis = dims.size() - 1; axis >= 2; --axis)
    strides[axis] = std::exchange(stride, stride * dims[axis]);
  strides[0] = stride;
  const bool is_virtual = id > Result;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == Element::Float32 || is_virtual ? CUDNN_DATA_FLOAT : CUDNN_DATA_HALF)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{32})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

Descriptor convolution(const Convolution& problem, const Dims& dims, const Descriptor& result) {
  const Sizes pads = sizes_of(problem, &Slide::pad_begin);
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::int64_t{std::ssize(pads)})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pads)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pads)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, sizes_of(problem, &Slide::dilation))
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, sizes_of(problem, &Slide::stride))
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {tensor(dims.x, X, problem.type)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {tensor(dims.weights, Weights, problem.type)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// Adds the operand, or is ReLU if there is none.
Descriptor pointwise(const Descriptor& input, const std::optional<Descriptor>& operand,
                     const Descriptor& result) {
  const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                  .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                                       operand ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
                                  .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                  .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result});
  if (operand) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*operand});
  return operation.finalize();
}

/// In the order of the pattern for which cuDNN has precompiled kernels: residual, bias, activation.
std::vector<Descriptor> operations(const Convolution& problem, const Dims& dims) {
  std::vector<std::optional<Descriptor>> operands;
  if (problem.epilogue.has_residual) operands.emplace_back(tensor(dims.result, Residual, problem.type));
  if (problem.epilogue.has_bias) operands.emplace_back(tensor(dims.bias, Bias, problem.type));
  if (problem.epilogue.has_relu) operands.emplace_back();
  std::int64_t id = Result + std::ssize(operands);
  Descriptor value = tensor(dims.result, id, problem.type);
  std::vector<Descriptor> list = {convolution(problem, dims, value)};
  for (const std::optional<Descriptor>& operand : operands) {
    const Descriptor input = std::exchange(value, tensor(dims.result, --id, problem.type));
    list.push_back(pointwise(input, operand, value));
  }
  return list;
}

/// An engine must be as exact as was asked for, give the same bits in every run, and not compile for seconds.
bool is_acceptable(const Descriptor& configuration, const Convolution& problem) {
  const Descriptor engine =
      configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerics{};
  for (const auto note : engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                     std::span<cudnnBackendNumericalNote_t>(numerics))) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem.type == Element::Float32 && !problem.allows_tf32)
      return false;
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_FFT ||
        note == CUDNN_NUMERICAL_NOTE_WINOGRAD)
      return false;
  }
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behaviour{};
  const bool compiles =
      std::ranges::count(engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                     std::span<cudnnBackendBehaviorNote_t>(behaviour)),
                         CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  return !compiles;
}

class CudnnRoutine final : public Routine {
 public:
  CudnnRoutine(cudnnHandle_t handle, const Stream& stream, Descriptor plan, Epilogue epilogue,
               std::size_t workspace)
      : handle_(handle), stream_(stream), plan_(std::move(plan)), epilogue_(epilogue) {
    if (workspace > Stream::kWorkspaceBytes) own_workspace_ = allocate_memory(workspace);
  }
  ~CudnnRoutine() override { teardown_.emplace(stream_.device(), std::nothrow); }

  void launch(const Operands& operands) const override {
    const DeviceScope scope(stream_.device());
    std::array<std::int64_t, Result> ids{};
    std::array<const void*, Result> pointers{};
    std::int64_t count = 0;
    const auto add = [&](TensorId id, const void* pointer) {
      ids[count] = id;
      pointers[count++] = pointer;
    };
    add(X, operands.x);
    add(Weights, operands.weights);
    add(Result, operands.result);
    if (epilogue_.has_bias) add(Bias, operands.bias);
    if (epilogue_.has_residual) add(Residual, operands.residual);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids.data())
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
             static_cast<const void*>(pointers.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
             own_workspace_ ? own_workspace_.get() : stream_.workspace())
        .finalize();
    check(cudnnBackendExecute(handle_, plan_.get(), pack.get()), "cudnnBackendExecute");
  }

 private:
  TeardownScope teardown_;
  cudnnHandle_t handle_;
  const Stream& stream_;
  Descriptor plan_;
  Epilogue epilogue_;
  DeviceMemory own_workspace_;
};

/// The engines and their settings, the most promising first.
std::vector<Descriptor> offers(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  return heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kOffers);
}

}  // namespace

Cudnn::Cudnn(const Stream& stream) : stream_(stream) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  handle_.reset(handle);
  check(cudnnSetStream(handle, stream.get()), "cudnnSetStream");
}

std::unique_ptr<Routine> Cudnn::plan(const Convolution& problem, Choice choice) const {
  const Dims dims(problem);
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations(problem, dims))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
  if (!graph.try_finalize()) return nullptr;

  std::vector<std::unique_ptr<Routine>> candidates;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // A slow kernel with the epilogue is worse than a fast one without.
    const bool is_last_resort = mode == CUDNN_HEUR_MODE_FALLBACK;
    if (is_last_resort && (!candidates.empty() || problem.epilogue != Epilogue{})) break;
    for (const Descriptor& configuration : offers(graph, mode)) {
      if (candidates.size() == (choice == Choice::Timed ? kTimedCandidates : 1)) break;
      if (!is_acceptable(configuration, problem)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
      // An engine has many ways to say that it does not suit the problem after all.
      if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) continue;
      std::int64_t workspace = 0;
      plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                std::span<std::int64_t>(&workspace, 1));
      const auto bytes = static_cast<std::size_t>(workspace);
      if (bytes > Stream::kWorkspaceBytes && !(is_last_resort && candidates.empty())) continue;
      candidates.push_back(
          std::make_unique<CudnnRoutine>(handle_.get(), stream_, plan, problem.epilogue, bytes));
    }
  }
  return fastest(std::move(candidates),
                 {bytes_in(problem.type, dims.x), bytes_in(problem.type, dims.weights),
                  bytes_in(problem.type, dims.result)},
                 stream_);
}

}  // namespace ferrule::detail::cuda
