// Dtypes and strided views: how every kernel sees a tensor. Strides count elements.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TIEBREAK_HD __host__ __device__ __forceinline__
#else
#define TIEBREAK_HD inline __attribute__((always_inline))
#endif

namespace tiebreak {

enum class DType : int8_t { Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64 };

TIEBREAK_HD constexpr int size_of(DType t) {
  switch (t) {
    case DType::Bool:
    case DType::U8:
    case DType::I8:
      return 1;
    case DType::U16:
    case DType::I16:
    case DType::F16:
    case DType::BF16:
      return 2;
    case DType::U32:
    case DType::I32:
    case DType::F32:
      return 4;
    default:
      return 8;
  }
}

TIEBREAK_HD constexpr bool is_float(DType t) { return t >= DType::F16; }
TIEBREAK_HD constexpr bool is_signed_int(DType t) { return t >= DType::I8 && t <= DType::I64; }

// The binding merges adjacent dims and drops those of size 1, and keeps what is left within this.
constexpr int kMaxRank = 8;

// A box of positions, numbered row-major. Rank is at least 1.
struct Extent {
  int rank;
  int64_t size[kMaxRank];

  TIEBREAK_HD int64_t count() const {
    int64_t n = 1;
    for (int d = 0; d < rank; ++d) n *= size[d];
    return n;
  }
};

struct Strides {
  int64_t step[kMaxRank];
};

// The offset of position `i` of `extent`.
TIEBREAK_HD int64_t offset_of(const Extent& extent, const Strides& strides, int64_t i) {
  int64_t offset = 0;
  for (int d = extent.rank - 1; d > 0; --d) {
    const int64_t rest = i / extent.size[d];
    offset += (i - rest * extent.size[d]) * strides.step[d];
    i = rest;
  }
  return offset + i * strides.step[0];
}

// One tensor as a batch of rows. Element j of row r is at offset_of(batch, outer, r) + j * stride.
// `data` is aligned to the element and no further. An input's strides may be 0.
struct Rows {
  void* data;
  DType dtype;
  int64_t stride;
  Strides outer;
};

// The shape that all the Rows of one call share. The batch is ordered by the input's strides,
// largest first, so neighbouring rows are as close in memory as the input allows.
struct RowShape {
  Extent batch;
  int64_t length;
};

}  // namespace tiebreak
