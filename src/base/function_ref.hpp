#pragma once

#include <type_traits>
#include <utility>

namespace ferrule::detail {

template <typename Signature>
class FunctionRef;

/// A reference to a callable that, unlike `std::function`, never allocates. For parameters only: it does not
/// keep the callable alive.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename F>
  FunctionRef(const F& callable)
    requires(std::is_invocable_r_v<Result, const F&, Args...>)
      : object_(&callable), call_([](const void* object, Args... args) -> Result {
          return (*static_cast<const F*>(object))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace ferrule::detail
