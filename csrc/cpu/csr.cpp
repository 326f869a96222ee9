// CsrTMatmul. A stable sort by column puts the entries of each output row together, in the order
// they are stored. One thread adds them up in that order, so every run rounds alike.
#include <stdexcept>
#include <string>

#include "common/scalar.h"
#include "cpu/loops.h"
#include "cpu/sorter.h"
#include "cpu/staging.h"

namespace tiebreak::cpu {
namespace {

// This many products are summed in their own precision before they join a total in double.
constexpr int kBatch = 64;
// The output columns that are totalled at a time.
constexpr int kStrip = 512;

template <class Index>
void validate(const CsrTMatmul& op) {
  const Index* indptr = static_cast<const Index*>(op.indptr);
  if (indptr[0] != 0 || indptr[op.rows] != op.stored ||
      !std::is_sorted(indptr, indptr + op.rows + 1)) {
    throw std::invalid_argument(
        "malformed CSR: the row pointers must rise from 0 to the number of stored values, " +
        std::to_string(op.stored));
  }
  const Index* indices = static_cast<const Index*>(op.indices);
  const Index* stray =
      std::find_if(indices, indices + op.stored, [&](Index i) { return i < 0 || i >= op.columns; });
  if (stray != indices + op.stored) {
    throw std::invalid_argument("malformed CSR: column index " + std::to_string(*stray) +
                                " is not in [0, " + std::to_string(op.columns) + ")");
  }
}

// `dense`, or a copy of it whose rows are contiguous.
Matrix with_contiguous_rows(const CsrTMatmul& op, Runtime& runtime) {
  if (op.dense.column_stride == 1 || op.width == 1 || op.stored == 0) return op.dense;
  const int64_t row_bytes = op.width * size_of(op.dtype);
  char* const copy = static_cast<char*>(runtime.scratch(op.rows * row_bytes));
  const Team team(runtime);
  team.split(op.rows, team.parts(op.rows * op.width), [&](int, int64_t row, int64_t end) {
    constexpr int64_t kRows = 64;
    for (; row < end; row += kRows) {
      int64_t lines[kRows];
      for (int i = 0; i < kRows; ++i) lines[i] = (row + i) * op.dense.row_stride;
      gather({op.dense.data, lines, std::min(kRows, end - row), op.width, op.dense.column_stride,
              copy + row * row_bytes, op.width, op.dtype});
    }
  });
  return {copy, op.width, 1};
}

template <class T>
class Product {
 public:
  // `items` are the entries by column, and `rows` has the row of each stored entry.
  Product(const CsrTMatmul& op, Matrix dense, const Item* items, const uint32_t* rows)
      : op_(op), dense_(dense), items_(items), rows_(rows) {}

  // The first sorted entry whose column is at least this one.
  int64_t first_entry(int64_t column) const {
    return std::partition_point(items_, items_ + op_.stored,
                                [&](Item item) { return column_of(item) < column; }) -
           items_;
  }

  void write_rows(int64_t column, int64_t end) const {
    for (int64_t entry = first_entry(column), stop; column < end; ++column, entry = stop) {
      for (stop = entry; stop < op_.stored && column_of(items_[stop]) == column;) ++stop;
      for (int64_t j = 0; j < op_.width; j += kStrip) {
        write_strip(column, entry, stop, j, int(std::min<int64_t>(kStrip, op_.width - j)));
      }
    }
  }

 private:
  using Weight = std::conditional_t<std::is_same_v<T, double>, double, float>;

  int64_t column_of(Item item) const { return key_of(item); }

  // Sorted entries come from all over the matrix. Each is fetched in two steps, ahead of its turn.
  TIEBREAK_HD void prefetch(int64_t entry, const T* dense, int width) const {
    constexpr int kAhead = 16, kCacheLine = 64 / sizeof(T);
    if (entry + 2 * kAhead >= op_.stored) return;
    const uint32_t later = index_of(items_[entry + 2 * kAhead]);
    __builtin_prefetch(rows_ + later);
    __builtin_prefetch(static_cast<const T*>(op_.data) + later);
    const T* row = dense + rows_[index_of(items_[entry + kAhead])] * dense_.row_stride;
    for (int j = 0; j < std::min(width, 4 * kCacheLine); j += kCacheLine)
      __builtin_prefetch(row + j);
  }

  void write_strip(int64_t column, int64_t entry, int64_t stop, int64_t first, int width) const {
    const T* dense = static_cast<const T*>(dense_.data) + first;
    double totals[kStrip];
    std::fill_n(totals, width, 0);
    for (; entry < stop; entry += kBatch) {
      const int count = int(std::min<int64_t>(kBatch, stop - entry));
      int64_t lines[kBatch];
      Weight weights[kBatch];
      for (int i = 0; i < count; ++i) {
        prefetch(entry + i, dense, width);
        const uint32_t index = index_of(items_[entry + i]);
        lines[i] = rows_[index] * dense_.row_stride;
        weights[i] = static_cast<const T*>(op_.data)[index];
      }
      loops().fold.add_weighted(dense, op_.dtype, lines, weights, count, width, totals);
    }
    const int64_t step = op_.out.column_stride;
    T* out = static_cast<T*>(op_.out.data) + column * op_.out.row_stride + first * step;
    for (int j = 0; j < width; ++j) out[j * step] = T(Weight(totals[j]));
  }

  const CsrTMatmul& op_;
  const Matrix dense_;
  const Item* items_;
  const uint32_t* rows_;
};

template <class Index>
void multiply(const CsrTMatmul& op, Runtime& runtime) {
  validate<Index>(op);
  const Team team(runtime);
  const Scratch scratch(runtime, 2, op.stored * sizeof(Item));
  Item* const items = scratch.arena(0).take<Item>(op.stored);
  if (op.stored > 0) {
    // A valid column fits in 32 bits, which come first in a little-endian int64.
    const Source columns{{const_cast<void*>(op.indices), sizeof(Index) / 4}, DType::U32, false};
    Sorter(runtime).order(columns, Group(1, op.stored), items,
                          scratch.arena(1).take<Item>(op.stored));
  }
  uint32_t* const rows = scratch.arena(1).take<uint32_t>(op.stored);
  const Index* indptr = static_cast<const Index*>(op.indptr);
  team.split(op.rows, [&](int, int64_t row, int64_t end) {
    for (; row < end; ++row) std::fill(rows + indptr[row], rows + indptr[row + 1], uint32_t(row));
  });

  const Matrix dense = with_contiguous_rows(op, runtime);
  with_float_type(op.dtype, [&](auto tag) {
    const Product<decltype(tag)> product(op, dense, items, rows);
    // An entry and an output row each count as a step. This is the first column after so many.
    const auto column_at = [&](int64_t steps) {
      int64_t low = 0;
      for (int64_t high = op.columns; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (middle + product.first_entry(middle) < steps) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      return low;
    };
    const int64_t steps = op.stored + op.columns;
    team.split(steps, team.parts(steps * (op.width / 8 + 1)), [&](int, int64_t begin, int64_t end) {
      product.write_rows(column_at(begin), column_at(end));
    });
  });
}

}  // namespace

void run(const CsrTMatmul& op, Runtime& runtime) {
  check_length(op.rows, "the number of rows");
  check_length(op.columns, "the number of columns");
  check_length(op.stored, "the number of stored values");
  if (op.index_dtype == DType::I32) {
    multiply<int32_t>(op, runtime);
  } else {
    multiply<int64_t>(op, runtime);
  }
}

}  // namespace tiebreak::cpu
