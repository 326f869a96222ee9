// Threads and scratch memory.
#pragma once

#include <algorithm>

#include "common/api.h"

namespace tiebreak::cpu {

// The threads that share one piece of work: the runtime's, or only the calling one.
class Team {
 public:
  static constexpr int kMaxSize = 64;
  // About the fewest elements that pay for waking another thread.
  static constexpr int64_t kGrain = 16384;

  Team() = default;
  explicit Team(Runtime& runtime)
      : runtime_(&runtime), size_(std::clamp(runtime.threads(), 1, kMaxSize)) {}

  // How many parts to cut this much work into.
  int parts(int64_t work) const { return int(std::clamp<int64_t>(work / kGrain, 1, size_)); }

  // Cuts [0, count) evenly and calls body(part, begin, end) for each part.
  template <class Body>
  void split(int64_t count, int parts, Body&& body) const {
    const auto cut = [&](int part) {
      return count / parts * part + std::min<int64_t>(part, count % parts);
    };
    if (parts == 1) return body(0, int64_t(0), count);
    runtime_->run(parts, [&](int part) { body(part, cut(part), cut(part + 1)); });
  }

  template <class Body>
  void split(int64_t count, Body&& body) const {
    split(count, parts(count), body);
  }

  // Only for a team that has a runtime, as one with several parts does.
  Runtime& runtime() const { return *runtime_; }

 private:
  Runtime* runtime_ = nullptr;
  int size_ = 1;
};

constexpr size_t aligned(size_t bytes) { return (bytes + 63) / 64 * 64; }

// Hands out consecutive arrays from a piece of scratch. With no memory behind it, it only counts,
// so one function can both size a layout and carve it.
class Arena {
 public:
  explicit Arena(void* memory = nullptr) : memory_(static_cast<char*>(memory)) {}

  template <class T>
  T* take(int64_t count) {
    char* start = memory_ ? memory_ + used_ : nullptr;
    used_ += aligned(size_t(count) * sizeof(T));
    return reinterpret_cast<T*>(start);
  }

  size_t used() const { return used_; }

 private:
  char* memory_;
  size_t used_ = 0;
};

// An equal piece of scratch for each part. A small call gets it on the stack, as the runtime's
// allocator would take longer than the work.
class Scratch {
 public:
  Scratch(Runtime& runtime, int parts, size_t bytes_each) : bytes_each_(aligned(bytes_each)) {
    const size_t bytes = parts * bytes_each_;
    memory_ = bytes <= sizeof small_ ? small_ : static_cast<char*>(runtime.scratch(bytes));
  }
  Scratch(const Scratch&) = delete;

  Arena arena(int part) const { return Arena(memory_ + part * bytes_each_); }

 private:
  alignas(64) char small_[16384];
  char* memory_;
  size_t bytes_each_;
};

}  // namespace tiebreak::cpu
