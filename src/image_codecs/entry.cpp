#include "image_codecs/entry.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <opencv2/imgcodecs.hpp>
#include <string_view>

namespace {

using namespace std::string_view_literals;

/// OpenCV reads more formats than the standard lists, some through temporary files. Those never reach it.
bool is_standard_format(std::string_view stream) {
  constexpr std::array kSignatures{
      "BM"sv,            // BMP
      "\xFF\xD8\xFF"sv,  // JPEG
      "\0\0\0\x0CjP  "sv,
      "\xFF\x4F\xFF\x51"sv,  // JPEG 2000, in its container or bare
      "II*\0"sv,
      "MM\0*"sv,
      "II+\0"sv,
      "MM\0+"sv,    // TIFF and BigTIFF
      "\x89PNG"sv,  // PNG
      "P1"sv,
      "P2"sv,
      "P3"sv,
      "P4"sv,
      "P5"sv,
      "P6"sv,  // PBM, PGM and PPM
  };
  const bool is_webp = stream.starts_with("RIFF") && stream.size() >= 12 && stream.substr(8, 4) == "WEBP";
  return is_webp ||
         std::ranges::any_of(kSignatures, [&](std::string_view s) { return stream.starts_with(s); });
}

/// OpenCV makes up the rest of a JPEG that lacks its end marker, and reports success.
bool is_cut_jpeg(std::string_view stream) {
  if (!stream.starts_with("\xFF\xD8")) return false;
  const auto byte = [&](std::size_t at) { return std::size_t{static_cast<std::uint8_t>(stream[at])}; };
  // The segments before the first scan are skipped, since they may hold a thumbnail with its own end.
  constexpr std::size_t kStartOfScan = 0xDA;
  std::size_t at = 2;
  while (at + 4 <= stream.size() && byte(at) == 0xFF && byte(at + 1) != kStartOfScan)
    at += byte(at + 1) == 0xFF ? 1 : 2 + (byte(at + 2) << 8U | byte(at + 3));
  return stream.find("\xFF\xD9", at) == std::string_view::npos;
}

}  // namespace

FerruleImage ferrule_decode_image(const std::uint8_t* bytes, std::size_t size) noexcept {
  const std::string_view stream(reinterpret_cast<const char*>(bytes), size);
  if (size > std::numeric_limits<int>::max() || !is_standard_format(stream) || is_cut_jpeg(stream)) return {};
  try {
    auto image = std::make_unique<cv::Mat>(
        cv::imdecode({bytes, static_cast<int>(size)}, cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION));
    if (image->empty() || image->type() != CV_8UC3) return {};
    if (!image->isContinuous()) *image = image->clone();
    return {image->rows, image->cols, image->data, image.release(),
            [](void* owner) { delete static_cast<cv::Mat*>(owner); }};
  } catch (const std::exception&) {
    return {};
  }
}
