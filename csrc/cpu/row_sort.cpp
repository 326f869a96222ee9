#include "cpu/row_sort.h"

#include <algorithm>
#include <numeric>

#include "common/key.h"

namespace tiebreak::cpu {

size_t argsort_row_scratch(int64_t length) { return (size_t(length) * 8 + 63) / 64 * 64; }

void argsort_row(const void* x, DType dtype, int64_t stride, int64_t length, bool descending,
                 int32_t* order, void* scratch) {
  auto* keys = static_cast<uint64_t*>(scratch);
  with_key_type(dtype, [&](auto tag) {
    using Key = decltype(tag);
    const KeyMap<Key> map(dtype, descending);
    for (int64_t i = 0; i < length; ++i) keys[i] = map(static_cast<const Key*>(x)[i * stride]);
  });
  std::iota(order, order + length, 0);
  std::sort(order, order + length,
            [&](int32_t a, int32_t b) { return keys[a] != keys[b] ? keys[a] < keys[b] : a < b; });
}

}  // namespace tiebreak::cpu
