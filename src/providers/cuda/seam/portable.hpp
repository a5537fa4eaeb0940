// The ground on which kernels are written once, for the GPU and for the host that tests them.
//
// A kernel is a struct of arguments with a `Grid`, and a function `compute<T, V>(arguments, item, team)` for
// elements of type `T` in vectors of `V`. The lanes of a team share one item. On the host a team has one
// lane.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "base/float16.hpp"

#ifdef __CUDACC__
#define FERRULE_PORTABLE __host__ __device__ __forceinline__
#else
#define FERRULE_PORTABLE inline
#endif

namespace ferrule::detail::cuda {

using std::isinf;
using std::isnan;

/// Tensors have fewer than 2^31 elements, since 64-bit index arithmetic is several times slower on a GPU.
using Index = std::int32_t;

enum class Element : std::uint8_t { Float32, Float16, BFloat16, Int64, Int32, Int8, UInt8, Bool };

/// Elements that a thread loads with one instruction, where sizes and strides are multiples of it.
inline constexpr Index kVector = 4;

struct Grid {
  Index items = 0;
  /// The threads of a team: 1, or enough that `lanes * teams` is a whole number of warps.
  Index lanes = 1;
  /// The teams in a block, a power of two up to a warp. Their lanes alternate, so that teams whose items lie
  /// side by side read neighbouring addresses.
  Index teams = 1;
};

template <typename T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack {
  T at[V];
};

template <int V, typename T>
FERRULE_PORTABLE Pack<T, V>& pack_at(const T* address) {
#ifndef __CUDA_ARCH__
  if (reinterpret_cast<std::uintptr_t>(address) % alignof(Pack<T, V>) != 0)
    throw std::logic_error("a GPU would fault on this misaligned address");
#endif
  return *reinterpret_cast<Pack<T, V>*>(const_cast<T*>(address));
}

FERRULE_PORTABLE float widened(float value) { return value; }
FERRULE_PORTABLE float widened(Float16 value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  return value.to_float();
#endif
}
FERRULE_PORTABLE float widened(BFloat16 value) {
  const std::uint32_t bits = std::uint32_t{value.bits} << 16U;
  float result = 0;
  memcpy(&result, &bits, sizeof(result));
  return result;
}

FERRULE_PORTABLE void narrow(float value, float& result) { result = value; }
FERRULE_PORTABLE void narrow(float value, Float16& result) {
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
  result = Float16::from(value);
#endif
}
FERRULE_PORTABLE void narrow(float value, BFloat16& result) {
#ifdef __CUDA_ARCH__
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
  result = BFloat16::from(value);
#endif
}

template <typename T, int V>
FERRULE_PORTABLE Pack<float, V> widened(const Pack<T, V>& stored) {
  Pack<float, V> values;
  for (int i = 0; i < V; ++i) values.at[i] = widened(stored.at[i]);
  return values;
}

/// The elements from `offset` on, as they are stored.
template <typename T, int V>
FERRULE_PORTABLE Pack<T, V> fetch(const void* base, Index offset) {
  return pack_at<V>(static_cast<const T*>(base) + offset);
}

template <typename T, int V>
FERRULE_PORTABLE Pack<float, V> load(const void* base, Index offset) {
  return widened(fetch<T, V>(base, offset));
}

template <typename T, int V>
FERRULE_PORTABLE void store(const Pack<float, V>& values, void* base, Index offset) {
  Pack<T, V> stored;
  for (int i = 0; i < V; ++i) narrow(values.at[i], stored.at[i]);
  pack_at<V>(static_cast<T*>(base) + offset) = stored;
}

template <int V, typename T>
FERRULE_PORTABLE Pack<T, V> repeated(T value) {
  Pack<T, V> values;
  for (int i = 0; i < V; ++i) values.at[i] = value;
  return values;
}

/// A NaN on either side gives NaN.
template <typename T>
FERRULE_PORTABLE T larger(T a, T b) {
  return a > b || isnan(static_cast<float>(a)) ? a : b;
}
template <typename T>
FERRULE_PORTABLE T smaller(T a, T b) {
  return a < b || isnan(static_cast<float>(a)) ? a : b;
}

struct Plus {
  FERRULE_PORTABLE float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  FERRULE_PORTABLE float operator()(float a, float b) const { return larger(a, b); }
};

/// Calls `body<T, V>()` for a kernel on float32 or float16.
template <typename Body>
void with_float_types(Element type, bool is_vectorized, const Body& body) {
  if (type == Element::Float32)
    return is_vectorized ? body.template operator()<float, kVector>() : body.template operator()<float, 1>();
  return is_vectorized ? body.template operator()<Float16, kVector>()
                       : body.template operator()<Float16, 1>();
}

/// Calls `body<T, V>()` for a kernel that only moves units of 1, 2, 4, 8 or 16 bytes.
template <typename Body>
void with_unit(Index bytes, const Body& body) {
  switch (bytes) {
    case 1: return body.template operator()<std::uint8_t, 1>();
    case 2: return body.template operator()<std::uint16_t, 1>();
    case 4: return body.template operator()<std::uint32_t, 1>();
    case 8: return body.template operator()<std::uint64_t, 1>();
    default: return body.template operator()<Pack<std::uint64_t, 2>, 1>();
  }
}

/// What a kernel found wrong with its data. It writes this to pinned memory, where the host looks after a
/// run.
enum class Fault : std::int32_t { None, IndexOutOfRange };

}  // namespace ferrule::detail::cuda
