// The one entry point of libferrule_image_codecs.so. The codecs bring many libraries with them, which is why
// libferrule.so does not link them.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct FerruleImage {
  std::int64_t height;
  std::int64_t width;
  /// Rows without gaps, with a byte each of blue, green and red for a pixel.
  const std::uint8_t* pixels;
  /// Unless `owner` is null, `release(owner)` frees the pixels.
  void* owner;
  void (*release)(void* owner);
};

/// Decodes BMP, JPEG, JPEG 2000, TIFF, PNG, WebP or a portable anymap. What cannot be decoded gives an image
/// that is all zeros. Transparency and Exif orientation are ignored, and deeper samples are cut to 8 bits.
[[gnu::visibility("default")]] FerruleImage ferrule_decode_image(const std::uint8_t* bytes,
                                                                 std::size_t size) noexcept;
}
