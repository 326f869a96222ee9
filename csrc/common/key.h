// Maps the bits of any dtype to an unsigned key of the same width that sorts as the value does.
// Every NaN gets the greatest key and both zeros share one, so keys are equal exactly at ties.
#pragma once

#include "common/layout.h"

namespace tiebreak {

// The dtype is run-time data here, which leaves four key widths to instantiate and not 13 dtypes.
template <class Key>
struct KeyMap {
  static constexpr Key kSign = Key(Key(1) << (8 * sizeof(Key) - 1));
  static constexpr Key kGreatest = Key(~Key(0));

  Key infinity;  // The bits of +inf, or 0 for an integer dtype.
  Key flip;      // Applied last: an integer's sign bit, and every bit when descending.

  TIEBREAK_HD KeyMap(DType dtype, bool descending)
      : infinity(Key(dtype == DType::F16    ? 0x7c00
                     : dtype == DType::BF16 ? 0x7f80
                     : dtype == DType::F32  ? 0x7f800000
                     : dtype == DType::F64  ? 0x7ff0000000000000
                                            : 0)),
        flip(Key((is_signed_int(dtype) ? kSign : 0) ^ (descending ? kGreatest : 0))) {}

  TIEBREAK_HD Key operator()(Key bits) const {
    if (infinity == 0) return Key(bits ^ flip);
    const Key magnitude = Key(bits & ~kSign);
    const Key key = (bits & kSign) ? Key(kSign - magnitude) : Key(kSign + magnitude);
    return Key((magnitude > infinity ? kGreatest : key) ^ flip);
  }

  // The key that a bit range applies to. It orders as the key above does, but a negative float has
  // every bit flipped, as in CUB, so that a part of the bits means the same there and here.
  TIEBREAK_HD Key radix_key(Key bits) const {
    const Key key = Key((*this)(bits) ^ flip);
    return Key((infinity != 0 && key < kSign ? Key(key - 1) : key) ^ flip);
  }

  TIEBREAK_HD bool is_nan(Key key) const { return infinity != 0 && Key(key ^ flip) == kGreatest; }

  // Whether several bit patterns share this key. Such a value must be read back from the input.
  TIEBREAK_HD bool is_shared(Key key) const {
    return is_nan(key) || (infinity != 0 && Key(key ^ flip) == kSign);
  }

  // The bits behind a key that is not shared.
  TIEBREAK_HD Key bits_of(Key key) const {
    key = Key(key ^ flip);
    if (infinity == 0) return key;
    return (key & kSign) ? Key(key - kSign) : Key((kSign - key) | kSign);
  }
};

// Calls body(Key{}) with the unsigned type as wide as `dtype`.
template <class Body>
void with_key_type(DType dtype, Body&& body) {
  switch (size_of(dtype)) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    default:
      return body(uint64_t{});
  }
}

}  // namespace tiebreak
