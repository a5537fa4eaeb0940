#pragma once

#include "providers/cuda/device.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail::cuda {

std::shared_ptr<const Provider> make_provider(OpenGpu open, const CudaOptions& options);
bool has_operator(std::string_view op_type);

/// The provider as a module, on whatever is behind the seam.
template <OpenGpu kOpen>
inline constexpr ProviderModule kModule = {
    .start = [](const ProviderChoice& /*choice*/,
                const Options& options) { return make_provider(kOpen, options.cuda); },
    .has_operator = has_operator};

}  // namespace ferrule::detail::cuda
