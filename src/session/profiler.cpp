#include "session/profiler.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/fail.hpp"
#include "base/leaf_mutex.hpp"

namespace ferrule::detail {
namespace {

// Bounds the memory of a session that is left recording, to about 40 MB.
constexpr std::size_t kMaxEntries = 1'000'000;

double microseconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

std::string text_of(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Writes to `stem`.json, or to `stem`_2.json and so on, whichever does not exist.
std::filesystem::path write_new_file(const std::string& stem, const std::string& text) {
  for (int attempt = 1;; ++attempt) {
    std::string path = attempt == 1 ? stem + ".json" : fmt::format("{}_{}.json", stem, attempt);
    std::FILE* file = std::fopen(path.c_str(), "wx");
    if (file == nullptr && errno == EEXIST) continue;
    const bool is_written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (file != nullptr && std::fclose(file) == 0 && is_written) return path;
    const std::string cause = std::generic_category().message(errno);
    if (file != nullptr) unlink(path.c_str());
    fail(ErrorCode::Io, "the profile cannot be written to {}: {}", quote(path), cause);
  }
}

}  // namespace

Profiler::Profiler(std::optional<std::string> prefix)
    : prefix_(std::move(prefix)), recording_(prefix_.has_value()) {
  if (!prefix_) return;
  const std::filesystem::path folder = std::filesystem::path(*prefix_).parent_path();
  std::error_code error;
  if (!folder.empty() && !std::filesystem::is_directory(folder, error)) {
    fail(ErrorCode::InvalidArgument, "profiling would write into {}, which is not a folder. Create it first.",
         quote(folder.string()));
  }
}

void Profiler::record(const StepEvent& event) {
  const std::lock_guard lock(leaf_mutex(this));
  if (!is_recording()) return;
  if (entries_.size() == kMaxEntries) {
    ++dropped_;
    return;
  }
  const auto thread = threads_.try_emplace({std::this_thread::get_id(), event.thread}, threads_.size()).first;
  entries_.push_back({event, thread->second});
}

std::filesystem::path Profiler::finish(FunctionRef<std::vector<StepInfo>()> steps, const Hardware& hardware) {
  if (const std::lock_guard lock(leaf_mutex(this)); !prefix_ || !recording_.exchange(false)) {
    fail(ErrorCode::InvalidArgument, "{}",
         prefix_ ? "profiling has ended already"
                 : "this session is not profiling. Set the profiling option to a file prefix.");
  }
  const auto now = fmt::localtime(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()));
  try {
    std::filesystem::path path =
        write_new_file(fmt::format("{}_{:%Y-%m-%d_%H-%M-%S}", *prefix_, now), trace(steps(), hardware));
    entries_ = {};
    return path;
  } catch (...) {
    recording_ = true;
    throw;
  }
}

std::string Profiler::trace(std::span<const StepInfo> steps, const Hardware& hardware) const {
  std::string events;
  for (const auto& [event, thread] : entries_) {
    const StepInfo& step = steps[event.step];
    const nlohmann::json entry = {{"name", step.name},
                                  {"cat", step.op_type},
                                  {"ph", "X"},
                                  {"ts", microseconds(event.start - start_)},
                                  {"dur", microseconds(event.duration)},
                                  {"pid", getpid()},
                                  {"tid", thread},
                                  {"args",
                                   {{"op_type", step.op_type},
                                    {"kernel", step.kernel},
                                    {"provider", step.provider},
                                    {"device", to_string(step.device)},
                                    {"flops", event.flops},
                                    {"bytes", event.bytes}}}};
    events += events.empty() ? "\n" : ",\n";
    events += text_of(entry);
  }
  return fmt::format("{{\"droppedEvents\":{},\"hardware\":{},\"traceEvents\":[{}\n]}}\n", dropped_,
                     text_of(hardware), events);
}

}  // namespace ferrule::detail
