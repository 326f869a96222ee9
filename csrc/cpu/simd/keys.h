// Passes over the keys of a row, written so that the compiler vectorizes them.
#pragma once

#include "cpu/loops.h"
#include "cpu/simd/native.h"

namespace tiebreak::cpu::TIEBREAK_TARGET {

// Calls body(key) with a function from a position to its key. Contiguous floats and contiguous
// integers each get a copy of the body with no branch in it.
template <class Key, class Body>
TIEBREAK_HD void with_keys_of(const Source& source, Body&& body) {
  const KeyMap<Key> map(source.dtype, source.descending);
  const Key* x = static_cast<const Key*>(source.line.data);
  const int64_t stride = source.line.stride;
  if (stride != 1) {
    body([=](int64_t i) { return map(x[i * stride]); });
  } else if (sizeof(Key) == 1 || map.infinity == 0) {
    body([=](int64_t i) { return Key(x[i] ^ map.flip); });
  } else {
    body([=](int64_t i) { return map(x[i]); });
  }
}

template <class Body>
TIEBREAK_HD void with_keys(const Source& source, Body&& body) {
  with_key_type(source.dtype, [&](auto tag) { with_keys_of<decltype(tag)>(source, body); });
}

inline Range<uint64_t> wide_range(const Source& source, int64_t begin, int64_t end) {
  Range<uint64_t> result;
  with_keys_of<uint64_t>(source, [&](auto key) {
    Range<uint64_t> range;
    for (int64_t i = begin; i < end; ++i) range.add(key(i));
    result = range;
  });
  return result;
}

template <class KeyAt>
TIEBREAK_HD void make_items(KeyAt key, Group group, int64_t begin, int64_t end,
                            Item* __restrict items) {
  uint32_t position = uint32_t(begin);
  for (int64_t i = begin; i < end; ++i, ++position) {
    items[i] = make_item(key(i), position - group.start_of(position));
  }
}

inline void encode(const Source& source, const Scale<uint64_t>* wide, Group group, int64_t begin,
                   int64_t end, Item* items) {
  with_keys(source, [&](auto key) {
    using Key = decltype(key(0));
    if constexpr (sizeof(Key) == 8) {
      const Scale<Key> scale = *wide;
      make_items([=](int64_t i) { return scale.digit(key(i)); }, group, begin, end, items);
    } else {
      make_items(key, group, begin, end, items);
    }
  });
}

template <class Key>
void decode_as(const Source& source, const Item* __restrict items, Group group, int64_t begin,
               int64_t end, Line values) {
  const KeyMap<Key> map(source.dtype, source.descending);
  Key shared = 0;
  for (int64_t i = begin; i < end; ++i) {
    const Key key = Key(key_of(items[i]));
    values.at<Key>(i) = map.bits_of(key);
    shared |= map.is_shared(key);
  }
  if (!shared) return;
  const Line x = source.line;
  for (int64_t i = begin; i < end; ++i) {
    if (map.is_shared(Key(key_of(items[i])))) {
      values.at<Key>(i) = x.at<Key>(group.start_of(uint32_t(i)) + index_of(items[i]));
    }
  }
}

inline void decode(const Source& source, const Item* items, Group group, int64_t begin, int64_t end,
                   Line values) {
  with_key_type(source.dtype, [&](auto tag) {
    if constexpr (sizeof tag < 8)
      decode_as<decltype(tag)>(source, items, group, begin, end, values);
  });
}

inline Survey survey(const Item* items, int64_t count) {
  Range<uint32_t> range;
  range.add(key_of(items[0]));
  uint32_t disorder = 0;
  for (int64_t i = 1; i < count; ++i) {
    range.add(key_of(items[i]));
    disorder |= key_of(items[i - 1]) > key_of(items[i]);
  }
  return {range, !disorder};
}

inline void digits(const Item* items, int count, const Scale<uint32_t>& scale,
                   uint16_t* __restrict digits) {
  for (int i = 0; i < count; ++i) digits[i] = uint16_t(scale.digit(key_of(items[i])));
}

inline int64_t count_nans(const Source& source, int64_t begin, int64_t end) {
  uint32_t nans = 0;
  with_keys(source, [&](auto key) {
    const KeyMap<decltype(key(0))> map(source.dtype, source.descending);
    uint32_t count = 0;
    for (int64_t i = begin; i < end; ++i) count += map.is_nan(key(i));
    nans = count;
  });
  return nans;
}

// Bit i of the result is bit Bit of flags[i], for 64 flags.
template <int Bit>
TIEBREAK_HD uint64_t collect_bits(const uint8_t* flags) {
  uint64_t bits = 0;
#ifdef __AVX2__
  for (int i = 0; i < 64; i += 32) {
    const __m256i raised = _mm256_slli_epi16(load<__m256i>(flags + i), 7 - Bit);
    bits |= uint64_t(uint32_t(_mm256_movemask_epi8(raised))) << i;
  }
#else
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  for (int i = 0; i < 64; i += 8) {
    const uint64_t eight = load<uint64_t>(flags + i) >> Bit & 0x0101010101010101;
    bits |= eight * 0x0102040810204080 >> 56 << i;
  }
#endif
  return bits;
}

inline Tally filter(const Source& source, int64_t begin, int64_t end, uint64_t low, uint64_t high,
                    uint32_t* positions, int64_t room) {
  constexpr int kStretch = 512;
  Tally tally{0, 0};
  for (int64_t first = begin; first < end; first += kStretch) {
    const int count = int(lesser<int64_t>(kStretch, end - first));
    uint8_t flags[kStretch + 64];
    with_keys(source, [&, count, first](auto key) {
      using Key = decltype(key(0));
      const Key least = Key(low), greatest = Key(high);
      for (int i = 0; i < count; ++i) {
        flags[i] = key(first + i) < least ? 1 : key(first + i) <= greatest ? 2 : 0;
      }
    });
    memset(flags + count, 0, 64);
    for (int i = 0; i < count; i += 64) {
      tally.below += __builtin_popcountll(collect_bits<0>(flags + i));
      for (uint64_t bits = collect_bits<1>(flags + i); bits; bits &= bits - 1, ++tally.inside) {
        if (tally.inside < room) {
          positions[tally.inside] = uint32_t(first + i + __builtin_ctzll(bits));
        }
      }
    }
  }
  return tally;
}

}  // namespace tiebreak::cpu::TIEBREAK_TARGET
