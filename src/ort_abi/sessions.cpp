// Loading a model, and asking what it declares.
#include <chrono>

#include "objects.hpp"

struct OrtModelMetadata : ferrule::ModelInfo {};
struct OrtPrepackedWeightsContainer {};

namespace ferrule::ort_abi {
namespace {

template <typename Source>
OrtSession* new_session(const OrtEnv* environment, const Source& source, const OrtSessionOptions* options) {
  ort::Settings settings = options != nullptr ? options->settings : ort::Settings();
  if (options != nullptr && !options->has_own_threads) {
    const OrtThreadingOptions& shared = checked<const OrtEnv&>(environment).threading;
    settings.intra_op_threads = shared.intra_op_threads;
    settings.inter_op_threads = shared.inter_op_threads;
  }
  const bool is_profiling = settings.profile_prefix.has_value();
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return new OrtSession{ort::open(source, settings), is_profiling,
                        is_profiling ? static_cast<std::uint64_t>(now.count()) : 0};
}

std::span<const std::byte> bytes_of(const void* data, std::size_t size) {
  return array(static_cast<const std::byte*>(data), size);
}

void add_constructors(OrtApi& api) {
  using Path = std::filesystem::path;
  using Given = const OrtSessionOptions*;
  using Container = OrtPrepackedWeightsContainer;
  implement(api.CreateSession, [](const OrtEnv* env, std::string_view path, Given options, OrtSession*& out) {
    out = new_session(env, Path(path), options);
  });
  implement(api.CreateSessionFromArray,
            [](const OrtEnv* env, const void* data, std::size_t size, Given options, OrtSession*& out) {
              out = new_session(env, bytes_of(data, size), options);
            });
  implement(api.CreatePrepackedWeightsContainer, [](Container*& out) { out = new Container; });
  implement(api.CreateSessionWithPrepackedWeightsContainer,
            [](const OrtEnv* env, std::string_view path, Given options, Container*, OrtSession*& out) {
              out = new_session(env, Path(path), options);
            });
  implement(api.CreateSessionFromArrayWithPrepackedWeightsContainer,
            [](const OrtEnv* env, const void* data, std::size_t size, Given options, Container*,
               OrtSession*& out) { out = new_session(env, bytes_of(data, size), options); });
  release_by_delete(api.ReleaseSession, api.ReleasePrepackedWeightsContainer);
}

const ValueInfo& entry_at(const std::vector<ValueInfo>& values, std::size_t index) {
  if (index >= values.size()) refuse("the index is {}, but must be below {}", index, values.size());
  return values[index];
}

template <auto kList>
void add_list(auto& count, auto& name, auto& type) {
  implement(count,
            [](const OrtSession& self, std::size_t& out) { out = (self.session.info().*kList).size(); });
  implement(name, [](const OrtSession& self, std::size_t index, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, entry_at(self.session.info().*kList, index).name).template release<char>();
  });
  implement(type, [](const OrtSession& self, std::size_t index, OrtTypeInfo*& out) {
    out = new_type_info(entry_at(self.session.info().*kList, index));
  });
}

template <auto kField>
void add_field(auto& slot) {
  implement(slot, [](const OrtModelMetadata& model, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, model.*kField).template release<char>();
  });
}

void add_metadata(OrtApi& api) {
  implement(api.SessionGetModelMetadata, [](const OrtSession& self, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{self.session.info()};
  });
  add_field<&ModelInfo::producer_name>(api.ModelMetadataGetProducerName);
  add_field<&ModelInfo::graph_name>(api.ModelMetadataGetGraphName);
  add_field<&ModelInfo::graph_description>(api.ModelMetadataGetGraphDescription);
  add_field<&ModelInfo::domain>(api.ModelMetadataGetDomain);
  add_field<&ModelInfo::description>(api.ModelMetadataGetDescription);
  implement(api.ModelMetadataGetVersion,
            [](const OrtModelMetadata& model, std::int64_t& out) { out = model.model_version; });
  implement(api.ModelMetadataLookupCustomMetadataMap,
            [](const OrtModelMetadata& model, OrtAllocator& allocator, std::string_view key, char*& out) {
              const auto entry = model.metadata.find(std::string(key));
              out = entry != model.metadata.end() ? allocate_text(allocator, entry->second).release<char>()
                                                  : nullptr;
            });
  implement(api.ModelMetadataGetCustomMetadataMapKeys,
            [](const OrtModelMetadata& model, OrtAllocator& allocator, char**& out, std::int64_t& count) {
              std::vector<std::string> keys;
              for (const auto& entry : model.metadata) keys.push_back(entry.first);
              out = allocate_texts(allocator, keys);
              count = std::ssize(keys);
            });
  release_by_delete(api.ReleaseModelMetadata);
}

}  // namespace

void add_sessions(OrtApi& api) {
  add_constructors(api);
  add_list<&ModelInfo::inputs>(api.SessionGetInputCount, api.SessionGetInputName,
                               api.SessionGetInputTypeInfo);
  add_list<&ModelInfo::outputs>(api.SessionGetOutputCount, api.SessionGetOutputName,
                                api.SessionGetOutputTypeInfo);
  add_list<&ModelInfo::overridable_inputs>(api.SessionGetOverridableInitializerCount,
                                           api.SessionGetOverridableInitializerName,
                                           api.SessionGetOverridableInitializerTypeInfo);
  add_metadata(api);
  implement(api.SessionEndProfiling, [](OrtSession& self, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, self.end_profiling()).release<char>();
  });
  implement(api.SessionGetProfilingStartTimeNs,
            [](const OrtSession& self, std::uint64_t& out) { out = self.profiling_start_ns; });
  accept(api.SetEpDynamicOptions);
}

}  // namespace ferrule::ort_abi

std::string OrtSession::end_profiling() {
  return is_profiling.exchange(false) ? session.end_profiling().string() : "";
}

OrtSession::~OrtSession() {
  try {
    end_profiling();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ferrule: warning: %s\n", error.what());
  }
}
