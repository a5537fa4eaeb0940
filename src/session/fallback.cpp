#include "session/fallback.hpp"

#include <algorithm>
#include <utility>

#include "base/leaf_mutex.hpp"
#include "base/text.hpp"

namespace ferrule::detail {
namespace {

/// `error`, and after it the causes that it does not tell of already.
Error with_causes(const Error& error, std::span<const Loss> losses) {
  std::string message = error.what();
  for (const Loss& loss : losses) {
    if (message.find(loss.event.error) == std::string::npos) message += "\n" + loss.event.error;
  }
  return {error.code(), message};
}

/// The host's provider for shapes may not be among the selected ones, and nothing stands in for it.
bool can_do_without(const ProviderSet& providers, ProviderId id) {
  return providers.priority().size() > 1 && std::ranges::count(providers.priority(), id) > 0;
}

Loss loss_of(const ProviderSet& providers, const ProviderFault& fault, std::string_view how) {
  const Provider& provider = providers.get(fault.provider());
  return {{std::string(provider.name()),
           fmt::format("the {} provider {}: {}", provider.display_name(), how, fault.what())}};
}

/// It is an error if the stage cannot do without that provider.
Loss loss_in_run(const Stage& stage, const ProviderFault& fault) {
  if (stage.is_last || !can_do_without(stage.runner.providers, fault.provider()))
    throw with_causes(fault, stage.losses);
  return loss_of(stage.runner.providers, fault, "failed in a run");
}

/// The operators that `Manual` gives to a lost provider go to the CPU with the rest.
Options without_lost(Options options, std::span<const Loss> losses) {
  if (auto* manual = std::get_if<Manual>(&options.placement)) {
    std::erase_if(manual->providers,
                  [&](const auto& entry) { return is_lost(normalized_name(entry.second), losses); });
  }
  return options;
}

bool has_successor(const Runner& runner, const PlacementPolicy& policy) {
  const std::vector<ProviderId>& order = runner.providers.priority();
  if (order.size() == 1 || runner.is_compiled()) return false;
  // If the last provider has every node, the others have had their turn, unless a policy passed the CPU over.
  const std::string_view last = runner.providers.get(order.back()).name();
  if (last != "cpu" && !std::holds_alternative<ByPriority>(policy)) return true;
  return std::ranges::any_of(runner.placement,
                             [&](const NodePlacement& node) { return node.provider != last; });
}

/// Builds for the providers that are not among the `losses`, and adds to those each that fails at it.
std::shared_ptr<Stage> build_stage(ModelSource& source, const Options& options, Threads threads,
                                   std::vector<Loss>& losses) {
  while (true) {
    Model model = source.read(options);
    const Selection selection = start_providers(options, losses);
    losses = selection.losses;
    const bool is_compiled = holds_engine(*model.graph);
    try {
      return std::make_shared<Stage>(model, without_lost(options, losses), selection, threads);
    } catch (const ProviderFault& fault) {
      if (is_compiled || !can_do_without(selection.providers, fault.provider()))
        throw with_causes(fault, losses);
      losses.push_back(loss_of(selection.providers, fault, "cannot build the model"));
    } catch (const Error& error) {
      // A lost provider might have taken the nodes that no other does.
      if (error.code() == ErrorCode::Unsupported) throw with_causes(error, losses);
      throw;
    }
  }
}

}  // namespace

Stage::Stage(Model& model, const Options& options, Selection selection, Threads threads)
    : runner(model, options, std::move(selection.providers), threads),
      losses(std::move(selection.losses)),
      info(std::move(model.info)),
      is_last(!has_successor(runner, options.placement)) {}

Fallback::Fallback(ModelSource source, const Options& options, Threads threads) : threads_(threads) {
  std::vector<Loss> losses;
  const std::shared_ptr<Stage> stage = build_stage(source, options, threads_, losses);
  if (!stage->is_last) {
    recipe_ = {std::move(source), options};
    recipe_->source.detach(recipe_->options);
  }
  begin(stage);
  warn_of(losses);
}

void Fallback::run(const Run& run) {
  Stage* stage = last_.load(std::memory_order_acquire);
  std::shared_ptr<Stage> held;
  if (stage == nullptr) stage = (held = current_stage()).get();
  while (true) {
    try {
      return run.attempt(*stage);
    } catch (const ProviderFault& fault) {
      const Loss loss = loss_in_run(*stage, fault);
      held = move_on(*stage, fault, run);
      if (!held) return;
      stage = held.get();
      if (const std::optional<std::string> reason = run.why_no_retry(stage->runner)) {
        fail(fault.code(), "{}\nThe session goes on without it, but did not try this run again, since {}.",
             loss.event.error, *reason);
      }
    }
  }
}

std::vector<StepInfo> Fallback::all_steps() const {
  const std::lock_guard lock(leaf_mutex(this));
  std::vector<StepInfo> steps = earlier_steps_;
  steps.insert(steps.end(), current_->runner.steps.begin(), current_->runner.steps.end());
  return steps;
}

std::shared_ptr<Stage> Fallback::current_stage() const {
  const std::lock_guard lock(leaf_mutex(this));
  return current_;
}

std::shared_ptr<Stage> Fallback::move_on(const Stage& failed, const ProviderFault& fault, const Run& run) {
  const std::lock_guard lock(build_mutex_);
  // A custom kernel may run the session again, from inside the trial.
  if (std::exchange(is_moving_, true)) throw with_causes(fault, failed.losses);
  const std::unique_ptr<bool, void (*)(bool*)> moving(&is_moving_, [](bool* flag) { *flag = false; });
  std::shared_ptr<Stage> next = current_stage();
  if (next.get() != &failed) return next;
  std::vector<Loss> losses = failed.losses;
  losses.push_back(loss_in_run(failed, fault));
  next = std::exchange(untried_, nullptr);
  if (next && !is_lost(losses.back().event.provider, next->losses)) next.reset();
  bool is_done = false;
  // Other runtimes report some bad inputs as failures of their own, and only a second opinion tells which.
  while (true) {
    if (!next) next = rebuild(losses, fault.code());
    try {
      is_done = run.try_out(*next);
      break;
    } catch (const ProviderFault& again) {
      losses = next->losses;
      losses.push_back(loss_in_run(*next, again));
      next.reset();
    } catch (const Error& error) {
      if (is_stop(error)) untried_ = next;
      throw;
    }
  }
  if (next->is_last) recipe_.reset();
  begin(next);
  warn_of(std::span(next->losses).subspan(failed.losses.size()));
  return is_done ? nullptr : next;
}

std::shared_ptr<Stage> Fallback::rebuild(std::vector<Loss>& losses, ErrorCode code) {
  Recipe& recipe = recipe_.value();
  try {
    std::shared_ptr<Stage> stage = build_stage(recipe.source, recipe.options, threads_, losses);
    recipe.source.require_unchanged();
    return stage;
  } catch (const Error& error) {
    const std::string message =
        fmt::format("the session cannot go on without a provider that failed: {}", error.what());
    throw with_causes({code, message}, losses);
  }
}

void Fallback::begin(const std::shared_ptr<Stage>& stage) {
  // Its end may take other locks.
  std::shared_ptr<Stage> previous;
  const std::lock_guard lock(leaf_mutex(this));
  if (current_)
    earlier_steps_.insert(earlier_steps_.end(), current_->runner.steps.begin(), current_->runner.steps.end());
  stage->first_step = earlier_steps_.size();
  previous = std::exchange(current_, stage);
  if (stage->is_last) last_.store(stage.get(), std::memory_order_release);
}

}  // namespace ferrule::detail
