#include "cpu/fold_plan.h"

#include <cstdlib>
#include <cstring>

#include "cpu/staging.h"

namespace tiebreak::cpu {
namespace {

// Under this length, folding the lanes of a vector costs more than turning the rows sideways.
constexpr int64_t kMinAlong = 16;
// What a block holds. These bound how many numbers are added one after the other.
constexpr int64_t kAlongBytes = 32768;
constexpr int64_t kAlongLines = 256;
constexpr int64_t kAcrossLines = 128;
// The elements in a block that is copied, or that is read twice from the cache.
constexpr int64_t kBlockSize = 16384;

}  // namespace

Pieces::Pieces(int64_t total, int64_t run, int64_t size, int64_t shortest)
    : run_(run),
      size_(size),
      per_run_(std::max<int64_t>((run + size - shortest) / size, 1)),
      count_(total / run * per_run_),
      longest_(std::min(run, size + shortest - 1)) {}

Span Pieces::operator[](int64_t piece) const {
  const int64_t run = piece / per_run_, start = piece % per_run_ * size_;
  const bool last = piece % per_run_ == per_run_ - 1;
  return {run * run_ + start, int(last ? run_ - start : size_)};
}

FoldPlan::FoldPlan(const Reduce& op) : x_(op.x) {
  const Axis batch{&op.batch, &op.x.outer, {}}, reduced{&op.reduced, &op.inner, {}};
  const bool long_runs = reduced.run() >= kMinAlong, wide_runs = batch.run() >= Block::kMinLength;
  const bool batch_is_nearer = batch.run() > 1 && std::abs(batch.step()) < std::abs(reduced.step());
  across_ = op.reduced.count() < kMinAlong || (wide_runs && batch_is_nearer);
  lines_ = across_ ? reduced : batch;
  elements_ = across_ ? batch : reduced;
  within_runs_ = elements_.extent->rank == 1 || (across_ ? wide_runs : long_runs);
  direct_ = within_runs_ && elements_.step() == 1 && elements_.run() >= Block::kMinLength;

  const int64_t lines = lines_.extent->count(), elements = elements_.extent->count();
  int64_t length = across_
                       ? Block::kAcrossLength
                       : std::min<int64_t>(Block::kAlongLength, kAlongBytes / size_of(x_.dtype));
  if (across_ ? !direct_ : batch_is_nearer) {
    length = std::min(length, kBlockSize / std::min<int64_t>(lines, across_ ? 64 : batch.run()));
  }
  elements_.pieces =
      Pieces(elements, within_runs_ ? elements_.run() : elements, length, Block::kMinLength);
  const int64_t fitting = kBlockSize / std::min<int64_t>(length, elements_.pieces.longest());
  const int64_t rounded =
      direct_ ? (fitting + Block::kStreams - 1) / Block::kStreams * Block::kStreams : fitting;
  lines_.pieces = Pieces(lines, lines, across_ ? kAcrossLines : std::min(rounded, kAlongLines), 1);
}

FoldPlan::Buffers FoldPlan::carve(Arena& arena) const {
  const int64_t lines = lines_.pieces.longest();
  return {arena.take<int64_t>(lines), arena.take<int64_t>(within_runs_ ? 0 : pitch()),
          arena.take<char>(direct_ ? 0 : lines * pitch() * size_of(x_.dtype))};
}

void FoldPlan::fill_panel(Span lines, Span elements, const Buffers& buffers) const {
  const int64_t size = size_of(x_.dtype);
  if (elements.count < Block::kMinLength) memset(buffers.panel, 0, lines.count * pitch() * size);
  if (within_runs_) {
    const int64_t start = offset_of(*elements_.extent, *elements_.strides, elements.first);
    return gather({static_cast<char*>(x_.data) + start * size, buffers.lines, lines.count,
                   elements.count, elements_.step(), buffers.panel, pitch(), x_.dtype});
  }
  list_offsets(*elements_.extent, *elements_.strides, elements.first, elements.count,
               buffers.elements);
  with_key_type(x_.dtype, [&](auto tag) {
    using T = decltype(tag);
    for (int i = 0; i < lines.count; ++i) {
      const T* from = static_cast<const T*>(x_.data) + buffers.lines[i];
      T* __restrict to = reinterpret_cast<T*>(buffers.panel) + i * pitch();
      for (int j = 0; j < elements.count; ++j) to[j] = from[buffers.elements[j]];
    }
  });
}

Block FoldPlan::block(Span tile, Span leaf, const Buffers& buffers) const {
  const Span lines = across_ ? leaf : tile, elements = across_ ? tile : leaf;
  list_offsets(*lines_.extent, *lines_.strides, lines.first, lines.count, buffers.lines);
  const char* data = buffers.panel;
  if (direct_) {
    const int64_t start = offset_of(*elements_.extent, *elements_.strides, elements.first);
    data = static_cast<const char*>(x_.data) + start * size_of(x_.dtype);
  } else {
    fill_panel(lines, elements, buffers);
    for (int i = 0; i < lines.count; ++i) buffers.lines[i] = i * pitch();
  }
  const int length = std::max(elements.count, Block::kMinLength);
  return {data, x_.dtype, buffers.lines, lines.count, length, across_};
}

}  // namespace tiebreak::cpu
