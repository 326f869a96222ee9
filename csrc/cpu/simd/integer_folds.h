// Sums and products of integers, which wrap. Their order is free, so the compiler vectorizes them.
#pragma once

#include "cpu/loops.h"
#include "cpu/simd/native.h"

namespace tiebreak::cpu::TIEBREAK_TARGET {

template <class T, class Combine>
void fold_integers_as(const Block& block, uint64_t identity, Combine combine,
                      uint64_t* __restrict results) {
  const int length = block.length;
  if (block.across) {
    for (int j = 0; j < length; ++j) results[j] = identity;
  }
  for (int i = 0; i < block.count; ++i) {
    const T* x = static_cast<const T*>(block.data) + block.lines[i];
    if (block.across) {
      for (int j = 0; j < length; ++j) results[j] = combine(results[j], uint64_t(x[j]));
    } else {
      uint64_t total = identity;
      for (int j = 0; j < length; ++j) total = combine(total, uint64_t(x[j]));
      results[i] = total;
    }
  }
}

inline void fold_integers(const Block& block, bool multiply, uint64_t* results) {
  with_integer_type(block.dtype, [&](auto tag) {
    using T = decltype(tag);
    if (multiply) {
      fold_integers_as<T>(block, 1, [](uint64_t a, uint64_t b) { return a * b; }, results);
    } else {
      fold_integers_as<T>(block, 0, [](uint64_t a, uint64_t b) { return a + b; }, results);
    }
  });
}

}  // namespace tiebreak::cpu::TIEBREAK_TARGET
