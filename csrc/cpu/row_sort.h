// The stable argsort of one row on the calling thread, for kernels that go on to use the order.
#pragma once

#include <cstddef>

#include "common/layout.h"

namespace tiebreak::cpu {

// The bytes of scratch that argsort_row needs for a row of this length: a multiple of 64.
size_t argsort_row_scratch(int64_t length);

// Sets order[i] to the position of the i-th element in the stable sort of x[0], x[stride], ...
// NaNs are the greatest values. 1 <= length < 2^31; `scratch` is aligned to 64 bytes. Never throws.
void argsort_row(const void* x, DType dtype, int64_t stride, int64_t length, bool descending,
                 int32_t* order, void* scratch);

}  // namespace tiebreak::cpu
