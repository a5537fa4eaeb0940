// The seam between the provider and NVIDIA's libraries. `nvidia/` implements it, and so does a test double.
#pragma once

#include <cstddef>
#include <memory>

#include "providers/cuda/seam/launch.hpp"

namespace ferrule::detail::cuda {

/// What a library routine does to its sums: relu(sum + residual + bias). The residual is laid out as the
/// result is, and the bias has one entry for each column or channel.
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;

  bool operator==(const Epilogue&) const = default;
};

/// Matrices whose rows are contiguous or, if they are transposed, whose columns are.
struct Matrices {
  bool is_transposed = false;
  /// The stride of the other axis.
  std::int64_t pitch = 0;
  std::int64_t batch_stride = 0;

  bool operator==(const Matrices&) const = default;
};

/// result[rows, columns] = alpha * x[rows, depth] * weights[depth, columns], with sums in float32.
struct Product {
  Element type = Element::Float32;
  bool allows_tf32 = false;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Matrices x{};
  Matrices weights{};
  /// Never transposed.
  Matrices result{};
  float alpha = 1;
  Epilogue epilogue{};
  /// In bytes, of the address of every matrix.
  std::int64_t alignment = 16;

  bool operator==(const Product&) const = default;
};

/// On dense tensors with the channels last: the weights are [output channels, kernel..., a group's input
/// channels]. Each axis has the same padding at both ends.
struct Convolution {
  Element type = Element::Float32;
  bool allows_tf32 = false;
  std::int64_t batch = 1;
  std::int64_t input_channels = 0;
  std::int64_t output_channels = 0;
  std::int64_t groups = 1;
  Slide axes[kSpatialAxes]{};
  Epilogue epilogue{};

  bool operator==(const Convolution&) const = default;
};

struct Operands {
  const void* x = nullptr;
  const void* weights = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* result = nullptr;
};

/// A library's kernel, chosen for one problem. No size of the problem is zero.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void launch(const Operands& operands) const = 0;
};

class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  virtual void launch() const = 0;
};

enum class Direction : std::uint8_t { ToDevice, ToHost, OnDevice };
/// How a routine is chosen: by the library's estimate, or by timing its candidates.
enum class Choice : std::uint8_t { Estimated, Timed };

/// One non-blocking stream on one GPU. Every failure is an `Error`. What it gives out must go before it does.
class Gpu {
 public:
  virtual ~Gpu() = default;

  /// Aligned to 256 bytes. Releasing memory waits for the work that uses it.
  virtual void* allocate(std::size_t size) = 0;
  virtual void release(void* memory) noexcept = 0;
  /// Host memory that kernels and copies reach directly.
  virtual void* allocate_pinned(std::size_t size) = 0;
  virtual void release_pinned(void* memory) noexcept = 0;

  /// Null if the library has no kernel with the problem's epilogue.
  virtual std::unique_ptr<Routine> plan(const Product& problem, Choice choice) = 0;
  virtual std::unique_ptr<Routine> plan(const Convolution& problem, Choice choice) = 0;

  // These queue work.
  virtual void copy(Direction direction, const void* from, void* to, std::size_t size) = 0;
  virtual void launch(const Launch& kernel) = 0;
  virtual void launch(const Attention& kernel) = 0;
  /// Later work waits for what the legacy default stream holds now.
  virtual void await_default_stream() = 0;

  virtual void synchronize() = 0;

  /// Between these two, launches are kept and not run, and this thread may do nothing else with the GPU. The
  /// capture has ended even if ending it throws.
  virtual void begin_capture() = 0;
  virtual std::unique_ptr<CapturedGraph> end_capture() = 0;
};

}  // namespace ferrule::detail::cuda
