#include "options.hpp"

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "custom.hpp"
#include "ferrule/error.hpp"
#include "keywords.hpp"
#include "reports.hpp"
#include "selection.hpp"

namespace ferrule::python {
namespace {

// The clock counts nanoseconds in 64 bits, so a much later deadline would overflow.
constexpr double kLongestTimeoutSeconds = 1e9;

constexpr std::string_view kBool = "True or False";
constexpr std::string_view kCount = "an integer that fits 32 bits";
constexpr std::string_view kDict = "a dict of its options";
constexpr std::string_view kInteger = "an integer";
constexpr std::string_view kShapes = "a string such as 'images:1x3x640x640,mask:1x640'";

// Whether a number is in range is for its provider to say when it starts, so one that does not fit the field
// becomes the nearest that does.
template <auto Member, typename Target>
bool assign_clamped(nb::handle value, Target& target) {
  if (PyIndex_Check(value.ptr()) == 0) return false;
  using Limits = std::numeric_limits<std::remove_reference_t<decltype(target.*Member)>>;
  const nb::object number = steal_or_raise(PyNumber_Index(value.ptr()));
  if (!nb::try_cast(number, target.*Member))
    target.*Member = number < nb::int_(0) ? Limits::min() : Limits::max();
  return true;
}

constexpr Keyword<CpuOptions> kCpuKeywords[] = {
    {"max_isa", "a name such as 'avx2'", assign_member<&CpuOptions::max_isa>},
    {"precision", "a name such as 'f32'", assign_member<&CpuOptions::precision>},
};

constexpr Keyword<CudaOptions> kCudaKeywords[] = {
    {"device_id", kInteger, assign_clamped<&CudaOptions::device_id>},
    {"tf32", kBool, assign_member<&CudaOptions::tf32>},
    {"cuda_graph", kBool, assign_member<&CudaOptions::cuda_graph>},
};

constexpr Keyword<TensorRtOptions> kTensorRtKeywords[] = {
    {"device_id", kInteger, assign_clamped<&TensorRtOptions::device_id>},
    {"fp16", kBool, assign_member<&TensorRtOptions::fp16>},
    {"tf32", kBool, assign_member<&TensorRtOptions::tf32>},
    {"cuda_graph", kBool, assign_member<&TensorRtOptions::cuda_graph>},
    {"workspace_bytes", kInteger, assign_clamped<&TensorRtOptions::workspace_bytes>},
    {"builder_optimization_level", kInteger, assign_clamped<&TensorRtOptions::builder_optimization_level>},
    {"auxiliary_streams", kInteger, assign_clamped<&TensorRtOptions::auxiliary_streams>},
    {"sparsity", kBool, assign_member<&TensorRtOptions::sparsity>},
    {"min_shapes", kShapes, assign_member<&TensorRtOptions::min_shapes>},
    {"opt_shapes", kShapes, assign_member<&TensorRtOptions::opt_shapes>},
    {"max_shapes", kShapes, assign_member<&TensorRtOptions::max_shapes>},
};

constexpr Keyword<WebGpuOptions> kWebGpuKeywords[] = {
    {"device_id", kInteger, assign_clamped<&WebGpuOptions::device_id>},
    {"allow_software", kBool, assign_member<&WebGpuOptions::allow_software>},
};

template <typename Target>
bool assign_dict(nb::handle value, std::span<const Keyword<Target>> keywords, std::string_view what,
                 Target& target) {
  if (!is_mapping(value)) return false;
  assign_all(copy_to_dict(value), keywords, what, target);
  return true;
}

bool assign_cpu(nb::handle value, SessionOptions& options) {
  return assign_dict<CpuOptions>(value, kCpuKeywords, "cpu option", options.cpu);
}

bool assign_cuda(nb::handle value, SessionOptions& options) {
  return assign_dict<CudaOptions>(value, kCudaKeywords, "cuda option", options.cuda);
}

bool assign_tensorrt(nb::handle value, SessionOptions& options) {
  return assign_dict<TensorRtOptions>(value, kTensorRtKeywords, "tensorrt option", options.tensorrt);
}

bool assign_webgpu(nb::handle value, SessionOptions& options) {
  return assign_dict<WebGpuOptions>(value, kWebGpuKeywords, "webgpu option", options.webgpu);
}

template <auto Member, auto Convert>
bool assign_converted(nb::handle value, SessionOptions& options) {
  auto converted = Convert(value);
  if (!converted) return false;
  options.*Member = std::move(*converted);
  return true;
}

bool assign_profiling(nb::handle value, SessionOptions& options) {
  std::filesystem::path prefix;
  if (!nb::try_cast(value, prefix)) return false;
  options.profiling = prefix.string();
  return true;
}

bool assign_custom_operators(nb::handle value, SessionOptions& options) {
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) return false;
  for (const nb::handle item : nb::tuple(value)) {
    if (!nb::isinstance(item, package_class("CustomOperator"))) return false;
    options.custom_operators.push_back(to_custom_operator(item, options.functions));
  }
  return true;
}

constexpr Keyword<SessionOptions> kKeywords[] = {
    {"providers",
     "ferrule.Require('name') or ferrule.Auto(['name', ...]), with options apart, as in cuda={...}",
     assign_converted<&Options::providers, to_selection>},
    {"intra_threads", kCount, assign_member<&Options::intra_threads>},
    {"dimension_overrides", "a dict of names to integers", assign_member<&Options::dimension_overrides>},
    {"optimize", kBool, assign_member<&Options::optimize>},
    {"profiling", "the start of a file's path", assign_profiling},
    {"external_data_folders", "a list of paths", assign_member<&Options::external_data_folders>},
    {"cpu", kDict, assign_cpu},
    {"custom_operators", "a list of ferrule.CustomOperator", assign_custom_operators},
    {"placement", kPolicies, assign_converted<&Options::placement, to_policy>},
    {"parallel_execution", kBool, assign_member<&Options::parallel_execution>},
    {"inter_threads", kCount, assign_member<&Options::inter_threads>},
    {"cuda", kDict, assign_cuda},
    {"tensorrt", kDict, assign_tensorrt},
    {"webgpu", kDict, assign_webgpu},
    {"memory_limit", "a number of bytes, as an int", assign_member<&Options::memory_limit>},
    {"provider_options", "a dict of providers to dicts of strings",
     assign_member<&Options::provider_options>},
    {"registry", "a ferrule.ProviderRegistry", assign_member<&Options::registry>},
};

// `compile` has one target, always optimizes, and leaves no session to profile.
constexpr std::string_view kNotForCompile[] = {"providers", "placement", "optimize", "profiling",
                                               "memory_limit"};

/// Also in a forked child, whose main thread is the one that forked.
bool is_main_thread() {
  thread_local bool is_main = gettid() == getpid();
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { is_main = true; });
  return is_main;
}

std::chrono::steady_clock::time_point deadline_after(double seconds) {
  if (!(seconds >= 0)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("timeout is {}. Give zero or more seconds, or None for no limit.", seconds));
  }
  using Clock = std::chrono::steady_clock;
  const std::chrono::duration<double> wait(std::min(seconds, kLongestTimeoutSeconds));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}

}  // namespace

SessionOptions to_options(const nb::kwargs& keywords) {
  SessionOptions options;
  assign_all<SessionOptions>(keywords, kKeywords, "option", options);
  return options;
}

SessionOptions to_compile_options(const nb::kwargs& keywords, std::string_view what) {
  std::vector known(std::begin(kKeywords), std::end(kKeywords));
  std::erase_if(known,
                [](const auto& keyword) { return std::ranges::count(kNotForCompile, keyword.name) > 0; });
  SessionOptions options;
  assign_all<SessionOptions>(keywords, known, what, options);
  return options;
}

RunOptions to_run_options(const Cancellation* cancellation, std::optional<double> timeout,
                          nb::handle on_step) {
  RunOptions options;
  // Python handles signals only on its main thread, and only when it is asked to.
  if (is_main_thread()) {
    options.poll = [] {
      const GilHeld gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    };
  }
  if (cancellation != nullptr) options.cancellation = *cancellation;
  if (timeout) options.deadline = deadline_after(*timeout);
  if (!on_step.is_none()) {
    if (PyCallable_Check(on_step.ptr()) == 0) throw nb::type_error("on_step must be a function or None");
    options.on_step = [on_step](const StepEvent& event) {
      const GilHeld gil;
      call_back(on_step, to_report(event));
    };
  }
  return options;
}

}  // namespace ferrule::python
