// The stable sort behind every op that orders elements.
#pragma once

#include <optional>

#include "cpu/item.h"
#include "cpu/team.h"

namespace tiebreak::cpu {

// Throws std::length_error if `count` is past what an item can number.
void check_length(int64_t count, const char* what);

struct Sorted {
  Source source;
  Group group;
  const Item* items;
  // An item's key plus this is its element's. 64-bit keys that lie far apart have none.
  std::optional<uint64_t> base;
  bool keys_tell_ties;  // Whether items have equal keys exactly where their elements tie.
};

class Sorter {
 public:
  // Works on the calling thread.
  Sorter() = default;
  // Shares long rows among the runtime's threads.
  explicit Sorter(Runtime& runtime) : team_(runtime) {}

  const Team& team() const { return team_; }

  // Fills `items` with the stable order of each row of the group. `spare` is as long, and gets
  // junk.
  Sorted order(const Source& source, Group group, Item* items, Item* spare);

  // Writes the sorted values and their indices, where `data` is not null. `indices` may be the very
  // memory of the items.
  void emit(const Sorted& sorted, Line values, Line indices) const;

  // Copies each row of `from` to `to` in the sorted order.
  void take(const Sorted& sorted, Line from, DType dtype, Line to) const;

 private:
  struct Buckets;

  void sort(Item* items, Item* spare, int64_t count, bool into_spare);
  void partition(const Item* from, Item* to, int64_t count, const Range<uint32_t>& range,
                 Buckets& buckets);
  void refine(const Source& source, const Scale<uint64_t>& scale, Group group, Item* items,
              Item* spare);

  Team team_;
  uint32_t* histograms_ = nullptr;  // One for each thread, once a partition has been shared.
};

}  // namespace tiebreak::cpu
