// Select and TopK of very short rows: each thread finds the sorted position of one element.
#include "cuda/select.cuh"

namespace tiebreak::cuda {
namespace {

constexpr int kThreads = 256, kInterleavedThreads = 512;

// A block holds `rows` whole rows.
struct TinyLayout {
  int rows;
  bool interleaved;
};

// One thread's element, and where it stands in its row.
template <class Key>
struct Ranked {
  int64_t row;
  int slot;  // Of the row in the block.
  int j, rank, equals;
  Key bits;
  bool real, nan;  // The last block has threads past the last row.
};

template <class Key, bool kCountEquals>
__device__ Ranked<Key> rank_element(const RowShape& shape, const Rows& x, int64_t rows,
                                    TinyLayout layout, bool descending) {
  using Word = decltype(Key{} + 0u);
  __shared__ Word keys[2 * kInterleavedThreads];
  const KeyMap<Key> map(x.dtype, descending);
  const int length = int(shape.length);
  const unsigned period = layout.interleaved ? layout.rows : length;
  const int fast = threadIdx.x % period, slow = threadIdx.x / period;
  Ranked<Key> own{};
  own.slot = layout.interleaved ? fast : slow;
  own.j = layout.interleaved ? slow : fast;
  own.row = int64_t(blockIdx.x) * layout.rows + own.slot;
  own.real = own.row < rows;
  if (own.real) own.bits = row_start<const Key>(shape.batch, x, own.row)[own.j * x.stride];
  const Word key = map(own.bits);
  own.nan = map.is_nan(key);
  Word* row_keys = keys + own.slot * (length | 1);  // An odd pitch spreads rows over the banks.
  row_keys[own.j] = key;
  __syncthreads();
#pragma unroll 4
  for (int i = 0; i < length; ++i) {
    const Word other = row_keys[i];
    own.rank += (other < key) | ((other == key) & (i < own.j));
    if (kCountEquals) own.equals += other == key;
  }
  return own;
}

template <class Key, bool kMode>
__global__ void select_tiny_rows(const __grid_constant__ Select call, int64_t rows,
                                 TinyLayout layout) {
  __shared__ int tallies[kInterleavedThreads];
  tallies[threadIdx.x] = 0;
  const auto own = rank_element<Key, kMode>(call.shape, call.x, rows, layout, false);
  int& tally = tallies[own.slot];
  const int merit = own.equals * kTinyRow - own.rank;  // Frequent first, then low in the order.
  if (kMode) {
    atomicMax(&tally, merit);
  } else if (own.nan) {
    atomicAdd(&tally, 1);
  }
  __syncthreads();
  if (own.real && (kMode ? merit == tally : own.rank == wanted_rank(call, tally))) {
    put(call.shape.batch, call.values, own.row, 0, own.bits);
    put(call.shape.batch, call.indices, own.row, 0, int64_t(own.j));
  }
}

template <class Key>
__global__ void topk_tiny_rows(const __grid_constant__ TopK call, int64_t rows, TinyLayout layout) {
  const auto own = rank_element<Key, false>(call.shape, call.x, rows, layout, call.largest);
  if (own.real && own.rank < call.k) {
    put(call.shape.batch, call.values, own.row, own.rank, own.bits);
    put(call.shape.batch, call.indices, own.row, own.rank, int64_t(own.j));
  }
}

template <class Call>
void launch_tiny(void (*kernel)(Call, int64_t, TinyLayout), const Call& call, Runtime& runtime) {
  const int length = int(call.shape.length);
  const int64_t rows = call.shape.batch.count();
  const bool interleaved = interleaved_row_bits(call.shape.batch, call.x.outer, call.x.stride, 2);
  const TinyLayout layout{(interleaved ? kInterleavedThreads : kThreads) / length, interleaved};
  launch(kernel, runtime, grid_size(ceil_div(rows, layout.rows)), layout.rows * length, 0, call,
         rows, layout);
}

}  // namespace

void select_tiny(const Select& call, Runtime& runtime) {
  with_key_type(call.x.dtype, [&](auto key) {
    using Key = decltype(key);
    launch_tiny(
        call.pick == Pick::Mode ? select_tiny_rows<Key, true> : select_tiny_rows<Key, false>, call,
        runtime);
  });
}

void topk_tiny(const TopK& call, Runtime& runtime) {
  with_key_type(call.x.dtype,
                [&](auto key) { launch_tiny(topk_tiny_rows<decltype(key)>, call, runtime); });
}

}  // namespace tiebreak::cuda
