// Copies between strided rows and contiguous buffers.
#pragma once

#include "common/layout.h"

namespace tiebreak::cpu {

// Writes the offsets of positions [first, first + count) of `extent`.
void list_offsets(const Extent& extent, const Strides& strides, int64_t first, int64_t count,
                  int64_t* offsets);

// Element j of line i is at data[lines[i] + j * stride], and at buffer[i * pitch + j].
struct Staged {
  void* data;
  const int64_t* lines;
  int64_t count, length, stride;
  void* buffer;
  int64_t pitch;
  DType dtype;
};

void gather(const Staged&);   // To the buffer.
void scatter(const Staged&);  // From the buffer.

}  // namespace tiebreak::cpu
