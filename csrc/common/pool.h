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

enum class Side { Left, Right };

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
  TIEBREAK_HD Block ending_at(int32_t end) const { return load(links[end - 1], end); }

  // Marks a block's start as absorbed. The block that absorbs it must be stored afterwards.
  TIEBREAK_HD void retire(int32_t begin) const { links[begin] = -1; }

  TIEBREAK_HD void store(const Block& block) const {
    links[block.end - 1] = block.begin;
    links[block.begin] = block.end - 1;
    sums[block.begin] = block.sum;
  }

  // Whether `core` is out of order with the block on one side of it, in a run that ends at `limit`.
  template <Side kSide>
  TIEBREAK_HD bool is_violated(const Block& core, int32_t limit) const {
    if (kSide == Side::Left) {
      return core.begin > limit && model.violates(ending_at(core.begin), core);
    }
    return core.end < limit && model.violates(core, starting_at(core.end));
  }

  // Solves the run [begin, end), which must not be empty, from scratch.
  TIEBREAK_HD void solve(int32_t begin, int32_t end) const {
    Block top = single(begin);
    while (true) {
      if (is_violated<Side::Left>(top, begin)) {
        top = pool(ending_at(top.begin), top);
        continue;
      }
      store(top);
      if (top.end == end) return;
      top = single(top.end);
    }
  }

  struct Progress {
    int32_t seed;  // Where the block now starts.
    bool solved;
  };

  // Lets the block at `seed` absorb its violators within [begin, end), where the blocks on each
  // side of it are in order among themselves. To join two solved runs, seed it where the second
  // begins. It stops after `budget` blocks, and can go on from the seed that it returns.
  TIEBREAK_HD Progress bridge(int32_t begin, int32_t seed, int32_t end,
                              int32_t budget = INT32_MAX) const {
    Block core = starting_at(seed);
    int32_t absorbed = 0;
    for (; absorbed < budget; ++absorbed) {
      const bool left = is_violated<Side::Left>(core, begin);
      if (!left && !is_violated<Side::Right>(core, end)) break;
      core = pool(left ? ending_at(core.begin) : core, left ? core : starting_at(core.end));
    }
    if (absorbed > 0) store(core);
    return {core.begin, absorbed < budget};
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
