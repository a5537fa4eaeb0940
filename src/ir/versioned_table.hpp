#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Maps (operator type, domain, since-version) to an entry. "" and "ai.onnx" are one domain.
template <typename Entry>
class VersionedTable {
 public:
  /// Replaces an entry with the same key.
  void add(std::string_view type, std::string_view domain, std::int64_t since, Entry entry) {
    Versions& versions = domains_[std::string(canonical_domain(domain))][std::string(type)];
    if (versions.insert_or_assign(since, std::move(entry)).second) ++size_;
  }

  /// The entry with the highest since-version that is not above `opset`, or null.
  const Entry* lookup(std::string_view type, std::string_view domain, std::int64_t opset) const {
    const Versions* versions = find(type, domain);
    if (versions == nullptr) return nullptr;
    const auto above = versions->upper_bound(opset);
    return above == versions->begin() ? nullptr : &std::prev(above)->second;
  }

  bool supports(std::string_view type, std::string_view domain, std::int64_t opset) const {
    return lookup(type, domain, opset) != nullptr;
  }

  std::optional<std::int64_t> earliest_since_version(std::string_view type, std::string_view domain) const {
    const Versions* versions = find(type, domain);
    if (versions == nullptr) return std::nullopt;
    return versions->begin()->first;
  }

  /// Calls `visit(domain, type, since, entry)` for every entry, in that order.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [domain, types] : domains_) {
      for (const auto& [type, versions] : types) {
        for (const auto& [since, entry] : versions) visit(domain, type, since, entry);
      }
    }
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  using Versions = std::map<std::int64_t, Entry>;
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;

  const Versions* find(std::string_view type, std::string_view domain) const {
    const auto types = domains_.find(canonical_domain(domain));
    if (types == domains_.end()) return nullptr;
    const auto versions = types->second.find(type);
    return versions == types->second.end() ? nullptr : &versions->second;
  }

  ByName<ByName<Versions>> domains_;
  std::size_t size_ = 0;
};

}  // namespace ferrule::detail
