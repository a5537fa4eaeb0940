#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/microkernels.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/nbits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

Microkernels make_table() {
  Microkernels table;
  table.isa = HWY_TARGET == HWY_AVX3   ? "avx512"
              : HWY_TARGET == HWY_AVX2 ? "avx2"
              : HWY_ARCH_ARM_A64       ? "neon"
                                       : "portable";
  table.lanes = kLanes;
  add_attention(table);
  add_depthwise(table);
  add_elementwise(table);
  add_gemm(table);
  add_nbits(table);
  add_normalization(table);
  add_quantized(table);
  add_transpose(table);
  add_winograd(table);
  return table;
}

}  // namespace
}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <hwy/targets.h>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "providers/cpu/simd/tiles.hpp"

namespace ferrule::detail::cpu {

const std::vector<Microkernels>& supported_microkernels() {
  static const std::vector<Microkernels> kTables = [] {
    std::vector<Microkernels> tables;
#if HWY_TARGETS & ~HWY_STATIC_TARGET & HWY_AVX3
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) {
      if (const TileKernels* tiles = N_AVX3::tile_kernels()) {
        Microkernels& table = tables.emplace_back(N_AVX3::make_table());
        table.isa = "amx";
        table.tiles = tiles;
      }
      tables.push_back(N_AVX3::make_table());
    }
#endif
#if HWY_TARGETS & ~HWY_STATIC_TARGET & HWY_AVX2
    if ((hwy::SupportedTargets() & HWY_AVX2) != 0) tables.push_back(N_AVX2::make_table());
#endif
    tables.push_back(HWY_STATIC_DISPATCH(make_table)());
    return tables;
  }();
  return kTables;
}

const Microkernels& select_microkernels(std::string_view max_isa) {
  // Each cap allows the names after it.
#if HWY_ARCH_X86
  constexpr auto kCaps = std::to_array<std::string_view>({"best", "amx", "avx512", "avx2", "portable"});
#else
  constexpr auto kCaps = std::to_array<std::string_view>({"best", HWY_ARCH_ARM_A64 ? "neon" : "portable"});
#endif
  const auto* cap = std::ranges::find(kCaps, normalized_name(max_isa));
  for (const Microkernels& table : supported_microkernels()) {
    if (std::find(cap, kCaps.end(), table.isa) == kCaps.end()) continue;
    if (table.tiles == nullptr || table.tiles->request_unit()) return table;
  }
  fail(ErrorCode::InvalidArgument, "cpu.max_isa is {}, but on this processor it must be one of: {}.",
       quote(max_isa), fmt::join(kCaps, ", "));
}

}  // namespace ferrule::detail::cpu
#endif
