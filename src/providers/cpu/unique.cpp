// Unique. Each slice becomes a row of integer keys, so that one sort serves every type and axis.
#include <algorithm>
#include <numeric>
#include <span>
#include <string_view>
#include <unordered_map>

#include "ops/indexing.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/indexing.hpp"
#include "providers/cpu/ordering.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kReal = kNumbers + kHalfFloats + kBool;

template <typename T>
Ints number_keys(const Tensor& x) {
  Ints keys(x.byte_size() / sizeof(T));
  std::transform(elements_as<T>(x), elements_as<T>(x) + keys.size(), keys.begin(), sort_key<T>);
  return keys;
}

/// The rank of each among the distinct strings, which are ordered by their bytes.
Ints string_keys(std::span<const std::string> strings) {
  std::unordered_map<std::string_view, std::int64_t> ranks;
  std::vector<std::string_view> distinct;
  for (const std::string& text : strings) {
    if (ranks.try_emplace(text).second) distinct.push_back(text);
  }
  std::ranges::sort(distinct);
  for (std::int64_t rank = 0; rank < std::ssize(distinct); ++rank) ranks[distinct[rank]] = rank;
  Ints keys(strings.size());
  std::ranges::transform(strings, keys.begin(), [&](const std::string& text) { return ranks[text]; });
  return keys;
}

/// One key for each element, or two for a complex number.
Ints element_keys(const Tensor& x) {
  if (x.dtype() == DataType::String) return string_keys(x.values<std::string>());
  if (x.dtype() == DataType::Complex64) return number_keys<float>(x);
  if (x.dtype() == DataType::Complex128) return number_keys<double>(x);
  return dispatch(kReal, x.dtype(), [&]<typename T>(T) { return number_keys<T>(x); });
}

/// The keys of `count` slices, each in one piece.
class Rows {
 public:
  /// `keys` are laid out as [outer, count, inner].
  Rows(Ints keys, std::int64_t outer, std::int64_t count)
      : count_(count), width_(keys.empty() ? 0 : std::ssize(keys) / count), keys_(std::move(keys)) {
    if (outer == 1 || keys_.empty()) return;
    const std::int64_t inner = width_ / outer;
    Ints turned(keys_.size());
    for (std::int64_t block = 0; block < outer; ++block) {
      for (std::int64_t row = 0; row < count; ++row) {
        std::copy_n(&keys_[(block * count + row) * inner], inner, &turned[row * width_ + block * inner]);
      }
    }
    keys_ = std::move(turned);
  }

  std::span<const std::int64_t> operator[](std::int64_t row) const {
    return {keys_.data() + row * width_, static_cast<std::size_t>(width_)};
  }

  /// The rows' numbers, in ascending order of their keys. Equal rows keep their order.
  Ints sorted() const {
    Ints order(static_cast<std::size_t>(count_));
    std::iota(order.begin(), order.end(), 0);
    if (width_ != 1) {
      std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
        return std::ranges::lexicographical_compare((*this)[a], (*this)[b]);
      });
      return order;
    }
    return radix_sorted(std::move(order));
  }

 private:
  /// For rows of one key. It sorts by one byte after the other, as many as the range of the keys has.
  Ints radix_sorted(Ints order) const {
    const auto lowest = static_cast<std::uint64_t>(std::ranges::min(keys_));
    const std::uint64_t range = static_cast<std::uint64_t>(std::ranges::max(keys_)) - lowest;
    Ints next(order.size());
    for (int shift = 0; shift < 64 && range >> shift != 0; shift += 8) {
      const auto digit = [&](std::int64_t key) {
        return (static_cast<std::uint64_t>(key) - lowest) >> shift & 0xFF;
      };
      std::array<std::int64_t, 256> places{};
      for (const std::int64_t key : keys_) ++places[digit(key)];
      std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
      for (const std::int64_t row : order) next[places[digit(keys_[row])]++] = row;
      order.swap(next);
    }
    return order;
  }

  std::int64_t count_;
  std::int64_t width_;
  Ints keys_;
};

/// The sets of equal rows: the first row of each, the set of each row, and the size of each.
struct Groups {
  Ints firsts;
  Ints of_row;
  Ints sizes;
};

Groups ascending_groups(const Rows& rows) {
  const Ints order = rows.sorted();
  Groups groups;
  groups.of_row.resize(order.size());
  for (const std::int64_t row : order) {
    if (groups.firsts.empty() || !std::ranges::equal(rows[row], rows[groups.firsts.back()])) {
      groups.firsts.push_back(row);
      groups.sizes.push_back(0);
    }
    groups.of_row[row] = std::ssize(groups.firsts) - 1;
    ++groups.sizes.back();
  }
  return groups;
}

Groups by_first_occurrence(const Groups& ascending) {
  Groups groups;
  groups.of_row.resize(ascending.of_row.size());
  for (std::int64_t row = 0; row < std::ssize(groups.of_row); ++row) {
    const std::int64_t group = ascending.of_row[row];
    const std::int64_t first = ascending.firsts[group];
    groups.of_row[row] = first == row ? std::ssize(groups.firsts) : groups.of_row[first];
    if (first != row) continue;
    groups.firsts.push_back(row);
    groups.sizes.push_back(ascending.sizes[group]);
  }
  return groups;
}

Tensor vector_of(const Ints& values) { return Tensor::from(values, {std::ssize(values)}); }

void run_unique(const KernelContext& context) {
  const Tensor& x = context.input(0);
  const Shape shape = context.attributes().has("axis") ? x.shape() : Shape{x.element_count()};
  const std::size_t axis = gather_axis(context.node(), shape.rank());
  Groups groups = ascending_groups(Rows(element_keys(x), shape.element_count(0, axis), shape[axis]));
  if (!context.attributes().get_flag("sorted", true)) groups = by_first_occurrence(groups);

  const Tensor firsts = vector_of(groups.firsts);
  Shape distinct = shape;
  distinct[axis] = firsts.element_count();
  gather_slices(x, shape, axis, firsts, context.allocate_output(0, x.dtype(), distinct), context.threads());
  if (context.has_output(1)) *context.output_values()[1] = firsts;
  if (context.has_output(2)) *context.output_values()[2] = vector_of(groups.of_row);
  if (context.has_output(3)) *context.output_values()[3] = vector_of(groups.sizes);
}

}  // namespace

void add_unique_kernel(KernelRegistry& registry) {
  std::vector<DataType> types = data_types(kReal);
  types.insert(types.end(), {DataType::String, DataType::Complex64, DataType::Complex128});
  registry.add("Unique", 11, dynamic_kernel(run_unique), input_types(std::move(types)));
}

}  // namespace ferrule::detail::cpu
