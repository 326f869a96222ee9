// Soft sort and soft rank on the CPU: sort each row, pool it (common/pool.h), and write results.
#include "common/soft.h"

#include "cpu/row_walk.h"

namespace tiebreak::cpu {
namespace {

// Runs are bridged in the same tree for any thread count, which also keeps the sums accurate.
constexpr int32_t kRun = 32;
// Threads share a long row in subtrees of this width.
constexpr int32_t kSegment = 256 * kRun;

// Solves [begin, end), which is made of solved runs of this width.
template <class Chain>
void bridge_runs(const Chain chain, int32_t begin, int32_t end, int32_t width) {
  for (; width < end - begin; width *= 2) {
    for (int32_t first = begin; first < end - width; first += 2 * width) {
      chain.advance({first, first + width, std::min(first + 2 * width, end)});
    }
  }
}

// The work on one row, given its stable order.
template <class Model, class Element>
struct SoftRow {
  using Value = Widened<Element>;

  Line x, y, plan;
  const Item* items;
  int32_t length;
  bool descending;
  Value* values;
  Chain<Model, Value> chain;

  void run(const Team& team) const {
    if (length <= kSegment) {
      pool(0, length);
      return emit(0, length);
    }
    const int32_t segments = (length + kSegment - 1) / kSegment;
    team.split(segments, team.parts(length), [&](int, int64_t first, int64_t last) {
      for (int32_t begin = int32_t(first) * kSegment; begin < last * kSegment; begin += kSegment) {
        pool(begin, std::min(begin + kSegment, length));
      }
    });
    bridge_runs(chain, 0, length, kSegment);
    team.split(length,
               [&](int, int64_t begin, int64_t end) { emit(int32_t(begin), int32_t(end)); });
  }

 private:
  void pool(int32_t begin, int32_t end) const {
    for (int32_t p = begin; p < end; ++p) values[p] = x.at<Element>(index_of(items[p]));
    const auto local = chain;  // No store can alias a copy.
    for (int32_t p = begin; p < end; p += kRun) local.solve(p, std::min(p + kRun, end));
    bridge_runs(local, begin, end, kRun);
  }

  void emit(int32_t begin, int32_t end) const {
    const bool spoiled = std::isnan(values[descending ? 0 : length - 1]);
    if (spoiled) {
      for (int32_t p = begin; p < end; ++p) y.at<Element>(p) = Element(Value(NAN));
    } else {
      emit_results(begin, end);
    }
    if (!plan.data) return;
    for (int32_t p = begin; p < end; ++p) {
      const bool starts = chain.starts_block(p) | std::isinf(values[p]);
      plan.at<PlanEntry>(p) = PlanEntry::of(index_of(items[p]), starts & !spoiled);
    }
  }

  void emit_results(int32_t begin, int32_t end) const {
    int32_t start = begin;
    while (!chain.starts_block(start)) --start;
    for (int32_t p = begin; p < end; start = p) {
      const Fit fit(chain, start);
      for (const int32_t stop = std::min(fit.end(), end); p < stop; ++p) {
        y.at<Element>(Model::kRanks ? index_of(items[p]) : p) = Element(Value(fit(p, values[p])));
      }
    }
  }
};

template <class Element, class Model>
void solve_rows(const Soft& op, const Model& model, Runtime& runtime) {
  using Value = Widened<Element>;
  const int32_t length = int32_t(op.shape.length);
  const RowWalk walk(op.shape, op.x, op.y, op.plan, length, runtime);
  struct Arrays {
    Item *items, *spare;
    Value* values;
    int32_t* links;
    typename Model::Sum* sums;
  };
  const auto carve = [&](Arena& arena) {
    return Arrays{arena.take<Item>(walk.group_size()), arena.take<Item>(walk.group_size()),
                  arena.take<Value>(length), arena.take<int32_t>(length),
                  arena.take<typename Model::Sum>(length)};
  };
  Arena sizes;
  carve(sizes);
  walk.run(sizes.used(), [&](RowTask& task) {
    const auto [items, spare, values, links, sums] = carve(task.arena);
    task.sorter.order({task.x, op.x.dtype, op.descending}, task.group, items, spare);
    for (int64_t start = 0; start < task.group.size(); start += length) {
      const Line plan = task.indices;
      const SoftRow<Model, Element> row{
          {&task.x.at<Element>(start), task.x.stride},
          {&task.values.at<Element>(start), task.values.stride},
          {plan.data ? &plan.at<PlanEntry>(start) : nullptr, plan.stride},
          items + start,
          length,
          op.descending,
          values,
          {model, values, links, sums}};
      row.run(task.sorter.team());
    }
  });
}

}  // namespace

void run(const Soft& op, Runtime& runtime) {
  check_limits(op);
  with_model(op, [&](auto model) {
    with_float_type(op.x.dtype,
                    [&](auto element) { solve_rows<decltype(element)>(op, model, runtime); });
  });
}

}  // namespace tiebreak::cpu
