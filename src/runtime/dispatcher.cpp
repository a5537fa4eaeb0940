#include "runtime/dispatcher.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Of two steps that are equally urgent, the earlier goes first.
auto by_urgency(const StepCosts& costs) {
  return [&costs](std::size_t step) { return std::pair(costs.urgency(step), ~step); };
}

}  // namespace

Dispatcher::Dispatcher(const Program& program, const StepGraph& graph, std::size_t threads, Threads intra)
    : program_(program),
      graph_(graph),
      costs_(program, graph, threads),
      steps_use_threads_(intra.count() > 1),
      steps_(program.steps.size()),
      lanes_(threads - 1) {
  for (auto* list : {&ready_, &ready_for_caller_, &ended_}) list->reserve(steps_.size());
  for (std::size_t thread = 0; Lane& lane : lanes_) {
    lane.dispatcher = this;
    lane.thread = ++thread;
  }
}

void Dispatcher::set_active(std::size_t segment, std::span<const std::size_t> steps) {
  const Segment& range = program_.segments[segment];
  for (std::size_t step = range.begin; step < range.end; ++step) steps_[step].is_active = false;
  for (const std::size_t step : steps) steps_[step].is_active = true;
  costs_.forget(segment);
}

bool Dispatcher::try_run(std::size_t segment, const Work& work) {
  if (!costs_.begin_run(segment)) return false;
  work_ = &work;
  start(program_.segments[segment]);
  try {
    lead();
  } catch (...) {
    wind_up();
    throw;
  }
  wind_up();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  costs_.end_run(segment);
  return true;
}

void Dispatcher::start(const Segment& segment) {
  for (auto* list : {&ready_, &ready_for_caller_, &ended_}) list->clear();
  backlog_ = {};
  running_ = 0;
  is_stopped_ = false;
  error_ = nullptr;
  for (std::size_t step = segment.begin; step < segment.end; ++step) {
    steps_[step].pending = graph_.predecessor_count(step);
    if (steps_[step].pending == 0 && program_.steps[step].kind != StepKind::Shape) push(step);
  }
}

void Dispatcher::lead() {
  Lock lock(mutex_);
  for (std::size_t reported = 0;;) {
    if (reported < ended_.size()) {
      const std::size_t step = ended_[reported++];
      lock.unlock();
      work_->report(step, steps_[step].timing);
      lock.lock();
    } else if (!is_stopped_ && !ready_for_caller_.empty()) {
      const std::size_t step = ready_for_caller_.back();
      ready_for_caller_.pop_back();
      perform(step, 0, lock);
    } else if (!is_stopped_ && !ready_.empty()) {
      perform(pop(), 0, lock);
    } else if (running_ > 0) {
      await(lock);
    } else {
      return;
    }
  }
}

void Dispatcher::wind_up() {
  Lock lock(mutex_);
  is_stopped_ = true;
  withdraw_lanes();
  while (std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.state != Lane::State::Free; }))
    await(lock);
}

void Dispatcher::Lane::run() {
  Lock lock(dispatcher->mutex_);
  dispatcher->serve(*this, lock);
  finish();
}

void Dispatcher::serve(Lane& lane, Lock& lock) {
  --sent_;
  lane.state = Lane::State::Working;
  // A waiting caller is of no use to the step's own jobs, and a worker that has left is.
  const auto is_better_left = [&] { return steps_use_threads_ && is_caller_waiting_ && ready_.size() == 1; };
  while (!is_stopped_ && !ready_.empty() && !is_better_left()) {
    perform(pop(), lane.thread, lock);
    if (work_->is_reported || !ready_for_caller_.empty()) wake_caller();
  }
  lane.state = Lane::State::Free;
  wake_caller();
}

void Dispatcher::perform(std::size_t step, std::size_t thread, Lock& lock) {
  StepState& state = steps_[step];
  ++running_;
  recruit();
  lock.unlock();
  std::exception_ptr error;
  const Clock::time_point begin = Clock::now();
  try {
    if (state.is_active) work_->run(step);
  } catch (...) {
    error = std::current_exception();
    // A thread that is made to exit unwinds with something that is no C++ exception and must pass.
    if (!error) throw;
  }
  state.timing = {begin, Clock::now() - begin, thread};
  lock.lock();
  --running_;
  if (error) {
    if (!std::exchange(is_stopped_, true)) error_ = std::move(error);
    return;
  }
  costs_.record(step, state.timing.duration);
  if (work_->is_reported && state.is_active) ended_.push_back(step);
  for (const std::size_t next : graph_.successors(step)) {
    if (--steps_[next].pending == 0) push(next);
  }
}

void Dispatcher::push(std::size_t step) {
  if (needs_calling_thread(program_.steps[step])) return ready_for_caller_.push_back(step);
  ready_.push_back(step);
  std::ranges::push_heap(ready_, {}, by_urgency(costs_));
  backlog_ += costs_.worth(step);
}

std::size_t Dispatcher::pop() {
  std::ranges::pop_heap(ready_, {}, by_urgency(costs_));
  const std::size_t step = ready_.back();
  ready_.pop_back();
  backlog_ -= costs_.worth(step);
  return step;
}

// Steps that are not worth a thread stay in the queue for those that are at work.
void Dispatcher::recruit() {
  if (ready_.empty()) return withdraw_lanes();
  std::size_t wanted = std::min(ready_.size(), static_cast<std::size_t>(backlog_ / StepCosts::kWorthAThread));
  if (wanted > 0 && is_caller_waiting_) {
    wake_caller();
    --wanted;
  }
  for (Lane& lane : lanes_) {
    if (sent_ >= wanted) return;
    if (lane.state != Lane::State::Free) continue;
    if (!lane.send(lanes_.size() + 1)) return;
    lane.state = Lane::State::Sent;
    ++sent_;
  }
}

void Dispatcher::withdraw_lanes() {
  if (sent_ == 0) return;
  for (Lane& lane : lanes_) {
    if (lane.state != Lane::State::Sent || !lane.withdraw()) continue;
    lane.state = Lane::State::Free;
    --sent_;
  }
}

void Dispatcher::await(Lock& lock) {
  is_caller_waiting_ = true;
  const std::uint32_t seen = signal_;
  lock.unlock();
  await_change(signal_, seen);
  lock.lock();
}

void Dispatcher::wake_caller() {
  if (!std::exchange(is_caller_waiting_, false)) return;
  ++signal_;
  signal_.notify_one();
}

}  // namespace ferrule::detail
