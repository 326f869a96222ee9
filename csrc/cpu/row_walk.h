// Walks the rows of an op that orders them, so that the op sees neither layouts nor threads.
#pragma once

#include <functional>

#include "cpu/sorter.h"

namespace tiebreak::cpu {

// A group of rows and their outputs, each lying end to end. `data` is null for an unwanted output.
struct RowTask {
  Group group;
  Line x, values, indices;
  Sorter& sorter;
  Arena arena;

  template <class Bits>
  void put(int64_t place, Bits value, int64_t index) const {
    if (values.data) values.at<Bits>(place) = value;
    if (indices.data) indices.at<int64_t>(place) = index;
  }
};

class RowWalk {
 public:
  // The outputs have `out_length` elements a row.
  RowWalk(const RowShape& shape, const Rows& x, const Rows& values, const Rows& indices,
          int64_t out_length, Runtime& runtime);

  // The most elements in a group.
  int64_t group_size() const { return group_rows_ * shape_.length; }
  // How many parts the sorter's team will cut a row into.
  int row_parts() const { return row_parts_; }
  bool has_contiguous_indices() const;

  // Calls `body` for every group, with an arena of `scratch_bytes`.
  void run(size_t scratch_bytes, const std::function<void(RowTask&)>& body) const;

 private:
  struct Operand {
    const Rows& rows;
    int64_t length;
    int64_t pitch = 0;  // Of its buffer. 0 if it has none and is used where it lies.
  };
  struct Buffers;

  Buffers carve(Arena& arena) const;
  void run_tile(int64_t first, int64_t count, Arena arena, Sorter& sorter,
                const std::function<void(RowTask&)>& body) const;

  const RowShape& shape_;
  Operand operands_[3];
  Runtime& runtime_;
  int64_t group_rows_, tile_rows_;
  int batch_parts_, row_parts_;
};

}  // namespace tiebreak::cpu
