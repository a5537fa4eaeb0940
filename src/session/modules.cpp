#include "session/modules.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>

/// Generated, and linked into the library and into each module.
extern "C" const char* ferrule_build();

namespace ferrule::detail {
namespace {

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

}  // namespace

const ProviderModule& load_module(std::string_view name) {
  if (const ProviderModule* substitute = find_substitute(name)) return *substitute;
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&substitutes), &own) == 0)
    fail(ErrorCode::ProviderFailure, "libferrule.so has no path, so its modules cannot be found");
  const auto path =
      std::filesystem::path(own.dli_fname).replace_filename(fmt::format("libferrule_{}.so", name));
  if (std::error_code error; !std::filesystem::exists(path, error))
    fail(ErrorCode::NotFound, "this build of Ferrule has no {}", path.filename().string());
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorCode::ProviderFailure, "{}", dlerror());
  auto* build = find_symbol<decltype(ferrule_build)>(library, "ferrule_build");
  auto* entry = find_symbol<decltype(ferrule_provider_module)>(library, "ferrule_provider_module");
  if (build == nullptr || entry == nullptr || std::string_view(build()) != ferrule_build()) {
    fail(ErrorCode::ProviderFailure, "{} is of build {}, and libferrule.so of {}. Install Ferrule again.",
         quote(path.string()), build != nullptr ? build() : "unknown", ferrule_build());
  }
  return *entry();
}

void substitute_module(std::string_view name, const ProviderModule* module) {
  const std::lock_guard lock(substitutes().mutex);
  substitutes().by_name[std::string(name)] = module;
}

bool is_substituted(std::string_view name) { return find_substitute(name) != nullptr; }

}  // namespace ferrule::detail
