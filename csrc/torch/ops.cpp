// The kernels as torch ops. Their schemas are in tiebreak/kernels/_operators.py, and each function
// here takes its arguments in that order.

#include <cmath>
#include <string_view>

#include "torch/walk.h"

namespace tiebreak::binding {
namespace {

constexpr std::pair<std::string_view, Pick> kPicks[] = {{"kthvalue", Pick::Kth},
                                                        {"median", Pick::Median},
                                                        {"nanmedian", Pick::NanMedian},
                                                        {"mode", Pick::Mode}};

constexpr std::pair<std::string_view, Fold> kFolds[] = {
    {"sum", Fold::Sum}, {"mean", Fold::Mean}, {"prod", Fold::Prod},
    {"var", Fold::Var}, {"std", Fold::Std},   {"norm", Fold::Norm},
    {"max", Fold::Max}, {"min", Fold::Min},   {"logsumexp", Fold::LogSumExp}};

template <class Value, size_t N>
std::optional<Value> find(const std::pair<std::string_view, Value> (&table)[N],
                          std::string_view name) {
  for (const auto& [key, value] : table) {
    if (key == name) return value;
  }
  return std::nullopt;
}

const Tensor* pointer_to(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

template <bool kValues, bool kIndices>
void sort(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, {call.next<int64_t>()});
  const bool descending = call.next<bool>();
  std::optional<Tensor> values, indices;
  if (kValues) values = call.result_like(x, x.scalar_type());
  if (kIndices) indices = call.result_like(x, ScalarType::Long);
  if (along.length() == 0) return;
  for_each_batch(
      along, {&x, pointer_to(values), pointer_to(indices)}, [&](auto& batch, auto& rows) {
        launch(call, Sort{{batch, along.length()}, rows[0], rows[1], rows[2], descending});
      });
}

void topk(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, {call.next<int64_t>()});
  const int64_t k = call.next<int64_t>();
  const bool largest = call.next<bool>(), sorted = call.next<bool>();
  require(k >= (x.dim() == 0 ? 1 : 0) && k <= along.length(), "k within the row");
  const Ints sizes = along.result_sizes(true, k);
  const Tensor values = call.result(sizes, x.scalar_type());
  const Tensor indices = call.result(sizes, ScalarType::Long);
  if (k == 0) return;
  for_each_batch(along, {&x, &values, &indices}, [&](auto& batch, auto& rows) {
    launch(call, TopK{{batch, along.length()}, rows[0], rows[1], rows[2], k, largest, sorted});
  });
}

void select_rows(Call& call, const Tensor& x, const Along& along, Pick pick, int64_t k,
                 const Tensor& values, const Tensor& indices) {
  require(k >= 0 && k < along.length(), "k within the row");
  for_each_batch(along, {&x, &values, &indices}, [&](auto& batch, auto& rows) {
    launch(call, Select{{batch, along.length()}, rows[0], rows[1], rows[2], pick, k});
  });
}

void fold_rows(Call& call, const Tensor& x, const Along& along, Fold fold, double parameter,
               const Tensor* values, const Tensor* indices) {
  const bool extreme = fold == Fold::Max || fold == Fold::Min;
  require(extreme ? along.length() > 0 : !indices, "a maximum or minimum of a row with elements");
  const auto axes = reduced_axes(x, along, indices != nullptr);
  if (axes.size() > kMaxRank) {
    return fold_rows(call, packed(call, x, along), along, fold, parameter, values, indices);
  }
  Extent reduced{int(axes.size()), {}};
  Strides inner{};
  for (int d = 0; d < reduced.rank; ++d) {
    reduced.size[d] = axes[d].size;
    inner.step[d] = axes[d].step[0];
  }
  for_each_batch(along, {&x, values, indices}, [&](auto& batch, auto& rows) {
    launch(call, Reduce{batch, reduced, inner, rows[0], rows[1], rows[2], fold, parameter});
  });
}

Fold fold_named(std::string_view name) {
  const auto fold = find(kFolds, name);
  require(fold.has_value(), "the name of a reduction");
  return *fold;
}

void select(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, {call.next<int64_t>()});
  const Ints sizes = along.result_sizes(call.next<bool>());
  const auto kind = call.next<std::string>();
  const int64_t k = call.next<int64_t>();
  const Tensor values = call.result(sizes, x.scalar_type());
  const Tensor indices = call.result(sizes, ScalarType::Long);
  if (const auto pick = find(kPicks, kind)) {
    return select_rows(call, x, along, *pick, k, values, indices);
  }
  fold_rows(call, x, along, fold_named(kind), 0, &values, &indices);
}

void select_value(Call& call) {
  const Tensor x = call.tensor();
  const auto dims = call.next<Ints>();
  const Along along(x, dims);
  const Ints sizes = along.result_sizes(call.next<bool>());
  const auto kind = call.next<std::string>();
  const Tensor values = call.result(sizes, x.scalar_type());
  if (const auto pick = find(kPicks, kind)) {
    require(dims.size() == 1, "one dim");
    const Tensor indices = call.allocate(sizes, contiguous_strides(sizes), ScalarType::Long);
    return select_rows(call, x, along, *pick, 0, values, indices);
  }
  require(kind == "max" || kind == "min", "the name of a selection");
  fold_rows(call, x, along, fold_named(kind), 0, &values, nullptr);
}

void select_index(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, call.next<Ints>());
  const Ints sizes = along.result_sizes(call.next<bool>());
  const Fold fold = fold_named(call.next<std::string>());
  const Tensor indices = call.result(sizes, ScalarType::Long);
  fold_rows(call, x, along, fold, 0, nullptr, &indices);
}

void fold(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, call.next<Ints>());
  const Ints sizes = along.result_sizes(call.next<bool>());
  const Fold fold = fold_named(call.next<std::string>());
  const double parameter = call.next<double>();
  const bool widen = call.next<bool>();
  const DType dtype = dtype_of(x);
  require(fold != Fold::Max && fold != Fold::Min, "an arithmetic reduction");
  require(is_float(dtype) || fold == Fold::Sum || fold == Fold::Prod, "a float tensor");
  require(!widen || (is_float(dtype) && size_of(dtype) == 2), "a 16-bit float to widen");
  const ScalarType float_type = widen ? ScalarType::Float : x.scalar_type();
  const Tensor values = call.result(sizes, is_float(dtype) ? float_type : ScalarType::Long);
  fold_rows(call, x, along, fold, parameter, &values, nullptr);
}

// Takes the arguments that follow `dim`, and leaves the shape and tensors to be filled in.
Soft soft_settings(Call& call, const Tensor& x) {
  require(is_float(dtype_of(x)), "a float tensor");
  Soft soft{};
  soft.rank = call.next<bool>();
  soft.kl = call.next<bool>();
  soft.descending = call.next<bool>();
  soft.strength = call.next<double>();
  require(soft.strength > 0 && std::isfinite(soft.strength), "a finite, positive strength");
  return soft;
}

template <bool kPlan>
void soft(Call& call) {
  const Tensor x = call.tensor();
  const Along along(x, {call.next<int64_t>()});
  Soft work = soft_settings(call, x);
  const Tensor y = call.result_like(x, x.scalar_type());
  std::optional<Tensor> plan;
  if (kPlan) plan = call.result_like(x, ScalarType::Int);
  if (along.length() == 0) return;
  for_each_batch(along, {&x, &y, pointer_to(plan)}, [&](auto& batch, auto& rows) {
    work.shape = {batch, along.length()};
    work.x = rows[0];
    work.y = rows[1];
    work.plan = rows[2];
    launch(call, work);
  });
}

void soft_backward(Call& call) {
  const Tensor x = call.tensor(), plan = call.tensor(), grad_y = call.tensor();
  const Along along(x, {call.next<int64_t>()});
  Soft forward = soft_settings(call, x);
  require(sizes_of(plan) == sizes_of(x) && dtype_of(plan) == DType::I32, "the plan of x");
  require(sizes_of(grad_y) == sizes_of(x) && dtype_of(grad_y) == dtype_of(x), "a gradient like x");
  const Tensor grad_x = call.result_like(x, x.scalar_type());
  if (along.length() == 0) return;
  for_each_batch(along, {&x, &plan, &grad_y, &grad_x}, [&](auto& batch, auto& rows) {
    forward.shape = {batch, along.length()};
    forward.x = rows[0];
    forward.plan = rows[1];
    launch(call, SoftBackward{forward, rows[2], rows[3]});
  });
}

void sort_by_key(Call& call) {
  const Tensor keys = call.tensor(), values = call.tensor();
  const bool descending = call.next<bool>();
  const int64_t begin = call.next<int64_t>(), end = call.next<int64_t>();
  require(keys.dim() == 1 && sizes_of(values) == sizes_of(keys), "1-D pairs");
  require(0 <= begin && begin <= end && end <= 8 * size_of(dtype_of(keys)), "bits within a key");
  const Tensor keys_out = call.result(sizes_of(keys), keys.scalar_type());
  const Tensor values_out = call.result(sizes_of(keys), values.scalar_type());
  if (keys.numel() == 0) return;
  for_each_batch(Along(keys, {-1}), {&keys, &values, &keys_out, &values_out},
                 [&](auto&, auto& rows) {
                   launch(call, SortByKey{keys.numel(), rows[0], rows[1], rows[2], rows[3],
                                          descending, int(begin), int(end)});
                 });
}

Matrix matrix_of(const Tensor& tensor) {
  return {input_data(tensor), tensor.stride(0), tensor.stride(1)};
}

void csr_t_matmul(Call& call) {
  const Tensor dense = call.tensor();
  const Tensor indptr = call.tensor(), indices = call.tensor(), data = call.tensor();
  const int64_t columns = call.next<int64_t>();
  const DType dtype = dtype_of(dense), index_dtype = dtype_of(indptr);
  require(dense.dim() == 2 && is_float(dtype) && dtype_of(data) == dtype, "one float dtype");
  require(
      (index_dtype == DType::I32 || index_dtype == DType::I64) && dtype_of(indices) == index_dtype,
      "int32 or int64 indices");
  require(indptr.is_contiguous() && indices.is_contiguous() && data.is_contiguous() &&
              indptr.numel() == dense.size(0) + 1 && indices.numel() == data.numel(),
          "contiguous CSR arrays of matching sizes");
  const Tensor out = call.result({columns, dense.size(1)}, dense.scalar_type());
  if (out.numel() == 0) return;
  launch(call, CsrTMatmul{dense.size(0), columns, data.numel(), dense.size(1), index_dtype, dtype,
                          input_data(indptr), input_data(indices), input_data(data),
                          matrix_of(dense), matrix_of(out)});
}

template <void (*kOp)(Call&)>
void boxed(StableIValue* stack, uint64_t arguments, uint64_t) {
  Call call(stack, arguments);
  kOp(call);
  call.finish();
}

template <class Library>
void register_ops(Library& library) {
  const std::pair<std::string, void (*)(StableIValue*, uint64_t, uint64_t)> ops[] = {
      {"sort", boxed<sort<true, true>>},
      {"sort_value", boxed<sort<true, false>>},
      {"sort_index", boxed<sort<false, true>>},
      {"topk", boxed<topk>},
      {"select", boxed<select>},
      {"select_value", boxed<select_value>},
      {"select_index", boxed<select_index>},
      {"fold", boxed<fold>},
      {"soft", boxed<soft<true>>},
      {"soft_value", boxed<soft<false>>},
      {"soft_backward", boxed<soft_backward>},
      {"sort_by_key", boxed<sort_by_key>},
      {"csr_t_matmul", boxed<csr_t_matmul>}};
  for (const auto& [name, op] : ops) {
    library.impl((name + "_kernel").c_str(), op);
    library.impl((name + "_into").c_str(), op);
  }
}

}  // namespace

#ifdef USE_CUDA
STABLE_TORCH_LIBRARY_IMPL(tiebreak, CUDA, library) { register_ops(library); }
#else
STABLE_TORCH_LIBRARY_IMPL(tiebreak, CPU, library) { register_ops(library); }
#endif

}  // namespace tiebreak::binding
