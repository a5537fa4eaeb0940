// Tiles 0 to 3 hold a square of sums, 4 and 5 its rows of the left operand, and 6 and 7 its columns of the
// right one. The instructions are in assembly so that the code around them needs no target of its own.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/bfloat16-inl.hpp"
#include "providers/cpu/simd/byte_products-inl.hpp"
#include "providers/cpu/simd/gemm-inl.hpp"
#include "providers/cpu/simd/tiles.hpp"

#if HWY_TARGET == HWY_AVX3
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordBytes = sizeof(float);
constexpr int64_t kLineBytes = kLineFloats * kWordBytes;
constexpr int64_t kSquareSide = 2 * kTileSide;

/// Other libraries on this thread set up the tiles in their own way, so no setting outlasts a product.
class TileScope {
 public:
  TileScope() {
    constexpr std::uint16_t kBytes = kTileSide * kWordBytes;
    constexpr std::uint8_t kRows = kTileSide;
    static constexpr struct alignas(64) {
      std::array<std::uint8_t, 16> palette{1};
      std::array<std::uint16_t, 16> bytes{kBytes, kBytes, kBytes, kBytes, kBytes, kBytes, kBytes, kBytes};
      std::array<std::uint8_t, 16> rows{kRows, kRows, kRows, kRows, kRows, kRows, kRows, kRows};
    } kSetting;
    asm volatile("ldtilecfg %0" : : "m"(kSetting) : "memory");
  }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
  ~TileScope() { asm volatile("tilerelease"); }
};

template <int kTile>
HWY_INLINE void clear_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <int kTile>
HWY_INLINE void load_left(const float* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride * kWordBytes), "i"(kTile));
}

/// With the hint that keeps a panel from pushing the left operand out of the first-level cache.
template <int kTile>
HWY_INLINE void load_right(const float* from) {
  asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(from), "r"(kPanelWidth * kWordBytes), "i"(kTile));
}

template <int kTile>
HWY_INLINE void store_tile(float* to) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1)"
               :
               : "r"(to), "r"(kPanelWidth * kWordBytes), "i"(kTile)
               : "memory");
}

template <bool kPairs, int kSums, int kLeft, int kRight>
HWY_INLINE void add_tile_products() {
  if constexpr (kPairs) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
}

/// Fetches the next panel in equal shares, one for each step over this one.
struct PanelPrefetcher {
  std::uintptr_t address;
  int64_t lines;

  HWY_INLINE void advance() {
    for (int64_t i = 0; i < lines; ++i, address += kLineBytes)
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
};

template <bool kPairs, bool kTall, bool kWide>
void multiply_square(const float* a, int64_t a_stride, const float* b, int64_t depth, float* sums,
                     PanelPrefetcher& shared_prefetcher) {
  PanelPrefetcher prefetcher = shared_prefetcher;
  clear_tile<0>();
  if constexpr (kWide) clear_tile<1>();
  if constexpr (kTall) clear_tile<2>();
  if constexpr (kTall && kWide) clear_tile<3>();
  for (int64_t k = 0; k < depth; k += kTileSide) {
    load_left<4>(a + k, a_stride);
    load_right<6>(b + k * kPanelWidth);
    add_tile_products<kPairs, 0, 4, 6>();
    if constexpr (kWide) {
      load_right<7>(b + k * kPanelWidth + kTileSide);
      add_tile_products<kPairs, 1, 4, 7>();
    }
    if constexpr (kTall) {
      load_left<5>(a + kTileSide * a_stride + k, a_stride);
      add_tile_products<kPairs, 2, 5, 6>();
    }
    if constexpr (kTall && kWide) add_tile_products<kPairs, 3, 5, 7>();
    prefetcher.advance();
  }
  store_tile<0>(sums);
  if constexpr (kWide) store_tile<1>(sums + kTileSide);
  if constexpr (kTall) store_tile<2>(sums + kTileSide * kPanelWidth);
  if constexpr (kTall && kWide) store_tile<3>(sums + kTileSide * kPanelWidth + kTileSide);
  shared_prefetcher = prefetcher;
}

template <bool kPairs>
void multiply(const TileProduct& product) {
  static constexpr std::array kSquares = {
      multiply_square<kPairs, false, false>, multiply_square<kPairs, false, true>,
      multiply_square<kPairs, true, false>, multiply_square<kPairs, true, true>};
  const TileScope scope;
  HWY_ALIGN std::array<float, kSquareSide * kPanelWidth> sums;
  const int64_t panel_size = product.depth * kPanelWidth;
  const int64_t squares = ceil_div(product.rows, kSquareSide) * (kPanelWidth / kSquareSide);
  for (int64_t index = product.first_panel; index < product.last_panel; ++index) {
    const float* panel = product.b + index * panel_size;
    const int64_t columns = std::min(kPanelWidth, product.columns - index * kPanelWidth);
    PanelPrefetcher prefetcher{reinterpret_cast<std::uintptr_t>(panel + panel_size),
                               ceil_div(kTileSide * kPanelWidth / kLineFloats, squares)};
    for (int64_t row = 0; row < product.rows; row += kSquareSide) {
      const int64_t rows = std::min(kSquareSide, product.rows - row);
      for (int64_t column = 0; column < columns; column += kSquareSide) {
        kSquares[(rows > kTileSide ? 2 : 0) + (columns - column > kTileSide ? 1 : 0)](
            product.a + row * product.a_stride, product.a_stride, panel + column, product.depth,
            sums.data() + column, prefetcher);
      }
      product.finish({sums.data(), row, rows, index * kPanelWidth, columns});
    }
  }
}

void store_sums(const TileSums& sums, const Epilogue& whole, float* c, int64_t c_stride) {
  const SplitEpilogue epilogue(whole);
  const int64_t first = sums.first_row * c_stride + sums.first_column;
  const float* bias = whole.bias != nullptr ? whole.bias + sums.first_column : nullptr;
  for (int64_t row = 0, place = first; row < sums.rows; ++row, place += c_stride) {
    const float* from = sums.data + row * kPanelWidth;
    for_each_vector(sums.columns, [&](int64_t i, auto access) HWY_ATTR {
      const Vector sum = hn::Add(load(from + i), bias != nullptr ? access.load(bias + i) : zero());
      access.store(epilogue.in_registers(sum, place + i, access), c + place + i);
    });
  }
  epilogue.after_store(c, first, c_stride, sums.rows, sums.columns);
}

bool request_unit() {
  // ARCH_REQ_XCOMP_PERM, for XFEATURE_XTILEDATA.
  constexpr int kRequest = 0x1023;
  constexpr int kTileData = 18;
  static const bool kIsGranted = syscall(SYS_arch_prctl, kRequest, kTileData) == 0;
  return kIsGranted;
}

}  // namespace

const TileKernels* tile_kernels() {
  static constexpr TileKernels kKernels{request_unit, multiply<false>, multiply<true>, store_sums};
  // AMX-BF16, AMX-TILE and AMX-INT8, in EDX of leaf 7.
  constexpr unsigned kFeatures = 1U << 22U | 1U << 24U | 1U << 25U;
  std::array<unsigned, 4> leaf{};
  __get_cpuid_count(7, 0, leaf.data(), &leaf[1], &leaf[2], &leaf[3]);
  // The vector code around the tiles counts on the last two, which only a virtual machine would hide.
  const bool is_there = (leaf[3] & kFeatures) == kFeatures && has_quad_products() && has_pair_products();
  return is_there ? &kKernels : nullptr;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
