// Under LD_PRELOAD these functions stand in for CUDA's, and make device 1 another name for device
// 0. Loaded in any other way, nothing calls them.
#define _GNU_SOURCE

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "shim.h"

enum { kDevices = 2 };

_Thread_local int virtual_device;
_Thread_local bool forwarding;

typedef void* (*Dlsym)(void*, const char*);

static Dlsym real_dlsym(void) {
  // The version is that of glibc's move of dlsym into libc, or else the architecture's first.
  static const char* const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
  static _Atomic Dlsym found;
  for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; ++i) {
    found = (Dlsym)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  }
  return found;
}

void* real_function(const char* name) {
  // A library that was opened with RTLD_LOCAL, as the driver is, is hidden from RTLD_NEXT.
  static const char* const homes[] = {"libcuda.so.1", "libcudart.so.13", "libcudart.so.12"};
  void* found = real_dlsym()(RTLD_NEXT, name);
  for (size_t i = 0; !found && i < sizeof homes / sizeof *homes; ++i) {
    void* home = dlopen(homes[i], RTLD_LAZY | RTLD_NOLOAD);
    if (home) found = real_dlsym()(home, name);
  }
  return found;
}

// Returns what CUDA's own function of the enclosing function's name does.
#define FORWARD(self, ...)                \
  static __typeof__(self)* _Atomic next;  \
  if (!next) next = real_function(#self); \
  if (!next) return kSymbolNotFound;      \
  return next(__VA_ARGS__)

static bool exists(int device) { return device >= 0 && device < kDevices; }

// An ordinal that does not exist is passed on, for CUDA to refuse.
static int real(int device) { return exists(device) ? 0 : device; }

EXPORTED int cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return kSuccess;
}

EXPORTED int cudaGetDevice(int* device) {
  *device = virtual_device;
  return kSuccess;
}

EXPORTED int cudaSetDevice(int device);

static int set_real_device(int device) { FORWARD(cudaSetDevice, device); }

EXPORTED int cudaSetDevice(int device) {
  forwarding = true;
  const int status = set_real_device(real(device));
  forwarding = false;
  if (status == kSuccess) virtual_device = device;
  return status;
}

EXPORTED int cudaGetDeviceProperties(void* properties, int device) {
  FORWARD(cudaGetDeviceProperties, properties, real(device));
}

EXPORTED int cudaGetDeviceProperties_v2(void* properties, int device) {
  FORWARD(cudaGetDeviceProperties_v2, properties, real(device));
}

EXPORTED int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  FORWARD(cudaDeviceGetAttribute, value, attribute, real(device));
}

EXPORTED int cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = 0;
  return exists(device) && exists(peer) ? kSuccess : kInvalidDevice;
}

EXPORTED int cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                 size_t bytes, void* stream) {
  FORWARD(cudaMemcpyPeerAsync, to, real(to_device), from, real(from_device), bytes, stream);
}

EXPORTED int cuDeviceGet(int* handle, int device) { FORWARD(cuDeviceGet, handle, real(device)); }

EXPORTED int cuDeviceGetAttribute(int* value, int attribute, int device) {
  FORWARD(cuDeviceGetAttribute, value, attribute, real(device));
}

EXPORTED int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  FORWARD(cuDevicePrimaryCtxGetState, real(device), flags, active);
}

// The stand-in for a function that torch, Triton or ctypes looks up by name, or null.
static void* stand_in(const char* name) {
#define OFFER(function) \
  if (strcmp(name, #function) == 0) return function
  OFFER(cudaGetDeviceCount);
  OFFER(cudaGetDevice);
  OFFER(cudaSetDevice);
  OFFER(cudaDeviceGetAttribute);
  OFFER(cuDeviceGet);
  OFFER(cuDeviceGetAttribute);
  OFFER(cuDevicePrimaryCtxGetState);
#undef OFFER
  return NULL;
}

EXPORTED int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                              unsigned long long flags, int* outcome) {
  if ((*function = stand_in(name))) {
    if (outcome) *outcome = kSuccess;
    return kSuccess;
  }
  FORWARD(cudaGetDriverEntryPointByVersion, name, function, version, flags, outcome);
}

EXPORTED void* dlsym(void* handle, const char* name) {
  void* ours = stand_in(name);
  if (ours && handle != RTLD_NEXT && real_dlsym()(handle, name)) return ours;
  // RTLD_NEXT and RTLD_DEFAULT depend on the return address, so this must compile to a jump.
  return real_dlsym()(handle, name);
}
