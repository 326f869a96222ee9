#include "cpu/row_sort.h"

#include "cpu/sorter.h"

namespace tiebreak::cpu {

size_t argsort_row_scratch(int64_t length) { return 2 * aligned(length * sizeof(Item)); }

void argsort_row(const void* x, DType dtype, int64_t stride, int64_t length, bool descending,
                 int32_t* order, void* scratch) {
  Arena arena(scratch);
  Item* const items = arena.take<Item>(length);
  const Source source{{const_cast<void*>(x), stride}, dtype, descending};
  Sorter().order(source, Group(1, length), items, arena.take<Item>(length));
  for (int64_t i = 0; i < length; ++i) order[i] = int32_t(index_of(items[i]));
}

}  // namespace tiebreak::cpu
