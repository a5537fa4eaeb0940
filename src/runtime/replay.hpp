// Running a program's device work from a recording, which is a CUDA graph on CUDA.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/program.hpp"

namespace ferrule::detail {

/// Absent if a run of the program is: copies of its inputs, work on one device that can record, and copies of
/// its outputs. The copies are never recorded, so the recorded work sees only the executor's own memory.
std::optional<std::string> why_no_replay(const Program& program);

/// Runs the steps of a program for which `why_no_replay` has no objection. The first run is a plain one,
/// which also lets libraries load their kernels, and is then recorded.
class Replayer {
 public:
  using Steps = std::span<const std::size_t>;
  /// Told why, if a recording fails. All later runs are then plain.
  using FailureHandler = std::function<void(const std::string&)>;

  Replayer(const Program& program, FailureHandler on_failure)
      : program_(program), on_failure_(std::move(on_failure)) {}

  /// `enqueue` runs steps in the ordinary way.
  void run(Steps steps, FunctionRef<void(Steps)> enqueue);

  /// For when plans or addresses have changed.
  void forget() { recording_.reset(); }

 private:
  const Program& program_;
  FailureHandler on_failure_;
  std::unique_ptr<Recording> recording_;
  bool has_failed_ = false;
};

}  // namespace ferrule::detail
