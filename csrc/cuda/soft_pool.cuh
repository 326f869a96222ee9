// Pooling by a whole thread block. One thread builds each bridge of common/pool.h, since most are
// short. The block takes over a long one and absorbs a chunk for each thread at a time.
#pragma once

#include "cuda/soft_tile.cuh"

namespace tiebreak::cuda::soft {

// Grows the block at `seed` towards `limit` by whole chunks, for as long as the block beyond each
// chunk violates it too. Returns its new start. The block's threads call it together.
template <Side kSide, class Chain>
__device__ int leap(const Chain& chain, int seed, int limit) {
  using Block = typename Chain::Block;
  constexpr bool kLeft = kSide == Side::Left;
  __shared__ int accepted;
  const auto extend = [&](const Block& near, const Block& far) {
    if (near.size() == 0 || far.size() == 0) return near.size() == 0 ? far : near;
    return kLeft ? chain.model.join(far, near) : chain.model.join(near, far);
  };
  for (bool more = true; more;) {
    const Block core = chain.starting_at(seed);
    if (!chain.template is_violated<kSide>(core, limit)) break;
    const auto for_own_starts = [&](const auto& body) {
#pragma unroll 1
      for (int k = 0; k < kChunk; ++k) {
        const int distance = threadIdx.x * kChunk + k;
        const int p = kLeft ? core.begin - 1 - distance : core.end + distance;
        if ((kLeft ? p >= limit : p < limit) && chain.starts_block(p)) body(p);
      }
    };
    Block own{};
    for_own_starts([&](int p) { own = extend(own, chain.starting_at(p)); });
    if (threadIdx.x == 0) accepted = blockDim.x;
    const Block grown = extend(scan_before(own, core, extend), own);
    if (!chain.template is_violated<kSide>(grown, limit)) atomicMin(&accepted, int(threadIdx.x));
    __syncthreads();
    const int count = accepted;
    if (int(threadIdx.x) < count) for_own_starts([&](int p) { chain.retire(p); });
    if (threadIdx.x == 0 && count > 0) chain.retire(seed);
    __syncthreads();
    if (count == 0) break;
    if (int(threadIdx.x) == count - 1) chain.store(grown);
    seed = broadcast(grown.begin, count - 1);
    more = count == int(blockDim.x) && broadcast(grown.size(), count - 1) > core.size();
  }
  return seed;
}

// As Chain::bridge with no budget, by the block's threads together. It returns where the bridge
// starts, after a barrier.
template <class Chain>
__device__ int bridge_together(const Chain& chain, int begin, int seed, int end) {
  constexpr int kBudget = 2 * kChunk + 1;  // Enough for what two leaps leave.
  while (true) {
    typename Chain::Progress progress{};
    if (threadIdx.x == 0) progress = chain.bridge(begin, seed, end, kBudget);
    progress = broadcast(progress, 0);
    if (progress.solved) return progress.seed;
    seed = leap<Side::Left>(chain, progress.seed, begin);
    seed = leap<Side::Right>(chain, seed, end);
    __syncthreads();
  }
}

// The chain of one slot, from that of the whole tile.
template <class Chain>
__device__ Chain slot_of(const Chain& chain, const Cell& cell) {
  return {chain.model, chain.values + cell.base, chain.links + cell.base, chain.sums + cell.base};
}

// Solves each slot of a tile, and then links each position inside a block to the block's start.
// A thread must see the values of its own chunk. It ends with a barrier.
template <class Chain>
__device__ void pool_slots(const Tile& tile, const Chain& chain) {
  const Chain own = slot_of(chain, tile.chunk);
  if (tile.has_chunk()) own.solve(tile.chunk.position, tile.chunk_end());
  __syncthreads();

  for (int width = kChunk; width < tile.length; width *= 2) {
    const int per_slot = (tile.length + width - 1) / (2 * width), bridges = per_slot * tile.slots;
    const auto start_of = [&](int i) { return tile.cell(i / per_slot, i % per_slot * 2 * width); };
    const auto end_of = [&](const Cell& at) { return min(at.position + 2 * width, tile.length); };
    typename Chain::Progress progress{0, true};
    if (int(threadIdx.x) < bridges) {
      // The block takes bridges one after another, so it pays only where they are few.
      const Cell at = start_of(threadIdx.x);
      progress =
          slot_of(chain, at).bridge(at.position, at.position + width, end_of(at), 48 * per_slot);
    }
    if (!__syncthreads_or(!progress.solved)) continue;
    for (int i = 0; i < bridges; ++i) {
      const Cell at = start_of(i);
      const auto [seed, solved] = broadcast(progress, i);
      if (!solved) bridge_together(slot_of(chain, at), at.position, seed, end_of(at));
    }
  }

  const int end = tile.has_chunk() ? tile.chunk_end() : 0;
  int start = -1;
  for (int p = tile.chunk.position; p < end; ++p) start = own.starts_block(p) ? p : start;
  start =
      scan_before(start, -1, [](int earlier, int later) { return later < 0 ? earlier : later; });
  for (int p = tile.chunk.position; p < end; ++p) {
    if (own.starts_block(p)) {
      start = p;
    } else {
      own.links[p] = start;
    }
  }
  __syncthreads();
}

}  // namespace tiebreak::cuda::soft
