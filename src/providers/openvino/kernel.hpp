#pragma once

#include <memory>
#include <openvino/runtime/compiled_model.hpp>

#include "runtime/kernel.hpp"

namespace ferrule::detail::openvino {

/// Runs a model whose inputs and outputs are the step's. `blob` is what an imported one refers to.
std::unique_ptr<Kernel> make_kernel(ov::CompiledModel model, ov::Tensor blob = {});

}  // namespace ferrule::detail::openvino
