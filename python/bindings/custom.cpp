#include "custom.hpp"

#include <fmt/core.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "arrays.hpp"
#include "ferrule/text.hpp"
#include "reports.hpp"

namespace ferrule::python {
namespace {

thread_local RaisedExceptions* innermost = nullptr;

[[noreturn]] void raise_object(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

/// Runs `body` with the GIL, and lets no Python object leave it inside a C++ exception.
template <typename Body>
auto with_gil(Body body) {
  const GilHeld gil;
  try {
    return body();
  } catch (const nb::python_error& error) {
    throw std::runtime_error(RaisedExceptions::keep(error.value()));
  }
}

// A copy, because Python code may keep an array, or a view of it, after the memory has been reused.
nb::object copy_to_array(const Tensor& tensor) {
  return to_array(is_viewable(tensor.dtype()) ? tensor.clone() : tensor);
}

nb::dict to_dict(const AttributeMap& attributes) {
  const auto convert = []<typename T>(const T& value) -> nb::object {
    if constexpr (std::is_same_v<T, Tensor>) {
      return copy_to_array(value);
    } else {
      return nb::cast(value);
    }
  };
  nb::dict result;
  for (const auto& [name, value] : attributes) result[nb::cast(name)] = std::visit(convert, value);
  return result;
}

/// The items of a list or tuple. Anything else stands for itself alone.
nb::tuple as_results(const nb::object& returned) {
  const bool is_several = PyList_Check(returned.ptr()) || PyTuple_Check(returned.ptr());
  return is_several ? nb::tuple(returned) : nb::make_tuple(returned);
}

Dimension to_dimension(nb::handle object) {
  Dimension dimension;
  if (object.is_none() || nb::try_cast(object, dimension.symbol)) return dimension;
  if (std::int64_t size = 0; PyIndex_Check(object.ptr()) != 0 && nb::try_cast(object, size))
    return {.size = size};
  throw std::runtime_error(
      fmt::format("a dimension is an integer, a name or None, not {}", nb::repr(object).c_str()));
}

ValueType to_value_type(nb::handle object) {
  if (!nb::isinstance(object, package_class("ValueType")) || !object.attr("kind").equal(nb::str("tensor"))) {
    throw std::runtime_error(
        fmt::format("it must return a ferrule.ValueType(dtype=..., shape=...) for each output, not {}",
                    nb::repr(object).c_str()));
  }
  ValueType type;
  const nb::object dtype = object.attr("dtype");
  try {
    if (!dtype.is_none()) type.dtype = to_data_type(dtype);
  } catch (const Unconvertible&) {
    throw std::runtime_error(fmt::format("ONNX has no type {}", nb::repr(dtype).c_str()));
  }
  const nb::object shape = object.attr("shape");
  if (shape.is_none()) return type;
  auto& dimensions = type.shape.emplace();
  for (const nb::handle dimension : shape) dimensions.push_back(to_dimension(dimension));
  return type;
}

std::vector<ValueType> call_rule(nb::handle rule, std::span<const ValueType> inputs,
                                 const AttributeMap& attributes) {
  nb::list types;
  for (const ValueType& type : inputs)
    types.append(type.dtype == DataType::Undefined ? nb::none() : to_report(type));
  std::vector<ValueType> outputs;
  for (const nb::handle type : as_results(call_back(rule, types, to_dict(attributes))))
    outputs.push_back(to_value_type(type));
  return outputs;
}

void call_kernel(nb::handle kernel, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                 const AttributeMap& attributes) {
  nb::list arrays;
  for (const Tensor& input : inputs)
    arrays.append(input.dtype() == DataType::Undefined ? nb::none() : copy_to_array(input));
  const nb::tuple results = as_results(call_back(kernel, arrays, to_dict(attributes)));
  if (results.size() != outputs.size()) {
    throw Error(ErrorCode::ProviderFailure,
                fmt::format("it returned {} values, and the shape rule {}", results.size(), outputs.size()));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const nb::object result = results[i];
    const DataType declared = std::exchange(outputs[i], {}).dtype();
    KeepAlive viewed;
    try {
      if (!result.is_none()) outputs[i] = to_tensor(result, declared, viewed).clone();
    } catch (const Unconvertible& problem) {
      throw Error(ErrorCode::ProviderFailure, fmt::format("output {} {}", i, problem.what()));
    }
  }
}

}  // namespace

CustomOperator to_custom_operator(nb::handle object, nb::list& functions) {
  const auto borrow = [&](const char* name) -> nb::handle {
    const nb::object function = object.attr(name);
    functions.append(function);
    return function.ptr();
  };
  const nb::handle rule = borrow("shape_rule");
  const nb::handle kernel = borrow("kernel");
  return {.domain = nb::cast<std::string>(object.attr("domain")),
          .type = nb::cast<std::string>(object.attr("type")),
          .since = nb::cast<std::int64_t>(object.attr("since")),
          .shape_rule =
              [rule](auto inputs, const AttributeMap& attributes) {
                return with_gil([&] { return call_rule(rule, inputs, attributes); });
              },
          .kernel =
              [kernel](auto inputs, auto outputs, const AttributeMap& attributes) {
                with_gil([&] { call_kernel(kernel, inputs, outputs, attributes); });
              }};
}

RaisedExceptions::RaisedExceptions() : outer_(std::exchange(innermost, this)) {}

RaisedExceptions::~RaisedExceptions() { innermost = outer_; }

std::string RaisedExceptions::keep(nb::handle exception) {
  std::string text(class_name(exception));
  try {
    const auto message = nb::cast<std::string>(nb::str(exception));
    if (!message.empty()) text += ": " + printable(message);
  } catch (const std::exception&) {
    // Its type alone must do.
  }
  // The library ends the sentence.
  if (text.ends_with('.')) text.pop_back();
  innermost->kept_.emplace_back(text, nb::borrow(exception));
  return text;
}

void RaisedExceptions::raise_interruption() const {
  for (const auto& [text, exception] : kept_) {
    if (PyErr_GivenExceptionMatches(exception.ptr(), PyExc_Exception) == 0) raise_object(exception);
  }
}

void RaisedExceptions::raise(const Error& error) const {
  raise_interruption();
  const nb::object raised = to_exception(error);
  // A rule that failed in a branch need not be why the load failed.
  for (const auto& [text, exception] : kept_) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos)
      raised.attr("__cause__") = exception;
  }
  raise_object(raised);
}

}  // namespace ferrule::python
