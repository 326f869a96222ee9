// The stable sort behind every op that orders elements.
#pragma once

#include "cpu/item.h"
#include "cpu/team.h"

namespace tiebreak::cpu {

// Throws std::length_error if `count` is past what an item can number.
void check_length(int64_t count, const char* what);

class Sorter {
 public:
  // Works on the calling thread.
  Sorter() = default;
  // Shares long rows among the runtime's threads.
  explicit Sorter(Runtime& runtime) : team_(runtime) {}

  const Team& team() const { return team_; }

  // Fills `items` with the stable order of each row of the group. Their keys are whole unless the
  // source's are 64 bits wide. `spare` is as long, and gets junk.
  void order(const Source& source, Group group, Item* items, Item* spare);

  // Writes the values and the indices of sorted items, where `data` is not null. `indices` may be
  // the very memory of `items`.
  void emit(const Source& source, Group group, const Item* items, Line values, Line indices) const;

  // to[i] = from[index of items[i]], in each row of the group.
  void take(Line from, DType dtype, Group group, const Item* items, Line to) const;

 private:
  struct Buckets;

  void sort(Item* items, Item* spare, int64_t count, bool into_spare);
  void partition(const Item* from, Item* to, int64_t count, const Range<uint32_t>& range,
                 Buckets& buckets);
  void refine(const Source& source, const Scale<uint64_t>& scale, Item* items, Item* spare,
              int64_t count);

  Team team_;
  uint32_t* histograms_ = nullptr;  // One for each thread, once a partition has been shared.
};

}  // namespace tiebreak::cpu
