#include <algorithm>

#include "base/fail.hpp"
#include "ops/einsum.hpp"

namespace ferrule::detail {
namespace {

constexpr char kEllipsis = EinsumEquation::kEllipsis;

std::string parse_term(std::string_view text) {
  std::string term(text);
  const std::size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 2);
  for (std::size_t i = 0; i < term.size(); ++i) {
    const bool is_letter = (term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z');
    if (!is_letter && i != ellipsis)
      fail(ErrorCode::InvalidModel, "the term {} must be letters and at most one ellipsis", quote(text));
  }
  return term;
}

/// The ellipsis and the labels that occur once, in the order of ASCII.
std::string implicit_output(const std::string& labels) {
  std::string output;
  for (char label = kEllipsis; label <= 'z'; ++label) {
    if (label == kEllipsis || std::ranges::count(labels, label) == 1) output += label;
  }
  return output;
}

}  // namespace

EinsumEquation parse_einsum(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const std::size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);

  EinsumEquation equation;
  std::string labels;
  for (std::size_t begin = 0; begin <= left.size();) {
    const std::size_t end = std::min(left.find(',', begin), left.size());
    labels += equation.inputs.emplace_back(parse_term(left.substr(begin, end - begin)));
    begin = end + 1;
  }
  equation.output =
      arrow == std::string::npos ? implicit_output(labels) : parse_term(compact.substr(arrow + 2));
  if (labels.find(kEllipsis) == std::string::npos) std::erase(equation.output, kEllipsis);
  for (const char label : equation.output) {
    if (std::ranges::count(equation.output, label) > 1)
      fail(ErrorCode::InvalidModel, "the output has the label '{}' twice", label);
    if (labels.find(label) == std::string::npos)
      fail(ErrorCode::InvalidModel, "the output has the label '{}', which no input has", label);
  }
  return equation;
}

}  // namespace ferrule::detail
