// Vectors of any element type and width, on the vector extensions of GCC and Clang.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "common/layout.h"

namespace tiebreak::cpu {

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes>
using Vector = typename VectorOf<T, Lanes>::type;

template <class V>
using Lane = std::decay_t<decltype(V{}[0])>;

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(Lane<V>);

template <class V>
TIEBREAK_HD V load(const void* from) {
  V v;
  memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
TIEBREAK_HD void store(void* to, V v) {
  memcpy(to, &v, sizeof v);
}

// For scalars and vectors alike.
template <class V>
TIEBREAK_HD V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
TIEBREAK_HD V greater(V a, V b) {
  return a > b ? a : b;
}

template <class Pattern, class V, int... I>
TIEBREAK_HD V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(I, kLanes<V>)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::source(I, kLanes<V>)...});
#endif
}

// Lane i of the result is lane Pattern::source(i, lanes) of a followed by b.
template <class Pattern, class V>
TIEBREAK_HD V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

template <int Bits>
struct FlipLanes {
  static constexpr int source(int i, int) { return i ^ Bits; }
};

// Folds the lanes pairwise, and leaves the result in each.
template <class V, class Combine, int Distance = kLanes<V> / 2>
TIEBREAK_HD V fold_lanes(V v, Combine combine) {
  v = combine(v, shuffle<FlipLanes<Distance>>(v, v));
  if constexpr (Distance > 1) return fold_lanes<V, Combine, Distance / 2>(v, combine);
  return v;
}

template <int Span, int Unit, int Half>
struct ZipLanes {
  static constexpr int source(int i, int lanes) {
    const int unit = i % Span / Unit;
    return unit % 2 * lanes + i / Span * Span + Half * Span / 2 + unit / 2 * Unit + i % Unit;
  }
};

// Within every Span lanes, takes Unit lanes from a and from b in turn, filling a and then b.
template <int Span, int Unit = 1, class V>
TIEBREAK_HD void zip(V& a, V& b) {
  const V first = shuffle<ZipLanes<Span, Unit, 0>>(a, b);
  b = shuffle<ZipLanes<Span, Unit, 1>>(a, b);
  a = first;
}

// Transposes the squares that Span vectors make with every Span lanes.
template <int Span, class V>
TIEBREAK_HD void transpose(V* v) {
#pragma GCC unroll 4
  for (int distance = Span / 2; distance > 0; distance /= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < Span; ++i) {
      if (!(i & distance)) zip<Span>(v[i], v[i + distance]);
    }
  }
}

}  // namespace tiebreak::cpu
