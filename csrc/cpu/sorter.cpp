// A row too long for the sorting network is first cut into buckets by the leading bits of its
// keys. The cuts follow a histogram, so buckets are about even whatever the distribution.
#include "cpu/sorter.h"

#include <cstring>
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
// Successive loops go over this many items while they are in the first-level cache.
constexpr int kStretch = 1024;

// Calls body(item, digit) for items [begin, end) in order.
template <class Body>
void for_each_digit(const Item* items, int64_t begin, int64_t end, const Scale<uint32_t>& scale,
                    Body body) {
  for (; begin < end; begin += kStretch) {
    const int count = int(std::min<int64_t>(kStretch, end - begin));
    uint16_t digits[kStretch];
    loops().sort.digits(items + begin, count, scale, digits);
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) body(items[begin + i], digits[i]);
  }
}

Survey survey(const Item* items, int64_t count, const Team& team) {
  Survey surveys[Team::kMaxSize];
  team.split(count, [&](int part, int64_t begin, int64_t end) {
    if (begin > 0) --begin;  // The order across the cut counts too.
    surveys[part] = loops().sort.survey(items + begin, end - begin);
  });
  for (int part = 1; part < team.parts(count); ++part) {
    surveys[0].range.add(surveys[part].range);
    surveys[0].sorted &= surveys[part].sorted;
  }
  return surveys[0];
}

Range<uint64_t> wide_range(const Source& source, int64_t count, const Team& team) {
  if (team.parts(count) == 1) return loops().sort.wide_range(source, 0, count);
  Range<uint64_t> ranges[Team::kMaxSize];
  team.split(count, [&](int part, int64_t begin, int64_t end) {
    ranges[part] = loops().sort.wide_range(source, begin, end);
  });
  for (const Range<uint64_t>& range : ranges) ranges[0].add(range);
  return ranges[0];
}

}  // namespace

void check_length(int64_t count, const char* what) {
  if (count > kMaxLength) {
    throw std::length_error(std::string(what) + " is " + std::to_string(count) +
                            ", past the CPU kernels' limit of " + std::to_string(kMaxLength));
  }
}

// Bucket b is [starts[b], starts[b + 1]). Two neighbours together exceed the size aimed at, which
// bounds their number.
struct Sorter::Buckets {
  int count;
  uint32_t starts[2 * kFanOut + 2];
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
    for_each_digit(from, begin, end, scale, [=](Item, int digit) { ++histogram[digit]; });
  });

  // A bucket is one digit, or several that fit in `aim`. The histograms shrink in place to one
  // count for each bucket, and those become the places where each part writes next.
  const int64_t aim = std::max(kBucketSize, count / kFanOut + 1);
  uint16_t bucket_of[kDigits];
  int bucket = 0;
  int64_t filled = 0;
  for (int digit = 0; digit < kDigits; ++digit) {
    int64_t size = 0;
    for (int part = 0; part < parts; ++part) size += histograms[part * kDigits + digit];
    if (size == 0) continue;
    if (filled > 0 && filled + size > aim) ++bucket, filled = 0;
    filled += size;
    bucket_of[digit] = uint16_t(bucket);
    for (uint32_t* counts = histograms; counts < histograms + parts * kDigits; counts += kDigits) {
      const uint32_t moved = std::exchange(counts[digit], 0);
      counts[bucket] += moved;
    }
  }
  buckets.count = bucket + 1;
  uint32_t start = 0;
  for (bucket = 0; bucket < buckets.count; ++bucket) {
    buckets.starts[bucket] = start;
    for (int part = 0; part < parts; ++part) {
      start += std::exchange(histograms[part * kDigits + bucket], start);
    }
  }
  buckets.starts[buckets.count] = start;

  team_.split(count, [&](int part, int64_t begin, int64_t end) {
    uint32_t* next = histograms + part * kDigits;
    for_each_digit(from, begin, end, scale,
                   [&, to](Item item, int digit) { to[next[bucket_of[digit]]++] = item; });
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
  const Survey found = survey(items, count, team_);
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
void Sorter::refine(const Source& source, const Scale<uint64_t>& scale, Item* items, Item* spare,
                    int64_t count) {
  const KeyMap<uint64_t> map(source.dtype, source.descending);
  for (int64_t last = 1; last < count; ++last) {
    if (key_of(items[last]) != key_of(items[last - 1])) continue;
    Item* const run = items + last - 1;
    while (last < count && key_of(items[last]) == key_of(*run)) ++last;
    const int64_t size = items + last - run;
    team_.split(size, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const uint32_t index = index_of(run[i]);
        run[i] = make_item(scale.rest(map(source.line.at<uint64_t>(index))), index);
      }
    });
    if (std::is_sorted(run, run + size)) continue;
    if (size <= 16) {
      std::sort(run, run + size);
    } else {
      sort(run, spare, size, false);
    }
  }
}

void Sorter::order(const Source& source, Group group, Item* items, Item* spare) {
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
  if (size_of(source.dtype) < 8) return sort_digits(nullptr);

  const Scale<uint64_t> scale(wide_range(source, count, team_), 32);
  sort_digits(&scale);
  if (scale.is_exact()) return;
  Source row = source;
  for (int64_t start = 0; start < count; start += group.length) {
    row.line.data = &source.line.at<uint64_t>(start);
    refine(row, scale, items + start, spare, group.length);
  }
}

void Sorter::take(Line from, DType dtype, Group group, const Item* items, Line to) const {
  with_key_type(dtype, [&](auto tag) {
    using T = decltype(tag);
    team_.split(group.size(), [=](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        to.at<T>(i) = from.at<T>(group.start_of(uint32_t(i)) + index_of(items[i]));
      }
    });
  });
}

void Sorter::emit(const Source& source, Group group, const Item* items, Line values,
                  Line indices) const {
  // Keys give the values back in order, where indices would fetch them from all over the row.
  const bool decodes = values.data && size_of(source.dtype) < 8;
  if (values.data && !decodes) take(source.line, source.dtype, group, items, values);
  team_.split(group.size(), [&, items, indices](int, int64_t begin, int64_t end) {
    for (; begin < end; begin += kStretch) {
      const int64_t stop = std::min(begin + kStretch, end);
      if (decodes) loops().sort.decode(source, items, group, begin, stop, values);
      if (!indices.data) continue;
      for (int64_t i = begin; i < stop; ++i) indices.at<int64_t>(i) = index_of(items[i]);
    }
  });
}

}  // namespace tiebreak::cpu
