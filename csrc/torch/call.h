// One call from PyTorch's dispatcher, on the stable ABI: its arguments, its results and its device.
// The same source is compiled once for the CPU library and once, with USE_CUDA, for the CUDA one.
#pragma once

#include <sys/mman.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/api.h"

namespace tiebreak::binding {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Ints = std::vector<int64_t>;

#ifdef USE_CUDA
namespace device = cuda;
#else
namespace device = cpu;
#endif

// tiebreak/kernels explains bad arguments to the user. These checks only keep a direct call of an
// op within its tensors.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("tiebreak: expected ") + what);
}

inline DType dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
      // clang-format off
    case ScalarType::Bool:     return DType::Bool;
    case ScalarType::Byte:     return DType::U8;
    case ScalarType::UInt16:   return DType::U16;
    case ScalarType::UInt32:   return DType::U32;
    case ScalarType::UInt64:   return DType::U64;
    case ScalarType::Char:     return DType::I8;
    case ScalarType::Short:    return DType::I16;
    case ScalarType::Int:      return DType::I32;
    case ScalarType::Long:     return DType::I64;
    case ScalarType::Half:     return DType::F16;
    case ScalarType::BFloat16: return DType::BF16;
    case ScalarType::Float:    return DType::F32;
    case ScalarType::Double:   return DType::F64;
    // clang-format on
    default:
      throw std::runtime_error("tiebreak: expected a bool, integer or real float tensor");
  }
}

inline Ints sizes_of(const Tensor& tensor) {
  const auto sizes = tensor.sizes();
  return Ints(sizes.begin(), sizes.end());
}

// Asking for a mutable pointer would make a copy-on-write input copy itself.
inline void* input_data(const Tensor& tensor) { return const_cast<void*>(tensor.const_data_ptr()); }

inline Ints contiguous_strides(const Ints& sizes) {
  Ints strides(sizes.size());
  int64_t step = 1;
  for (size_t d = sizes.size(); d-- > 0; step *= std::max<int64_t>(sizes[d], 1)) strides[d] = step;
  return strides;
}

// Faulting in a large, fresh CPU tensor by small pages can take longer than sorting it. This asks
// for huge ones within the tensor's own memory, which must be dense. The advice is free to fail.
inline Tensor with_huge_pages(Tensor fresh) {
#if defined(MADV_HUGEPAGE) && !defined(USE_CUDA)
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t bytes = fresh.numel() * fresh.element_size();
  if (bytes >= 2 * kHugePage) {
    const auto start = reinterpret_cast<uintptr_t>(fresh.const_data_ptr());
    const uintptr_t begin = (start + kHugePage - 1) & -kHugePage,
                    end = (start + bytes) & -kHugePage;
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
  }
#endif
  return fresh;
}

// Hands out the arguments in the order of the op's schema, and then its results. The `into`
// overload of an op takes its results as further arguments; the other one allocates them.
class Call {
 public:
  Call(StableIValue* stack, uint64_t arguments) : stack_(stack), arguments_(arguments) {}

  template <class T>
  T next() {
    require(taken_ < arguments_, "a kernel library built from this version of tiebreak");
    return torch::stable::detail::to<T>(stack_[taken_++]);
  }

  // The first tensor's device is made current until the call ends.
  Tensor tensor() {
    Tensor tensor = next<Tensor>();
    if (!device_) {
      device_ = tensor.device();
#ifdef USE_CUDA
      require(device_->is_cuda(), "all tensors on one device");
      guard_.emplace(device_->index());
#endif
    }
    require(tensor.device() == *device_, "all tensors on one device");
    return tensor;
  }

  // A contiguous result.
  Tensor result(const Ints& sizes, ScalarType dtype) {
    if (taken_ < arguments_) return given(sizes, dtype);
    return results_.emplace_back(allocate(sizes, contiguous_strides(sizes), dtype));
  }

  // A result laid out as torch.empty_like(x) is, so that its rows run the way that x's do.
  Tensor result_like(const Tensor& x, ScalarType dtype) {
    if (taken_ < arguments_ || x.is_contiguous()) return result(sizes_of(x), dtype);
    using torch::stable::detail::from;
    const StableIValue none = from(std::nullopt);
    StableIValue stack[] = {from(x), from(std::optional(dtype)), none, none, none, none};
    TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::empty_like", "", stack, TORCH_ABI_VERSION));
    return results_.emplace_back(with_huge_pages(torch::stable::detail::to<Tensor>(stack[0])));
  }

  Tensor allocate(const Ints& sizes, const Ints& strides, ScalarType dtype) const {
    using torch::stable::detail::from;
    using torch::stable::detail::to;
    AtenTensorHandle handle;
    if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(),
                                 to<int32_t>(from(dtype)), to<int32_t>(from(device_->type())),
                                 device_->index(), &handle) != AOTI_TORCH_SUCCESS) {
      int64_t count = 1;
      for (const int64_t size : sizes) count *= size;
      throw std::runtime_error("tiebreak: out of memory for " + std::to_string(count) +
                               " elements of " + torch::headeronly::toString(dtype));
    }
    return with_huge_pages(Tensor(handle));
  }

  int32_t device_index() const { return device_->index(); }

  void finish() {
    for (size_t i = 0; i < results_.size(); ++i) {
      stack_[i] = torch::stable::detail::from(results_[i]);
    }
  }

 private:
  Tensor given(const Ints& sizes, ScalarType dtype) {
    Tensor out = tensor();
    require(sizes_of(out) == sizes && out.scalar_type() == dtype, "the result's shape and dtype");
    out.mutable_data_ptr();  // Gives a copy-on-write tensor memory of its own.
    return out;
  }

  StableIValue* stack_;
  uint64_t arguments_, taken_ = 0;
  std::optional<torch::stable::Device> device_;
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  std::vector<Tensor> results_;
};

// Lends one kernel torch's allocator, thread pool and current stream.
class TorchRuntime final : public Runtime {
 public:
  explicit TorchRuntime(const Call& call) : call_(call) {}

  void* scratch(size_t bytes) override {
    const int64_t size = std::max<int64_t>(bytes, 1);
    return held_.emplace_back(call_.allocate({size}, {1}, ScalarType::Byte)).mutable_data_ptr();
  }

  int threads() const override { return int(torch::stable::get_num_threads()); }

  void run(int count, const std::function<void(int)>& task) override {
    if (count == 1) return task(0);
    torch::stable::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) task(int(i));
    });
  }

  void* stream() const override {
    void* stream = nullptr;
#ifdef USE_CUDA
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(call_.device_index(), &stream));
#endif
    return stream;
  }

 private:
  const Call& call_;
  std::vector<Tensor> held_;
};

template <class Work>
void launch(const Call& call, const Work& work) {
  TorchRuntime runtime(call);
  device::run(work, runtime);
}

}  // namespace tiebreak::binding
