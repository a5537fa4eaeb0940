// Runs each test on every instruction set that this CPU has.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <string>

#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {

class MicrokernelTest : public testing::TestWithParam<const Microkernels*> {
 protected:
  static const Microkernels& simd() { return *GetParam(); }

  /// Random floats in [-1, 1] that end at an inaccessible page, so that touching anything beyond them faults.
  std::span<float> floats(int64_t count) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t size = (static_cast<std::size_t>(count) * sizeof(float) + page - 1) / page * page;
    void* mapping = mmap(nullptr, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mappings_.emplace_back(mapping, [length = size + page](void* start) { munmap(start, length); });
    float* end = reinterpret_cast<float*>(static_cast<char*>(mapping) + size);
    mprotect(end, page, PROT_NONE);
    const std::span values(end - count, end);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }

  int64_t draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution<int64_t>(least, most)(random_);
  }

  /// One of the forms of an epilogue, for a result of `size` elements.
  Epilogue random_epilogue(int64_t columns, int64_t size) {
    const std::array<UnaryFunction, 3> activations = {{{}, {UnaryOp::Clamp, -0.5F, 0.75F}, {UnaryOp::Tanh}}};
    return {draw(0, 1) == 0 ? floats(columns).data() : nullptr,
            draw(0, 1) == 0 ? floats(size).data() : nullptr, activations[draw(0, 2)], draw(0, 1) == 0};
  }

  static double finished(const Epilogue& epilogue, double sum, int64_t column, int64_t offset) {
    const double residual = epilogue.residual != nullptr ? epilogue.residual[offset] : 0;
    sum += (epilogue.bias != nullptr ? epilogue.bias[column] : 0) + (epilogue.residual_last ? 0 : residual);
    if (epilogue.activation.op == UnaryOp::Clamp)
      sum = std::clamp<double>(sum, epilogue.activation.alpha, epilogue.activation.beta);
    if (epilogue.activation.op == UnaryOp::Tanh) sum = std::tanh(sum);
    return sum + (epilogue.residual_last ? residual : 0);
  }

 private:
  std::mt19937 random_{1};
  std::vector<std::shared_ptr<void>> mappings_;
};

inline auto every_table() {
  std::vector<const Microkernels*> tables;
  for (const Microkernels& table : supported_microkernels()) tables.push_back(&table);
  return testing::ValuesIn(tables);
}

inline std::string isa_name(const testing::TestParamInfo<const Microkernels*>& info) {
  return std::string(info.param->isa);
}

}  // namespace ferrule::detail::cpu
