// The table of functions, and the entry point that hands it out.
#include <array>
#include <cstdio>
#include <utility>

#include "ferrule/ort.hpp"
#include "slots.hpp"

namespace ferrule::ort_abi {
namespace {

// A program may have been built with later headers than this library. Each release adds about ten functions.
constexpr std::uint32_t kLatestApiVersion = 40;
constexpr std::size_t kSlots = 640;
constexpr std::size_t kNamedSlots = sizeof(OrtApi) / sizeof(void*);
// Of `GetExperimentalFunction`, which came with version 28. Its caller would take a status for a function.
constexpr std::size_t kLookupSlot = 422;

struct Table {
  OrtApi api;
  std::array<OrtStatus* (*)(), kSlots - kNamedSlots> later;
};

#define FERRULE_ORT_SLOT(name) #name,
constexpr const char* kNames[] = {
#include "ort_slots.inc"
};
#undef FERRULE_ORT_SLOT
static_assert(std::size(kNames) == kNamedSlots, "the header declares a function in a new way");

OrtStatus* not_implemented(std::size_t slot) noexcept {
  std::array<char, 256> message{};
  if (slot < kNamedSlots) {
    std::snprintf(message.data(), message.size(), "Ferrule does not implement %s", kNames[slot]);
  } else {
    std::snprintf(message.data(), message.size(),
                  "Ferrule does not implement function %zu of the C API, which came after version %d", slot,
                  ORT_API_VERSION);
  }
  return make_status(ORT_NOT_IMPLEMENTED, message.data());
}

/// A function that returns no status gives null, zero or nothing. For the other tables, such as `GetEpApi`'s,
/// null is also what a build of ONNX Runtime without them gives.
template <std::size_t kSlot, typename Result, typename... Parameters>
Result missing(Parameters... /*arguments*/) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return not_implemented(kSlot);
  } else {
    return Result();
  }
}

template <std::size_t... kOffsets>
constexpr auto later_slots(std::index_sequence<kOffsets...> /*offsets*/) {
  return decltype(Table::later){missing<kNamedSlots + kOffsets, OrtStatus*>...};
}

Table make_table() {
  Table table{{}, later_slots(std::make_index_sequence<kSlots - kNamedSlots>())};
#define FERRULE_ORT_SLOT(name) table.api.name = missing<offsetof(OrtApi, name) / sizeof(void*)>;
#include "ort_slots.inc"
#undef FERRULE_ORT_SLOT
  if constexpr (kLookupSlot >= kNamedSlots)
    table.later[kLookupSlot - kNamedSlots] = []() -> OrtStatus* { return nullptr; };
  for (const auto add : {add_statuses, add_environment, add_allocators, add_options, add_providers, add_types,
                         add_tensors, add_strings, add_containers, add_sessions, add_runs})
    add(table.api);
  return table;
}

const OrtApi* get_api(std::uint32_t version) noexcept {
  static const Table kTable = make_table();
  if (version >= 1 && version <= kLatestApiVersion) return &kTable.api;
  std::fprintf(
      stderr,
      "ferrule: error: the program asks for version %u of ONNX Runtime's C API, and there are 1 to %u\n",
      version, kLatestApiVersion);
  return nullptr;
}

const char* get_version() noexcept { return ort::kVersion.data(); }

}  // namespace
}  // namespace ferrule::ort_abi

extern "C" {

const OrtApiBase* OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase{ferrule::ort_abi::get_api, ferrule::ort_abi::get_version};
  return &kBase;
}

/// Tells this library from the real one, for Ferrule's bridge and for anyone who wants to be sure.
void ferrule_ort_drop_in() {}
}
