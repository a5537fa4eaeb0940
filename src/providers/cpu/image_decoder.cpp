// ImageDecoder calls a module beside this library, which is loaded when a model first has such a node.
#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "image_codecs/entry.hpp"
#include "ops/detection.hpp"
#include "providers/cpu/detection.hpp"

namespace ferrule::detail::cpu {
namespace {

struct Codecs {
  decltype(&ferrule_decode_image) decode = nullptr;
  /// The loader's reason, if `decode` is null.
  std::string failure{};
};

/// The module is never unloaded.
Codecs load_codecs() {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&load_codecs), &own) == 0)
    return {.failure = "libferrule.so has no path"};
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("libferrule_image_codecs.so");
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "ferrule_decode_image") : nullptr;
  if (entry == nullptr) return {.failure = dlerror()};
  return {.decode = reinterpret_cast<decltype(Codecs::decode)>(entry)};
}

const Codecs& codecs() {
  static const Codecs loaded = load_codecs();
  return loaded;
}

/// With the weights of ITU-R BT.601, in units of 2^-16.
std::uint8_t luma(const std::uint8_t* bgr) {
  return static_cast<std::uint8_t>((7471 * bgr[0] + 38470 * bgr[1] + 19595 * bgr[2] + (1 << 15)) >> 16);
}

void convert_pixels(const std::uint8_t* bgr, PixelFormat format, std::uint8_t* y, std::int64_t count) {
  if (format == PixelFormat::Bgr) {
    std::copy_n(bgr, 3 * count, y);
  } else if (format == PixelFormat::Rgb) {
    for (std::int64_t i = 0; i < count; ++i) std::reverse_copy(bgr + 3 * i, bgr + 3 * i + 3, y + 3 * i);
  } else {
    for (std::int64_t i = 0; i < count; ++i) y[i] = luma(bgr + 3 * i);
  }
}

void run_image_decoder(const KernelContext& context) {
  const Tensor& stream = context.input(0);
  const FerruleImage image = codecs().decode(stream.data<std::uint8_t>(), stream.byte_size());
  const std::unique_ptr<void, void (*)(void*)> owner(image.owner, image.release);

  const PixelFormat format = pixel_format(context.node());
  const std::int64_t channels = channel_count(format);
  auto* y =
      context.allocate_output(0, DataType::UInt8, {image.height, image.width, channels}).data<std::uint8_t>();
  context.threads().for_ranges(image.height * image.width, 3, [&](std::int64_t begin, std::int64_t end) {
    convert_pixels(image.pixels + 3 * begin, format, y + channels * begin, end - begin);
  });
}

std::optional<std::string> check_codecs(const Node& /*node*/) {
  if (codecs().decode != nullptr) return std::nullopt;
  return fmt::format(
      "ImageDecoder needs Ferrule's module of image codecs ({}); install OpenCV's imgcodecs, which is "
      "libopencv-imgcodecs-dev on Debian, and build Ferrule again",
      codecs().failure);
}

}  // namespace

void add_image_decoder_kernel(KernelRegistry& registry) {
  registry.add("ImageDecoder", 20, dynamic_kernel(run_image_decoder), check_codecs);
}

}  // namespace ferrule::detail::cpu
