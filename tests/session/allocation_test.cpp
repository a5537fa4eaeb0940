// Counts allocations by replacing the global operator new, through which all of Ferrule's go. Its large
// buffers are mapped instead, and the tensors here are far too small for that.
#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>

#include "ferrule/ferrule.hpp"
#include "onnx_bytes.hpp"

namespace {

std::atomic<std::size_t> allocations = 0;

void* allocate(std::size_t size, std::size_t alignment) noexcept {
  ++allocations;
  void* memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) == 0 ? memory
                                                                                            : nullptr;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

void* operator new(std::size_t size) { return or_throw(allocate(size, 1)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, static_cast<std::size_t>(alignment)));
}
void* operator new(std::size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace ferrule {
namespace {

using namespace onnx_bytes;

Tensor wave(const Shape& shape) {
  Tensor tensor = Tensor::empty(DataType::Float32, shape);
  float phase = 0;
  for (float& value : tensor.values<float>()) value = std::sin(phase += 0.7F) / 4;
  return tensor;
}

/// Every kind of convolution, a pool, attention, norms, and a Reshape whose target follows from a shape.
std::string network() {
  const std::string padded = ints_attribute("pads", {1, 1, 1, 1});
  return model(graph({}, {"y"},
                     {node("Conv", {"x", "stem"}, {"a"}, padded), node("Conv", {"a", "dense"}, {"b"}, padded),
                      node("Add", {"a", "b"}, {"c"}),
                      node("Conv", {"c", "depthwise"}, {"d"}, attribute("group", field(3, 16))),
                      node("MaxPool", {"d"}, {"e"}, ints_attribute("kernel_shape", {3, 3})),
                      node("Shape", {"e"}, {"shape"}), node("Gather", {"shape", "first_two"}, {"outer"}),
                      node("Concat", {"outer", "rest"}, {"target"}, attribute("axis", field(3, 0))),
                      node("Reshape", {"e", "target"}, {"k"}),
                      node("Transpose", {"k"}, {"t"}, ints_attribute("perm", {0, 2, 1})),
                      node("MatMul", {"t", "square"}, {"q"}), node("MatMul", {"q", "k"}, {"scores"}),
                      node("Softmax", {"scores"}, {"p"}), node("MatMul", {"p", "q"}, {"o"}),
                      node("LayerNormalization", {"o", "scale"}, {"n"}), node("Erf", {"n"}, {"f"}),
                      node("ReduceMean", {"f", "rest"}, {"y"})}) +
               input("x", DataType::Float32, {-1, 3, 20, 20}) + initializer("stem", wave({16, 3, 3, 3})) +
               initializer("dense", wave({16, 16, 3, 3})) + initializer("depthwise", wave({16, 1, 3, 3})) +
               initializer("square", wave({16, 16})) + initializer("scale", wave({16})) +
               initializer("first_two", Tensor::from<std::int64_t>({0, 1}, {2})) +
               initializer("rest", Tensor::from<std::int64_t>({-1}, {1})));
}

template <typename Body>
std::size_t allocations_in(const Body& body) {
  const std::size_t before = allocations;
  body();
  return allocations - before;
}

TEST(Allocation, AWarmRunIntoAllocatesNothing) {
  const std::string bytes = network();
  const NamedValues inputs = {{"x", wave({2, 3, 20, 20})}};
  for (const bool optimize : {false, true}) {
    for (const int threads : {1, 3}) {
      const Session session(as_bytes(bytes), {.intra_threads = threads, .optimize = optimize});
      const NamedValues outputs = {{"y", Tensor::zeros(DataType::Float32, {2, 256, 1})}};
      const auto run = [&] { session.run_into(inputs, outputs); };
      EXPECT_GT(allocations_in(run), 0);
      EXPECT_EQ(allocations_in(run), 0);
      EXPECT_TRUE(std::ranges::equal(outputs["y"].tensor().values<float>(),
                                     session.run(inputs)["y"].tensor().values<float>()));
      EXPECT_EQ(allocations_in(run), 0);
    }
  }
}

TEST(Allocation, AWarmPreparedRunAllocatesNothing) {
  const std::string bytes = network();
  PreparedRun fixed = Session(as_bytes(bytes), {.dimension_overrides = {{"n", 2}}}).prepare();
  fixed.run();
  EXPECT_EQ(allocations_in([&] { fixed.run(); }), 0);
}

TEST(Allocation, AWarmParallelRunAllocatesNothing) {
  const std::string bytes =
      model(graph({}, {"y", "z"}, {node("MatMul", {"x", "x"}, {"y"}), node("Erf", {"x"}, {"z"})}) +
            input("x", DataType::Float32, {256, 256}));
  PreparedRun fixed = Session(as_bytes(bytes), {.parallel_execution = true, .inter_threads = 2}).prepare();
  fixed.run();
  for (int run = 0; run < 10; ++run) EXPECT_EQ(allocations_in([&] { fixed.run(); }), 0);
}

TEST(Allocation, NorDoesOneOfSeveralSegments) {
  const std::string bytes = model(graph({"x"}, {"y"},
                                        {node("Neg", {"x"}, {"t"}), node("Abs", {"shape"}, {"target"}),
                                         node("Reshape", {"t", "target"}, {"y"})}) +
                                  input("shape", DataType::Int64, {2}));
  const Session session(as_bytes(bytes));
  const NamedValues inputs = {{"x", wave({2})}, {"shape", Tensor::from<std::int64_t>({-2, 1}, {2})}};
  const NamedValues outputs = {{"y", Tensor::zeros(DataType::Float32, {2, 1})}};
  session.run_into(inputs, outputs);
  EXPECT_EQ(allocations_in([&] { session.run_into(inputs, outputs); }), 0);
}

}  // namespace
}  // namespace ferrule
