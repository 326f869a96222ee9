// Sorts rows that fit in shared memory.
//
// Each element becomes one 32-bit word: a digit of its key above its position. Words are distinct,
// so any sort of them is stable. If the leading digit is not the whole key, the few neighbours that
// share it are then put right by insertion. If there are too many, the tile is sorted anew on every
// digit, least first, which bounds the time for any input.
#pragma once

#include "cuda/sort_digits.cuh"

namespace tiebreak::cuda::sorting {

template <class Key>
struct BlockPlan {
  Sort op;
  TileShape shape;
  KeyMap<Key> map;  // To ascending keys that compare as signed.
  Key mask;
  int position_bits;
};

// One thread's part in sorting a tile. Positions count from the start of the thread's row, or from
// its first slot if it holds several rows.
template <class Key>
class TileSorter {
 public:
  __device__ TileSorter(const BlockPlan<Key>& plan, const Tile& tile, const Key* bits,
                        uint32_t* words)
      : plan_(plan), exchange_(reinterpret_cast<uint4*>(words)) {
    const int width = plan.shape.width, slot = threadIdx.x * kItems, row = slot / width;
    bits_ = bits + plan.shape.start(row);
    words_ = words + plan.shape.start(row);
    first_ = slot % width;
    const uint32_t each_row = width < kItems ? ~0u / low_bits(width) : 1;
    row_starts_ = each_row;
    live_ = low_bits(tile.length - first_) * each_row & low_bits((tile.rows - row) * width);
  }

  // Leaves in each cell of `words` a word that ends in the position of the element that goes there.
  __device__ __forceinline__ void sort(Key any_bits) {
    Words words;
    Key keys[kItems];
#pragma unroll
    for (int k = 0; k < kItems; ++k) keys[k] = bits_[skew(first_) + k];
    map_keys(plan_.map, keys);
#pragma unroll
    for (Key& key : keys) key &= plan_.mask;
    if constexpr (sizeof(Key) <= 2) {
      sort_digits(words, [&](int k) { return uint32_t(keys[k] ^ KeyMap<Key>::kSign); });
      publish(words);
      __syncthreads();
    } else {
      const Coder<Key> code(spread_of(keys, key_of(any_bits)), digit_bits());
      const int shift = max(code.high_bit - digit_bits(), 0);
      sort_digits(words, [&](int k) { return uint32_t(code(keys[k]) >> shift); });
      publish(words);
      const bool sorted = shift <= code.low_bit || mend(words);
      if (__syncthreads_or(!sorted)) sort_every_digit(*this, code);
    }
  }

 private:
  using Signed = std::make_signed_t<Key>;

  // Past this many moves in one thread, sorting on every digit is the cheaper way.
  static constexpr int kMaxMoves = 96;

  __device__ static uint32_t low_bits(int count) {
    return count >= 32 ? ~0u : (1u << max(count, 0)) - 1;
  }

  __device__ int digit_bits() const { return 32 - plan_.position_bits; }
  __device__ uint32_t position_of(uint32_t word) const {
    return word & ((1u << plan_.position_bits) - 1);
  }
  __device__ Signed key_of(Key bits) const { return Signed(plan_.map(bits) & plan_.mask); }
  __device__ Signed key_behind(uint32_t word) const {
    return key_of(bits_[skew(position_of(word))]);
  }

  template <class Body>
  __device__ __forceinline__ void for_each_padding(Body body) const {
    if (live_ == ~0u) return;
#pragma unroll
    for (int k = 0; k < kItems; ++k) {
      if (!(live_ >> k & 1)) body(k);
    }
  }

  __device__ __forceinline__ Spread<Key> spread_of(Key (&keys)[kItems], Key any_key) const {
    for_each_padding([&](int k) { keys[k] = any_key; });
    auto spread = Spread<Key>::of(keys[0]);
#pragma unroll
    for (int k = 1; k < kItems; ++k) spread.add(Spread<Key>::of(keys[k]));
    spread.add_whole_block();
    return spread;
  }

  // Sorts the slots on the low digit_bits() of digit_of(k). Padding stays at the end of its row.
  template <class DigitOf>
  __device__ __forceinline__ void sort_digits(Words& words, DigitOf digit_of) const {
    const uint32_t digit_mask = ~0u << plan_.position_bits;
    const uint32_t flip = (plan_.op.descending ? digit_mask : 0) | first_;
#pragma unroll
    for (int k = 0; k < kItems; ++k) words[k] = digit_of(k) << plan_.position_bits ^ flip ^ k;
    for_each_padding([&](int k) { words[k] |= digit_mask; });
    sort_words(words, plan_.shape.width, exchange_);
  }

  __device__ __forceinline__ void publish(const Words& words) const {
#pragma unroll
    for (int k = 0; k < kItems; ++k) words_[skew(first_) + k] = words[k];
  }

  // Moves the word at `position` down to its place, no lower than `floor`. Returns how far.
  __device__ __forceinline__ int insert(int position, int floor) const {
    const uint32_t word = words_[skew(position)];
    const Signed key = key_behind(word);
    int place = position;
    for (; place > floor; --place) {
      const uint32_t previous = words_[skew(place - 1)];
      const Signed other = key_behind(previous);
      if (plan_.op.descending ? other >= key : other <= key) break;
      words_[skew(place)] = previous;
    }
    if (place != position) words_[skew(place)] = word;
    return position - place;
  }

  // Orders neighbours that share a digit: within each thread's slots, and then within the window
  // around each boundary between threads. The tile is sorted if every thread returns true.
  __device__ __forceinline__ bool mend(const Words& words) const {
    uint32_t suspects = 0;
#pragma unroll
    for (int k = 1; k < kItems; ++k) {
      if ((words[k] ^ words[k - 1]) < 1u << plan_.position_bits) suspects |= 1u << k;
    }
    int moves = 0;
    for (suspects &= live_ & ~row_starts_; suspects && moves <= kMaxMoves;
         suspects &= suspects - 1) {
      const int k = __ffs(suspects) - 1;
      moves += insert(first_ + k, first_ + (k & -min(plan_.shape.width, kItems)));
    }
    __syncthreads();
    if (suspects) return false;
    if (first_ == 0) return true;
    constexpr int kReach = kItems / 2;
    for (int k = 0; k < kReach; ++k) {
      const int distance = live_ >> k & 1 ? insert(first_ + k, first_ - kReach) : 0;
      if (distance == 0) return true;
      if (distance == k + kReach) break;
    }
    return false;
  }

  // Out of line and in rolled loops, so that this rare path takes no registers from the usual one.
  static __device__ __noinline__ void sort_every_digit(TileSorter self, Coder<Key> code) {
    uint32_t* own = self.words_ + skew(self.first_);
    const auto for_each_live = [&](auto body) {
#pragma unroll 4
      for (int k = 0; k < kItems; ++k) {
        if (self.live_ >> k & 1) body(k);
      }
      __syncthreads();
    };
    uint16_t positions[kItems];
    for_each_live([&](int k) { positions[k] = self.first_ + k; });
    for (int shift = code.low_bit; shift < code.high_bit; shift += self.digit_bits()) {
      for_each_live([&](int k) { own[k] = code(self.key_behind(positions[k])) >> shift; });
      Words words;
#pragma unroll
      for (int k = 0; k < kItems; ++k) words[k] = own[k];
      __syncthreads();
      self.sort_digits(words, [&](int k) { return words[k]; });
      self.publish(words);
      // Each word tells which place of the last order comes here. Its top half now gets that order.
      for_each_live([&](int k) { own[k] = positions[k] << 16 | self.position_of(own[k]); });
      for_each_live([&](int k) { positions[k] = self.words_[skew(own[k] & 0xffff)] >> 16; });
    }
    for_each_live([&](int k) { own[k] = positions[k]; });
  }

  const BlockPlan<Key>& plan_;
  uint4* exchange_;
  const Key* bits_;
  uint32_t* words_;
  int first_;            // The position of this thread's first slot.
  uint32_t live_;        // Bit k is set if slot k holds an element,
  uint32_t row_starts_;  // or if it has no slot of the same row before it in this thread.
};

// Shared memory holds about this many threads' slots, so more registers would cost occupancy.
template <class Key>
constexpr int kResidentThreads = sizeof(Key) == 8 ? kMaxTileThreads : 768;

template <class Key>
__global__ void __launch_bounds__(kResidentThreads<Key>)
    block_sort_kernel(const __grid_constant__ BlockPlan<Key> plan) {
  extern __shared__ uint4 shared[];
  const Sort& op = plan.op;
  const Tile tile(plan.shape, op.shape.batch, blockIdx.x, int(op.shape.length), shared);
  uint32_t* words = tile.cells<uint32_t>();
  Key* bits = reinterpret_cast<Key*>(words + plan.shape.cells());
  tile.load(bits, op.x);
  TileSorter<Key>(plan, tile, bits, words).sort(bits[0]);

  const uint32_t position_mask = (1u << bit_width(uint32_t(plan.shape.width - 1))) - 1;
  const auto index = [&](uint32_t, uint32_t cell) { return words[cell] & position_mask; };
  const auto value = [&](uint32_t start, uint32_t cell) {
    return bits[start + skew(index(start, cell))];
  };
  if (op.values.data) tile.store<Key>(op.values, 0, value);
  if (op.indices.data && size_of(op.indices.dtype) == 8) {
    tile.store<uint64_t>(op.indices, 0, index);
  } else if (op.indices.data) {
    tile.store<uint32_t>(op.indices, 0, index);
  }
}

inline TileShape tile_shape_for(const Job& job) {
  constexpr int kSlots = 4 * kWarpSlots, kMaxRows = 1024, kInterleavedRows = 8;
  const Extent& batch = job.shape.batch;
  const int width = TileShape::width_for(job.shape.length);
  int rows = std::clamp(kSlots / width, 1, kMaxRows);
  if (rows < kInterleavedRows && (interleaved(batch, job.x) || interleaved(batch, job.values) ||
                                  interleaved(batch, job.indices))) {
    rows = std::min(kInterleavedRows, block_capacity(size_of(job.x.dtype)) / width);
  }
  return {batch, rows, width};
}

template <class Key>
void block_sort(const Job& job, Runtime& runtime) {
  const TileShape shape = tile_shape_for(job);
  BlockPlan<Key> plan{job, shape, KeyMap<Key>(job.x.dtype, false), job.key_mask<Key>(),
                      bits_for(std::max(shape.width, kItems))};
  plan.map.flip ^= KeyMap<Key>::kSign;
  launch(block_sort_kernel<Key>, runtime, shape.row_tiles(), shape.threads(),
         shape.shared_bytes(sizeof(Key) + sizeof(uint32_t)), plan);
}

}  // namespace tiebreak::cuda::sorting
