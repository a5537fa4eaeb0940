// TfIdfVectorizer. Each item is looked up once, and n-grams are then followed through a trie of numbers.
#include <algorithm>
#include <unordered_map>

#include "ops/text.hpp"
#include "providers/cpu/key_index.hpp"
#include "providers/cpu/text.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;

constexpr int64_t kAbsent = KeyIndex::kAbsent;

/// An item's number is its position in the pool, and also names the trie's node for that item alone.
class NgramKernel final : public Kernel {
 public:
  explicit NgramKernel(const Attributes& attributes)
      : params_(ngram_params(attributes)),
        items_(params_.pool),
        pool_size_(params_.pool.element_count()),
        columns_(static_cast<std::size_t>(pool_size_), kAbsent) {
    Ints pool(columns_.size());
    number_items(params_.pool, 0, pool);
    std::size_t ngram = 0;
    for (std::size_t length = 1; length < params_.bounds.size(); ++length) {
      const auto end = static_cast<std::size_t>(params_.bounds[length]);
      for (auto at = static_cast<std::size_t>(params_.bounds[length - 1]); at < end; at += length, ++ngram) {
        insert(std::span(pool).subspan(at, length), params_.columns[ngram]);
        if (params_.mode != NgramParams::Mode::Tf)
          weights_.emplace_back(params_.columns[ngram], params_.weights.empty() ? 1 : params_.weights[ngram]);
      }
    }
    // N-grams may share a column, which is weighted once.
    std::ranges::stable_sort(weights_, {}, &Weight::first);
    weights_.erase(std::ranges::unique(weights_, {}, &Weight::first).begin(), weights_.end());
  }

  void prepare(KernelContext& context) const override {
    context.set_plan(context.reserve_scratch<int64_t>(context.input(0).element_count()));
  }

  void run(const KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t length = x.shape().back();
    const int64_t width = params_.width;
    const int64_t rows = context.output().element_count() / width;
    context.threads().for_ranges(rows, length * KeyIndex::kCost + width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        int64_t* items = context.scratch<int64_t>(context.plan<std::size_t>()) + row * length;
        float* y = context.output().data<float>() + row * width;
        number_items(x, row * length, {items, items + length});
        std::fill_n(y, width, 0.0F);
        count_ngrams(items, length, y);
        for (const auto& [column, weight] : weights_)
          y[column] =
              weight * (params_.mode == NgramParams::Mode::Idf ? std::min(y[column], 1.0F) : y[column]);
      }
    });
  }

 private:
  using Weight = std::pair<int64_t, float>;

  void number_items(const Tensor& source, int64_t first, std::span<int64_t> numbers) const {
    dispatch(TypeList<std::string, int64_t, std::int32_t>{}, source.dtype(), [&]<typename T>(const T&) {
      const T* item = source.data<T>() + first;
      for (int64_t& number : numbers) number = items_.find(*item++);
    });
  }

  int64_t edge(int64_t node, int64_t item) const { return node * pool_size_ + item; }

  void insert(std::span<const int64_t> ngram, int64_t column) {
    if (std::ssize(ngram) < params_.min_length || std::ssize(ngram) > params_.max_length) return;
    int64_t node = ngram[0];
    for (const int64_t item : ngram.subspan(1)) {
      const auto [entry, is_new] = children_.try_emplace(edge(node, item), std::ssize(columns_));
      if (is_new) columns_.push_back(kAbsent);
      node = entry->second;
    }
    if (std::exchange(columns_.begin()[node], column) != kAbsent)
      fail(ErrorCode::InvalidModel, "the pool has a {}-gram twice", ngram.size());
  }

  void count_ngrams(const int64_t* items, int64_t length, float* y) const {
    const auto count = [&](int64_t node) {
      if (const int64_t column = columns_.begin()[node]; column != kAbsent) ++y[column];
    };
    for (int64_t start = 0; start < length; ++start) {
      if (items[start] == kAbsent) continue;
      count(items[start]);
      if (children_.empty()) continue;
      for (int64_t step = 1; step - 1 <= params_.max_skip && start + step < length; ++step) {
        int64_t node = items[start];
        for (int64_t at = start + step; at < length && items[at] != kAbsent; at += step) {
          const auto child = children_.find(edge(node, items[at]));
          if (child == children_.end()) break;
          count(node = child->second);
        }
      }
    }
  }

  NgramParams params_;
  KeyIndex items_;
  int64_t pool_size_;
  /// For each node, the column of the n-gram that ends there.
  Ints columns_;
  std::unordered_map<int64_t, int64_t> children_;
  std::vector<Weight> weights_;
};

}  // namespace

void add_ngram_kernels(KernelRegistry& registry) {
  registry.add("TfIdfVectorizer", 9,
               [](KernelSetup& setup) { return std::make_unique<NgramKernel>(setup.attributes()); });
}

}  // namespace ferrule::detail::cpu
