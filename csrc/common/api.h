// The boundary between the torch binding and the CPU and CUDA kernels.
//
// Before a call the binding has checked the arguments, made the device current, and ensured that
// the batch is not empty and that no output overlaps an input, another output or itself. A kernel
// writes every cell of its outputs and no other, with the same bits on every run and for any thread
// count. It reports a size past its limit or malformed data by throwing a std::exception.
#pragma once

#include <cstddef>
#include <functional>

#include "common/layout.h"

namespace tiebreak {

// What the host framework lends a kernel for one call.
class Runtime {
 public:
  // Uninitialized memory on the call's device, aligned to 64 bytes (256 on CUDA), that lives until
  // the call returns (in stream order on CUDA). Only the calling thread may ask for it.
  virtual void* scratch(size_t bytes) = 0;
  // CPU: how many tasks can run at once.
  virtual int threads() const = 0;
  // CPU: runs task(0) ... task(count - 1), in parallel where it can. Tasks must not throw.
  virtual void run(int count, const std::function<void(int)>& task) = 0;
  // CUDA: the current cudaStream_t.
  virtual void* stream() const = 0;

 protected:
  ~Runtime() = default;
};

// A stable sort of each row, length >= 1. `values.data` or `indices.data` is null if not wanted.
// Values keep their bits; indices, here and below, are int64.
struct Sort {
  RowShape shape;
  Rows x, values, indices;
  bool descending;
};

// The first k of each row's stable sort (descending if `largest`), 1 <= k <= length.
struct TopK {
  RowShape shape;
  Rows x, values, indices;
  int64_t k;
  bool largest;
  bool sorted;  // If false, any order that is the same on every run.
};

// One element of each row and an index that holds its bits, length >= 1.
enum class Pick {
  Kth,        // Position k, from 0, of the ascending order.
  Median,     // The lower median, or a NaN if the row has one.
  NanMedian,  // The lower median of what is not NaN, or a NaN if nothing else is there.
  Mode,       // The least of the most frequent values; NaNs count as one value, the greatest.
};

struct Select {
  RowShape shape;
  Rows x, values, indices;
  Pick pick;
  int64_t k;
};

enum class Fold { Sum, Mean, Prod, Var, Std, Norm, LogSumExp, Max, Min };

// Folds the positions of `reduced` for each position of `batch`. x.stride is unused: `inner` walks
// the reduced dims. These come in the caller's order if indices are wanted, and otherwise largest
// stride first. They may be empty, except for Max and Min.
//
// Max and Min take any dtype, select the first NaN or else the first extreme, and write its bits,
// its row-major position in `reduced`, or both; without a position, the bits of any element tied
// with it. Sum and Prod take integers and bool to int64, wrapping. Otherwise x is a float, and
// `values` has its dtype, or float32 if x is a 16-bit float.
struct Reduce {
  Extent batch, reduced;
  Strides inner;
  Rows x, values, indices;
  Fold fold;
  double parameter;  // The correction of Var and Std; the p of Norm: any real or infinity.
};

// Soft sort or soft rank of each row of a float tensor, length >= 1. `y` has x's dtype.
// `plan` receives what the backward pass needs (the order and the block boundaries), one int32 for
// each element; plan.data is null if no gradient is wanted.
struct Soft {
  RowShape shape;
  Rows x, y, plan;
  bool rank, kl, descending;
  double strength;
};

// The vector-Jacobian product of `forward`, whose `y` is unused. Gradients have x's dtype.
struct SoftBackward {
  Soft forward;
  Rows grad_y, grad_x;
};

// A stable sort of 1-D pairs on bits [begin_bit, end_bit) of each KeyMap::radix_key.
// The batch is a single row of length >= 1, and values are of any dtype.
struct SortByKey {
  int64_t length;
  Rows keys, values, keys_out, values_out;
  bool descending;
  int begin_bit, end_bit;
};

// A 2-D float tensor.
struct Matrix {
  void* data;
  int64_t row_stride, column_stride;
};

// out (columns x width) = csr.T @ dense (rows x width). The three CSR arrays are contiguous, with
// rows + 1, stored and stored elements; their contents are unchecked. Columns may repeat and come
// in any order within a row. Only `columns` and `width` are sure to be nonzero.
struct CsrTMatmul {
  int64_t rows, columns, stored, width;
  DType index_dtype, dtype;
  const void *indptr, *indices, *data;
  Matrix dense, out;
};

#define TIEBREAK_DECLARE_KERNELS           \
  void run(const Sort&, Runtime&);         \
  void run(const TopK&, Runtime&);         \
  void run(const Select&, Runtime&);       \
  void run(const Reduce&, Runtime&);       \
  void run(const Soft&, Runtime&);         \
  void run(const SoftBackward&, Runtime&); \
  void run(const SortByKey&, Runtime&);    \
  void run(const CsrTMatmul&, Runtime&);

namespace cpu {
TIEBREAK_DECLARE_KERNELS
}

namespace cuda {
TIEBREAK_DECLARE_KERNELS
}

#undef TIEBREAK_DECLARE_KERNELS

}  // namespace tiebreak
