// A row too long for the sorting network is first cut into buckets by the leading bits of its
// keys. The cuts follow a histogram, so buckets are about even whatever the distribution.
#include "cpu/sorter.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "cpu/loops.h"

namespace tiebreak::cpu {
namespace {

constexpr int kDigitBits = 12;
constexpr int kDigits = 1 << kDigitBits;
// Buckets aim at this size, where the network is cheap, but there are not many more of them than
// kFanOut, as each needs a cache line and a page while it is filled.
constexpr int64_t kBucketSize = 1024;
constexpr int64_t kFanOut = 512;
// The network's fixed cost is not worth it for a run of up to this many items.
constexpr int64_t kMaxByComparison = 16;

// Calls body(size, items, digits) for items [begin, end) in order, a few at a time. A body that
// loads all it can before it stores does not keep the processor guessing which loads overlap.
template <class Body>
void for_each_digit(const Item* items, int64_t begin, int64_t end, const Scale<uint32_t>& scale,
                    Body body) {
  for (; begin < end; begin += kStretch) {
    const int count = int(std::min<int64_t>(kStretch, end - begin));
    uint32_t digits[kStretch];
    loops().sort.digits(items + begin, count, scale, digits);
    int i = 0;
    for (; i + 8 <= count; i += 8) {
      body(std::integral_constant<int, 8>{}, items + begin + i, digits + i);
    }
    for (; i < count; ++i) body(std::integral_constant<int, 1>{}, items + begin + i, digits + i);
  }
}

// The sum of survey(begin, end) over the parts of [0, count).
template <class Body>
auto survey_parts(const Team& team, int64_t count, Body survey) {
  const int parts = team.parts(count);
  if (parts == 1) return survey(0, count);
  decltype(survey(0, count)) found[Team::kMaxSize];
  team.split(count,
             [&](int part, int64_t begin, int64_t end) { found[part] = survey(begin, end); });
  for (int part = 1; part < parts; ++part) found[0].add(found[part]);
  return found[0];
}

}  // namespace

void check_length(int64_t count, const char* what) {
  if (count > kMaxLength) {
    throw std::length_error(std::string(what) + " is " + std::to_string(count) +
                            ", past the CPU kernels' limit of " + std::to_string(kMaxLength));
  }
}

// Bucket b is [starts[b], starts[b + 1]): one digit, or several that fit in the size aimed at. Two
// neighbours together exceed that size, which bounds their number.
struct Sorter::Buckets {
  int count;
  uint32_t starts[2 * kFanOut + 2];
  uint16_t of_digit[kDigits];

  // Each part's histogram shrinks in place to a count for each bucket, and then becomes the places
  // where that part starts to write.
  void cut(uint32_t* histograms, int parts, int64_t aim) {
    uint32_t* const end = histograms + parts * kDigits;
    int last = 0;
    int64_t filled = 0;
    for (int digit = 0; digit < kDigits; ++digit) {
      int64_t size = 0;
      for (const uint32_t* own = histograms; own < end; own += kDigits) size += own[digit];
      if (size == 0) continue;
      if (filled > 0 && filled + size > aim) ++last, filled = 0;
      filled += size;
      of_digit[digit] = uint16_t(last);
      for (uint32_t* own = histograms; own < end; own += kDigits) {
        const uint32_t moved = std::exchange(own[digit], 0);
        own[last] += moved;
      }
    }
    count = last + 1;
    starts[0] = 0;
    for (int bucket = 0; bucket < count; ++bucket) {
      uint32_t start = starts[bucket];
      for (uint32_t* own = histograms; own < end; own += kDigits) {
        start += std::exchange(own[bucket], start);
      }
      starts[bucket + 1] = start;
    }
  }
};

void Sorter::partition(const Item* from, Item* to, int64_t count, const Range<uint32_t>& range,
                       Buckets& buckets) {
  const Scale<uint32_t> scale(range, kDigitBits);
  const int parts = team_.parts(count);
  if (parts > 1 && !histograms_) {
    const size_t bytes = team_.parts(kMaxLength) * kDigits * sizeof(uint32_t);
    histograms_ = static_cast<uint32_t*>(team_.runtime().scratch(bytes));
  }
  uint32_t own[kDigits];
  uint32_t* const histograms = parts > 1 ? histograms_ : own;
  team_.split(count, [&](int part, int64_t begin, int64_t end) {
    uint32_t* histogram = histograms + part * kDigits;
    std::fill_n(histogram, kDigits, 0);
    for_each_digit(from, begin, end, scale, [=](auto size, const Item*, const uint32_t* digits) {
      uint32_t loaded[size];
      for (int i = 0; i < size; ++i) loaded[i] = digits[i];
      for (int i = 0; i < size; ++i) ++histogram[loaded[i]];
    });
  });

  const bool few_keys = range.greatest - range.least < kFanOut;  // Each can have a bucket.
  buckets.cut(histograms, parts, few_keys ? 0 : std::max(kBucketSize, count / kFanOut + 1));
  team_.split(count, [&](int part, int64_t begin, int64_t end) {
    uint32_t* next = histograms + part * kDigits;
    const auto move = [&, to](auto size, const Item* items, const uint32_t* digits) {
      uint32_t places[size];
      for (int i = 0; i < size; ++i) places[i] = buckets.of_digit[digits[i]];
      for (int i = 0; i < size; ++i) places[i] = next[places[i]]++;
      for (int i = 0; i < size; ++i) to[places[i]] = items[i];
    };
    for_each_digit(from, begin, end, scale, move);
  });
}

// Indices ascend in `items`. Each level of recursion drops most of kDigitBits bits from the span of
// the keys or divides the count by kFanOut, so no input takes more than a few.
void Sorter::sort(Item* items, Item* spare, int64_t count, bool into_spare) {
  if (count <= kMaxNetwork) {
    loops().sort.sort(items, spare, Group(1, count));
    if (!into_spare) std::copy_n(spare, count, items);
    return;
  }
  const Survey found = survey_parts(team_, count, [&](int64_t begin, int64_t end) {
    if (begin > 0) --begin;  // The order across the cut counts too.
    return loops().sort.survey(items + begin, end - begin);
  });
  if (found.sorted) {
    if (!into_spare) return;
    return team_.split(count, [&](int, int64_t begin, int64_t end) {
      std::copy(items + begin, items + end, spare + begin);
    });
  }
  Buckets buckets;
  partition(items, spare, count, found.range, buckets);

  // One thread sorts a bucket, unless the others would have to wait for it.
  const int parts = team_.parts(count);
  const int64_t shared = parts > 1 ? std::max(count / (2 * parts), 2 * Team::kGrain) : count;
  const auto sort_buckets = [&](Sorter& sorter, int64_t begin, int64_t end, bool large) {
    for (int bucket = 0; bucket < buckets.count; ++bucket) {
      const int64_t start = buckets.starts[bucket], size = buckets.starts[bucket + 1] - start;
      if (start >= begin && start < end && (size > shared) == large) {
        sorter.sort(spare + start, items + start, size, !into_spare);
      }
    }
  };
  team_.split(count, [&](int, int64_t begin, int64_t end) {
    Sorter alone;
    sort_buckets(alone, begin, end, false);
  });
  if (parts > 1) sort_buckets(*this, 0, count, true);
}

// Sorts each run of 64-bit keys that share a digit by the rest of their bits.
void Sorter::refine(const Source& source, const Scale<uint64_t>& scale, Group group, Item* items,
                    Item* spare) {
  const KeyMap<uint64_t> map(source.dtype, source.descending);
  const int64_t count = group.size();
  for (int64_t last = 0; (last = loops().sort.find_tie(items, last + 1, count)) < count;) {
    Item* const run = items + last - 1;
    const int64_t row = group.start_of(uint32_t(last - 1));
    while (last < row + group.length && key_of(items[last]) == key_of(*run)) ++last;
    const int64_t size = items + last - run;
    team_.split(size, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const uint32_t index = index_of(run[i]);
        run[i] = make_item(scale.rest(map(source.line.at<uint64_t>(row + index))), index);
      }
    });
    if (std::is_sorted(run, run + size)) continue;
    if (size <= kMaxByComparison) {
      std::sort(run, run + size);
    } else {
      sort(run, spare, size, false);
    }
  }
}

Sorted Sorter::order(const Source& source, Group group, Item* items, Item* spare) {
  const int64_t count = group.size();
  const auto sort_digits = [&](const Scale<uint64_t>* wide) {
    // Either way, a row that takes the usual number of steps ends in `items` with no extra copy.
    Item* const start = count <= kMaxNetwork ? spare : items;
    team_.split(count, [&](int, int64_t begin, int64_t end) {
      loops().sort.encode(source, wide, group, begin, end, start);
    });
    if (start == spare) return loops().sort.sort(spare, items, group);
    sort(items, spare, count, false);
  };
  if (size_of(source.dtype) < 8) {
    sort_digits(nullptr);
    return {source, group, items, 0, true};
  }

  const auto [range, ones, zeros] = survey_parts(team_, count, [&](int64_t begin, int64_t end) {
    return loops().sort.survey_wide(source, begin, end);
  });
  const Scale<uint64_t> scale(range, 32);
  sort_digits(&scale);
  if (bit_width(range.greatest - range.least) <= 32) {
    return {source, group, items, range.least, true};
  }
  // Small integers held in doubles, for one, agree in all their last bits.
  const bool rests_differ = __builtin_ctzll(ones & zeros) < scale.shift();
  if (rests_differ) refine(source, scale, group, items, spare);
  return {source, group, items, std::nullopt, !rests_differ};
}

void Sorter::take(const Sorted& sorted, Line from, DType dtype, Line to) const {
  const Group group = sorted.group;
  with_key_type(dtype, [&](auto tag) {
    using T = decltype(tag);
    team_.split(group.size(), [=, items = sorted.items](int, int64_t i, int64_t end) {
      for (int64_t start = 0; i < end; start += group.length) {
        const Line row{&from.at<T>(start), from.stride};
        const int64_t stop = std::min(end, start + group.length), step = to.stride;
        T* const out = static_cast<T*>(to.data);
#pragma GCC unroll 4
        for (; i < stop; ++i) out[i * step] = row.at<T>(index_of(items[i]));
      }
    });
  });
}

void Sorter::emit(const Sorted& sorted, Line values, Line indices) const {
  // Keys give the values back in order, where indices fetch them from all over the row.
  if (values.data && !sorted.base) take(sorted, sorted.source.line, sorted.source.dtype, values);
  team_.split(sorted.group.size(), [&](int, int64_t begin, int64_t end) {
    for (; begin < end; begin += kStretch) {
      const int64_t stop = std::min(begin + kStretch, end);
      if (values.data && sorted.base) {
        loops().sort.decode(sorted.source, sorted.items, *sorted.base, sorted.group, begin, stop,
                            values);
      }
      if (indices.data) loops().sort.indices(sorted.items, begin, stop, indices);
    }
  });
}

}  // namespace tiebreak::cpu
