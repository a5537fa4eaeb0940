#include "providers/cpu/dropout.hpp"

#include <algorithm>
#include <random>

#include "base/leaf_mutex.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

void run_inference(const KernelContext& context) {
  copy_all(context.input(0), context.output(), context.threads());
  if (!context.has_output(1)) return;
  Tensor& mask = context.output(1);
  dispatch_width(byte_width(mask.dtype()), [&]<typename T>(T one) {
    const bool is_kept = true;
    converter(DataType::Bool, mask.dtype())(&is_kept, &one, 1);
    std::fill_n(elements_as<T>(mask), mask.element_count(), one);
  });
}

/// The share of the elements that this run drops.
double dropped_share(const KernelContext& context) {
  if (!*context.input(2).data<bool>()) return 0;
  double ratio = 0.5;
  if (context.has_input(1))
    converter(context.input(1).dtype(), DataType::Float64)(context.input(1).bytes(), &ratio, 1);
  if (ratio >= 0 && ratio < 1) return ratio;
  fail(ErrorCode::InvalidArgument, "'ratio' is {}, but must be at least 0 and below 1", ratio);
}

/// A Dropout that has the input `training_mode`. It draws from a Mersenne Twister, on one thread, so that a
/// seed gives the mask that the standard's reference implementation gives.
class TrainingDropout final : public Kernel {
 public:
  explicit TrainingDropout(const std::int64_t* seed)
      : twister_(seed != nullptr ? static_cast<std::uint32_t>(*seed ^ *seed >> 32) : std::random_device()()) {
  }

  void prepare(KernelContext& context) const override {
    const DataType type = computed_type(context.input(0).dtype());
    context.set_plan(
        Plan{WorkingCopy(context, context.input(0), type), WorkingCopy(context, context.output(), type)});
  }

  void run(const KernelContext& context) const override {
    const double ratio = dropped_share(context);
    if (ratio == 0) return run_inference(context);
    const Plan& plan = context.plan<Plan>();
    const std::byte* x = plan.x.read(context, context.input(0));
    bool* mask = context.has_output(1) ? context.output(1).data<bool>() : nullptr;
    plan.y.write(context, context.output(), [&](std::byte* y) {
      dispatch(kFloats, plan.y.type(), [&]<typename T>(T) {
        drop(ratio, reinterpret_cast<const T*>(x), reinterpret_cast<T*>(y), mask,
             context.output().element_count());
      });
    });
  }

 private:
  struct Plan {
    WorkingCopy x;
    WorkingCopy y;
  };

  /// `mask` may be null.
  template <typename T>
  void drop(double ratio, const T* x, T* y, bool* mask, std::int64_t count) const {
    const auto scale = static_cast<T>(1 / (1 - ratio));
    // Other objects share the mutex, so it is held for microseconds at a time.
    constexpr std::int64_t kDrawsAtOnce = 1024;
    for (std::int64_t first = 0; first < count; first += kDrawsAtOnce) {
      const std::scoped_lock lock(leaf_mutex(this));
      for (std::int64_t i = first; i < std::min(first + kDrawsAtOnce, count); ++i) {
        // 53 bits, from the upper ends of two draws.
        const std::uint64_t high = twister_() >> 5U;
        const bool is_kept = static_cast<double>(high << 26U | twister_() >> 6U) * 0x1p-53 >= ratio;
        y[i] = x[i] * static_cast<T>(is_kept) * scale;
        if (mask != nullptr) mask[i] = is_kept;
      }
    }
  }

  mutable std::mt19937 twister_;
};

std::unique_ptr<Kernel> create_dropout(KernelSetup& setup) {
  if (setup.node().input(2) == nullptr) return plain_kernel(run_inference)(setup);
  return std::make_unique<TrainingDropout>(setup.attributes().find<std::int64_t>("seed"));
}

std::optional<std::string> check_dropout(const Node& node) {
  // Before opset 10 the mask has the type of the data. Later, a node that cannot train only copies.
  if (node.opset >= 10 && node.input(2) == nullptr) return std::nullopt;
  const std::vector<DataType> floats = data_types(kFloats + kHalfFloats);
  const std::optional<std::string> reason = input_types(floats)(node);
  return reason ? reason : input_types(floats, 1)(node);
}

}  // namespace

void add_dropout_kernel(KernelRegistry& registry) {
  registry.add("Dropout", 1, create_dropout, check_dropout);
}

}  // namespace ferrule::detail::cpu
