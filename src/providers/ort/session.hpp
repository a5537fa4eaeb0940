#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include "onnx/writer.hpp"
#include "providers/ort/target.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::ort {

/// How a model is written for the loaded library: in an opset that it reads, and without the large weights.
WriteOptions write_options();

/// A node as it is after ONNX Runtime's first rewrites, which may have renamed, merged or removed it.
struct AssignedNode {
  std::string name;
  std::string op_type;
  bool is_on_cpu = false;
};

/// A session of ONNX Runtime, as the kernel of a region.
class RegionSession final : public Kernel {
 public:
  /// ONNX Runtime copies the weights that the model leaves out, straight from where they are mapped.
  RegionSession(const Target& target, const WrittenModel& model, const WeightResolver& weights,
                const Build& build = {});
  ~RegionSession() override;

  const std::vector<TypeInfo>& output_types() const { return output_types_; }
  /// Only for a target other than the CPU.
  std::vector<AssignedNode> assignment() const;

  std::string name() const override { return provider_; }
  bool is_dynamic() const override { return true; }
  void run(const KernelContext& context) const override;

 private:
  pid_t process_ = getpid();
  std::string provider_;
  /// Its allocations would break a CUDA graph that another session is capturing.
  bool drives_cuda_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::vector<TypeInfo> input_types_;
  std::vector<TypeInfo> output_types_;
  /// `Run` is safe for concurrent callers, though it is not const.
  mutable Ort::Session session_{nullptr};
};

/// Creates the provider once, for a model with no nodes, which is when it checks its options and its device.
void try_out(const Target& target);

}  // namespace ferrule::detail::ort
