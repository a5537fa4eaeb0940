#include "session/packed_weights.hpp"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "ferrule/version.hpp"
#include "providers/cpu/provider.hpp"
#include "session/selection.hpp"

// The linker's name for this library's start.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

namespace ferrule::detail {
namespace {

constexpr std::string_view kMagic = "ferrule packed weights ";
// A file of any other version is packed again.
constexpr std::string_view kFirstLine = "ferrule packed weights 1\n";

// A kernel may load a whole vector at the end of a block, as it may in memory. These are not zeros, since
// an unfinished copy of a file may have its full length.
constexpr std::string_view kEnd = "................................................................";
static_assert(kEnd.size() == kAlignment);

constexpr std::size_t aligned(std::size_t offset, std::size_t unit = kAlignment) {
  return (offset + unit - 1) / unit * unit;
}

/// The linker's digest of libferrule.so, which changes with any kernel's layout, released or not.
std::string build_id() {
  const auto* start = reinterpret_cast<const unsigned char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(start + __ehdr_start.e_phoff),
                           __ehdr_start.e_phnum);
  for (const ElfW(Phdr) & segment : segments) {
    for (std::size_t at = 0; segment.p_type == PT_NOTE && at < segment.p_memsz;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(start + segment.p_vaddr + at);
      const std::size_t content = aligned(at + sizeof(*note) + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return fmt::format("{:02x}",
                           fmt::join(std::span(start + segment.p_vaddr + content, note->n_descsz), ""));
      at = aligned(content + note->n_descsz, segment.p_align);
    }
  }
  fail(ErrorCode::Unsupported, "libferrule.so was linked without a build id");
}

/// What decides which blocks a build asks for. Sizes that `compile` fixed are a part of the model.
std::string describe_options(const Options& options) {
  std::string text = options.optimize ? "optimized" : "not optimized";
  for (const auto& [name, size] : options.dimension_overrides) text += fmt::format(", {}={}", name, size);
  for (const CustomOperator& op : options.custom_operators) text += fmt::format(", custom {}", op.type);
  return printable(text);
}

/// The lines after the first, as keys and values.
using Header = std::array<std::pair<std::string_view, std::string>, 4>;

Header header_for(const std::string& digest, const Options& options) {
  Header header;
  header[0] = {"model", digest};
  header[1] = {"build", fmt::format("{} ({})", version(), build_id())};
  header[2] = {"processor", cpu::packing_key(options.cpu)};
  header[3] = {"options", describe_options(options)};
  return header;
}

/// Takes the next line off `text`, and gives what follows its key and the colon.
std::string_view take_line(std::string_view& text, std::string_view key) {
  const std::size_t end = text.find('\n');
  if (end == std::string_view::npos || !text.starts_with(fmt::format("{}: ", key)))
    fail(ErrorCode::InvalidModel, "it is damaged");
  const std::string_view value = text.substr(0, end).substr(key.size() + 2);
  text.remove_prefix(end + 1);
  return value;
}

std::vector<WeightPool::Block> blocks_of(const std::shared_ptr<const MappedFile>& file,
                                         const Header& header) {
  const std::span<const std::byte> bytes = file->bytes();
  std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!text.starts_with(kFirstLine))
    fail(ErrorCode::Unsupported, "{}",
         text.starts_with(kMagic) ? "its format is of another release" : "it is another kind of file");
  text.remove_prefix(kFirstLine.size());
  for (const auto& [key, wanted] : header) {
    const std::string_view stored = take_line(text, key);
    if (stored == wanted) continue;
    if (key == "model") fail(ErrorCode::InvalidModel, "it belongs to another model");
    fail(ErrorCode::Unsupported, "it is for the {} {}, and not {}", key, quote(stored), quote(wanted));
  }
  std::string_view sizes = take_line(text, "blocks");
  if (!text.ends_with(kEnd)) fail(ErrorCode::InvalidModel, "it is cut short, or damaged at its end");
  std::vector<WeightPool::Block> blocks;
  for (std::size_t offset = bytes.size() - text.size(), size = 0; !sizes.empty(); offset += size) {
    const auto [end, error] = std::from_chars(sizes.begin(), sizes.end(), size);
    if (error != std::errc()) fail(ErrorCode::InvalidModel, "it is damaged");
    sizes = {end == sizes.end() ? end : end + 1, sizes.end()};
    offset = aligned(offset);
    if (offset + kAlignment > bytes.size() || size > bytes.size() - offset - kAlignment)
      fail(ErrorCode::InvalidModel, "it is cut short");
    blocks.push_back({{file, bytes.data() + offset}, size});
  }
  return blocks;
}

}  // namespace

PackedWeights::PackedWeights(const Model& model, const Options& options)
    : is_offered_(model.info.metadata.contains(kPackedWeightsKey)) {
  if (!is_offered_) {
    why_not_ = "the model was not compiled with pack_weights";
    return;
  }
  const std::string& entry = model.info.metadata.at(kPackedWeightsKey);
  const std::size_t space = std::min(entry.find(' '), entry.size());
  const std::string location = entry.substr(std::min(space + 1, entry.size()));
  try {
    // Its weights may be others now, and only reading them all would tell.
    if (!model.starts_with_metadata)
      fail(ErrorCode::InvalidModel, "another program has saved the model since");
    pool_ = WeightPool::replaying(
        blocks_of(model.weights->open(location), header_for(entry.substr(0, space), options)));
  } catch (const Error& error) {
    why_not_ = fmt::format("{} cannot be used: {}", quote(location),
                           error.code() == ErrorCode::NotFound
                               ? "no file of that name is beside the model or in external_data_folders"
                               : error.what());
  }
}

WeightPool& PackedWeights::pool_for(std::span<const NodePlacement> placement) {
  const auto other =
      std::ranges::find_if(placement, [](const NodePlacement& node) { return node.provider != "cpu"; });
  if (other != placement.end() && why_not_.empty()) {
    why_not_ = fmt::format("they are for the CPU alone, and some nodes run on {}", quote(other->provider));
    pool_ = {};
  }
  return pool_;
}

PackedWeightsStatus PackedWeights::finish() const {
  if (pool_.has_replayed_all()) return {.in_use = true};
  const std::string reason = why_not_.empty() ? "their file does not fit the model's kernels" : why_not_;
  if (is_offered_) warn(fmt::format("the load is slower, since the weights are packed again: {}", reason));
  return {.reason = reason};
}

void write_packed_weights(const PendingFile& file, const std::string& digest, const Options& options,
                          const std::vector<WeightPool::Block>& blocks) {
  std::string text(kFirstLine);
  for (const auto& [key, value] : header_for(digest, options)) text += fmt::format("{}: {}\n", key, value);
  text +=
      fmt::format("blocks: {}\n", fmt::join(blocks | std::views::transform(&WeightPool::Block::size), " "));
  file.write(0, std::as_bytes(std::span(text)));
  std::size_t offset = text.size();
  for (const auto& [data, size] : blocks) {
    file.write(offset = aligned(offset), {data.get(), size});
    offset += size;
  }
  file.write(offset, std::as_bytes(std::span(kEnd)));
}

}  // namespace ferrule::detail
