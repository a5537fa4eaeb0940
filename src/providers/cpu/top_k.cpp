// TopK. An element becomes one integer, its sort key above its index, of which the smallest is the best. No
// two are equal, so the result depends neither on the method nor on how threads share a line. It is always
// sorted, which the standard allows.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "ops/ordering.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/ordering.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kOrdered = kNumbers + kHalfFloats;

/// Keys are made this many at a time, and stay in the L1 cache.
constexpr std::int64_t kKeysPerBlock = 512;

/// Keys are compared with the bound this many at a time. Soon, hardly any group has one that is better.
constexpr std::int64_t kKeysPerGroup = 16;

/// Up to this k, keeping the best in order costs less than selecting among them now and then.
constexpr std::int64_t kMaxInsertionK = 32;

/// Less than this many elements do not repay handing them to a thread.
constexpr std::int64_t kMinTaskElements = 1 << 14;

/// A line is shared among threads only if each piece has this many times k elements, or merging would
/// dominate.
constexpr std::int64_t kMinPieceRatio = 16;

template <typename Key>
using Entry = std::conditional_t<sizeof(Key) == sizeof(std::int32_t), std::int64_t, __int128>;

template <typename Key>
Entry<Key> entry_of(Key key, std::int64_t index) {
  return Entry<Key>{key} << 8 * sizeof(Key) | index;
}
template <typename Key>
Key key_of(Entry<Key> entry) {
  return static_cast<Key>(entry >> 8 * sizeof(Key));
}
template <typename Key>
std::int64_t index_of(Entry<Key> entry) {
  return static_cast<Key>(entry);
}

/// The best k of the entries that it is offered, in memory for 2k.
template <typename Key>
class Selection {
 public:
  Selection(Entry<Key>* entries, std::int64_t k) : entries_(entries), k_(k) {}

  /// Keys must come in the order of their indices, since an equal one that comes later loses.
  void offer(const Key* keys, std::int64_t count, std::int64_t first_index) {
    std::int64_t done = 0;
    for (; size_ < k_ && done < count; ++done) {
      entries_[size_++] = entry_of(keys[done], first_index + done);
      if (size_ == k_) settle();
    }
    for (; done < count; done += kKeysPerGroup) {
      const std::int64_t end = std::min(done + kKeysPerGroup, count);
      if (end - done == kKeysPerGroup && !any_is_better(keys + done)) continue;
      for (std::int64_t i = done; i < end; ++i) {
        if (keys[i] < bound_) admit(entry_of(keys[i], first_index + i));
      }
    }
  }

  /// Leaves the best k at the front, in order. At least k must have been offered.
  void finish() {
    if (k_ <= kMaxInsertionK) return;
    if (size_ > k_) settle();
    std::sort(entries_, entries_ + k_);
  }

 private:
  bool any_is_better(const Key* keys) const {
    Key found = 0;
    // Unrolled first, the loop would no longer be recognized as one to vectorize.
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < kKeysPerGroup; ++i) found |= keys[i] < bound_ ? -1 : 0;
    return found != 0;
  }

  void admit(Entry<Key> entry) {
    if (k_ > kMaxInsertionK) {
      entries_[size_++] = entry;
      if (size_ == 2 * k_) settle();
      return;
    }
    // Each place takes the median of its neighbour, itself and the newcomer, with no branch to mispredict.
    for (std::int64_t i = k_ - 1; i > 0; --i)
      entries_[i] = std::max(entries_[i - 1], std::min(entries_[i], entry));
    entries_[0] = std::min(entries_[0], entry);
    bound_ = key_of<Key>(entries_[k_ - 1]);
  }

  /// Keeps the best k, with the worst of them last.
  void settle() {
    if (k_ <= kMaxInsertionK) {
      std::sort(entries_, entries_ + size_);
    } else if (size_ == k_) {
      std::iter_swap(std::max_element(entries_, entries_ + k_), entries_ + k_ - 1);
    } else {
      std::nth_element(entries_, entries_ + k_ - 1, entries_ + size_);
    }
    size_ = k_;
    bound_ = key_of<Key>(entries_[k_ - 1]);
  }

  Entry<Key>* entries_;
  std::int64_t k_;
  std::int64_t size_ = 0;
  /// Once there are k entries, only a key below this can be among the best.
  Key bound_ = 0;
};

/// The input is seen as `lines` lines of `length` elements, which lie `stride` apart.
struct Plan {
  std::int64_t lines;
  std::int64_t length;
  std::int64_t stride;
  std::int64_t k;
  bool largest;
  /// Whether an element's key or its index needs more than 32 bits.
  bool is_wide;
  /// Each task takes whole lines, or else one of the `pieces` of a line.
  std::int64_t tasks = 1;
  std::int64_t pieces = 1;
  /// In the scratch, `entries_per_task` for each task.
  std::int64_t entries_per_task = 0;
  std::size_t entries = 0;

  /// Where a line begins in a tensor whose axis has `size` elements.
  std::int64_t start(std::int64_t line, std::int64_t size) const {
    // For short lines, the division is a good part of the work.
    return stride == 1 ? line * size : line / stride * size * stride + line % stride;
  }
};

void prepare_top_k(KernelContext& context) {
  const Tensor& x = context.input(0);
  const Shape& shape = x.shape();
  const std::size_t axis = top_k_axis(context.node(), shape.rank());
  Plan plan{.lines = x.element_count() / shape[axis],
            .length = shape[axis],
            .stride = shape.element_count(axis + 1, shape.rank()),
            .k = context.output().shape()[axis],
            .largest = context.attributes().get_flag("largest", true),
            .is_wide = byte_width(x.dtype()) > 4 || shape[axis] > INT32_MAX};
  const auto threads = static_cast<std::int64_t>(context.threads().count());
  const std::int64_t shares = std::clamp<std::int64_t>(x.element_count() / kMinTaskElements, 1, threads);
  plan.pieces =
      std::max<std::int64_t>(std::min(shares / plan.lines, plan.length / plan.k / kMinPieceRatio), 1);
  plan.tasks = std::min(shares, plan.lines * plan.pieces);
  // In whole cache lines, so that no two threads write to one.
  plan.entries_per_task = round_up(std::min(plan.length, 2 * plan.k), 16);
  const std::int64_t count = checked_mul(plan.tasks, plan.entries_per_task);
  plan.entries = plan.is_wide ? context.reserve_scratch<Entry<std::int64_t>>(count)
                              : context.reserve_scratch<Entry<std::int32_t>>(count);
  context.set_plan(plan);
}

template <typename Key>
void make_keys(const Plan& plan, const Tensor& input, std::int64_t first, std::int64_t count, Key* keys) {
  const Key flip = plan.largest ? -1 : 0;
  const std::int64_t stride = plan.stride;
  dispatch(kOrdered, input.dtype(), [&]<typename T>(T) {
    if constexpr (sizeof(T) <= sizeof(Key)) {
      const T* x = elements_as<T>(input) + first;
      if (stride == 1) {
        std::transform(x, x + count, keys, [flip](T element) { return sort_key(element) ^ flip; });
      } else {
        for (std::int64_t i = 0; i < count; ++i) keys[i] = sort_key(x[i * stride]) ^ flip;
      }
    }
  });
}

/// Leaves in `entries` the best k of a line's elements from `begin` to before `end`, in order.
template <typename Key>
void select(const Plan& plan, const Tensor& x, std::int64_t line, std::int64_t begin, std::int64_t end,
            Entry<Key>* entries) {
  const std::int64_t start = plan.start(line, plan.length);
  Selection<Key> selection(entries, plan.k);
  std::array<Key, kKeysPerBlock> keys;
  for (std::int64_t index = begin; index < end; index += kKeysPerBlock) {
    const std::int64_t count = std::min(kKeysPerBlock, end - index);
    make_keys(plan, x, start + index * plan.stride, count, keys.data());
    selection.offer(keys.data(), count, index);
  }
  selection.finish();
}

template <typename Key>
void write_line(const KernelContext& context, const Plan& plan, std::int64_t line,
                const Entry<Key>* entries) {
  const std::int64_t start = plan.start(line, plan.k);
  std::int64_t* indices = context.output(1).data<std::int64_t>() + start;
  dispatch_width(byte_width(context.input(0).dtype()), [&]<typename T>(T) {
    const T* x = elements_as<T>(context.input(0)) + plan.start(line, plan.length);
    T* values = elements_as<T>(context.output(0)) + start;
    for (std::int64_t i = 0; i < plan.k; ++i) {
      const std::int64_t index = index_of<Key>(entries[i]);
      indices[i * plan.stride] = index;
      values[i * plan.stride] = x[index * plan.stride];
    }
  });
}

template <typename Key>
void run_by_lines(const KernelContext& context, const Plan& plan) {
  context.threads().for_each(plan.tasks, [&](std::int64_t task, std::size_t /*thread*/) {
    Entry<Key>* entries = context.scratch<Entry<Key>>(plan.entries) + task * plan.entries_per_task;
    for (std::int64_t line = plan.lines * task / plan.tasks; line < plan.lines * (task + 1) / plan.tasks;
         ++line) {
      select<Key>(plan, context.input(0), line, 0, plan.length, entries);
      write_line<Key>(context, plan, line, entries);
    }
  });
}

template <typename Key>
void run_by_pieces(const KernelContext& context, const Plan& plan) {
  const auto entries_of = [&](std::int64_t task) {
    return context.scratch<Entry<Key>>(plan.entries) + task * plan.entries_per_task;
  };
  context.threads().for_each(plan.tasks, [&](std::int64_t task, std::size_t /*thread*/) {
    const std::int64_t piece = task % plan.pieces;
    select<Key>(plan, context.input(0), task / plan.pieces, plan.length * piece / plan.pieces,
                plan.length * (piece + 1) / plan.pieces, entries_of(task));
  });
  for (std::int64_t line = 0; line < plan.lines; ++line) {
    Entry<Key>* best = entries_of(line * plan.pieces);
    for (std::int64_t piece = 1; piece < plan.pieces; ++piece) {
      // The best so far move to the back, and the merge stops before it reaches them.
      const Entry<Key>* a = best + plan.k;
      const Entry<Key>* b = entries_of(line * plan.pieces + piece);
      std::copy_n(best, plan.k, best + plan.k);
      for (std::int64_t i = 0; i < plan.k; ++i) best[i] = *a < *b ? *a++ : *b++;
    }
    write_line<Key>(context, plan, line, best);
  }
}

void run_top_k(const KernelContext& context) {
  const Plan& plan = context.plan<Plan>();
  const auto run = [&]<typename Key>(Key) {
    return plan.pieces > 1 ? run_by_pieces<Key>(context, plan) : run_by_lines<Key>(context, plan);
  };
  return plan.is_wide ? run(std::int64_t{}) : run(std::int32_t{});
}

}  // namespace

void add_top_k_kernel(KernelRegistry& registry) {
  registry.add("TopK", 1, plain_kernel(run_top_k, prepare_top_k), input_types(data_types(kOrdered)));
}

}  // namespace ferrule::detail::cpu
