#include "providers/openvino/engine.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

#include "base/fail.hpp"
#include "providers/openvino/kernel.hpp"

namespace ferrule::detail::openvino {
namespace {

std::string version() { return ov::get_openvino_version().buildNumber; }

std::string architecture(const Target& target) {
  return fmt::format("{} {}", target.device,
                     target.core.get_property(target.device, ov::device::architecture));
}

/// OpenVINO trusts a blob, so one that was damaged by accident must not reach it. This is FNV-1a on words,
/// with a shift that lets their high bits count.
std::string checksum(std::string_view bytes) {
  std::uint64_t hash = bytes.size();
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof hash) {
    std::uint64_t word = 0;
    if (bytes.size() - offset >= sizeof word) {
      std::memcpy(&word, bytes.data() + offset, sizeof word);
    } else {
      std::memcpy(&word, bytes.data() + offset, bytes.size() - offset);
    }
    hash = (hash ^ word) * 0x100000001B3U;
    hash ^= hash >> 32U;
  }
  return fmt::format("checksum {:016x}", hash);
}

const std::string& checked_blob(const Attributes& attributes, const Target& target) {
  const std::string_view its_version = attributes.get_string("ep_sdk_version", "unknown");
  const std::string_view its_architecture = attributes.get_string("hardware_architecture", "unknown");
  if (its_version != version() || its_architecture != architecture(target)) {
    fail(ErrorCode::ProviderFailure,
         "the engine was compiled by OpenVINO {} for {}, and this is OpenVINO {} on {}. Compile the model "
         "again "
         "from its source.",
         printable(its_version), quote(its_architecture), version(), quote(architecture(target)));
  }
  const auto& blob = attributes.required<std::string>("ep_cache_context");
  if (attributes.get_string("notes", "") != checksum(blob)) {
    fail(ErrorCode::InvalidModel,
         "the engine is damaged, or was not written by Ferrule. Compile the model again from its source.");
  }
  return blob;
}

}  // namespace

Engine export_engine(ov::CompiledModel model, const Target& target) {
  std::ostringstream stream;
  model.export_model(stream);
  Engine engine{std::string(kEngineSource), std::move(stream).str()};
  engine.attributes = {{"ep_sdk_version", version()},
                       {"hardware_architecture", architecture(target)},
                       {"notes", checksum(engine.bytes)}};
  return engine;
}

std::unique_ptr<Kernel> load_engine(const Graph& region, const Target& target) {
  const std::string& bytes = checked_blob(region.nodes().front()->attributes, target);
  // The model's weights stay in the blob.
  ov::Tensor blob(ov::element::u8, {bytes.size()});
  std::ranges::copy(bytes, static_cast<char*>(blob.data()));
  ov::CompiledModel model = target.core.import_model(blob, target.device, target.properties);
  if (model.inputs().size() != region.inputs().size() || model.outputs().size() != region.outputs().size()) {
    fail(ErrorCode::InvalidModel, "the engine has {} inputs and {} outputs, and its node {} and {}",
         model.inputs().size(), model.outputs().size(), region.inputs().size(), region.outputs().size());
  }
  return make_kernel(std::move(model), std::move(blob));
}

}  // namespace ferrule::detail::openvino
