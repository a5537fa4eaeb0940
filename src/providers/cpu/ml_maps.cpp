// CastMap, DictVectorizer and ZipMap, which convert between maps and tensors.
#include <algorithm>
#include <charconv>
#include <numeric>

#include "ops/ml.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/key_index.hpp"
#include "providers/cpu/ml.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

const Tensor& single_value(const Value& item, DataType type) {
  const Tensor& value = item.tensor();
  if (value.dtype() != type || value.element_count() != 1)
    fail(ErrorCode::InvalidArgument, "the map holds {}, but each value must be one {}", value, type);
  return value;
}

DataType value_type(const KernelContext& context) { return context.node().inputs[0]->type.item->dtype; }

/// A key outside the vocabulary is passed over, as scikit-learn does.
class DictVectorizerKernel final : public Kernel {
 public:
  explicit DictVectorizerKernel(const Tensor& vocabulary)
      : index_(vocabulary), width_(vocabulary.element_count()) {}

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    const Value& map = *context.input_values()[0];
    const Tensor& keys = map.keys();
    Tensor& y = context.allocate_output(0, value_type(context), {1, width_});
    dispatch_movable(y.dtype(), [&]<typename T>(const T& zero) {
      std::fill_n(elements_as<T>(y), width_, zero);
      for (std::size_t i = 0; i < map.items().size(); ++i) {
        const int64_t position = keys.dtype() == DataType::String ? index_.find(keys.data<std::string>()[i])
                                                                  : index_.find(keys.data<int64_t>()[i]);
        if (position != KeyIndex::kAbsent)
          elements_as<T>(y)[position] = *elements_as<T>(single_value(map.items()[i], y.dtype()));
      }
    });
  }

 private:
  KeyIndex index_;
  int64_t width_;
};

template <typename To>
To cast_value(float value) {
  if constexpr (std::is_same_v<To, std::string>) {
    return fmt::format("{:f}", value);
  } else if constexpr (std::is_integral_v<To>) {
    return scalar::saturate<To>(value);
  } else {
    return value;
  }
}

/// Reads the number that the text starts with, so that "1.5" as an integer is 1.
template <typename To>
To cast_value(const std::string& text) {
  if constexpr (std::is_same_v<To, std::string>) {
    return text;
  } else {
    To number{};
    const std::size_t start = std::min(text.find_first_not_of(" +"), text.size());
    if (std::from_chars(text.data() + start, text.data() + text.size(), number).ec != std::errc())
      fail(ErrorCode::InvalidArgument, "{} cannot be read as {}", quote(text), kDataType<To>);
    return number;
  }
}

void run_cast_map(const KernelContext& context) {
  const ml::CastMapParams params = ml::cast_map_params(context.attributes());
  const Value& map = *context.input_values()[0];
  const auto keys = map.keys().values<int64_t>();
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, {}, [&](std::size_t i) { return keys[i]; });

  const int64_t length = params.is_sparse ? params.length : std::ssize(keys);
  Tensor& y = context.allocate_output(0, params.to, {1, length});
  dispatch(TypeList<float, int64_t, std::string>{}, params.to, [&]<typename T>(const T&) {
    std::ranges::fill(y.values<T>(), cast_value<T>(0.0F));
    for (int64_t rank = 0; const std::size_t i : order) {
      const int64_t position = params.is_sparse ? keys[i] : rank++;
      if (position < 0 || position >= length)
        fail(ErrorCode::InvalidArgument, "the key {} is out of range, since 'max_map' is {}", position,
             length);
      const Tensor& value = single_value(map.items()[i], value_type(context));
      y.data<T>()[position] = value.dtype() == DataType::String ? cast_value<T>(*value.data<std::string>())
                                                                : cast_value<T>(*value.data<float>());
    }
  });
}

/// The maps share one copy of the keys, and their items view one copy of the scores.
void run_zip_map(const KernelContext& context) {
  const Tensor keys = ml::class_labels(context.attributes()).clone();
  const auto scores = std::make_shared<Tensor>(context.input(0).clone());
  const int64_t rows = scores->shape().rank() == 1 ? 1 : scores->shape()[0];
  auto* score = scores->data<float>();
  std::vector<Value> maps;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<Value> items;
    items.reserve(static_cast<std::size_t>(keys.element_count()));
    for (int64_t i = 0; i < keys.element_count(); ++i)
      items.emplace_back(Tensor::view(score++, DataType::Float32, {}, scores));
    maps.push_back(Value::map(keys, std::move(items)));
  }
  *context.output_values()[0] = Value::sequence(std::move(maps));
}

}  // namespace

void add_ml_map_kernels(KernelRegistry& registry) {
  add_ml_kernel(registry, "CastMap", dynamic_kernel(run_cast_map));
  add_ml_kernel(registry, "DictVectorizer", [](KernelSetup& setup) {
    return std::make_unique<DictVectorizerKernel>(ml::vocabulary(setup.attributes()));
  });
  add_ml_kernel(registry, "ZipMap", dynamic_kernel(run_zip_map));
}

}  // namespace ferrule::detail::cpu
