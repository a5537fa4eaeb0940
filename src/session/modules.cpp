#include "session/modules.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <mutex>

/// Generated, and linked into the library and into each module.
extern "C" const char* ferrule_build();

namespace ferrule::detail {
namespace {

struct Advice {
  std::string_view module;
  /// For a build that lacks the module.
  std::string_view to_build;
  /// For a module whose libraries the loader does not find.
  std::string_view to_load;
};

constexpr auto kAdvice = std::to_array<Advice>({
    {"cuda", "Build Ferrule where the CUDA toolkit and cuDNN are installed; see docs/cuda.md.",
     "Install NVIDIA's CUDA libraries and cuDNN; see docs/cuda.md."},
    {"openvino", "Run `pip install openvino`, and build Ferrule again; see docs/openvino.md.",
     "Install Ferrule with its `openvino` extra, or add OpenVINO's libraries to LD_LIBRARY_PATH; "
     "see docs/openvino.md."},
    {"webgpu", "Run scripts/install-wgpu, and build Ferrule again; see docs/webgpu.md.",
     "Add the folder of libwgpu_native.so to LD_LIBRARY_PATH; see docs/webgpu.md."},
    {"ort", "Build Ferrule with ONNX Runtime's headers; see docs/bridge.md.", "Install Ferrule again."},
});

Advice advice_for(std::string_view module) {
  const auto* found = std::ranges::find(kAdvice, module, &Advice::module);
  return found != kAdvice.end() ? *found
                                : Advice{module, "Select another provider.", "Install that library."};
}

struct Substitutes {
  std::mutex mutex;
  std::map<std::string, const ProviderModule*, std::less<>> by_name;
};

Substitutes& substitutes() {
  static Substitutes all;
  return all;
}

const ProviderModule* find_substitute(std::string_view name) {
  const std::lock_guard lock(substitutes().mutex);
  const auto entry = substitutes().by_name.find(name);
  return entry != substitutes().by_name.end() ? entry->second : nullptr;
}

template <typename Function>
Function* find_symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

std::filesystem::path find_module(std::string_view name) {
  static const std::filesystem::path library = [] {
    Dl_info own{};
    if (dladdr(reinterpret_cast<void*>(&substitutes), &own) == 0)
      fail(ErrorCode::ProviderFailure, "libferrule.so has no path, so its modules cannot be found");
    return std::filesystem::path(own.dli_fname);
  }();
  auto path = library.parent_path() / fmt::format("libferrule_{}.so", name);
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    fail(ErrorCode::NotFound, "this build of Ferrule has no {}. {}", path.filename().string(),
         advice_for(name).to_build);
  }
  return path;
}

}  // namespace

const ProviderModule& load_module(std::string_view name) {
  if (const ProviderModule* substitute = find_substitute(name)) return *substitute;
  const std::filesystem::path path = find_module(name);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string cause = printable(dlerror());
    if (cause.find("cannot open shared object file") != std::string::npos)
      fail(ErrorCode::NotFound, "{}. {}", cause, advice_for(name).to_load);
    fail(ErrorCode::ProviderFailure, "{}. Install Ferrule and that provider's libraries again.", cause);
  }
  auto* build = find_symbol<decltype(ferrule_build)>(library, "ferrule_build");
  auto* entry = find_symbol<decltype(ferrule_provider_module)>(library, "ferrule_provider_module");
  if (build == nullptr || entry == nullptr || std::string_view(build()) != ferrule_build()) {
    fail(ErrorCode::ProviderFailure, "{} is of build {}, and libferrule.so of {}. Install Ferrule again.",
         quote(path.string()), build != nullptr ? build() : "unknown", ferrule_build());
  }
  return *entry();
}

void require_module(std::string_view name) {
  if (!is_substituted(name)) find_module(name);
}

void substitute_module(std::string_view name, const ProviderModule* module) {
  const std::lock_guard lock(substitutes().mutex);
  substitutes().by_name[std::string(name)] = module;
}

bool is_substituted(std::string_view name) { return find_substitute(name) != nullptr; }

}  // namespace ferrule::detail
