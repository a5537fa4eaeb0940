// Operators that are written in Python.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "ferrule/extend/operator.hpp"
#include "gil.hpp"

namespace ferrule::python {

/// Converts a `ferrule.CustomOperator`. The result only borrows its functions, which are added to
/// `functions`, so that it can be copied and destroyed without the GIL and hides no cycle from the collector.
CustomOperator to_custom_operator(nb::handle object, nb::list& functions);

/// Keeps the exceptions that operators raise on this thread, since only their text passes through the
/// library. It is made and destroyed with the GIL.
class RaisedExceptions {
 public:
  RaisedExceptions();
  RaisedExceptions(const RaisedExceptions&) = delete;
  RaisedExceptions& operator=(const RaisedExceptions&) = delete;
  ~RaisedExceptions();

  /// Notes an exception in this thread's innermost keeper, and returns its text.
  static std::string keep(nb::handle exception);

  /// Raises what must not become a `ferrule.Error`, such as `KeyboardInterrupt`, if there was one.
  void raise_interruption() const;
  /// Raises that, or else `error` with the exception that it quotes as its cause.
  [[noreturn]] void raise(const Error& error) const;

 private:
  RaisedExceptions* outer_;
  std::vector<std::pair<std::string, nb::object>> kept_;
};

/// Calls the library without the GIL. Every call that may reach a user's operator goes through this.
template <typename Work>
void without_gil(Work work) {
  // NOLINTNEXTLINE(misc-const-correctness): `keep` adds to it.
  RaisedExceptions raised;
  try {
    const GilReleased released;
    work();
  } catch (const Error& error) {
    raised.raise(error);
  }
  raised.raise_interruption();
}

/// The same for work that has a result.
template <typename Work>
auto result_without_gil(Work work) {
  std::optional<decltype(work())> result;
  without_gil([&] { result.emplace(work()); });
  return std::move(result).value();
}

}  // namespace ferrule::python
