// Sorts long rows by digits, least first, with one read and one write of the data for each digit.
//
// One kernel counts every digit of each row. In each pass, a block then ranks one tile, and learns
// where its keys go by looking back at what the earlier tiles of the row have published (Adinets
// and Merrill's Onesweep). A row skips the digits that cannot change its order.
#pragma once

#include <algorithm>
#include <cub/block/block_scan.cuh>

#include "cuda/sort_job.cuh"

namespace tiebreak::cuda::sorting {

constexpr int kDigitBits = 8, kBins = 1 << kDigitBits;
constexpr int kPassThreads = 256, kPassItems = 16, kPassBlocks = 4;
constexpr int kPassWarps = kPassThreads / kLanes, kPassTile = kPassThreads * kPassItems;

// Keys and their positions in the input, between passes.
struct Stage {
  Rows keys, positions;
};

template <class Key>
struct RowCounts {
  uint32_t of_digit[sizeof(Key)][kBins];
  uint32_t needed_passes;  // One bit for each.
};

template <class Key>
struct RadixPlan {
  Sort op;
  KeyMap<Key> map;
  Key mask;
  int begin_bit, passes;
  uint32_t tiles;  // In each row.
  int64_t first_row;
  // A pass with n more to come writes stages[n % 2]. So stages[0] may lie in the outputs.
  Stage stages[2];
  RowCounts<Key>* counts;
  uint32_t* status[2];  // kBins for each tile. A pass uses one and clears the other for the next.

  __device__ uint32_t digit(Key key, int pass) const {
    const int shift = begin_bit + pass * kDigitBits;
    return uint32_t(key >> shift) & (uint32_t(mask >> shift) & (kBins - 1));
  }
};

// Each of a row's `blocks` blocks counts an equal share of its tiles.
template <class Key>
__global__ void __launch_bounds__(kPassThreads)
    count_digits(const __grid_constant__ RadixPlan<Key> plan, uint32_t blocks) {
  constexpr int kMaxPasses = sizeof(Key);
  __shared__ RowCounts<Key> counts;
  for (int i = threadIdx.x; i < kMaxPasses * kBins; i += kPassThreads) {
    counts.of_digit[i / kBins][i % kBins] = 0;
  }
  if (threadIdx.x == 0) counts.needed_passes = 0;
  __syncthreads();

  const Sort& op = plan.op;
  const uint32_t row = blockIdx.x / blocks, length = uint32_t(op.shape.length);
  const Key* x = element_of<Key>(op.shape.batch, op.x, plan.first_row + row);
  const Key reference = plan.map(x[0]);
  Key varying = 0;
  for (uint32_t tile = blockIdx.x % blocks; tile < plan.tiles; tile += blocks) {
    const uint32_t first = tile * kPassTile + threadIdx.x;
    Key keys[kPassItems];
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      keys[k] = x[min(first + k * kPassThreads, length - 1) * op.x.stride];
    }
    map_keys(plan.map, keys);
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      if (first + k * kPassThreads >= length) break;
      const Key digits = (keys[k] & plan.mask) >> plan.begin_bit;
      const Key change = (keys[k] ^ reference) & plan.mask;
      // A digit that only repeats the sign, as in small integers, is settled by the last pass.
      varying |= change & KeyMap<Key>::kSign ? change ^ Key(~KeyMap<Key>::kSign) : change;
#pragma unroll
      for (int pass = 0; pass < kMaxPasses; ++pass) {
        atomicAdd(&counts.of_digit[pass][digits >> pass * kDigitBits & (kBins - 1)], 1);
      }
    }
  }
  uint32_t needed = 0;
  for (int pass = 0; pass < plan.passes; ++pass) needed |= (plan.digit(varying, pass) != 0) << pass;
  needed = __reduce_or_sync(kAllLanes, needed);
  if (threadIdx.x % kLanes == 0) atomicOr(&counts.needed_passes, needed);
  __syncthreads();

  RowCounts<Key>& total = plan.counts[row];
  for (int i = threadIdx.x; i < plan.passes * kBins; i += kPassThreads) {
    const uint32_t count = counts.of_digit[i / kBins][i % kBins];
    if (count) atomicAdd(&total.of_digit[i / kBins][i % kBins], count);
  }
  if (threadIdx.x == 0) atomicOr(&total.needed_passes, counts.needed_passes);
}

// A tile's status for one bin is 0, then kOwnCount + its count, then kEndOfBin + the position in
// the row that follows its last key. Flag and number share a word, so no fence is needed.
constexpr uint32_t kOwnCount = 1, kEndOfBin = kOwnCount + kPassTile + 1;

// Where the keys of one bin of `tile` begin in the row. Tile 0 publishes only its end. As in CUB's
// scans, the wait relies on blocks being started in order.
__device__ inline uint32_t look_back(const volatile uint32_t* bin_status, int tile) {
  constexpr int kWindow = 4;
  uint32_t sum = 0;
  for (int next = tile - 1;;) {
    uint32_t seen[kWindow];
#pragma unroll
    for (int k = 0; k < kWindow; ++k) seen[k] = bin_status[max(next - k, 0) * kBins];
#pragma unroll
    for (int k = 0; k < kWindow; ++k) {
      if (seen[k] == 0) break;
      if (seen[k] >= kEndOfBin) return sum + seen[k] - kEndOfBin;
      sum += seen[k] - kOwnCount;
      --next;
    }
  }
}

// The lanes with the same digit. Ballots beat match.any, which takes a step for each distinct
// value.
__device__ __forceinline__ uint32_t lanes_with(uint32_t digit) {
  uint32_t lanes = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    uint32_t agree;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;"
        " @!p not.b32 %0, %0; }"
        : "=r"(agree)
        : "r"(digit & 1u << bit));
    lanes &= agree;
  }
  return lanes;
}

// Takes the next places of each lane's bin, in lane order.
__device__ __forceinline__ uint32_t claim_place(uint32_t* next_place, uint32_t digit) {
  const uint32_t lane = threadIdx.x % kLanes, peers = lanes_with(digit);
  const uint32_t place = next_place[digit] + __popc(peers & ((1u << lane) - 1));
  __syncwarp();
  if ((peers & ~1u << lane) == 0) next_place[digit] = place + 1;
  __syncwarp();
  return place;
}

template <class Key>
struct PassMemory {
  using Scan = cub::BlockScan<uint32_t, kPassThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  Key keys[kPassTile];
  uint32_t positions[kPassTile];
  uint32_t of_warp[kPassWarps][kBins];  // First counts, then the next place in the tile.
  uint32_t to_row[kBins];               // From a place in the tile to one in the row.
  typename Scan::TempStorage tile_scan, row_scan;
};

// Writes item_of(k) for each of this thread's ranked keys to its place in a row of `to`.
template <class T, class ItemOf>
__device__ __forceinline__ void scatter(const Extent& batch, const Rows& to, int64_t row,
                                        const uint32_t (&places)[kPassItems], uint32_t count,
                                        ItemOf item_of) {
  char* const first = reinterpret_cast<char*>(element_of<T>(batch, to, row));
  const int64_t stride_bytes = to.stride * sizeof(T);
  const int left = int(count - threadIdx.x);
#pragma unroll
  for (int k = 0; k < kPassItems; ++k) {
    T* const element = pinned(reinterpret_cast<T*>(first + places[k] * stride_bytes));
    const T item = item_of(k);
    if (k * kPassThreads < left) *element = item;
  }
}

template <class Key>
__global__ void __launch_bounds__(kPassThreads,
                                  sizeof(Key) == 8 ? kPassBlocks * 3 / 4 : kPassBlocks)
    radix_pass(const __grid_constant__ RadixPlan<Key> plan, int pass) {
  extern __shared__ uint4 shared[];
  auto& memory = *reinterpret_cast<PassMemory<Key>*>(shared);
  const Sort& op = plan.op;
  const Extent& batch = op.shape.batch;
  const uint32_t tile = blockIdx.x % plan.tiles;
  const int64_t row = plan.first_row + blockIdx.x / plan.tiles;
  const RowCounts<Key>& row_counts = plan.counts[blockIdx.x / plan.tiles];
  const uint32_t needed = max(row_counts.needed_passes, 1u);
  if (!(needed >> pass & 1)) return;
  const int done = __popc(needed & ((1u << pass) - 1)), to_come = __popc(needed >> (pass + 1));

  // Each warp takes a contiguous run of the tile. Padding has the last digit and stays at the end.
  const uint32_t warp = threadIdx.x / kLanes, lane = threadIdx.x % kLanes;
  const uint32_t count = min(uint32_t(op.shape.length) - tile * kPassTile, uint32_t(kPassTile));
  const uint32_t run = warp * kLanes * kPassItems, first = tile * kPassTile + run + lane;
  const int left = int(count - run - lane);
  Key keys[kPassItems];
  uint32_t positions[kPassItems];
  if (done == 0) {
    const Key* x = element_of<Key>(batch, op.x, row, first);
#pragma unroll
    for (int k = 0; k < kPassItems; ++k, x = pinned(x + kLanes * op.x.stride)) {
      keys[k] = k * kLanes < left ? *x : 0;
      positions[k] = first + k * kLanes;
    }
    map_keys(plan.map, keys);
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      if (k * kLanes >= left) keys[k] = KeyMap<Key>::kGreatest;
    }
  } else {
    const Stage& from = plan.stages[(to_come + 1) % 2];
    const Key* from_keys = element_of<Key>(batch, from.keys, row, first);
    const uint32_t* from_positions = element_of<uint32_t>(batch, from.positions, row, first);
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      keys[k] = k * kLanes < left ? from_keys[k * kLanes] : KeyMap<Key>::kGreatest;
    }
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      positions[k] = k * kLanes < left ? from_positions[k * kLanes] : 0;
    }
  }

  uint32_t* of_warp = memory.of_warp[warp];
  for (int bin = lane; bin < kBins; bin += kLanes) of_warp[bin] = 0;
  __syncwarp();
  if (run < count) {
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) atomicAdd(of_warp + plan.digit(keys[k], pass), 1);
  }
  __syncthreads();

  // Thread b looks after bin b. Counts go out before the ranking, to be there when they are wanted.
  const uint32_t bin = threadIdx.x;
  const size_t own_status = size_t(blockIdx.x) * kBins + bin;
  volatile uint32_t* status = plan.status[done % 2] + own_status;
  uint32_t bin_count = 0, in_tile, in_row = 0;
  if (bin < kBins) {
    for (int w = 0; w < kPassWarps; ++w) bin_count += memory.of_warp[w][bin];
    if (tile > 0) *status = kOwnCount + bin_count;
    plan.status[(done + 1) % 2][own_status] = 0;
  }
  using Scan = typename PassMemory<Key>::Scan;
  if (tile == 0) {
    Scan(memory.row_scan).ExclusiveSum(bin < kBins ? row_counts.of_digit[pass][bin] : 0, in_row);
    if (bin < kBins) *status = kEndOfBin + in_row + bin_count;
  }
  Scan(memory.tile_scan).ExclusiveSum(bin_count, in_tile);
  if (bin < kBins) {
    uint32_t place = in_tile;
    for (int w = 0; w < kPassWarps; ++w) {
      const uint32_t warp_count = memory.of_warp[w][bin];
      memory.of_warp[w][bin] = place;
      place += warp_count;
    }
  }
  __syncthreads();

  if (run < count) {
#pragma unroll
    for (int k = 0; k < kPassItems; ++k) {
      const uint32_t place = claim_place(of_warp, plan.digit(keys[k], pass));
      memory.keys[place] = keys[k];
      memory.positions[place] = positions[k];
    }
  }
  if (bin < kBins) {
    if (tile > 0) {
      in_row = look_back(status - size_t(tile) * kBins, tile);
      *status = kEndOfBin + in_row + bin_count;
    }
    memory.to_row[bin] = in_row - in_tile;
  }
  __syncthreads();

  uint32_t places[kPassItems];
#pragma unroll
  for (int k = 0; k < kPassItems; ++k) {
    const uint32_t place = threadIdx.x + k * kPassThreads;
    keys[k] = memory.keys[place];
    places[k] = place + memory.to_row[plan.digit(keys[k], pass)];
  }
  const auto position = [&](int k) { return memory.positions[threadIdx.x + k * kPassThreads]; };
  const Rows& to_keys = to_come > 0 ? plan.stages[to_come % 2].keys : op.values;
  const Rows& to_positions = to_come > 0 ? plan.stages[to_come % 2].positions : op.indices;
  if (to_keys.data) {
    if (to_come == 0) {
      const Key* x = element_of<Key>(batch, op.x, row);
#pragma unroll
      for (int k = 0; k < kPassItems; ++k) {
        const bool reread = plan.map.is_shared(keys[k]) && threadIdx.x + k * kPassThreads < count;
        keys[k] = plan.map.bits_of(keys[k]);
        if (reread) keys[k] = x[position(k) * op.x.stride];
      }
    }
    scatter<Key>(batch, to_keys, row, places, count, [&](int k) { return keys[k]; });
  }
  if (to_positions.data && size_of(to_positions.dtype) == 8) {
    scatter<uint64_t>(batch, to_positions, row, places, count, position);
  } else if (to_positions.data) {
    scatter<uint32_t>(batch, to_positions, row, places, count, position);
  }
}

// How many rows to sort at once. This keeps the scratch within what torch.sort takes, which is
// sized for a single row from a million elements up.
inline int64_t rows_at_once(const Job& job, bool stage_in_outputs) {
  const int64_t rows = job.shape.batch.count();
  if (job.shape.length >= 1000000) return std::min<int64_t>(rows, stage_in_outputs ? 2 : 1);
  return stage_in_outputs || rows < 128 ? rows : ceil_div(rows, 2);
}

template <class Key>
void radix_sort(const Job& job, Runtime& runtime) {
  const int passes = std::max<int>(1, ceil_div(job.end_bit - job.begin_bit, kDigitBits));
  const uint32_t tiles = uint32_t(ceil_div(job.shape.length, kPassTile));
  RadixPlan<Key> plan{job,
                      KeyMap<Key>(job.x.dtype, job.descending),
                      job.key_mask<Key>(),
                      std::min<int>(job.begin_bit, 8 * sizeof(Key) - 1),
                      passes,
                      tiles};

  const bool keys_in_values = job.values.data && job.values.stride == 1;
  const bool positions_in_indices = job.indices.data && job.indices.stride == 1;
  const int64_t rows = job.shape.batch.count();
  const int64_t at_once = rows_at_once(job, keys_in_values && positions_in_indices);
  Rows* in_scratch[4];
  int scratch_count = 0;
  const auto allocate = [&](Rows& rows, DType dtype) {
    rows = scratch_rows(job.shape, at_once, dtype, runtime);
    in_scratch[scratch_count++] = &rows;
  };
  if (passes > 1) {
    allocate(plan.stages[1].keys, job.x.dtype);
    allocate(plan.stages[1].positions, DType::U32);
  }
  if (passes > 2) {
    Stage& stage = plan.stages[0];
    stage = {job.values, job.indices};
    for (int64_t& step : stage.positions.outer.step) step *= size_of(job.indices.dtype) / 4;
    stage.positions.dtype = DType::U32;
    if (!keys_in_values) allocate(stage.keys, job.x.dtype);
    if (!positions_in_indices) allocate(stage.positions, DType::U32);
  }

  const int64_t counts_words = at_once * sizeof(RowCounts<Key>) / sizeof(uint32_t);
  const int64_t status_words = at_once * tiles * kBins;
  plan.status[1] = scratch<uint32_t>(runtime, 2 * status_words + counts_words);
  plan.status[0] = plan.status[1] + status_words;
  plan.counts = reinterpret_cast<RowCounts<Key>*>(plan.status[0] + status_words);

  const int64_t counting_blocks = 8 * device_attribute(cudaDevAttrMultiProcessorCount);
  for (; plan.first_row < rows; plan.first_row += at_once) {
    const int64_t now = std::min(at_once, rows - plan.first_row);
    check(cudaMemsetAsync(plan.status[0], 0, (status_words + counts_words) * sizeof(uint32_t),
                          stream_of(runtime)));
    const uint32_t blocks = uint32_t(ceil_div(tiles, ceil_div(now * tiles, counting_blocks)));
    launch(count_digits<Key>, runtime, now * blocks, kPassThreads, 0, plan, blocks);
    for (int pass = 0; pass < passes; ++pass) {
      launch(radix_pass<Key>, runtime, now * tiles, kPassThreads, sizeof(PassMemory<Key>), plan,
             pass);
    }
    for (int i = 0; i < scratch_count; ++i) {
      Rows& stage = *in_scratch[i];
      stage.data =
          static_cast<char*>(stage.data) - at_once * job.shape.length * size_of(stage.dtype);
    }
  }
}

}  // namespace tiebreak::cuda::sorting
