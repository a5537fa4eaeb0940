// KISS FFT has butterflies for the factors 2, 3 and 5. For others it is quadratic and writes to a buffer of
// its own, so it is never given one.
#include "providers/cpu/fourier.hpp"

#include <algorithm>
#include <bit>
#include <kissfft.hh>
#include <numbers>
#include <vector>

#include "base/fail.hpp"
#include "base/memory_ledger.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;
using Complex = Fourier::Complex;

// The tables and the working memory of a longer transform would take tens of gigabytes.
constexpr int64_t kMaxLength = int64_t{1} << 28U;

bool has_butterflies(int64_t length) {
  if (length == 1) return false;
  for (const int64_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// In place, and so from the back.
void widen_reals(Complex* signal, int64_t length) {
  const auto* reals = reinterpret_cast<const double*>(signal);
  for (int64_t i = length - 1; i >= 0; --i) signal[i] = Complex(reals[i]);
}

class DirectFourier final : public Fourier {
 public:
  DirectFourier(int64_t length, bool is_real) : length_(length), is_real_(is_real), fft_(length, false) {}

  int64_t work_size() const override { return 2 * length_; }

  Complex* transform(Complex* work) const override {
    if (is_real_) widen_reals(work, length_);
    fft_.transform(work, work + length_);
    return work + length_;
  }

 private:
  int64_t length_;
  bool is_real_;
  kissfft<double> fft_;
};

/// A real signal of even length, as a complex one of half that length.
class HalvedFourier final : public Fourier {
 public:
  explicit HalvedFourier(int64_t length) : half_(length / 2), fft_(half_, false) {}

  int64_t work_size() const override { return 3 * half_; }

  Complex* transform(Complex* work) const override {
    Complex* bins = work + half_;
    fft_.transform_real(reinterpret_cast<const double*>(work), bins);
    // The two real bins come packed into the first.
    bins[half_] = bins[0].imag();
    bins[0].imag(0);
    for (int64_t k = 1; k < half_; ++k) bins[half_ + k] = std::conj(bins[half_ - k]);
    return bins;
  }

 private:
  int64_t half_;
  kissfft<double> fft_;
};

/// Bluestein's method. Since 2nk = n^2 + k^2 - (k - n)^2, the transform is a convolution with a chirp,
/// between two products with it; and a convolution may be padded to a convenient length.
class ChirpFourier final : public Fourier {
 public:
  ChirpFourier(int64_t length, bool is_real)
      : length_(length),
        padded_(padded_length(length)),
        is_real_(is_real),
        fft_(padded_, false),
        chirp_(length),
        filter_(padded_) {
    std::vector<Complex> taps(padded_);
    for (int64_t n = 0; n < length; ++n) {
      const auto half_turns = static_cast<double>(n * n % (2 * length)) / static_cast<double>(length);
      chirp_[n] = std::polar(1.0, -std::numbers::pi * half_turns);
      taps[n] = taps[(padded_ - n) % padded_] = std::conj(chirp_[n]) / static_cast<double>(padded_);
    }
    fft_.transform(taps.data(), filter_.data());
  }

  int64_t work_size() const override { return 2 * padded_; }

  Complex* transform(Complex* work) const override {
    if (is_real_) widen_reals(work, length_);
    if (length_ == 1) return work;
    Complex* spectrum = work + padded_;
    for (int64_t n = 0; n < length_; ++n) work[n] *= chirp_[n];
    std::fill(work + length_, spectrum, Complex());
    fft_.transform(work, spectrum);
    // Between two conjugations, the forward transform is the inverse.
    for (int64_t k = 0; k < padded_; ++k) spectrum[k] = std::conj(spectrum[k] * filter_[k]);
    fft_.transform(spectrum, work);
    for (int64_t k = 0; k < length_; ++k) work[k] = std::conj(work[k]) * chirp_[k];
    return work;
  }

 private:
  /// The first length of at least twice this one that is a power of two, or three or five times one.
  static int64_t padded_length(int64_t length) {
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length)));
    for (const int64_t eighths : {5, 6}) {
      if (power / 8 * eighths >= 2 * length) return power / 8 * eighths;
    }
    return power;
  }

  int64_t length_;
  int64_t padded_;
  bool is_real_;
  kissfft<double> fft_;
  std::vector<Complex> chirp_;
  /// The spectrum of the conjugate chirp, scaled for the inverse transform.
  std::vector<Complex> filter_;
};

}  // namespace

std::shared_ptr<const Fourier> Fourier::create(int64_t length, bool is_real) {
  if (length > kMaxLength)
    fail(ErrorCode::Unsupported, "the transform has {} points, and the limit is {}", length, kMaxLength);
  // The tables: a number for each point, and for a chirp also three of twice the length.
  MemoryLedger::require_room(static_cast<std::size_t>(length) * sizeof(Complex) *
                             (has_butterflies(length) ? 1 : 7));
  if (is_real && length % 2 == 0 && has_butterflies(length / 2))
    return std::make_shared<HalvedFourier>(length);
  if (has_butterflies(length)) return std::make_shared<DirectFourier>(length, is_real);
  return std::make_shared<ChirpFourier>(length, is_real);
}

}  // namespace ferrule::detail::cpu
