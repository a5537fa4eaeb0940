#include "session/by_cost.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "ops/infer.hpp"
#include "runtime/cost_placement.hpp"
#include "session/rates.hpp"
#include "session/selection.hpp"
#include "session/signature.hpp"

namespace ferrule::detail {
namespace {

/// These bounds keep every sum of times finite.
void check_rates(std::string_view provider, const Rates& rates) {
  const auto check = [&](std::string_view field, double value, bool is_rate) {
    if (is_rate ? value >= 1 : value >= 0 && value <= 1e6) return;
    fail(ErrorCode::InvalidArgument, "ByCost gives {} a {} of {}, which must be {}", quote(provider), field,
         value, is_rate ? "at least 1" : "from 0 to a million");
  };
  check("flops_per_second", rates.flops_per_second, true);
  check("bytes_per_second", rates.bytes_per_second, true);
  check("launch_seconds", rates.launch_seconds, false);
  check("transfer_bytes_per_second", rates.transfer_bytes_per_second, true);
  check("transfer_seconds", rates.transfer_seconds, false);
  if (normalized_name(provider) == "cpu" &&
      (rates.transfer_seconds > 0 || !std::isinf(rates.transfer_bytes_per_second)))
    fail(ErrorCode::InvalidArgument,
         "ByCost gives the CPU rates for transfers. Give those to the other provider.");
}

std::map<std::string, Rates> given_rates(const ByCost& policy) {
  std::map<std::string, Rates> given;
  for (const auto& [provider, rates] : policy.rates) {
    check_rates(provider, rates);
    if (!given.emplace(normalized_name(provider), rates).second)
      fail(ErrorCode::InvalidArgument, "ByCost has rates for {} twice", quote(provider));
  }
  return given;
}

/// A list of declined nodes ends with advice that is meant for a model of the user's.
std::string summary_of(const Error& error) {
  const std::string_view message = error.what();
  if (error.code() == ErrorCode::Unsupported) return "it does not run float32 Add and MatMul";
  return std::string(message.substr(0, message.find('\n')));
}

/// Those of the started providers. `gaps` says why each of the others has none.
std::map<std::string, Rates> find_rates(const ByCost& policy, const std::map<std::string, Rates>& given,
                                        const ProviderSet& providers, const Options& options,
                                        std::vector<std::string>& gaps) {
  std::map<std::string, Rates> rates;
  for (const ProviderId id : providers.priority()) {
    const Provider& provider = providers.get(id);
    const std::string name(provider.name());
    if (const auto own = given.find(name); own != given.end()) {
      rates.insert(*own);
    } else if (!policy.measure) {
      gaps.push_back(fmt::format("no rates are given for {}", provider.display_name()));
    } else {
      try {
        rates.emplace(name, rates_of(providers.share(id), options));
      } catch (const Error& error) {
        gaps.push_back(fmt::format("the rates of {} cannot be measured ({})", provider.display_name(),
                                   summary_of(error)));
      }
    }
  }
  return rates;
}

CostEstimate by_priority(const std::string& reason, std::map<std::string, Rates> rates) {
  warn(fmt::format("ByCost places nodes as ByPriority does, since {}", reason));
  return {.reason = reason, .rates = std::move(rates)};
}

}  // namespace

CostEstimate apply_by_cost(const ByCost& policy, Model& model, const Options& options, Router& router) {
  const std::map<std::string, Rates> given = given_rates(policy);
  check_dimension_sizes(model.info, policy.typical_sizes, "ByCost's typical_sizes");
  const ProviderSet& providers = router.providers();
  if (providers.priority().size() == 1) return {.reason = "only one provider has started"};
  if (std::ranges::count(providers.priority(), providers.host().value()) == 0)
    return {.reason = "the CPU provider is lost"};

  std::vector<std::string> gaps;
  std::map<std::string, Rates> rates = find_rates(policy, given, providers, options, gaps);
  const std::string reason = fmt::format("{}", fmt::join(gaps, ", and "));
  if (!rates.contains("cpu") || rates.size() < 2) return by_priority(reason, std::move(rates));
  if (!gaps.empty()) warn(fmt::format("ByCost does not consider every provider, since {}", reason));
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, size] : policy.typical_sizes) sizes.emplace(printable(name), size);
  const Workload workload(*model.graph, sizes, *model.weights,
                          [&] { router.remember_declines(*model.graph); });
  // A fault that is the model's own is reported as that.
  if (workload.fault() && first_fault(*model.graph) == nullptr) {
    if (workload.open_dimensions().empty())
      fail(ErrorCode::InvalidArgument, "the model cannot run at ByCost's typical_sizes: {}",
           workload.fault()->what());
    return by_priority(fmt::format("the model cannot run with {} as 1, and typical_sizes gives no other size",
                                   fmt::join(workload.open_dimensions(), ", ")),
                       std::move(rates));
  }
  return route_by_cost(*model.graph, workload, std::move(rates), router);
}

}  // namespace ferrule::detail
