#include "cpu/staging.h"

#include <algorithm>

#include "common/key.h"
#include "cpu/vector.h"

namespace tiebreak::cpu {
namespace {

template <class T>
void copy_squares(const T* from, int64_t from_pitch, T* to, int64_t to_pitch, int64_t count,
                  int64_t from_step, int64_t to_step) {
  constexpr int kSide = 16 / sizeof(T);
  for (int64_t square = 0; square < count; ++square, from += from_step, to += to_step) {
    Vector<T, kSide> v[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) v[i] = load<Vector<T, kSide>>(from + i * from_pitch);
    transpose<kSide>(v);
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) store(to + i * to_pitch, v[i]);
  }
}

template <class T, bool Gather>
class Copier {
 public:
  explicit Copier(const Staged& staged) : s_(staged) {}

  void run() const {
    for (int64_t first = 0, last; first < s_.count; first = last) {
      last = first + 1;
      while (last < s_.count && s_.lines[last] == s_.lines[last - 1] + 1) ++last;
      if (last - first < kSide || s_.stride == 1) {
        // Up to the next lines that could be transposed together.
        while (last < s_.count && !starts_square(last)) ++last;
        copy_elements(first, last, 0, s_.length);
      } else {
        copy_adjacent(first, last);
      }
    }
  }

 private:
  static constexpr int kSide = 16 / sizeof(T);

  T* outside(int64_t i, int64_t j) const {
    return static_cast<T*>(s_.data) + s_.lines[i] + j * s_.stride;
  }
  T* inside(int64_t i, int64_t j) const { return static_cast<T*>(s_.buffer) + i * s_.pitch + j; }

  bool starts_square(int64_t i) const {
    return i + kSide <= s_.count && s_.lines[i + kSide - 1] == s_.lines[i] + kSide - 1;
  }

  // Lines may share cache lines, so all of them are served a short stretch at a time.
  void copy_elements(int64_t first, int64_t last, int64_t begin, int64_t end) const {
    const int64_t stride = s_.stride, stretch = stride == 1 ? end : 128;
    for (; begin < end; begin += stretch) {
      const int64_t count = std::min(stretch, end - begin);
      for (int64_t i = first; i < last; ++i) {
        T* __restrict far = outside(i, begin);
        T* __restrict near = inside(i, begin);
        for (int64_t j = 0; j < count; ++j) {
          if constexpr (Gather) {
            near[j] = far[j * stride];
          } else {
            far[j * stride] = near[j];
          }
        }
      }
    }
  }

  // Lines that start at consecutive addresses are a transposed matrix.
  void copy_adjacent(int64_t first, int64_t last) const {
    constexpr int kAhead = 16;
    const int64_t squares = (last - first) / kSide, rest = first + squares * kSide;
    int64_t j = 0;
    for (; j + kSide <= s_.length; j += kSide) {
      // The processor does not prefetch across pages by itself.
      for (int64_t k = j + kAhead; k < std::min(j + kAhead + kSide, s_.length); ++k) {
        const T* ahead = outside(first, k);
        for (int64_t i = 0; i < last - first; i += 64 / sizeof(T)) {
          __builtin_prefetch(ahead + i, !Gather);
        }
      }
      T *far = outside(first, j), *near = inside(first, j);
      if constexpr (Gather) {
        copy_squares(far, s_.stride, near, s_.pitch, squares, kSide, kSide * s_.pitch);
      } else {
        copy_squares(near, s_.pitch, far, s_.stride, squares, kSide * s_.pitch, kSide);
      }
      if (rest < last) copy_elements(rest, last, j, j + kSide);
    }
    copy_elements(first, last, j, s_.length);
  }

  const Staged s_;
};

}  // namespace

void list_offsets(const Extent& extent, const Strides& strides, int64_t first, int64_t count,
                  int64_t* offsets) {
  const int inner = extent.rank - 1;
  int64_t at[kMaxRank], offset = offset_of(extent, strides, first);
  for (int d = inner; d > 0; first /= extent.size[d--]) at[d] = first % extent.size[d];
  at[0] = first;
  const int64_t step = strides.step[inner];
  while (count > 0) {
    const int64_t run = std::min(count, extent.size[inner] - at[inner]);
    for (int64_t i = 0; i < run; ++i, offset += step) *offsets++ = offset;
    count -= run;
    at[inner] += run;
    for (int d = inner; d > 0 && at[d] == extent.size[d]; --d) {
      offset += strides.step[d - 1] - at[d] * strides.step[d];
      at[d] = 0;
      ++at[d - 1];
    }
  }
}

void gather(const Staged& staged) {
  with_key_type(staged.dtype, [&](auto tag) { Copier<decltype(tag), true>(staged).run(); });
}

void scatter(const Staged& staged) {
  with_key_type(staged.dtype, [&](auto tag) { Copier<decltype(tag), false>(staged).run(); });
}

}  // namespace tiebreak::cpu
