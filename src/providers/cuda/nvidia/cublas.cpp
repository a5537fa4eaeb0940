// cuBLAS is column-major, so it is asked for the transposed result: its A is our weights, and its B our x.
#include "providers/cuda/nvidia/cublas.hpp"

#include <array>

#include "base/fail.hpp"
#include "providers/cuda/nvidia/tuning.hpp"

namespace ferrule::detail::cuda {
namespace {

constexpr int kTimedCandidates = 16;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure,
       "{} failed: {} ({})", call, cublasLtGetStatusString(status), cublasLtGetStatusName(status));
}

template <typename T>
void set(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t name, T value) {
  check(cublasLtMatmulDescSetAttribute(descriptor, name, static_cast<const void*>(&value), sizeof(T)),
        "cublasLtMatmulDescSetAttribute");
}
template <typename T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof(T)),
        "cublasLtMatrixLayoutSetAttribute");
}
template <typename T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(T)),
        "cublasLtMatmulPreferenceSetAttribute");
}

Layout layout_of(const Product& problem, const Matrices& matrices, std::int64_t rows, std::int64_t columns) {
  if (!matrices.is_transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t created = nullptr;
  check(cublasLtMatrixLayoutCreate(&created, problem.type == Element::Float32 ? CUDA_R_32F : CUDA_R_16F,
                                   static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns),
                                   matrices.pitch),
        "cublasLtMatrixLayoutCreate");
  Layout layout(created);
  if (problem.batches == 1) return layout;
  set(created, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(problem.batches));
  set(created, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  return layout;
}

std::size_t bytes_spanned(const Product& problem, const Matrices& matrices, std::int64_t rows,
                          std::int64_t columns) {
  return bytes_of(problem.type, (problem.batches - 1) * matrices.batch_stride +
                                    (matrices.is_transposed ? columns : rows) * matrices.pitch);
}

/// A problem as cuBLASLt describes it.
struct Description {
  explicit Description(const Product& product)
      : problem(product),
        weights(layout_of(product, product.weights, product.depth, product.columns)),
        x(layout_of(product, product.x, product.rows, product.depth)),
        result(layout_of(product, product.result, product.rows, product.columns)) {
    const bool is_tf32 = product.type == Element::Float32 && product.allows_tf32;
    cublasLtMatmulDesc_t created = nullptr;
    check(cublasLtMatmulDescCreate(&created, is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F),
          "cublasLtMatmulDescCreate");
    operation.reset(created);
    set(created, CUBLASLT_MATMUL_DESC_TRANSA, product.weights.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(created, CUBLASLT_MATMUL_DESC_TRANSB, product.x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    const auto [has_bias, has_residual, has_relu] = product.epilogue;
    set(created, CUBLASLT_MATMUL_DESC_EPILOGUE,
        has_bias ? (has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                 : (has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT));
  }

  Product problem;
  Layout weights;
  Layout x;
  Layout result;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

class CublasRoutine final : public Routine {
 public:
  CublasRoutine(cublasLtHandle_t handle, const Stream& stream, std::shared_ptr<const Description> description,
                const cublasLtMatmulAlgo_t& algorithm)
      : handle_(handle), stream_(stream), description_(std::move(description)), algorithm_(algorithm) {}

  void launch(const Operands& operands) const override {
    const DeviceScope scope(stream_.device());
    const auto& [problem, weights, x, result, operation] = *description_;
    if (problem.epilogue.has_bias) set(operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
    const float beta = problem.epilogue.has_residual ? 1 : 0;
    const void* addend = problem.epilogue.has_residual ? operands.residual : operands.result;
    check(cublasLtMatmul(handle_, operation.get(), &problem.alpha, operands.weights, weights.get(),
                         operands.x, x.get(), &beta, addend, result.get(), operands.result, result.get(),
                         &algorithm_, stream_.workspace(), Stream::kWorkspaceBytes, stream_.get()),
          "cublasLtMatmul");
  }

 private:
  cublasLtHandle_t handle_;
  const Stream& stream_;
  std::shared_ptr<const Description> description_;
  cublasLtMatmulAlgo_t algorithm_;
};

auto preference_for(const Product& problem) {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(created);
  set(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Stream::kWorkspaceBytes});
  // Parts of a split sum must not be rounded to float16 before they are added.
  set(created, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{problem.type == Element::Float32 ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                     : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(created, name, static_cast<std::uint32_t>(problem.alignment));
  return preference;
}

}  // namespace

Cublas::Cublas(const Stream& stream) : stream_(stream) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  handle_.reset(handle);
}

std::unique_ptr<Routine> Cublas::plan(const Product& problem, Choice choice) const {
  const auto description = std::make_shared<const Description>(problem);
  const Description& d = *description;
  // The estimate reads the bias's alignment from its pointer.
  if (problem.epilogue.has_bias)
    set(d.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, stream_.workspace());
  std::array<cublasLtMatmulHeuristicResult_t, kTimedCandidates> offers{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), d.operation.get(), d.weights.get(), d.x.get(), d.result.get(), d.result.get(),
      preference_for(problem).get(), choice == Choice::Timed ? kTimedCandidates : 1, offers.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return nullptr;
  check(status, "cublasLtMatmulAlgoGetHeuristic");

  std::vector<std::unique_ptr<Routine>> candidates;
  for (const cublasLtMatmulHeuristicResult_t& offer :
       std::span(offers).first(static_cast<std::size_t>(count))) {
    if (offer.state == CUBLAS_STATUS_SUCCESS)
      candidates.push_back(std::make_unique<CublasRoutine>(handle_.get(), stream_, description, offer.algo));
  }
  return fastest(std::move(candidates),
                 {bytes_spanned(problem, problem.x, problem.rows, problem.depth),
                  bytes_spanned(problem, problem.weights, problem.depth, problem.columns),
                  bytes_spanned(problem, problem.result, problem.rows, problem.columns)},
                 stream_);
}

}  // namespace ferrule::detail::cuda
