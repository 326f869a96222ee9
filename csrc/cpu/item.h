// What the sorts move: 32 bits of key with the element's position, and the ways to shorten a key.
#pragma once

#include "common/key.h"

namespace tiebreak::cpu {

// The key is the upper half, so items in ascending order are a stable sort.
using Item = uint64_t;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

constexpr int64_t kMaxLength = 0xffffffff;

TIEBREAK_HD Item make_item(uint32_t key, uint32_t index) { return Item(key) << 32 | index; }
TIEBREAK_HD uint32_t key_of(Item item) { return uint32_t(item >> 32); }
TIEBREAK_HD uint32_t index_of(Item item) { return uint32_t(item); }

TIEBREAK_HD int bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// One row of a tensor.
struct Line {
  void* data;
  int64_t stride;

  template <class T>
  TIEBREAK_HD T& at(int64_t i) const {
    return static_cast<T*>(data)[i * stride];
  }
};

// A row, and the order to put it in.
struct Source {
  Line line;
  DType dtype;
  bool descending;
};

// Rows that lie end to end and are sorted in one go. Several have at most kMaxSize elements in all.
struct Group {
  static constexpr int kMaxSize = 256;

  uint32_t rows, length, reciprocal;

  TIEBREAK_HD Group(int64_t rows, int64_t length)
      : rows(uint32_t(rows)),
        length(uint32_t(length)),
        reciprocal(rows > 1 ? 0xffff / uint32_t(length) + 1 : 0) {}

  TIEBREAK_HD int64_t size() const { return int64_t(rows) * length; }
  TIEBREAK_HD uint32_t row_of(uint32_t i) const { return i * reciprocal >> 16; }
  TIEBREAK_HD uint32_t start_of(uint32_t i) const { return row_of(i) * length; }
};

// The keys that a sequence spans. Floats leave a wide stretch around zero unused (the small
// exponents): `gap` keys on each side of the two middle ones do not occur.
template <class Key>
struct Range {
  Key least = KeyMap<Key>::kGreatest, greatest = 0, gap = KeyMap<Key>::kSign - 1;

  TIEBREAK_HD void add(Key key) {
    const Key distance =
        key & KeyMap<Key>::kSign ? key - KeyMap<Key>::kSign : KeyMap<Key>::kSign - 1 - key;
    add({key, key, Key(distance - 1)});  // Wraps for the two middle keys, which so do not count.
  }

  TIEBREAK_HD void add(const Range& other) {
    least = other.least < least ? other.least : least;
    greatest = other.greatest > greatest ? other.greatest : greatest;
    gap = other.gap < gap ? other.gap : gap;
  }
};

// Numbers the keys of a range from 0, in order. The leading `bits` bits of that number are the
// key's digit. If the range does not fit in those, the numbers skip its gap.
template <class Key>
class Scale {
 public:
  TIEBREAK_HD Scale(const Range<Key>& range, int bits) {
    close(bit_width(range.greatest - range.least) > bits ? range.gap : 0, range.least);
    // Part of the gap stays, so that zeros, which may be many, share a digit with nothing else.
    const Key margin = number(range.greatest) >> 9, gap = high_ - KeyMap<Key>::kSign;
    close(gap > margin ? gap - margin : 0, range.least);
    const int excess = bit_width(number(range.greatest)) - bits;
    shift_ = excess > 0 ? excess : 0;
  }

  TIEBREAK_HD uint32_t digit(Key key) const { return uint32_t(number(key) >> shift_); }

  // Orders the keys that share a digit.
  TIEBREAK_HD uint32_t rest(Key key) const {
    return uint32_t(number(key) & ((Key(1) << shift_) - 1));
  }

  // How many bits the rest has.
  TIEBREAK_HD int shift() const { return shift_; }

 private:
  TIEBREAK_HD void close(Key gap, Key least) {
    low_ = KeyMap<Key>::kSign - 1 - gap;
    high_ = KeyMap<Key>::kSign + gap;
    base_ = 0;
    base_ = number(least);
  }

  TIEBREAK_HD Key number(Key key) const {
    const Key raised = key > low_ ? key : low_;
    return key - (raised < high_ ? raised : high_) + (key >> (8 * sizeof(Key) - 1)) - base_;
  }

  Key low_, high_, base_;
  int shift_;
};

}  // namespace tiebreak::cpu
