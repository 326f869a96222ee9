// Sort and SortByKey.
#include "cpu/loops.h"
#include "cpu/row_walk.h"

namespace tiebreak::cpu {
namespace {

Line line_of(const Rows& rows) { return {rows.data, rows.stride}; }

// The bits to sort on, as unsigned integers. They borrow the memory of the sorted keys.
Source extract_bits(const SortByKey& op, const Team& team) {
  const Line keys = line_of(op.keys), bits = line_of(op.keys_out);
  const int count = op.end_bit - op.begin_bit;
  const uint64_t mask = count > 0 ? ((uint64_t(1) << count) - 1) << op.begin_bit : 0;
  with_key_type(op.keys.dtype, [&](auto tag) {
    using Key = decltype(tag);
    const KeyMap<Key> map(op.keys.dtype, false);
    team.split(op.length, [=](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        bits.at<Key>(i) = map.radix_key(keys.at<Key>(i)) & Key(mask);
      }
    });
  });
  constexpr DType kUnsigned[] = {DType::U8, DType::U16, DType::U32, DType::U64};
  return {bits, kUnsigned[bit_width(size_of(op.keys.dtype)) - 1], op.descending};
}

}  // namespace

void run(const Sort& op, Runtime& runtime) {
  const RowWalk walk(op.shape, op.x, op.values, op.indices, op.shape.length, runtime);
  const int64_t size = walk.group_size();
  // A long row is sorted in the memory of its indices, which halves the scratch.
  const bool in_place = size > kMaxNetwork && walk.has_contiguous_indices();
  walk.run((in_place ? 1 : 2) * aligned(size * sizeof(Item)), [&](RowTask& task) {
    const Source source{task.x, op.x.dtype, op.descending};
    Item* const items =
        in_place ? static_cast<Item*>(task.indices.data) : task.arena.take<Item>(size);
    const Sorted sorted = task.sorter.order(source, task.group, items, task.arena.take<Item>(size));
    task.sorter.emit(sorted, task.values, task.indices);
  });
}

void run(const SortByKey& op, Runtime& runtime) {
  check_length(op.length, "the number of keys");
  const Scratch scratch(runtime, 2, op.length * sizeof(Item));
  Item* const items = scratch.arena(0).take<Item>(op.length);
  Item* const spare = scratch.arena(1).take<Item>(op.length);
  Sorter sorter(runtime);
  const bool whole = op.end_bit - op.begin_bit == 8 * size_of(op.keys.dtype);
  const Source keys{line_of(op.keys), op.keys.dtype, op.descending};
  const Sorted sorted = sorter.order(whole ? keys : extract_bits(op, sorter.team()),
                                     Group(1, op.length), items, spare);
  if (whole) {
    sorter.emit(sorted, line_of(op.keys_out), {});
  } else {
    sorter.take(sorted, keys.line, keys.dtype, line_of(op.keys_out));
  }
  sorter.take(sorted, line_of(op.values), op.values.dtype, line_of(op.values_out));
}

}  // namespace tiebreak::cpu
