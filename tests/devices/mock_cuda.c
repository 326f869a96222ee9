// Enough of CUDA's runtime, driver and CUPTI for csrc/shim, with $MOCK_DEVICES devices.
#include <stdlib.h>

enum { kDriver = 1, kRuntime = 2, kInvalidDevice = 101 };

typedef struct {
  int site;
  const char* name;
  const void* parameters;
  const int* status;
} Call;

static void (*subscriber)(void*, int, unsigned, const Call*);
static int enabled[3];
static _Thread_local int current;

int cuptiSubscribe(void** handle, void* callback, void* user) {
  if (getenv("MOCK_PROFILER")) return 39;
  subscriber = callback;
  return 0;
}

int cuptiEnableDomain(unsigned enable, void* handle, int domain) {
  enabled[domain] = enable;
  return 0;
}

static int report(int domain, const char* name, int status) {
  for (int site = 0; site < 2 && enabled[domain]; ++site) {
    subscriber(NULL, domain, 0, &(Call){site, name, NULL, &status});
  }
  return status;
}

static int check(int device) { return device < atoi(getenv("MOCK_DEVICES")) ? 0 : kInvalidDevice; }

// A copy of the runtime inside a kernel's own library, where no preload reaches it.
int static_set_device(int device) {
  if (check(device) == 0) current = device;
  return report(kRuntime, "cudaSetDevice", check(device));
}

int static_get_device(int* device) {
  *device = current;
  return report(kRuntime, "cudaGetDevice", 0);
}

int static_get_attribute(int* value, int attribute, int device) {
  return report(kRuntime, "cudaDeviceGetAttribute", check(device));
}

int cudaSetDevice(int device) { return static_set_device(device); }

int cudaGetDevice(int* device) { return static_get_device(device); }

int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return static_get_attribute(value, attribute, device);
}

int cuCtxGetDevice(int* device) {
  *device = current;
  return report(kDriver, "cuCtxGetDevice", 0);
}

int cuLaunchKernel(void) { return report(kDriver, "cuLaunchKernel_ptsz", 0); }
