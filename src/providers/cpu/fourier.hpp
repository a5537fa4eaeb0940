// The forward discrete Fourier transform of any length, in O(n log n).
#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace ferrule::detail::cpu {

/// Transforms of one length, in float64 whatever the tensors hold: in scalar code that costs about the same.
/// Threads may share one.
class Fourier {
 public:
  using Complex = std::complex<double>;

  /// For a positive length.
  static std::shared_ptr<const Fourier> create(std::int64_t length, bool is_real);
  virtual ~Fourier() = default;

  /// The elements of working memory that `transform` needs.
  virtual std::int64_t work_size() const = 0;

  /// `work` starts with the signal, as doubles if it is real. Returns the place in `work` of all the bins. It
  /// does not allocate.
  virtual Complex* transform(Complex* work) const = 0;
};

}  // namespace ferrule::detail::cpu
