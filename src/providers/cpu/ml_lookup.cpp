// CategoryMapper, LabelEncoder and OneHotEncoder, which look each element up in a list.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/ml.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/key_index.hpp"
#include "providers/cpu/ml.hpp"

namespace ferrule::detail::cpu {
namespace {

class MappingKernel final : public Kernel {
 public:
  explicit MappingKernel(const KernelSetup& setup)
      : map_(ml::mapping(setup.node(), setup.dtype(0))), index_(map_.keys) {}

  void run(const KernelContext& context) const override {
    context.threads().for_ranges(
        context.output().element_count(), KeyIndex::kCost, [&](int64_t begin, int64_t end) {
          // Positions pass through a buffer, so that there is no code for each pair of types.
          std::array<int64_t, 256> buffer;
          for (int64_t first = begin; first < end; first += std::ssize(buffer)) {
            const std::span positions(buffer.data(),
                                      std::min(buffer.size(), static_cast<std::size_t>(end - first)));
            find_keys(context.input(0), first, positions);
            copy_values(positions, context.output(), first);
          }
        });
  }

 private:
  void find_keys(const Tensor& x, int64_t first, std::span<int64_t> positions) const {
    dispatch(kKeyTypes, x.dtype(), [&]<typename T>(const T&) {
      const T* key = x.data<T>() + first;
      for (int64_t& position : positions) position = index_.find(*key++);
    });
  }

  void copy_values(std::span<const int64_t> positions, Tensor& y, int64_t first) const {
    dispatch_movable(y.dtype(), [&]<typename T>(const T&) {
      const T* values = elements_as<T>(map_.values);
      const T& fallback = *elements_as<T>(map_.fallback);
      T* value = elements_as<T>(y) + first;
      for (const int64_t position : positions)
        *value++ = position == KeyIndex::kAbsent ? fallback : values[position];
    });
  }

  ml::Mapping map_;
  KeyIndex index_;
};

class OneHotEncoderKernel final : public Kernel {
 public:
  explicit OneHotEncoderKernel(const KernelSetup& setup)
      : index_(ml::categories(setup.attributes())),
        allows_unknown_(setup.attributes().get_flag("zeros", true)) {}

  void run(const KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t width = context.output().shape().back();
    auto* y = context.output().data<float>();
    context.threads().for_ranges(x.element_count(), KeyIndex::kCost + width, [&](int64_t begin, int64_t end) {
      std::fill(y + begin * width, y + end * width, 0.0F);
      dispatch(kKeyTypes, x.dtype(), [&]<typename T>(const T&) {
        const T* keys = x.data<T>();
        for (int64_t i = begin; i < end; ++i) {
          if (const int64_t position = find(keys[i]); position != KeyIndex::kAbsent) {
            y[i * width + position] = 1;
          } else if (!allows_unknown_) {
            fail(ErrorCode::InvalidArgument, "{} is not among the categories",
                 quote(fmt::to_string(keys[i])));
          }
        }
      });
    });
  }

 private:
  template <typename T>
  int64_t find(const T& key) const {
    if constexpr (std::is_floating_point_v<T>) {
      return key >= -0x1p63 && key < 0x1p63 ? index_.find(static_cast<int64_t>(key)) : KeyIndex::kAbsent;
    } else {
      return index_.find(key);
    }
  }

  KeyIndex index_;
  bool allows_unknown_;
};

}  // namespace

void add_ml_lookup_kernels(KernelRegistry& registry) {
  for (const std::string_view type : {"CategoryMapper", "LabelEncoder"})
    add_ml_kernel(registry, type, [](KernelSetup& setup) { return std::make_unique<MappingKernel>(setup); });
  add_ml_kernel(registry, "OneHotEncoder",
                [](KernelSetup& setup) { return std::make_unique<OneHotEncoderKernel>(setup); });
}

}  // namespace ferrule::detail::cpu
