// The folds that round nothing. Their order is free, so the compiler vectorizes them.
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

// The first position at which `matches` holds. There is one.
template <class Key, class Matches>
TIEBREAK_HD int find_first(const Key* x, int length, Matches matches) {
  constexpr int kStretch = 4 * kLanes<Native<Key>>;
  int j = 0;
  for (; j + kStretch <= length; j += kStretch) {
    Key found = 0;
#pragma GCC unroll 4
    for (int k = 0; k < kStretch; ++k) found |= matches(x[j + k]) ? Key(~Key(0)) : 0;
    if (found) break;
  }
  while (!matches(x[j])) ++j;
  return j;
}

template <class Key, class ToKey>
void extremes_along(const Block& block, ToKey key, int64_t first, Extreme* results) {
  for (int i = 0; i < block.count; ++i) {
    const Key* x = static_cast<const Key*>(block.data) + block.lines[i];
    Key best = 0;
    for (int j = 0; j < block.length; ++j) best = greater(best, key(x[j]));
    results[i] = {best, first + find_first(x, block.length, [=](Key b) { return key(b) == best; })};
  }
}

template <class Key, class ToKey>
void extremes_across(const Block& block, ToKey key, int64_t first, Extreme* results) {
  constexpr int kStretch = 1024;
  for (int begin = 0; begin < block.length; begin += kStretch) {
    const int length = lesser(kStretch, block.length - begin);
    Key best[kStretch], where[kStretch];
    for (int j = 0; j < length; ++j) best[j] = where[j] = 0;
    for (int i = 0; i < block.count; ++i) {
      const Key* x = static_cast<const Key*>(block.data) + block.lines[i] + begin;
      for (int j = 0; j < length; ++j) {
        const Key next = key(x[j]);
        where[j] = next > best[j] ? Key(i) : where[j];
        best[j] = greater(best[j], next);
      }
    }
    for (int j = 0; j < length; ++j) results[begin + j] = {best[j], first + int64_t(where[j])};
  }
}

inline void fold_extremes(const Block& block, uint64_t keep, uint64_t invert, int64_t first,
                          Extreme* results) {
  with_key_type(block.dtype, [&](auto tag) {
    using Key = decltype(tag);
    const auto key = [map = KeyMap<Key>(block.dtype, false), keep = Key(keep),
                      invert = Key(invert)](Key bits) { return map(Key((bits & keep) ^ invert)); };
    if (block.across) {
      extremes_across<Key>(block, key, first, results);
    } else {
      extremes_along<Key>(block, key, first, results);
    }
  });
}

}  // namespace tiebreak::cpu::TIEBREAK_TARGET
