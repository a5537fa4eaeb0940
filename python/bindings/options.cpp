#include "options.hpp"

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

#include "custom.hpp"
#include "ferrule/error.hpp"
#include "reports.hpp"

namespace ferrule::python {
namespace {

// The clock counts nanoseconds in 64 bits, so a much later deadline would overflow.
constexpr double kLongestTimeoutSeconds = 1e9;

template <typename Target>
struct Keyword {
  std::string_view name;
  /// What the value must be, for the message if `assign` refuses it.
  std::string_view expected;
  bool (*assign)(nb::handle value, Target& target);
};

template <typename Target>
void assign_all(const nb::dict& values, std::span<const Keyword<Target>> keywords, std::string_view what,
                Target& target) {
  for (const auto [key, value] : values) {
    const auto name = nb::cast<std::string>(nb::str(key));
    const auto keyword = std::ranges::find(keywords, name, &Keyword<Target>::name);
    if (keyword == keywords.end()) {
      std::string message = fmt::format("unknown {} {}. Choose from:", what, nb::repr(key).c_str());
      for (const auto& known : keywords) message += fmt::format(" {},", known.name);
      message.back() = '.';
      throw nb::type_error(message.c_str());
    }
    if (!value.is_none() && !keyword->assign(value, target)) {
      const auto found = nb::repr(value);
      throw nb::type_error(
          fmt::format("{} '{}' must be {}, not {}", what, name, keyword->expected, found.c_str()).c_str());
    }
  }
}

bool assign_providers(nb::handle value, SessionOptions& options) {
  if (nb::isinstance(value, package_class("Require"))) {
    std::string name;
    if (!nb::try_cast(value.attr("provider"), name)) return false;
    options.providers = Require(name);
    return true;
  }
  std::vector<std::string> names;
  if (!nb::isinstance(value, package_class("Auto")) || !nb::try_cast(value.attr("providers"), names)) {
    return false;
  }
  options.providers = Auto(std::vector<ProviderChoice>(names.begin(), names.end()));
  return true;
}

bool assign_profiling(nb::handle value, SessionOptions& options) {
  std::filesystem::path prefix;
  if (!nb::try_cast(value, prefix)) return false;
  options.profiling = prefix.string();
  return true;
}

constexpr Keyword<CpuOptions> kCpuKeywords[] = {
    {"max_isa", "a name such as 'avx2'",
     [](nb::handle value, CpuOptions& cpu) { return nb::try_cast(value, cpu.max_isa); }},
};

bool assign_cpu(nb::handle value, SessionOptions& options) {
  if (!is_mapping(value)) return false;
  assign_all<CpuOptions>(copy_to_dict(value), kCpuKeywords, "cpu option", options.cpu);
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

template <auto Member>
bool assign_member(nb::handle value, SessionOptions& options) {
  return nb::try_cast(value, options.*Member);
}

constexpr Keyword<SessionOptions> kKeywords[] = {
    {"providers", "ferrule.Require('name') or ferrule.Auto(['name', ...])", assign_providers},
    {"intra_threads", "an integer that fits 32 bits", assign_member<&Options::intra_threads>},
    {"dimension_overrides", "a dict of names to integers", assign_member<&Options::dimension_overrides>},
    {"optimize", "True or False", assign_member<&Options::optimize>},
    {"profiling", "the start of a file's path", assign_profiling},
    {"external_data_folders", "a list of paths", assign_member<&Options::external_data_folders>},
    {"cpu", "a dict of its options", assign_cpu},
    {"custom_operators", "a list of ferrule.CustomOperator", assign_custom_operators},
};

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

RunOptions to_run_options(const Cancellation* cancellation, std::optional<double> timeout,
                          nb::handle on_step) {
  RunOptions options;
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
