// Soft sort and soft rank on the CPU: sort each row, pool it (common/pool.h), and write results.
#include "common/soft.h"

#include <algorithm>

#include "cpu/row_sort.h"

namespace tiebreak::cpu {
namespace {

// Runs are bridged in the same tree for any thread count, which also keeps the sums accurate.
constexpr int32_t kRun = 32;
// A task's share of a long row.
constexpr int32_t kSegment = 16384;
// The fewest elements that are worth a task.
constexpr int64_t kGrain = 4096;

int32_t segments_of(int32_t length) { return (length + kSegment - 1) / kSegment; }

int task_count(const Runtime& runtime, int64_t items, int64_t elements) {
  return int(std::min({int64_t(runtime.threads()), items, elements / kGrain + 1}));
}

// Calls body(task, item) for each item, giving each task a contiguous share.
template <class Body>
void share_out(Runtime& runtime, int tasks, int64_t items, const Body& body) {
  runtime.run(tasks, [&](int task) {
    const int64_t end = items * (task + 1) / tasks;
    for (int64_t item = items * task / tasks; item < end; ++item) body(task, item);
  });
}

template <class T>
struct Row {
  T* data;
  int64_t stride;

  Row(const Rows& rows, const RowShape& shape, int64_t row)
      : data(rows.data ? static_cast<T*>(rows.data) + offset_of(shape.batch, rows.outer, row)
                       : nullptr),
        stride(rows.stride) {}

  T& operator[](int32_t position) const { return data[position * stride]; }
};

// Memory for one row at a time for each of some tasks.
template <class T>
class PerTask {
 public:
  PerTask(Runtime& runtime, int tasks, size_t count)
      : pitch_((count * sizeof(T) + 63) / 64 * 64),
        data_(static_cast<char*>(runtime.scratch(pitch_ * tasks))) {}

  T* operator[](int task) const { return reinterpret_cast<T*>(data_ + pitch_ * task); }

 private:
  size_t pitch_;
  char* data_;
};

template <class Model, class Element>
class Forward {
  using Value = Widened<Element>;

 public:
  Forward(const Soft& op, const Model& model, Runtime& runtime, int tasks)
      : op_(op),
        model_(model),
        length_(int32_t(op.shape.length)),
        orders_(runtime, tasks, length_),
        links_(runtime, tasks, length_),
        values_(runtime, tasks, length_),
        sums_(runtime, tasks, length_) {}

  // Each task takes whole rows.
  void by_rows(Runtime& runtime, int tasks) const {
    const PerTask<char> sort_scratch(runtime, tasks, argsort_row_scratch(length_));
    share_out(runtime, tasks, op_.shape.batch.count(), [&](int task, int64_t row) {
      const Row<Element> x(op_.x, op_.shape, row);
      argsort_row(x.data, op_.x.dtype, x.stride, length_, op_.descending, orders_[task],
                  sort_scratch[task]);
      pool(task, x, 0, length_);
      emit(task, row, 0, length_);
    });
  }

  // All tasks share one row at a time.
  void by_segments(Runtime& runtime) const {
    const int64_t rows = op_.shape.batch.count();
    const int32_t segments = segments_of(length_);
    const int tasks = task_count(runtime, segments, length_);
    const auto for_segments = [&](const auto& body) {
      share_out(runtime, tasks, segments, [&](int, int64_t segment) {
        const int32_t begin = int32_t(segment) * kSegment;
        body(begin, std::min(begin + kSegment, length_));
      });
    };
    int64_t* indices = PerTask<int64_t>(runtime, 1, length_)[0];
    for (int64_t row = 0; row < rows; ++row) {
      const Row<Element> x(op_.x, op_.shape, row);
      const Rows keys{x.data, op_.x.dtype, x.stride, {}}, unwanted{nullptr, op_.x.dtype, 1, {}};
      run(Sort{{{1, {1}}, length_}, keys, unwanted, {indices, DType::I64, 1, {}}, op_.descending},
          runtime);
      for_segments([&](int32_t begin, int32_t end) {
        std::copy(indices + begin, indices + end, orders_[0] + begin);
        pool(0, x, begin, end);
      });
      bridge_runs(chain_of(0), 0, length_, kSegment);
      for_segments([&](int32_t begin, int32_t end) { emit(0, row, begin, end); });
    }
  }

 private:
  Chain<Model, Value> chain_of(int task) const {
    return {model_, values_[task], links_[task], sums_[task]};
  }

  // Solves [begin, end), which is made of solved runs of this width.
  static void bridge_runs(const Chain<Model, Value> chain, int32_t begin, int32_t end,
                          int32_t width) {
    for (; width < end - begin; width *= 2) {
      for (int32_t first = begin; first < end - width; first += 2 * width) {
        chain.bridge(first, first + width, std::min(first + 2 * width, end));
      }
    }
  }

  void pool(int task, const Row<Element> x, int32_t begin, int32_t end) const {
    const int32_t* order = orders_[task];
    Value* values = values_[task];
    for (int32_t p = begin; p < end; ++p) values[p] = x[order[p]];
    const auto chain = chain_of(task);
    for (int32_t p = begin; p < end; p += kRun) chain.solve(p, std::min(p + kRun, end));
    bridge_runs(chain, begin, end, kRun);
  }

  void emit(int task, int64_t row, int32_t begin, int32_t end) const {
    const auto chain = chain_of(task);
    const int32_t* order = orders_[task];
    const Row<Element> y(op_.y, op_.shape, row);
    const bool spoiled = std::isnan(chain.values[op_.descending ? 0 : length_ - 1]);
    if (spoiled) {
      for (int32_t p = begin; p < end; ++p) y[p] = Element(Value(NAN));
    } else {
      int32_t start = begin;
      while (!chain.starts_block(start)) --start;
      for (int32_t p = begin; p < end; start = p) {
        const Fit fit(chain, start);
        for (const int32_t stop = std::min(fit.end(), end); p < stop; ++p) {
          y[Model::kRanks ? order[p] : p] = Element(Value(fit(p, chain.values[p])));
        }
      }
    }
    const Row<PlanEntry> plan(op_.plan, op_.shape, row);
    if (!plan.data) return;
    for (int32_t p = begin; p < end; ++p) {
      const bool starts = chain.starts_block(p) | std::isinf(chain.values[p]);
      plan[p] = PlanEntry::of(order[p], starts & !spoiled);
    }
  }

  const Soft& op_;
  Model model_;
  int32_t length_;
  PerTask<int32_t> orders_, links_;
  PerTask<Value> values_;
  PerTask<typename Model::Sum> sums_;
};

// Writes the gradients of the blocks that start in [begin, end).
template <class Element, bool kKl>
void pull_back(const SoftBackward& op, const Pullback<kKl> pullback, int64_t row, int32_t begin,
               int32_t end) {
  using Value = Widened<Element>;
  const RowShape& shape = op.forward.shape;
  const Row<PlanEntry> plan(op.forward.plan, shape, row);
  const Row<Element> x(op.forward.x, shape, row), grad_y(op.grad_y, shape, row),
      grad_x(op.grad_x, shape, row);
  if (!plan[0].starts_block()) {
    for (int32_t p = begin; p < end; ++p) grad_x[p] = Element(Value(NAN));
    return;
  }
  const bool rank = op.forward.rank;
  const int32_t length = int32_t(shape.length);
  const auto value = [&](int32_t p) { return kKl ? Value(x[plan[p].index()]) : 0; };
  const auto upstream = [&](int32_t p) { return Value(grad_y[rank ? plan[p].index() : p]); };
  const auto write = [&](int32_t p, const auto& level, double weight) {
    grad_x[plan[p].index()] = Element(Value(pullback.gradient(level, weight, upstream(p))));
  };
  while (begin < end && !plan[begin].starts_block()) ++begin;
  while (begin < end) {
    auto block = pullback.single(begin, value(begin), upstream(begin));
    for (int32_t p = begin + 1; p < length && !plan[p].starts_block(); ++p) {
      block = pullback.join(block, pullback.single(p, value(p), upstream(p)));
    }
    const auto level = pullback.level(block);
    write(begin, level, 1);
    for (int32_t p = begin + 1; p < block.end; ++p) {
      write(p, level, pullback.weight(block, value(p)));
    }
    begin = block.end;
  }
}

}  // namespace

void run(const Soft& op, Runtime& runtime) {
  check_limits(op);
  const int64_t rows = op.shape.batch.count(), length = op.shape.length;
  with_model(op, [&](auto model) {
    with_float_type(op.x.dtype, [&](auto element) {
      using Work = Forward<decltype(model), decltype(element)>;
      if (2 * rows <= runtime.threads() && length > 2 * kSegment) {
        Work(op, model, runtime, 1).by_segments(runtime);
      } else {
        const int tasks = task_count(runtime, rows, rows * length);
        Work(op, model, runtime, tasks).by_rows(runtime, tasks);
      }
    });
  });
}

void run(const SoftBackward& op, Runtime& runtime) {
  check_limits(op.forward);
  const int64_t rows = op.forward.shape.batch.count();
  const int32_t length = int32_t(op.forward.shape.length), segments = segments_of(length);
  const int tasks = task_count(runtime, rows * segments, rows * length);
  with_pullback(op.forward, [&](auto pullback) {
    with_float_type(op.grad_x.dtype, [&](auto element) {
      share_out(runtime, tasks, rows * segments, [&](int, int64_t item) {
        const int32_t begin = int32_t(item % segments) * kSegment;
        pull_back<decltype(element)>(op, pullback, item / segments, begin,
                                     std::min(begin + kSegment, length));
      });
    });
  });
}

}  // namespace tiebreak::cpu
