// The greatest value of each row, launched rightly or with one fault.
#include <cuda_runtime.h>

#include <cstring>

__global__ void greatest(const float* x, float* out, long length) {
  const float* row = x + blockIdx.x * length;
  float best = row[0];
  for (long i = 1; i < length; ++i) best = fmaxf(best, row[i]);
  out[blockIdx.x] = best;
}

extern "C" int row_max(const float* x, float* out, long rows, long length, int device,
                       cudaStream_t stream, const char* fault) {
  const auto has = [&](const char* name) { return std::strcmp(fault, name) == 0; };
  const bool guards = !has("no-guard");
  int previous = 0;
  if (guards) {
    cudaGetDevice(&previous);
    if (previous != device) cudaSetDevice(device);
  }
  if (has("illegal-address")) x = nullptr;
  if (has("unchecked-launch") && length == 13) greatest<<<0, 1, 0, stream>>>(x, out, length);
  greatest<<<rows, 1, 0, has("default-stream") ? nullptr : stream>>>(x, out, length);
  if (has("synchronizes")) cudaStreamSynchronize(stream);
  if (guards && previous != device && !has("keeps-device")) cudaSetDevice(previous);
  const bool leaves_its_error = has("synchronizes") || has("unchecked-launch");
  return leaves_its_error ? cudaSuccess : cudaGetLastError();
}
