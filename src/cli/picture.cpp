#include "picture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "ferrule/text.hpp"

namespace ferrule::cli {
namespace {

// One long name would otherwise widen every row of the picture.
constexpr std::size_t kLongestLine = 44;
// Pale enough for black text. The first is the CPU's; the others go to providers as they appear.
constexpr std::array kColours = {"#dbe9f6", "#c7e9c0", "#fdd9a8", "#e0d4f0", "#fff3a8", "#b8e6e1"};
constexpr std::string_view kTransferColour = "#c0392b";

using Scope = std::optional<std::size_t>;

/// A quoted string that Graphviz shows as these lines. It would read escapes and entities in them.
std::string label(std::initializer_list<std::string> lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (!text.empty()) text += "\\n";
    for (const char c : printable(shortened(line, kLongestLine))) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? std::string_view("&amp;") : std::string_view(&c, 1);
    }
  }
  return '"' + text + '"';
}

// Most kernels are named after their operator, which is shown already.
std::string kernel_of(const StepInfo& step) {
  return is_same_name(step.kernel, step.op_type) ? "" : step.kernel;
}

std::string nodes_of(const StepInfo& step) {
  std::string all = fmt::to_string(fmt::join(step.nodes, " + "));
  if (all.size() <= kLongestLine || step.nodes.size() == 1) return all;
  return fmt::format("{} and {} more", shortened(step.nodes.front(), kLongestLine - 20),
                     step.nodes.size() - 1);
}

class Painter {
 public:
  Painter(const std::vector<StepInfo>& steps, const Credits& credits) : steps_(steps), credits_(credits) {
    for (std::size_t index = 0; index < steps.size(); ++index) members_[steps[index].parent].push_back(index);
  }

  std::string paint() && {
    add_scope({});
    add_legend();
    return fmt::format(
        "digraph steps {{\n"
        "graph [fontname=Helvetica, fontsize=11, nodesep=0.3, ranksep=0.3];\n"
        "node [fontname=Helvetica, fontsize=11, shape=box, style=\"filled,rounded\", color=gray40];\n"
        "edge [fontname=Helvetica, fontsize=9, color=gray40, fontcolor=gray25];\n"
        "{}{}}}\n",
        boxes_, arrows_);
  }

 private:
  void add_scope(Scope scope) {
    for (const std::size_t index : members_[scope]) {
      add_step(index);
      add_values(index);
      if (!members_.contains(index)) continue;
      boxes_ += fmt::format("subgraph cluster_{} {{\nlabel={}; labeljust=l; style=dashed;\n", index,
                            label({fmt::format("inside {}: {}", index, steps_[index].op_type)}));
      add_scope(index);
      boxes_ += "}\n";
    }
  }

  void add_step(std::size_t index) {
    const StepInfo& step = steps_[index];
    if (is_transfer(step)) {
      boxes_ +=
          fmt::format("s{} [label={}, shape=hexagon, style=bold, color=\"{}\"];\n", index,
                      label({fmt::format("{}: {}", index, step.kernel), route_of(step)}), kTransferColour);
      return;
    }
    const std::string_view look = step.shape_only   ? ", style=\"filled,rounded,dashed\""
                                  : is_region(step) ? ", shape=box3d, style=filled"
                                                    : "";
    boxes_ += fmt::format("s{} [label={}, fillcolor=\"{}\"{}];\n", index,
                          label({fmt::format("{}: {}", index, step.op_type), kernel_of(step), nodes_of(step),
                                 describe_leftovers(step, credits_)}),
                          colour_of(step.provider), look);
  }

  void add_values(std::size_t index) {
    const StepInfo& step = steps_[index];
    const std::string box = fmt::format("s{}", index);
    for (const StepInput& input : step.inputs) {
      const bool crosses = is_transfer(step) || (input.step && is_transfer(steps_[*input.step]));
      add_arrow(input.step ? fmt::format("s{}", *input.step) : input_named(input.name, step.parent), box,
                input.type, crosses);
    }
    for (const std::string& name : step.graph_outputs) {
      // With several outputs, the report does not say which type is this one's.
      add_arrow(box, add_end(name), step.outputs.size() == 1 ? step.outputs.front() : "", is_transfer(step));
    }
  }

  std::string input_named(const std::string& name, Scope scope) {
    const auto [entry, is_new] = inputs_.try_emplace({scope, name});
    if (!is_new) return entry->second;
    entry->second = add_end(name);
    if (scope) arrows_ += fmt::format("s{} -> {} [style=dotted];\n", *scope, entry->second);
    return entry->second;
  }

  /// Adds an input or output, and returns its identifier.
  std::string add_end(const std::string& name) {
    std::string id = fmt::format("v{}", ends_++);
    boxes_ += fmt::format("{} [label={}, shape=ellipse, style=solid];\n", id, label({name}));
    return id;
  }

  void add_arrow(std::string_view from, std::string_view to, const std::string& type, bool crosses) {
    const std::string look = crosses ? fmt::format(", color=\"{}\", penwidth=2", kTransferColour) : "";
    arrows_ += fmt::format("{} -> {} [label={}{}];\n", from, to, label({" " + type}), look);
  }

  const char* colour_of(const std::string& provider) {
    if (std::ranges::count(providers_, provider) == 0) providers_.push_back(provider);
    if (provider == "cpu") return kColours[0];
    const auto earlier = std::count_if(providers_.begin(), std::ranges::find(providers_, provider),
                                       [](const std::string& name) { return name != "cpu"; });
    return kColours[1 + earlier % (kColours.size() - 1)];
  }

  void add_legend() {
    boxes_ += "subgraph cluster_legend {\nlabel=providers; color=gray70;\n";
    for (std::size_t index = 0; index < providers_.size(); ++index) {
      boxes_ += fmt::format("p{} [label={}, fillcolor=\"{}\", height=0.25];\n", index,
                            label({providers_[index]}), colour_of(providers_[index]));
    }
    boxes_ += "}\n";
  }

  const std::vector<StepInfo>& steps_;
  const Credits& credits_;
  std::map<Scope, std::vector<std::size_t>> members_;
  std::map<std::pair<Scope, std::string>, std::string> inputs_;
  std::vector<std::string> providers_;
  std::size_t ends_ = 0;
  /// Arrows come last, since Graphviz draws a box in the frame in which it is first named.
  std::string boxes_;
  std::string arrows_;
};

}  // namespace

std::string to_dot(const std::vector<StepInfo>& steps, const Credits& credits) {
  return Painter(steps, credits).paint();
}

}  // namespace ferrule::cli
