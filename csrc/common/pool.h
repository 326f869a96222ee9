// Isotonic regression by pooling adjacent violators, in a form that runs in parallel.
//
// Any order of pooling ends in the same blocks. So short runs of a row are solved on their own, and
// solved neighbours are then bridged up a binary tree. A bridge starts where two runs meet and
// absorbs blocks on both sides; all bridges together absorb fewer blocks than the row has elements.
// Sums are only ever joined, never subtracted, so a distant outlier costs no accuracy.
#pragma once

#include "common/layout.h"

namespace tiebreak {

// The positions [begin, end) of a sorted row, with what a model needs to place them as one block.
template <class Sum>
struct Pool {
  int32_t begin, end;
  double anchor;  // The scaled value at one end, which `sum` is relative to.
  Sum sum;

  TIEBREAK_HD int32_t size() const { return end - begin; }
};

template <class Block>
struct Adjacent {
  Block low, high;
};

// By value: choosing between references would keep the blocks out of a GPU's registers.
template <class Block>
TIEBREAK_HD Adjacent<Block> in_order(Block near, Block far, bool far_is_left) {
  Adjacent<Block> pair{near, far};
  if (far_is_left) pair = {far, near};
  return pair;
}

// The work of joining two solved runs, which together are [begin, end).
struct Bridge {
  int32_t begin;
  int32_t seed;  // Where the growing block starts: at first, where the second run does.
  int32_t end;
  int32_t open_sides = 1;  // How many of its neighbours may be out of order with it, left first.

  TIEBREAK_HD bool is_done() const { return open_sides == 0; }
};

// The blocks of a sorted row, in arrays with one cell for each position. soft_models.h says what a
// Model provides. Threads may work on disjoint runs at the same time.
template <class Model, class Value>
struct Chain {
  using Block = typename Model::Block;
  using Sum = typename Model::Sum;

  Model model;
  const Value* values;
  // The first and last positions of a block point at each other, and all others point backwards.
  int32_t* links;
  Sum* sums;  // At the first position of each block.

  TIEBREAK_HD bool starts_block(int32_t position) const { return links[position] >= position; }
  TIEBREAK_HD Block starting_at(int32_t begin) const { return load(begin, links[begin] + 1); }

  TIEBREAK_HD Block neighbour(const Block& block, bool left) const {
    const int32_t far = links[left ? block.begin - 1 : block.end];
    return load(left ? far : block.end, left ? block.begin : far + 1);
  }

  // Marks a block's start as absorbed. The block that absorbs it must be stored afterwards.
  TIEBREAK_HD void retire(int32_t begin) const { links[begin] = -1; }

  TIEBREAK_HD void store(const Block& block) const {
    links[block.end - 1] = block.begin;
    links[block.begin] = block.end - 1;
    sums[block.begin] = block.sum;
  }

  // Solves the run [begin, end), which must not be empty, from scratch.
  TIEBREAK_HD void solve(int32_t begin, int32_t end) const {
    Block top = single(begin);
    while (top.end < end) {
      Block below = top;
      top = single(top.end);
      if (!model.violates(below, top)) {
        store(below);
        continue;
      }
      do {
        top = pool(below, top);
      } while (top.begin > begin && model.violates(below = neighbour(top, true), top));
    }
    store(top);
  }

  // Works on a bridge until it is done, or for this many comparisons.
  TIEBREAK_HD Bridge advance(Bridge bridge, int32_t budget = INT32_MAX) const {
    Block core = starting_at(bridge.seed);
    // One path for both sides keeps the threads of a warp together.
    for (bool left = true; !bridge.is_done() && budget > 0; --budget) {
      if (left ? core.begin > bridge.begin : core.end < bridge.end) {
        const auto [low, high] = in_order(core, neighbour(core, left), left);
        if (model.violates(low, high)) {
          core = pool(low, high);
          bridge.open_sides = 2;
          continue;
        }
      }
      left = !left;
      --bridge.open_sides;
    }
    store(core);
    return {bridge.begin, core.begin, bridge.end, bridge.is_done() ? 0 : 2};
  }

 private:
  TIEBREAK_HD Block load(int32_t begin, int32_t end) const {
    return {begin, end, model.scaled(values[Model::kAnchorsLast ? end - 1 : begin]), sums[begin]};
  }

  TIEBREAK_HD Block single(int32_t position) const {
    const double anchor = model.scaled(values[position]);
    return {position, position + 1, anchor, Model::sum_of(anchor)};
  }

  TIEBREAK_HD Block pool(const Block& low, const Block& high) const {
    const Block both = model.join(low, high);
    retire(high.begin);
    return both;
  }
};

// The results of one block of a solved chain.
template <class Model, class Value>
class Fit {
 public:
  TIEBREAK_HD Fit(const Chain<Model, Value>& chain, int32_t begin)
      : model_(chain.model), block_(chain.starting_at(begin)) {
    if (block_.size() > 1) level_ = model_.level(block_);
    if constexpr (Model::kRanks) {
      least_ = model_.rank_at(begin);
      greatest_ = model_.rank_at(block_.end - 1);
    } else {
      const double first = chain.values[begin], last = chain.values[block_.end - 1];
      least_ = first < last ? first : last;
      greatest_ = first < last ? last : first;
    }
  }

  TIEBREAK_HD int32_t end() const { return block_.end; }

  // A block's exact results lie within its hard ones. Clamping keeps rounding from reordering them.
  TIEBREAK_HD double operator()(int32_t position, Value value) const {
    if (block_.size() == 1) return least_;
    const double result = model_.result(block_, level_, position, model_.scaled(value));
    return result < least_ ? least_ : result > greatest_ ? greatest_ : result;
  }

 private:
  Model model_;
  typename Model::Block block_;
  double level_ = 0, least_, greatest_;
};

}  // namespace tiebreak
