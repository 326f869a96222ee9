// The target's own vector width, and loads that widen floats.
#pragma once

#include "common/scalar.h"
#include "cpu/vector.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace tiebreak::cpu::TIEBREAK_TARGET {

#ifdef __AVX2__
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
using Native = Vector<T, kVectorBytes / sizeof(T)>;

template <class V>
TIEBREAK_HD V splat(Lane<V> value) {
  return value - V{};
}

// As many elements as V has lanes, each converted to V's lane type.
template <class V, class T>
TIEBREAK_HD V load_as(const T* from) {
  if constexpr (std::is_same_v<T, Lane<V>>) {
    return load<V>(from);
#ifdef __AVX2__
  } else if constexpr (std::is_same_v<V, Native<double>>) {
    return _mm256_cvtps_pd(load_as<Vector<float, 4>>(from));
  } else if constexpr (kLanes<V> == 8) {
    const __m128i bits = load<__m128i>(from);
    if constexpr (std::is_same_v<T, Half>) return _mm256_cvtph_ps(bits);
    return V(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
  } else {
    const __m128i bits = _mm_cvtsi64_si128(load<int64_t>(from));
    if constexpr (std::is_same_v<T, Half>) return _mm_cvtph_ps(bits);
    return V(_mm_unpacklo_epi16(__m128i{}, bits));
#else
  } else {
    V v{};
    for (int i = 0; i < kLanes<V>; ++i) v[i] = float(from[i]);
    return v;
#endif
  }
}

}  // namespace tiebreak::cpu::TIEBREAK_TARGET
