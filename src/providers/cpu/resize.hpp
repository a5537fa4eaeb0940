// Resize has two methods. Each makes its tables once for a shape.
#pragma once

#include <memory>
#include <span>

#include "ops/resize.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

class ResizeMethod {
 public:
  virtual ~ResizeMethod() = default;
  virtual void run(const KernelContext& context) const = 0;
};

// `axes` is not empty.
std::shared_ptr<const ResizeMethod> plan_nearest_resize(const KernelContext& context,
                                                        const ResizeParams& params,
                                                        std::span<const ResizedAxis> axes);
std::shared_ptr<const ResizeMethod> plan_filtered_resize(KernelContext& context, const ResizeParams& params,
                                                         std::span<const ResizedAxis> axes);

void add_resize_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
