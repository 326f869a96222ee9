// The arithmetic of the four soft ops, as models for pool.h. With s the scaled values, ascending,
// e the strength and i the ranks, a block has a level, and blocks pool until the levels increase:
//
//   rank l2   mean(s / e) - mean(i)            sort l2   mean(i / e) - mean(s)
//   rank kl   LSE(s / e) - log(sum(i))         sort kl   LSE(-s) - LSE(-i / e)
//
// Levels are never formed: s / e and i / e would swamp what matters. A model provides
//   scaled(x)            the value that it works with, negated if descending;
//   sum_of(s)            the Sum of a block of one;
//   violates(low, high)  whether two adjacent ranges pool, which is false for any NaN;
//   join(low, high)      the two as one range, whether or not they violate;
//   level(block)         what all results of a block have in common, for result(...).
#pragma once

#include <cmath>

#include "common/api.h"
#include "common/fold.h"
#include "common/pool.h"

namespace tiebreak {

// A number with the sign of scale * (1 - exp(-x)) - bound, for x >= 0 and scale > 0. The bracket
// x / (1 + x) <= 1 - exp(-x) <= x settles most cases without an exponential.
TIEBREAK_HD double compare_decay(double scale, double x, double bound) {
  const double above = scale * x - bound;
  if (above < 0) return above;
  const double below = above - bound * x;
  return below > 0 ? below : -scale * std::expm1(-x) - bound;
}

// A weight times exp(-x), and the rest of it.
struct Decayed {
  double kept, lost;
};

// For small x it sums the series of the loss. That keeps a tiny loss accurate, and spares a weight
// that decays many times by the same x from suffering the same rounding error each time.
TIEBREAK_HD Decayed decay(double weight, double x) {
  if (!(x < 0.125)) {
    const double kept = weight * std::exp(-x);
    return {kept, weight - kept};
  }
  const double y = x * x;
  const double odd = 1 + y * (1. / 6 + y * (1. / 120 + y * (1. / 5040 + y * (1. / 362880))));
  const double even = 0.5 + y * (1. / 24 + y * (1. / 720 + y * (1. / 40320 + y * (1. / 3628800))));
  const double lost = weight * (x * odd - y * even);
  return {weight - lost, lost};
}

// Distances between values in units of the strength.
struct RankUnits {
  static constexpr bool kRanks = true;

  // With a strength over 1, a difference may overflow where its quotient does not: halve both.
  double scale, rate;
  int32_t first_rank = 1;  // The hard rank of position 0.

  explicit RankUnits(const Soft& op)
      : scale((op.descending ? -1 : 1) * (op.strength > 1 ? 0.5 : 1)),
        rate(1 / (op.strength * std::fabs(scale))) {}

  TIEBREAK_HD double scaled(double x) const { return x * scale; }
  TIEBREAK_HD double rank_at(int32_t position) const { return first_rank + position; }

  // Equal infinities are a tie like any other.
  TIEBREAK_HD double gap(double low, double high) const {
    return shifted_exponent(high, low) * rate;
  }

  template <class Block>
  TIEBREAK_HD double mean_rank(const Block& block) const {
    return rank_at(block.begin) + 0.5 * (block.size() - 1);
  }
};

struct RankL2 : RankUnits {
  using RankUnits::RankUnits;
  using Sum = double;  // Of the gaps above the first value.
  using Block = Pool<Sum>;
  static constexpr bool kAnchorsLast = false;

  TIEBREAK_HD static Sum sum_of(double) { return 0; }

  TIEBREAK_HD bool violates(const Block& low, const Block& high) const {
    const double m = low.size(), n = high.size();
    return ((gap(low.anchor, high.anchor) - 0.5 * (m + n)) * n + high.sum) * m - low.sum * n < 0;
  }

  TIEBREAK_HD Block join(const Block& low, const Block& high) const {
    const double lift = high.size() * gap(low.anchor, high.anchor);
    return {low.begin, high.end, low.anchor, low.sum + (high.sum + lift)};
  }

  TIEBREAK_HD double level(const Block& block) const {
    return mean_rank(block) - block.sum / block.size();
  }

  TIEBREAK_HD double result(const Block& block, double level, int32_t, double s) const {
    return level + gap(block.anchor, s);
  }
};

struct RankKl : RankUnits {
  using RankUnits::RankUnits;
  using Sum = double;  // Of exp(-gap) below the last value: between 1 and the size.
  using Block = Pool<Sum>;
  static constexpr bool kAnchorsLast = true;

  TIEBREAK_HD static Sum sum_of(double) { return 1; }

  TIEBREAK_HD bool violates(const Block& low, const Block& high) const {
    const double lower = low.sum * rank_sum(high), upper = high.sum * rank_sum(low);
    return compare_decay(lower, gap(low.anchor, high.anchor), lower - upper) < 0;
  }

  TIEBREAK_HD Block join(const Block& low, const Block& high) const {
    const double kept = decay(low.sum, gap(low.anchor, high.anchor)).kept;
    return {low.begin, high.end, high.anchor, kept + high.sum};
  }

  TIEBREAK_HD double level(const Block& block) const { return rank_sum(block) / block.sum; }

  TIEBREAK_HD double result(const Block& block, double level, int32_t, double s) const {
    return level * std::exp(-gap(s, block.anchor));
  }

 private:
  TIEBREAK_HD double rank_sum(const Block& block) const { return mean_rank(block) * block.size(); }
};

// Values, and the step 1 / e between the results of a block, both times a power of two.
struct SortUnits {
  static constexpr bool kRanks = false, kAnchorsLast = false;

  double scale, unscale, step;

  SortUnits(const Soft& op, double unit)
      : scale(op.descending ? -unit : unit), unscale(1 / scale), step(unit / op.strength) {}

  // An infinity becomes NaN, which pools with nothing.
  TIEBREAK_HD double scaled(double x) const { return x * scale + (x - x); }
};

struct SortL2 : SortUnits {
  // Of the values themselves: their mean may be far smaller than their spread.
  using Sum = Compensated;
  using Block = Pool<Sum>;

  // The unit keeps a sum times a size finite for any input.
  explicit SortL2(const Soft& op) : SortUnits(op, 0x1p-64) {}

  TIEBREAK_HD static Sum sum_of(double s) { return {s, 0}; }

  TIEBREAK_HD bool violates(const Block& low, const Block& high) const {
    const double m = low.size(), n = high.size();
    return total(high) * m - total(low) * n > 0.5 * m * n * (m + n) * step;
  }

  TIEBREAK_HD Block join(const Block& low, const Block& high) const {
    Block both{low.begin, high.end, low.anchor, low.sum};
    both.sum += high.sum;
    return both;
  }

  TIEBREAK_HD double level(const Block& block) const { return total(block) / block.size(); }

  TIEBREAK_HD double result(const Block& block, double level, int32_t position, double) const {
    return (level + (position - block.begin - 0.5 * (block.size() - 1)) * step) * unscale;
  }

 private:
  TIEBREAK_HD static double total(const Block& block) { return block.sum.high + block.sum.low; }
};

struct SortKl : SortUnits {
  // `weight` sums exp(first value - value), and `weight + surplus` sums exp(-k * step) for k below
  // the size. Their log ratio lifts the first value, and stays accurate when it is tiny.
  struct Sum {
    double weight, surplus;
  };
  using Block = Pool<Sum>;

  double step_loss;  // 1 - exp(-step)

  explicit SortKl(const Soft& op) : SortUnits(op, 1), step_loss(-std::expm1(-step)) {}

  TIEBREAK_HD static Sum sum_of(double) { return {1, 0}; }

  TIEBREAK_HD bool violates(const Block& low, const Block& high) const {
    const Sum a = low.sum, b = high.sum;
    const double excess = (high.anchor - low.anchor) - low.size() * step;
    const double cross = b.surplus * a.weight - a.surplus * b.weight;
    const bool steep = excess >= 0;
    const double scale =
        (steep ? a.surplus * b.weight : b.surplus * a.weight) + a.weight * b.weight;
    const double margin = compare_decay(scale, std::fabs(excess), steep ? -cross : cross);
    return steep ? margin > 0 : margin < 0;
  }

  TIEBREAK_HD Block join(const Block& low, const Block& high) const {
    const Sum a = low.sum, b = high.sum;
    const auto [kept, lost] = decay(b.weight, high.anchor - low.anchor);
    // 1 - exp(-size * step) comes from the geometric series that `low` has summed.
    const double lost_by_steps = step_loss * (a.weight + a.surplus) * (b.weight + b.surplus);
    const double surplus = b.surplus + (lost - lost_by_steps);
    return {low.begin, high.end, low.anchor, {a.weight + kept, a.surplus + surplus}};
  }

  TIEBREAK_HD double level(const Block& block) const {
    return block.anchor + std::log1p(block.sum.surplus / block.sum.weight);
  }

  TIEBREAK_HD double result(const Block& block, double level, int32_t position, double) const {
    return (level + (position - block.begin) * step) * unscale;
  }
};

// Calls body(model) with the model of a call.
template <class Body>
void with_model(const Soft& op, Body&& body) {
  if (op.rank) return op.kl ? body(RankKl(op)) : body(RankL2(op));
  return op.kl ? body(SortKl(op)) : body(SortL2(op));
}

}  // namespace tiebreak
