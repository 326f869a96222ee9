// The sum of each row, by several blocks of which the last to finish adds up the others' parts.
// $VARIANT picks a fault in how its threads and blocks wait for each other.
// tiebreak: DTYPES = ["float32"]
// tiebreak: DOMAIN = "rank=2 axis=last layout=contiguous rows>=1 length>=1 nan=false inf=false"
#include <cuda_runtime.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

constexpr int kThreads = 256, kWarps = kThreads / 32;
constexpr int64_t kElementsABlock = 2048;

struct Variant {
  bool lacks_a_barrier, idle_warps_store_nothing, lacks_a_fence;
};

static bool is(const char* name) {
  const char* variant = std::getenv("VARIANT");
  return variant && !std::strcmp(variant, name);
}

__device__ double add_within_block(double total, bool is_idle, Variant variant) {
  __shared__ volatile double of_warp[kWarps];
  for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  const bool stores = threadIdx.x % 32 == 0 && !(is_idle && variant.idle_warps_store_nothing);
  if (stores) of_warp[threadIdx.x / 32] = total;
  if (!variant.lacks_a_barrier) __syncthreads();
  total = 0;
  for (int warp = 0; warp < kWarps; ++warp) total += of_warp[warp];
  return total;
}

__global__ void add_rows(const float* x, int64_t length, int64_t parts_a_row,
                         volatile double* parts, unsigned* finished, float* out, Variant variant) {
  const int64_t row = blockIdx.x / parts_a_row;
  const int64_t first = blockIdx.x % parts_a_row * kElementsABlock + threadIdx.x;
  double total = 0;
  for (int64_t i = first; i < std::min(first + kElementsABlock, length); i += kThreads) {
    total += x[row * length + i];
  }
  total = add_within_block(total, first >= length, variant);
  if (threadIdx.x) return;
  parts[blockIdx.x] = total;
  if (!variant.lacks_a_fence) __threadfence();
  if (atomicAdd(finished + row, 1) != parts_a_row - 1) return;
  if (!variant.lacks_a_fence) __threadfence();
  total = 0;
  for (int64_t part = 0; part < parts_a_row; ++part) total += parts[row * parts_a_row + part];
  out[row] = total;
}

extern "C" cudaError_t sum(const DLTensor* x, DLTensor* values, cudaStream_t stream) {
  const Variant variant{is("lacks-a-barrier"), is("reads-stale-shared-memory"),
                        is("lacks-a-fence")};
  const int64_t rows = x->shape[0], length = x->shape[1];
  const int64_t parts_a_row = (length + kElementsABlock - 1) / kElementsABlock;
  double* parts = nullptr;
  unsigned* finished = nullptr;
  cudaMallocAsync(&parts, rows * parts_a_row * sizeof(double), stream);
  cudaMallocAsync(&finished, rows * sizeof(unsigned), stream);
  if (!is("never-zeroes-a-counter")) cudaMemsetAsync(finished, 0, rows * sizeof(unsigned), stream);
  add_rows<<<rows * parts_a_row, kThreads, 0, stream>>>(static_cast<const float*>(x->data), length,
                                                        parts_a_row, parts, finished,
                                                        static_cast<float*>(values->data), variant);
  cudaFreeAsync(parts, stream);
  cudaFreeAsync(finished, stream);
  return cudaGetLastError();
}
