// Strided rows pass through buffers a tile of neighbours at a time, so that each cache line of the
// tensors is fetched once.
#include "cpu/row_walk.h"

#include "cpu/staging.h"

namespace tiebreak::cpu {
namespace {

// A tile has about kTileSize elements, but kTileRows rows at least if they fit in kMaxTileBytes.
constexpr int64_t kTileSize = 4096;
constexpr int64_t kTileRows = 32;
constexpr int64_t kMaxTileBytes = 4 << 20;

// Sorting an element takes several times as long as the passes that Team::kGrain is for.
constexpr int kSortWork = 4;

bool lies_end_to_end(const Extent& batch, const Rows& rows, int64_t length) {
  if (length > 1 && rows.stride != 1) return false;
  for (int d = batch.rank - 1; d >= 0; length *= batch.size[d--]) {
    if (batch.size[d] > 1 && rows.outer.step[d] != length) return false;
  }
  return true;
}

}  // namespace

struct RowWalk::Buffers {
  int64_t* lines;
  char* data[3];
};

RowWalk::RowWalk(const RowShape& shape, const Rows& x, const Rows& values, const Rows& indices,
                 int64_t out_length, Runtime& runtime)
    : shape_(shape),
      operands_{{x, shape.length}, {values, out_length}, {indices, out_length}},
      runtime_(runtime) {
  check_length(shape.length, "the length of the dim");
  const int64_t rows = shape.batch.count();
  const Team team(runtime);
  batch_parts_ = int(std::min<int64_t>(team.parts(kSortWork * rows * shape.length), rows));
  row_parts_ = team.parts(shape.length);
  // Threads take whole rows, unless those are too few to go round, or to have cache lines apart.
  const bool few = rows < 8 * batch_parts_ && (rows % batch_parts_ != 0 || x.stride != 1);
  (row_parts_ > batch_parts_ || (row_parts_ == batch_parts_ && few) ? batch_parts_ : row_parts_) =
      1;
  group_rows_ = std::clamp<int64_t>(Group::kMaxSize / shape.length, 1, rows);

  const auto wants_buffer = [&](const Operand& operand) {
    if (!operand.rows.data) return false;
    if (group_rows_ > 1) return !lies_end_to_end(shape.batch, operand.rows, operand.length);
    return operand.length > 1 && operand.rows.stride != 1;
  };
  int64_t row_bytes = 1;
  for (const Operand& operand : operands_) {
    if (wants_buffer(operand)) row_bytes += operand.length * size_of(operand.rows.dtype);
  }
  const int64_t wanted = std::max(kTileRows, kTileSize / group_size() * group_rows_);
  const int64_t share = (rows - 1) / batch_parts_ + 1;
  tile_rows_ = std::clamp<int64_t>(kMaxTileBytes / row_bytes, 1, std::min(wanted, share));
  if (tile_rows_ == 1) return;
  for (Operand& operand : operands_) {
    // Without the padding, rows of a power of two would compete for a few sets of the cache.
    const int64_t padding = group_rows_ > 1 ? 0 : 64 / size_of(operand.rows.dtype);
    if (wants_buffer(operand)) operand.pitch = operand.length + padding;
  }
}

bool RowWalk::has_contiguous_indices() const {
  const Operand& indices = operands_[2];
  return indices.rows.data && (indices.pitch || indices.rows.stride == 1);
}

RowWalk::Buffers RowWalk::carve(Arena& arena) const {
  Buffers buffers{};
  for (int i = 0; i < 3; ++i) {
    const Operand& operand = operands_[i];
    if (!operand.pitch) continue;
    buffers.data[i] = arena.take<char>(tile_rows_ * operand.pitch * size_of(operand.rows.dtype));
  }
  buffers.lines = arena.take<int64_t>(tile_rows_);
  return buffers;
}

void RowWalk::run_tile(int64_t first, int64_t count, Arena arena, Sorter& sorter,
                       const std::function<void(RowTask&)>& body) const {
  const Buffers buffers = carve(arena);
  const auto stage = [&](int i, void (*copy)(const Staged&)) {
    const Operand& operand = operands_[i];
    if (!operand.pitch) return;
    const Rows& rows = operand.rows;
    const int64_t size = size_of(rows.dtype);
    list_offsets(shape_.batch, rows.outer, first, count, buffers.lines);
    sorter.team().split(operand.length, [&](int, int64_t begin, int64_t end) {
      copy({static_cast<char*>(rows.data) + begin * rows.stride * size, buffers.lines, count,
            end - begin, rows.stride, buffers.data[i] + begin * size, operand.pitch, rows.dtype});
    });
  };
  const auto line = [&](int i, int64_t row) -> Line {
    const auto& [rows, length, pitch] = operands_[i];
    if (!rows.data) return {nullptr, 1};
    if (pitch) return {buffers.data[i] + row * pitch * size_of(rows.dtype), 1};
    const int64_t offset = offset_of(shape_.batch, rows.outer, first + row);
    return {static_cast<char*>(rows.data) + offset * size_of(rows.dtype),
            length > 1 ? rows.stride : 1};
  };
  stage(0, gather);
  for (int64_t row = 0; row < count; row += group_rows_) {
    const Group group(std::min(group_rows_, count - row), shape_.length);
    RowTask task{group, line(0, row), line(1, row), line(2, row), sorter, arena};
    body(task);
  }
  stage(1, scatter);
  stage(2, scatter);
}

void RowWalk::run(size_t scratch_bytes, const std::function<void(RowTask&)>& body) const {
  Arena sizes;
  carve(sizes);
  const Scratch scratch(runtime_, batch_parts_, sizes.used() + scratch_bytes);
  Team(runtime_).split(shape_.batch.count(), batch_parts_, [&](int part, int64_t row, int64_t end) {
    Sorter sorter = row_parts_ > 1 ? Sorter(runtime_) : Sorter();
    for (; row < end; row += tile_rows_) {
      run_tile(row, std::min(tile_rows_, end - row), scratch.arena(part), sorter, body);
    }
  });
}

}  // namespace tiebreak::cpu
