// The operators of ai.onnx.ml that compute on features.
#include "providers/cpu/ml.hpp"

#include <algorithm>
#include <cmath>

#include "ops/attribute_lists.hpp"
#include "ops/ml.hpp"
#include "providers/cpu/cast.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Calls `body(offset)` with the start of each row of the output.
template <typename Body>
void for_each_row(const KernelContext& context, int64_t width, const Body& body) {
  context.threads().for_ranges(context.output().element_count() / width, width,
                               [&](int64_t begin, int64_t end) {
                                 for (int64_t row = begin; row < end; ++row) body(row * width);
                               });
}

int64_t feature_count(const Tensor& x) { return x.shape().rank() == 0 ? 1 : x.shape().back(); }

/// A list that has one value for all features, or one for each, as the latter.
template <typename T>
std::vector<T> per_feature(const KernelContext& context, std::string_view name, T absent = {}) {
  const auto list = listed<T>(context.attributes(), name);
  if (list.size() > 1) return {list.begin(), list.end()};
  return std::vector<T>(static_cast<std::size_t>(feature_count(context.input(0))),
                        list.empty() ? absent : list[0]);
}

struct ScalerPlan {
  Floats offset;
  Floats scale;
};

void prepare_scaler(KernelContext& context) {
  context.set_plan(ScalerPlan{per_feature(context, "offset", 0.0F), per_feature(context, "scale", 1.0F)});
}

void run_scaler(const KernelContext& context) {
  const float* offset = context.plan<ScalerPlan>().offset.data();
  const float* scale = context.plan<ScalerPlan>().scale.data();
  const int64_t width = feature_count(context.input(0));
  auto* y = context.output().data<float>();
  dispatch(kFeatureTypes, context.input(0).dtype(), [&]<typename T>(T) {
    using Real = std::conditional_t<std::is_same_v<T, float>, float, double>;
    const T* x = context.input(0).data<T>();
    for_each_row(context, width, [&](int64_t at) {
      for (int64_t i = 0; i < width; ++i)
        y[at + i] = static_cast<float>((static_cast<Real>(x[at + i]) - offset[i]) * scale[i]);
    });
  });
}

void prepare_imputer(KernelContext& context) {
  if (is_floating_point(context.input(0).dtype())) {
    context.set_plan(per_feature<float>(context, "imputed_value_floats"));
  } else {
    context.set_plan(per_feature<int64_t>(context, "imputed_value_int64s"));
  }
}

template <typename T, typename Given>
void impute(const KernelContext& context, Given replaced) {
  const Given* imputed = context.plan<std::vector<Given>>().data();
  const int64_t width = feature_count(context.input(0));
  const T* x = context.input(0).data<T>();
  T* y = context.output().data<T>();
  const bool replaces_nan = scalar::is_nan(replaced);
  for_each_row(context, width, [=](int64_t at) {
    for (int64_t i = 0; i < width; ++i) {
      const T value = x[at + i];
      const auto substitute = static_cast<T>(imputed[i]);
      y[at + i] = (replaces_nan ? scalar::is_nan(value) : value == replaced) ? substitute : value;
    }
  });
}

void run_imputer(const KernelContext& context) {
  dispatch(kFeatureTypes, context.input(0).dtype(), [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      impute<T>(context, context.attributes().get_float("replaced_value_float", 0));
    } else {
      impute<T>(context, context.attributes().get_int("replaced_value_int64", 0));
    }
  });
}

void run_binarizer(const KernelContext& context) {
  const float threshold = context.attributes().get_float("threshold", 0);
  dispatch(kFeatureTypes, context.input(0).dtype(), [&]<typename T>(T) {
    // A long double holds every int64.
    using Exact = std::conditional_t<std::is_integral_v<T>, long double, T>;
    const T* x = context.input(0).data<T>();
    T* y = context.output().data<T>();
    context.threads().for_ranges(context.output().element_count(), 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = static_cast<Exact>(x[i]) > threshold ? T{1} : T{0};
    });
  });
}

template <typename T>
double norm_of(ml::Norm norm, std::span<const T> row) {
  if (norm == ml::Norm::Max) return static_cast<double>(std::ranges::max(row));
  double sum = 0;
  for (const T element : row) {
    const auto value = static_cast<double>(element);
    sum += norm == ml::Norm::L1 ? std::fabs(value) : value * value;
  }
  return norm == ml::Norm::L1 ? sum : std::sqrt(sum);
}

void run_normalizer(const KernelContext& context) {
  const ml::Norm norm = ml::norm(context.attributes());
  const int64_t width = feature_count(context.input(0));
  auto* y = context.output().data<float>();
  dispatch(kFeatureTypes, context.input(0).dtype(), [&]<typename T>(T) {
    const T* x = context.input(0).data<T>();
    for_each_row(context, width, [&](int64_t at) {
      const double size = norm_of(norm, std::span(x + at, x + at + width));
      const double divisor = size == 0 ? 1 : size;
      for (int64_t i = at; i < at + width; ++i)
        y[i] = static_cast<float>(static_cast<double>(x[i]) / divisor);
    });
  });
}

/// An input is cut, or padded with zeros, to the width that the attribute gives it.
void run_feature_vectorizer(const KernelContext& context) {
  const auto widths = listed<int64_t>(context.attributes(), "inputdimensions");
  const int64_t rows = context.output().shape()[0];
  const int64_t stride = context.output().shape()[1];
  context.threads().for_ranges(rows, stride, [&](int64_t begin, int64_t end) {
    auto* y = context.output().data<float>();
    for (std::size_t i = 0; i < context.input_count(); ++i) {
      const Tensor& x = context.input(i);
      const int64_t given = x.element_count() / rows;
      const int64_t width = widths.empty() ? given : widths[i];
      const int64_t kept = std::min(given, width);
      const int64_t row_bytes = given * byte_width(x.dtype());
      const Converter to_float = converter(x.dtype(), DataType::Float32);
      for (int64_t row = begin; row < end; ++row) {
        if (kept > 0) to_float(x.bytes() + row * row_bytes, y + row * stride, kept);
        std::fill_n(y + row * stride + kept, width - kept, 0.0F);
      }
      y += width;
    }
  });
}

}  // namespace

void add_ml_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_ml_kernel(registry, "Binarizer", plain_kernel(run_binarizer));
  add_ml_kernel(registry, "FeatureVectorizer", plain_kernel(run_feature_vectorizer));
  add_ml_kernel(registry, "Imputer", plain_kernel(run_imputer, prepare_imputer));
  add_ml_kernel(registry, "Normalizer", plain_kernel(run_normalizer));
  add_ml_kernel(registry, "Scaler", plain_kernel(run_scaler, prepare_scaler));
  add_ml_lookup_kernels(registry);
  add_ml_map_kernels(registry);
  add_tree_kernels(registry, simd);
  add_vector_model_kernels(registry, simd);
}

}  // namespace ferrule::detail::cpu
