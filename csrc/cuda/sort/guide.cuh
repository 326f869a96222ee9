// Finds the bucket of an entry in a few steps, however many splitters a row has.
//
// The keys between the first and the last splitter are cut into equal zones, and each zone into
// equal cells, two for each splitter in it. A zone with none joins the next cell. A table gives the
// splitters of each cell. Unless keys tie or cluster tightly, that leaves one or two to compare
// with.
#pragma once

#include "cuda/entries/entry.cuh"
#include "cuda/team.cuh"

namespace tiebreak::cuda::sorting {

constexpr int kMostBuckets = 4095;

// The tables of one row, which follow this header in memory. They are copied in whole vectors, so
// the header has no padding, and build() fills the last vector up with cells.
template <class Key>
class alignas(16) Guide {
 public:
  static TIEBREAK_HD int bytes(int buckets) {
    static_assert(sizeof(Guide) == 4 * sizeof(Key) + kZones * sizeof(uint32_t));
    const int tables = (buckets + 1) * sizeof(Entry<Key>) + cell_count(buckets) * sizeof(uint16_t);
    return ceil_div(sizeof(Guide) + tables, alignof(Guide)) * alignof(Guide);
  }

  // How much shared memory build() needs.
  static int workspace_bytes(int buckets) { return sizeof(Guide) + buckets * sizeof(Key); }

  // The least entry that bucket b may hold. The splitter past the last bucket is kLastEntry.
  __device__ const Entry<Key>* splitters() const {
    return reinterpret_cast<const Entry<Key>*>(this + 1);
  }

  // The blocks along the grid's second axis share the work of build().
  static __device__ uint32_t builder() { return blockIdx.y * blockDim.x + threadIdx.x; }
  static __device__ uint32_t builders() { return gridDim.y * blockDim.x; }

  // Fills the tables, given splitter_of(1) ... splitter_of(buckets - 1).
  template <class SplitterOf>
  __device__ __forceinline__ void build(int buckets, SplitterOf splitter_of, void* workspace,
                                        Team& team) {
    Guide& draft = *static_cast<Guide*>(workspace);
    Key* const keys = reinterpret_cast<Key*>(&draft + 1);
    Entry<Key>* const entries = const_cast<Entry<Key>*>(splitters());
    const int count = buckets - 1;
    const bool leads = blockIdx.y == 0;
    if (builder() == 0) entries[0] = 0, entries[buckets] = kLastEntry<Key>;
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const Entry<Key> splitter = splitter_of(i + 1);
      keys[i] = EntryMap<Key>::key(splitter);
      if (leads) entries[i + 1] = splitter;
    }
    __syncthreads();

    const Scale scale(keys[0], keys[count - 1]);
#pragma unroll 1
    for (uint32_t zone = threadIdx.x; zone < kZones; zone += blockDim.x) {
      const Run run =
          run_of(zone, count, [&](int i) { return scale(keys[i]) >> (32 - kZoneBits); });
      draft.zones_[zone] = 2 * run.size << 16 | 2 * run.first;
      if (leads) zones_[zone] = draft.zones_[zone];
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) keys[i] = draft.cell_of(scale(keys[i]));
    __syncthreads();

    const char* const end = reinterpret_cast<const char*>(this) + bytes(buckets);
    const uint32_t all_cells = reinterpret_cast<const uint16_t*>(end) - cells(buckets);
#pragma unroll 1
    for (uint32_t cell = builder(); cell < all_cells; cell += builders()) {
      const Run run = run_of(cell, count, [&](int i) { return uint32_t(keys[i]); });
      const_cast<uint16_t*>(cells(buckets))[cell] = min(run.size, kMany) << kBucketBits | run.first;
    }
    if (!leads) return;
    uint32_t step = 1;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      while (i + 2 * step <= count && keys[i + 2 * step - 1] == keys[i]) step *= 2;
    }
    step = team.max(step);
    if (threadIdx.x == 0) scale_ = scale, first_step_ = step;
  }

  // Sets found[i] to the bucket of entry_of(i).
  template <int kCount, class EntryOf>
  __device__ __forceinline__ void find(int buckets, EntryOf entry_of,
                                       uint32_t (&found)[kCount]) const {
    constexpr uint32_t kBucketMask = (1u << kBucketBits) - 1;
    const Scale scale = scale_;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      found[i] = cells(buckets)[cell_of(scale(EntryMap<Key>::key(entry_of(i))))];
    }
#pragma unroll 1
    for (uint32_t step = uint32_t(first_step_); step > 0; step /= 2) {
      const uint32_t enough_splitters = min(step, kMany) << kBucketBits;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        // The other lanes all read the last splitter, which costs no bank conflicts.
        const uint32_t next = found[i] >= enough_splitters ? (found[i] & kBucketMask) + step : ~0u;
        add_if(entry_of(i) >= splitters()[min(next, buckets)], found[i], step);
      }
    }
#pragma unroll
    for (uint32_t& bucket : found) bucket &= kBucketMask;
  }

 private:
  static constexpr int kZoneBits = 9, kZones = 1 << kZoneBits;
  // A cell's word has the number of its splitters, or kMany if there are more, above the number of
  // those in earlier cells.
  static constexpr int kBucketBits = 12;
  static constexpr uint32_t kMany = 15;

  // Maps keys, in order, to 32 bits that the splitters span at least half of.
  struct Scale {
    Key least, greatest, spare_bits;

    __device__ Scale(Key least, Key greatest)
        : least(least), greatest(greatest), spare_bits(kBits - bit_width((greatest - least) | 1)) {}

    __device__ uint32_t operator()(Key key) const {
      return uint32_t((min(max(key, least), greatest) - least) << int(spare_bits) >> (kBits - 32));
    }

    static constexpr int kBits = 8 * sizeof(Key);
  };

  struct Run {
    uint32_t first, size;
  };

  // Where `value` lies among value_of(0) ... value_of(count - 1), which ascend.
  template <class ValueOf>
  static __device__ __forceinline__ Run run_of(uint32_t value, uint32_t count, ValueOf value_of) {
    uint32_t first = 0, end = 0;
#pragma unroll 1
    for (uint32_t step = 1u << (bit_width(count) - 1); step > 0; step /= 2) {
      if (value_of(min(first + step, count) - 1) < value) first = min(first + step, count);
      if (value_of(min(end + step, count) - 1) <= value) end = min(end + step, count);
    }
    return {first, end - first};
  }

  static TIEBREAK_HD int cell_count(int buckets) { return 2 * buckets - 1; }

  __device__ const uint16_t* cells(int buckets) const {
    return reinterpret_cast<const uint16_t*>(splitters() + buckets + 1);
  }

  __device__ uint32_t cell_of(uint32_t scaled) const {
    const uint32_t zone = zones_[scaled >> (32 - kZoneBits)];
    return (zone & 0xffff) + __umulhi(scaled << kZoneBits, zone >> 16);
  }

  Scale scale_;
  Key first_step_;          // Of the binary search within a cell.
  uint32_t zones_[kZones];  // The number of each zone's cells, above the first of them.
};

}  // namespace tiebreak::cuda::sorting
