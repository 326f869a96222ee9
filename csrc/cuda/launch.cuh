// Host-side helpers that every CUDA kernel file uses.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/api.h"

namespace tiebreak::cuda {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
  }
}

inline cudaStream_t stream_of(const Runtime& runtime) {
  return static_cast<cudaStream_t>(runtime.stream());
}

template <class T>
T* scratch(Runtime& runtime, int64_t count) {
  return static_cast<T*>(runtime.scratch(size_t(count) * sizeof(T)));
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device, value;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

TIEBREAK_HD constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Launches on the current stream. A kernel gets over 48 KiB of shared memory only by asking.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Runtime& runtime, dim3 grid, dim3 block,
            size_t shared_bytes, const Arguments&... arguments) {
  if (shared_bytes > 32 * 1024) {
    // The same value on every call, so that host threads cannot lower each other's.
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel));
    const int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most - int(attributes.sharedSizeBytes)));
  }
  kernel<<<grid, block, shared_bytes, stream_of(runtime)>>>(arguments...);
  check(cudaGetLastError());
}

}  // namespace tiebreak::cuda
