#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "providers/cpu/detection.hpp"

namespace ferrule::detail::cpu {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  static Box from_corners(const float* c) {
    return {std::min(c[0], c[2]), std::min(c[1], c[3]), std::max(c[0], c[2]), std::max(c[1], c[3])};
  }
  static Box from_centre(const float* c) {
    return {c[1] - c[3] / 2, c[0] - c[2] / 2, c[1] + c[3] / 2, c[0] + c[2] / 2};
  }

  float area() const { return (bottom - top) * (right - left); }
};

/// Boxes with no area overlap nothing.
bool overlaps(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = height * width;
  // Without a branch, since which boxes touch cannot be predicted.
  return (height > 0) & (width > 0) & (shared / (a.area() + b.area() - shared) > threshold);
}

bool overlaps_any(const Box& box, std::span<const Box> others, float threshold) {
  // A loop that can end early does not vectorize, so it ends only between blocks.
  constexpr std::size_t kBlock = 32;
  for (std::size_t first = 0; first < others.size(); first += kBlock) {
    int found = 0;
    for (const Box& other : others.subspan(first, std::min(kBlock, others.size() - first)))
      found |= static_cast<int>(overlaps(box, other, threshold));
    if (found != 0) return true;
  }
  return false;
}

template <typename T>
std::optional<T> optional_scalar(const KernelContext& context, std::size_t index) {
  if (!context.has_input(index) || context.input(index).element_count() == 0) return std::nullopt;
  return *context.input(index).data<T>();
}

struct Suppression {
  bool boxes_are_centred;
  std::int64_t limit;
  float iou_threshold;
  std::optional<float> score_threshold;

  /// The boxes that one class keeps, best first. Of equal scores the first wins, and a NaN is never kept.
  Ints select(const float* boxes, const float* scores, std::int64_t count) const {
    struct Candidate {
      float score;
      std::int64_t index;
    };
    std::vector<Candidate> heap;
    for (std::int64_t i = 0; i < count; ++i) {
      if (score_threshold ? scores[i] > *score_threshold : !std::isnan(scores[i]))
        heap.push_back({scores[i], i});
    }
    // The limit is often reached long before all candidates are in order.
    const auto is_worse = [](const Candidate& a, const Candidate& b) {
      return a.score != b.score ? a.score < b.score : a.index > b.index;
    };
    std::ranges::make_heap(heap, is_worse);

    Ints selected;
    std::vector<Box> kept;
    for (; !heap.empty() && std::ssize(selected) < limit; heap.pop_back()) {
      std::ranges::pop_heap(heap, is_worse);
      const float* given = boxes + 4 * heap.back().index;
      const Box box = boxes_are_centred ? Box::from_centre(given) : Box::from_corners(given);
      if (overlaps_any(box, kept, iou_threshold)) continue;
      kept.push_back(box);
      selected.push_back(heap.back().index);
    }
    return selected;
  }
};

void run_non_max_suppression(const KernelContext& context) {
  const Suppression suppression{.boxes_are_centred = context.attributes().get_flag("center_point_box"),
                                .limit = optional_scalar<std::int64_t>(context, 2).value_or(0),
                                .iou_threshold = optional_scalar<float>(context, 3).value_or(0),
                                .score_threshold = optional_scalar<float>(context, 4)};
  if (!(suppression.iou_threshold >= 0 && suppression.iou_threshold <= 1))
    fail(ErrorCode::InvalidArgument, "'iou_threshold' must be from 0 to 1, not {}",
         suppression.iou_threshold);
  const Tensor& scores = context.input(1);
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t boxes = scores.shape()[2];

  // One list for each class of each batch.
  std::vector<Ints> lists(boxes == 0 ? 0 : scores.element_count() / boxes);
  context.threads().for_each(std::ssize(lists), [&](std::int64_t list, std::size_t /*thread*/) {
    lists[list] = suppression.select(context.input(0).data<float>() + list / classes * boxes * 4,
                                     scores.data<float>() + list * boxes, boxes);
  });

  std::int64_t count = 0;
  for (const Ints& list : lists) count += std::ssize(list);
  auto* y = context.allocate_output(0, DataType::Int64, {count, 3}).data<std::int64_t>();
  for (std::int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const std::int64_t box : lists[list]) {
      *y++ = list / classes;
      *y++ = list % classes;
      *y++ = box;
    }
  }
}

}  // namespace

void add_non_max_suppression_kernel(KernelRegistry& registry) {
  registry.add("NonMaxSuppression", 10, dynamic_kernel(run_non_max_suppression));
}

}  // namespace ferrule::detail::cpu
