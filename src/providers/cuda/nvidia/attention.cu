// Attention with a running softmax on the tensor cores.
//
// A block takes 16 queries, and its warps share the keys: one sentence has too few queries to fill a GPU.
// Keys and values go from global memory straight into the operands of `mma`. That works because a product
// does not care in which order its inner axis comes, nor its columns: each thread takes contiguous elements,
// wherever the instruction thinks they lie.
//
// A thread is (group, member) = (lane / 4, lane % 4). Of a 16x8 result, it holds rows `group` and `group + 8`
// in columns `2 * member` and the next.
#include <algorithm>

#include "providers/cuda/nvidia/launching.cuh"

namespace ferrule::detail::cuda {
namespace {

constexpr int kQueries = 16;
constexpr int kColumns = 8;
using Words = Pack<std::uint32_t, 4>;
using Sums = float[4];

template <typename T>
struct TensorCore;

template <>
struct TensorCore<Float16> {
  static __device__ Words operand(const Words& words) { return words; }

  static __device__ void multiply(Sums& c, const Words& a, std::uint32_t b0, std::uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1));
  }

  static __device__ std::uint32_t pair(Float16 low, Float16 high) {
    return low.bits | std::uint32_t{high.bits} << 16U;
  }
  static __device__ std::uint32_t pair(float low, float high) {
    std::uint32_t both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
  }

  /// Adds the weights of 16 keys times their values.
  template <int kWidth>
  static __device__ void accumulate(Sums (&result)[kWidth], const Sums* p,
                                    const Pack<Float16, kWidth> (*v)[2]) {
    const Words a{
        {pair(p[0][0], p[0][1]), pair(p[0][2], p[0][3]), pair(p[1][0], p[1][1]), pair(p[1][2], p[1][3])}};
#pragma unroll
    for (int j = 0; j < kWidth; ++j)
      multiply(result[j], a, pair(v[0][0].at[j], v[0][1].at[j]), pair(v[1][0].at[j], v[1][1].at[j]));
  }
};

template <>
struct TensorCore<float> {
  static __device__ std::uint32_t rounded(float value) {
    std::uint32_t bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
  }

  static __device__ Words operand(Words words) {
#pragma unroll
    for (std::uint32_t& word : words.at) word = rounded(__uint_as_float(word));
    return words;
  }

  static __device__ void multiply(Sums& c, const Words& a, std::uint32_t b0, std::uint32_t b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1));
  }

  template <int kWidth>
  static __device__ void accumulate(Sums (&result)[kWidth], const Sums* p,
                                    const Pack<float, kWidth> (*v)[2]) {
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const Words a{{rounded(p[n][0]), rounded(p[n][2]), rounded(p[n][1]), rounded(p[n][3])}};
#pragma unroll
      for (int j = 0; j < kWidth; ++j) multiply(result[j], a, rounded(v[n][0].at[j]), rounded(v[n][1].at[j]));
    }
  }
};

template <typename T, int kDepth>
struct Sizes {
  /// The 16-byte parts of a row of Q or K that one thread holds.
  static constexpr int kParts = kDepth * sizeof(T) / (4 * sizeof(Words));
  /// The columns of a row of V that one thread holds.
  static constexpr int kWidth = kDepth / kColumns;
  /// Keys in a step, in eights: as many as the registers allow.
  static constexpr int kEights = kParts > 4 ? 2 : 4;
  /// As many as static shared memory allows.
  static constexpr int kMaxWarps = kDepth > 64 ? 4 : 8;
};

/// Stands for a maximum that no key has raised yet, so that subtracting it gives no NaN.
__device__ float finite_top(float top) { return top == -INFINITY ? 0 : top; }

template <typename Combine>
__device__ float across_members(float value, const Combine& combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

/// One warp's running softmax over its share of the keys.
template <typename T, int kDepth>
struct Partial {
  using S = Sizes<T, kDepth>;
  using Core = TensorCore<T>;

  const Attention& args;
  const Index (&offsets)[Attention::Count];
  int group = threadIdx.x % kWarp / 4;
  int member = threadIdx.x % 4;
  Index rows[2]{};
  Words q[2][S::kParts]{};
  Sums result[S::kWidth]{};
  float top[2] = {-INFINITY, -INFINITY};
  float sum[2]{};

  __device__ const T* row(Attention::Operand operand, Index index) const {
    return static_cast<const T*>(args.operands[operand]) + offsets[operand] +
           index * args.row_strides[operand];
  }

  __device__ void load_row(Attention::Operand operand, Index index, Words (&parts)[S::kParts]) const {
#pragma unroll
    for (int part = 0; part < S::kParts; ++part)
      parts[part] = reinterpret_cast<const Words*>(row(operand, index))[4 * part + member];
  }

  __device__ void load_queries(Index first) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      rows[r] = min(first + group + 8 * r, args.queries - 1);
      load_row(Attention::Q, rows[r], q[r]);
    }
  }

  __device__ void step(Index first) {
    Words k[S::kEights][S::kParts];
    Pack<T, S::kWidth> v[S::kEights][2];
    Pack<T, 4> mask[S::kEights]{};
#pragma unroll
    for (int n = 0; n < S::kEights; ++n) {
      load_row(Attention::K, min(first + 8 * n + group, args.keys - 1), k[n]);
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const Index key = first + 8 * n + 2 * member + c;
        v[n][c] = {};
        if (key >= args.keys) continue;
        v[n][c] = fetch<T, S::kWidth>(row(Attention::V, key), group * S::kWidth);
        if (args.operands[Attention::Mask] == nullptr) continue;
        mask[n].at[c] = row(Attention::Mask, rows[0])[key * args.mask_key_stride];
        mask[n].at[2 + c] = row(Attention::Mask, rows[1])[key * args.mask_key_stride];
      }
    }
    Sums scores[S::kEights]{};
    score(k, scores);
#pragma unroll
    for (int n = 0; n < S::kEights; ++n) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const bool is_key = first + 8 * n + 2 * member + i % 2 < args.keys;
        scores[n][i] = is_key ? scores[n][i] * args.scale + widened(mask[n].at[i]) : -INFINITY;
      }
    }
    exponentiate(scores);
#pragma unroll
    for (int n = 0; n < S::kEights; n += 2) Core::accumulate(result, scores + n, v + n);
  }

  __device__ void score(const Words (&k)[S::kEights][S::kParts], Sums (&scores)[S::kEights]) const {
#pragma unroll
    for (int part = 0; part < S::kParts; ++part) {
      const Words upper = Core::operand(q[0][part]);
      const Words lower = Core::operand(q[1][part]);
#pragma unroll
      for (int n = 0; n < S::kEights; ++n) {
        const Words b = Core::operand(k[n][part]);
#pragma unroll
        for (int w = 0; w < 4; w += 2)
          Core::multiply(scores[n], {{upper.at[w], lower.at[w], upper.at[w + 1], lower.at[w + 1]}}, b.at[w],
                         b.at[w + 1]);
      }
    }
  }

  /// Turns scores into weights against the new maximum, and scales what was summed against the old one.
  __device__ void exponentiate(Sums (&scores)[S::kEights]) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float raised = top[r];
#pragma unroll
      for (const Sums& s : scores) raised = fmaxf(raised, fmaxf(s[2 * r], s[2 * r + 1]));
      raised = across_members(raised, [](float a, float b) { return fmaxf(a, b); });
      const float decay = __expf(top[r] - finite_top(raised));
      top[r] = raised;
      sum[r] *= decay;
#pragma unroll
      for (int i = 2 * r; i < 2 * r + 2; ++i) {
#pragma unroll
        for (Sums& s : scores) sum[r] += s[i] = __expf(s[i] - finite_top(raised));
#pragma unroll
        for (Sums& column : result) column[i] *= decay;
      }
    }
  }
};

/// What the warps hand over, to be merged.
template <typename T, int kDepth>
struct Handover {
  using S = Sizes<T, kDepth>;

  /// The padding spreads a column over the banks.
  Pack<float, 4> results[S::kMaxWarps][kQueries][kDepth / 4 + 1];
  float tops[S::kMaxWarps][kQueries];
  float sums[S::kMaxWarps][kQueries];

  __device__ void put(const Partial<T, kDepth>& partial, int warp) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int query = partial.group + 8 * (i / 2);
      const float sum = across_members(partial.sum[i / 2], Plus{});
      if (partial.member == 0 && i % 2 == 0) {
        tops[warp][query] = partial.top[i / 2];
        sums[warp][query] = sum;
      }
      const auto& r = partial.result;
#pragma unroll
      for (int j = 0; j < S::kWidth; j += 4) {
        const int column = (2 * partial.member + i % 2) * S::kWidth + j;
        results[warp][query][column / 4] = {{r[j][i], r[j + 1][i], r[j + 2][i], r[j + 3][i]}};
      }
    }
  }

  __device__ Pack<float, 4> merged(int query, int vector, int warps, bool zeroes_nan_rows) const {
    float top = -INFINITY;
    for (int warp = 0; warp < warps; ++warp) top = fmaxf(top, tops[warp][query]);
    float sum = 0;
    Pack<float, 4> total{};
    for (int warp = 0; warp < warps; ++warp) {
      const float weight = __expf(tops[warp][query] - finite_top(top));
      sum += weight * sums[warp][query];
      const Pack<float, 4> part = results[warp][query][vector];
      update(total, part, [=](float a, float b) { return a + weight * b; });
    }
    const float factor = 1 / sum;
    update(total, [=](float x) { return zeroes_nan_rows && !(sum > 0) ? 0 : x * factor; });
    return total;
  }
};

template <typename T, int kDepth>
__global__ void __launch_bounds__(Sizes<T, kDepth>::kMaxWarps* kWarp)
    attend(const __grid_constant__ Attention args) {
  constexpr int kKeys = 8 * Sizes<T, kDepth>::kEights;
  __shared__ Handover<T, kDepth> handover;
  const Index tiles = (args.queries + kQueries - 1) / kQueries;
  const Index first = blockIdx.x % tiles * kQueries;
  const int warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  Index offsets[Attention::Count];
  args.batch.find(blockIdx.x / tiles, offsets);
  await_previous_kernel();

  Partial<T, kDepth> partial{args, offsets};
  partial.load_queries(first);
  for (Index key = warp * kKeys; key < args.keys; key += warps * kKeys) partial.step(key);
  handover.put(partial, warp);
  __syncthreads();

  constexpr int kVectors = kDepth / 4;
  for (int i = threadIdx.x; i < min(kQueries, args.queries - first) * kVectors; i += blockDim.x) {
    const Index offset =
        offsets[Attention::Result] + (first + i / kVectors) * args.row_strides[Attention::Result];
    store<T, 4>(handover.merged(i / kVectors, i % kVectors, warps, args.zeroes_nan_rows), args.result,
                offset + i % kVectors * 4);
  }
}

template <typename T, int kDepth>
cudaError_t launch_sized(const Attention& args, const LaunchTarget& target) {
  // About what a large GPU holds at once. Past it, more warps for each block only add to the merging.
  constexpr std::int64_t kResidentWarps = 1200;
  using S = Sizes<T, kDepth>;
  const std::int64_t blocks = std::int64_t{args.batches} * ((args.queries + kQueries - 1) / kQueries);
  const std::int64_t steps = (args.keys + 8 * S::kEights - 1) / (8 * S::kEights);
  const std::int64_t warps =
      std::min(steps, std::clamp<std::int64_t>(kResidentWarps / blocks, 2, S::kMaxWarps));
  return enqueue(attend<T, kDepth>, args, blocks, static_cast<int>(warps) * kWarp, target);
}

template <typename T>
cudaError_t launch_typed(const Attention& args, const LaunchTarget& target) {
  if (args.depth == 32) return launch_sized<T, 32>(args, target);
  return args.depth == 64 ? launch_sized<T, 64>(args, target) : launch_sized<T, 128>(args, target);
}

}  // namespace

cudaError_t launch_attention(const Attention& kernel, const LaunchTarget& target) {
  return kernel.type == Element::Float32 ? launch_typed<float>(kernel, target)
                                         : launch_typed<Float16>(kernel, target);
}

}  // namespace ferrule::detail::cuda
