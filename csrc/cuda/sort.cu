// Stable sorts: maps rows to keys, sorts them with their positions, and gathers the results.
#include <algorithm>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "common/key.h"
#include "cuda/launch.cuh"

namespace tiebreak::cuda {
namespace {

__device__ void copy_element(const Rows& to, int64_t at, const Rows& from, int64_t source) {
  const int size = size_of(from.dtype);
  memcpy(static_cast<char*>(to.data) + at * size, static_cast<char*>(from.data) + source * size,
         size);
}

template <class Key>
__global__ void map_keys(Sort op, int count, uint64_t* keys, int* order, int* starts) {
  const int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i >= count) return;
  const int64_t row = i / op.shape.length, j = i % op.shape.length;
  const Key* x = static_cast<const Key*>(op.x.data) + offset_of(op.shape.batch, op.x.outer, row);
  keys[i] = KeyMap<Key>(op.x.dtype, op.descending)(x[j * op.x.stride]);
  order[i] = int(j);
  if (i == 0) starts[0] = 0;
  if (j == 0) starts[row + 1] = int(i + op.shape.length);
}

__global__ void gather(Sort op, Rows payload, int count, const int* order) {
  const int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i >= count) return;
  const int64_t row = i / op.shape.length, j = i % op.shape.length;
  const auto at = [&](const Rows& rows, int64_t position) {
    return offset_of(op.shape.batch, rows.outer, row) + position * rows.stride;
  };
  if (op.values.data) copy_element(op.values, at(op.values, j), op.x, at(op.x, order[i]));
  if (payload.data) {
    copy_element(op.indices, at(op.indices, j), payload, at(payload, order[i]));
  } else if (op.indices.data && size_of(op.indices.dtype) == 4) {
    static_cast<int*>(op.indices.data)[at(op.indices, j)] = order[i];
  } else if (op.indices.data) {
    static_cast<int64_t*>(op.indices.data)[at(op.indices, j)] = order[i];
  }
}

void sort(const Sort& op, const Rows& payload, int begin_bit, int end_bit, Runtime& runtime) {
  const int64_t rows = op.shape.batch.count(), count = rows * op.shape.length;
  if (count > INT32_MAX) throw std::length_error("sort takes at most 2^31 - 1 elements on CUDA");
  uint64_t* keys = scratch<uint64_t>(runtime, 2 * count);
  int* order = scratch<int>(runtime, 2 * count);
  int* starts = scratch<int>(runtime, rows + 1);
  const dim3 grid(ceil_div(count, 256));
  with_key_type(op.x.dtype, [&](auto key) {
    launch(map_keys<decltype(key)>, runtime, grid, 256, 0, op, int(count), keys, order, starts);
  });
  cub::DoubleBuffer<uint64_t> key_buffers(keys, keys + count);
  cub::DoubleBuffer<int> order_buffers(order, order + count);
  size_t bytes = 0;
  const auto sort_pairs = [&](void* storage) {
    check(cub::DeviceSegmentedRadixSort::SortPairs(storage, bytes, key_buffers, order_buffers,
                                                   int(count), int(rows), starts, starts + 1,
                                                   begin_bit, end_bit, stream_of(runtime)));
  };
  sort_pairs(nullptr);
  sort_pairs(runtime.scratch(std::max<size_t>(bytes, 1)));
  launch(gather, runtime, grid, 256, 0, op, payload, int(count), order_buffers.Current());
}

}  // namespace

void run(const Sort& op, Runtime& runtime) { sort(op, {}, 0, 8 * size_of(op.x.dtype), runtime); }

void run(const SortByKey& op, Runtime& runtime) {
  sort({{{1, {1}}, op.length}, op.keys, op.keys_out, op.values_out, op.descending}, op.values,
       op.begin_bit, op.end_bit, runtime);
}

}  // namespace tiebreak::cuda
