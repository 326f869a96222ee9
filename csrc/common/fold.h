// Scalar arithmetic that the CPU and CUDA reductions share.
#pragma once

#include <cmath>

#include "common/layout.h"

namespace tiebreak {

// A sum of doubles that keeps its rounding errors, for about twice the precision.
struct Compensated {
  double high, low;

  TIEBREAK_HD void operator+=(double term) {
    const double sum = high + term, share = sum - high;
    low += (high - (sum - share)) + (term - share);
    high = sum;
  }

  TIEBREAK_HD void operator+=(const Compensated& other) {
    *this += other.high;
    low += other.low;
  }

  // Once `high` is infinite or NaN, `low` means nothing.
  TIEBREAK_HD explicit operator double() const { return std::isfinite(high) ? high + low : high; }
};

// `deviations` is the sum of squared distances from the mean. With no degree of freedom left, the
// result is infinite, or NaN for constant or empty data.
TIEBREAK_HD double finish_variance(double deviations, int64_t count, double correction, bool root) {
  const double freedom = double(count) - correction;
  const double variance = count == 0 ? double(NAN) : deviations / (freedom > 0 ? freedom : 0.0);
  return root ? std::sqrt(variance) : variance;
}

// What a p-norm accumulates: the count of nonzeros (NaN is one), the sum of |x|, of x^2 or of
// |x|^p, or the greatest or least |x| (NaN wins).
enum class NormKind { Count, Absolute, Square, Power, Greatest, Least };

TIEBREAK_HD NormKind norm_kind(double p) {
  if (p == 0) return NormKind::Count;
  if (p == 1) return NormKind::Absolute;
  if (p == 2) return NormKind::Square;
  if (std::isinf(p)) return p > 0 ? NormKind::Greatest : NormKind::Least;
  return NormKind::Power;
}

TIEBREAK_HD double finish_norm(double total, double p) {
  const NormKind kind = norm_kind(p);
  if (kind == NormKind::Square) return std::sqrt(total);
  return kind == NormKind::Power ? std::pow(total, 1 / p) : total;
}

// The exponent of x's term in a logsumexp shifted by `shift`. Equal infinities give 0 and not NaN,
// so a row of -inf ends as -inf, one with +inf as +inf, and only a NaN as NaN.
template <class Real>
TIEBREAK_HD Real shifted_exponent(Real x, Real shift) {
  return x == shift ? Real(0) : x - shift;
}

// `total` is the sum of exp(shifted_exponent(x, shift)). An empty row has shift -inf and total 0.
TIEBREAK_HD double finish_logsumexp(double total, double shift) { return shift + std::log(total); }

}  // namespace tiebreak
