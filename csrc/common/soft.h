// What the CPU and CUDA soft kernels share beside pooling: limits, the plan and the gradient.
#pragma once

#include <cfloat>
#include <cmath>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "common/api.h"
#include "common/scalar.h"
#include "common/soft_models.h"

namespace tiebreak {

constexpr int64_t kMaxSoftLength = int64_t(1) << 30;

inline void check_limits(const Soft& op) {
  if (op.shape.length > kMaxSoftLength) {
    throw std::length_error("soft_sort and soft_rank take rows of at most 2^30 elements, not " +
                            std::to_string(op.shape.length));
  }
  if (!(op.strength >= DBL_MIN && op.strength <= DBL_MAX)) {
    throw std::invalid_argument("regularization_strength must be finite and at least 2^-1022");
  }
}

// Entry p of a row's plan describes position p of its stable sort: the low 31 bits are the index of
// that element in x, and the sign bit says that p starts a block. Each infinity is a block of its
// own. A row with a NaN has a valid order and no block at all, which its first entry shows.
struct PlanEntry {
  int32_t bits;

  TIEBREAK_HD static PlanEntry of(int32_t index, bool starts_block) {
    return {starts_block ? index | INT32_MIN : index};
  }

  TIEBREAK_HD int32_t index() const { return bits & INT32_MAX; }
  TIEBREAK_HD bool starts_block() const { return bits < 0; }
};

// The narrowest built-in type that holds every value of a float element type.
template <class Element>
using Widened = std::conditional_t<sizeof(Element) == 8, double, float>;

// The vector-Jacobian product within a block, where each element has a weight w: 1 under l2, and
// under kl its softmax numerator relative to the block's first value.
//
//   rank   (g - sum(w g) / sum(w)) / e, times the soft rank under kl
//   sort   w / sum(w) * sum(g)
template <bool kKl>
class Pullback {
 public:
  struct Sum {
    double weight, total;
  };
  using Block = Pool<Sum>;

  explicit Pullback(const Soft& op) : units_(op), rank_(op.rank) {
    slope_ = (op.descending ? -1 : 1) / op.strength;
    if (!rank_) units_.rate = -1 / std::fabs(units_.scale);
  }

  TIEBREAK_HD Block single(int32_t position, double x, double g) const {
    return {position, position + 1, units_.scaled(x), {1, g}};
  }

  // In a block of soft ranks, no weight is over the length of the row; in a sort, none is over 1.
  TIEBREAK_HD double weight(const Block& block, double x) const {
    return relative_weight(block.anchor, units_.scaled(x));
  }

  // Appends `high`, whose first value has this weight in `low`.
  TIEBREAK_HD Block join(const Block& low, const Block& high, double weight) const {
    const double total = kKl && rank_ ? weight * high.sum.total : high.sum.total;
    const Sum sum{low.sum.weight + weight * high.sum.weight, low.sum.total + total};
    return {low.begin, high.end, low.anchor, sum};
  }

  TIEBREAK_HD Block join(const Block& low, const Block& high) const {
    return join(low, high, relative_weight(low.anchor, high.anchor));
  }

  // What all gradients of a whole block have in common.
  struct Level {
    double mean, rank_per_weight;
  };

  TIEBREAK_HD Level level(const Block& block) const {
    if (block.size() == 1) return {block.sum.total, 1};
    const double mean = block.sum.total / block.sum.weight;
    if (!(kKl && rank_)) return {mean, 1};
    return {mean, units_.mean_rank(block) * block.size() / block.sum.weight};
  }

  TIEBREAK_HD double gradient(const Level& level, double weight, double g) const {
    return rank_ ? (g - level.mean) * (weight * level.rank_per_weight) * slope_
                 : weight * level.mean;
  }

 private:
  TIEBREAK_HD double relative_weight(double anchor, double s) const {
    return kKl ? std::exp(units_.gap(anchor, s)) : 1;
  }

  RankUnits units_;
  bool rank_;
  double slope_;
};

template <class Body>
void with_pullback(const Soft& op, Body&& body) {
  return op.kl ? body(Pullback<true>(op)) : body(Pullback<false>(op));
}

}  // namespace tiebreak
