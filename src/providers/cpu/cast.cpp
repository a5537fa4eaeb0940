#include "providers/cpu/cast.hpp"

#include <algorithm>
#include <concepts>
#include <cstring>

#include "providers/cpu/cast_numbers.hpp"
#include "providers/cpu/cast_strings.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kConvertible = kNumbers + kHalfFloats + kBool;

template <typename To, typename From>
To convert_one(From x) {
  if constexpr (HalfFloat<From>) {
    return convert_one<To>(x.to_float());
  } else if constexpr (std::same_as<To, bool>) {
    return x != 0;
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    return scalar::saturate<To>(x);
  } else if constexpr (!HalfFloat<To>) {
    return static_cast<To>(x);
  } else if constexpr (std::same_as<From, double>) {
    return To::from(round_to_odd(x));
  } else if constexpr (std::integral<From> && sizeof(From) >= sizeof(float)) {
    return convert_one<To>(to_odd_double(x));
  } else {
    return To::from(static_cast<float>(x));
  }
}

template <typename From, typename To>
void convert_all(const void* x, void* y, std::int64_t count) {
  const auto* from = static_cast<const From*>(x);
  auto* to = static_cast<To*>(y);
  for (std::int64_t i = 0; i < count; ++i) to[i] = convert_one<To>(from[i]);
}

template <std::size_t kWidth>
void copy_values(const void* x, void* y, std::int64_t count) {
  if (x != y) std::memcpy(y, x, static_cast<std::size_t>(count) * kWidth);
}

/// Pairs of types that do the same to the bits share a loop.
template <typename From, typename To>
constexpr Converter typed_converter() {
  if constexpr (std::same_as<From, To>) {
    return copy_values<sizeof(To)>;
  } else if constexpr (std::same_as<From, bool>) {
    return typed_converter<std::uint8_t, To>();
  } else if constexpr (std::integral<From> && std::signed_integral<To>) {
    return typed_converter<From, std::make_unsigned_t<To>>();
  } else if constexpr (std::signed_integral<From> && std::integral<To> && sizeof(To) <= sizeof(From)) {
    return typed_converter<std::make_unsigned_t<From>, To>();
  } else {
    return convert_all<From, To>;
  }
}

void copy_bits(const KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.output();
  // Any byte but zero becomes the one true that C++ allows.
  const DataType to = y.dtype() == DataType::Bool ? DataType::Bool : DataType::UInt8;
  convert(context.threads(), DataType::UInt8, x.bytes(), to, y.bytes(),
          static_cast<std::int64_t>(y.byte_size()));
}

class CastKernel final : public Kernel {
 public:
  explicit CastKernel(const Node& node) : rounding_(float8_rounding(node)) {}

  void run(const KernelContext& context) const override {
    const Threads& threads = context.threads();
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    if (x.dtype() == y.dtype())
      return x.dtype() == DataType::String ? copy_all(x, y, threads) : copy_bits(context);
    if (x.dtype() == DataType::String) return parse_numbers(threads, x, rounding_, y);
    if (y.dtype() == DataType::String) return print_numbers(threads, x, y);
    NumberCast(x.dtype(), y.dtype(), rounding_).run(threads, x.bytes(), y.bytes(), y.element_count());
  }

 private:
  Float8Rounding rounding_;
};

std::unique_ptr<Kernel> make_cast(KernelSetup& setup) { return std::make_unique<CastKernel>(setup.node()); }

std::optional<std::string> check_cast(const Node& node) {
  const DataType from = node.input(0)->type.dtype;
  const DataType to = node.output()->type.dtype;
  const auto is_castable = [](DataType type) { return is_real(type) || type == DataType::String; };
  if (from == to || (is_castable(from) && is_castable(to))) return std::nullopt;
  return fmt::format("{} is not implemented from {} to {}", node.op_type, from, to);
}

}  // namespace

bool is_convertible(DataType type) {
  static const std::vector<DataType> types = data_types(kConvertible);
  return std::ranges::find(types, type) != types.end();
}

Converter converter(DataType from, DataType to) {
  return dispatch(kConvertible, from, [&]<typename From>(From) {
    return dispatch(kConvertible, to, []<typename To>(To) { return typed_converter<From, To>(); });
  });
}

void convert(const Threads& threads, DataType from, const void* x, DataType to, void* y, std::int64_t count) {
  if (count == 0) return;
  const Converter function = converter(from, to);
  threads.for_ranges(count, 2, [&](std::int64_t begin, std::int64_t end) {
    function(static_cast<const std::byte*>(x) + begin * byte_width(from),
             static_cast<std::byte*>(y) + begin * byte_width(to), end - begin);
  });
}

void add_cast_kernels(KernelRegistry& registry) {
  registry.add("Cast", 1, make_cast, check_cast);
  registry.add("CastLike", 15, make_cast, check_cast);
  registry.add("BitCast", 26, plain_kernel(copy_bits));
}

}  // namespace ferrule::detail::cpu
