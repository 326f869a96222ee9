// The two 16-bit float formats as plain C++ types, and dispatch from a DType to its element type.
#pragma once

#include <cstring>

#include "common/layout.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace tiebreak {

template <class To, class From>
TIEBREAK_HD To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct Half {
  uint16_t bits;

  Half() = default;

  TIEBREAK_HD explicit Half(float value) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(value));
#else
    const uint32_t raw = bit_cast<uint32_t>(value), magnitude = raw & 0x7fffffff;
    uint32_t rounded;
    if (magnitude >= 0x47800000) {  // 65536 and beyond, and NaN.
      rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // Subnormal: adding 0.5 rounds to a multiple of 2^-24.
      rounded = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    } else {
      rounded = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = uint16_t(rounded | ((raw >> 16) & 0x8000));
#endif
  }

  TIEBREAK_HD operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t wide = magnitude < 0x400
                              ? bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f)
                              : (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    return bit_cast<float>(wide | (uint32_t(bits & 0x8000) << 16));
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  TIEBREAK_HD explicit BFloat16(float value) {
    const uint32_t raw = bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fc0 : uint16_t((raw + 0x7fff + ((raw >> 16) & 1)) >> 16);
  }

  TIEBREAK_HD operator float() const { return bit_cast<float>(uint32_t(bits) << 16); }
};

// Calls body(T{}) with the element type of a float dtype.
template <class Body>
void with_float_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::F16:
      return body(Half{});
    case DType::BF16:
      return body(BFloat16{});
    case DType::F32:
      return body(float{});
    default:
      return body(double{});
  }
}

// Calls body(T{}) with the element type of an integer dtype. Bool is stored as uint8_t.
template <class Body>
void with_integer_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::I8:
      return body(int8_t{});
    case DType::I16:
      return body(int16_t{});
    case DType::I32:
      return body(int32_t{});
    case DType::I64:
      return body(int64_t{});
    case DType::U16:
      return body(uint16_t{});
    case DType::U32:
      return body(uint32_t{});
    case DType::U64:
      return body(uint64_t{});
    default:
      return body(uint8_t{});
  }
}

}  // namespace tiebreak
