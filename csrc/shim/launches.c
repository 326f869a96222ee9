// Counts kernel launches by the device that was current, through CUPTI. Every launch reaches the
// driver, so this sees Triton's and those of a statically linked runtime too.
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "shim.h"

enum { kDriverDomain = 1, kRuntimeDomain = 2, kEnter = 0, kMostDevices = 64 };

// The head of CUpti_CallbackData.
typedef struct {
  int site;
  const char* name;
  const void* parameters;
  const int* status;  // On exit only.
} Call;

typedef void (*Callback)(void*, int, unsigned, const Call*);

static bool is_virtual;
static atomic_int launches[kMostDevices];
static _Atomic(const char*) misled_call;
static _Thread_local int runtime_depth;

static bool starts(const char* name, const char* prefix) {
  return strncmp(name, prefix, strlen(prefix)) == 0;
}

// Whether `name` is this function, in any of its versions.
static bool is(const char* name, const char* function) {
  return starts(name, function) && (!name[strlen(function)] || name[strlen(function)] == '_');
}

static bool is_launch(const char* name) {
  return starts(name, "cuLaunchKernel") || is(name, "cuLaunchCooperativeKernel") ||
         is(name, "cuGraphLaunch");
}

// Whether a call that went past the stand-ins would have done otherwise with a real second device.
// What the caller does next then says nothing about its guard.
static bool misleads(const Call* call) {
  const char* name = call->name;
  const bool sets =
      is(name, "cudaSetDevice") || is(name, "cuCtxSetCurrent") || is(name, "cuCtxPushCurrent");
  const bool gets = is(name, "cudaGetDevice") || is(name, "cuCtxGetDevice");
  return sets || (gets && virtual_device != 0) || is(name, "cudaPointerGetAttributes") ||
         (call->status && *call->status == kInvalidDevice);
}

static int current_device(void) {
  if (is_virtual) return virtual_device;
  int (*get_device)(int*) = real_function("cuCtxGetDevice");
  int device = -1;
  forwarding = true;
  if (get_device) get_device(&device);
  forwarding = false;
  return device;
}

static void on_call(void* user, int domain, unsigned id, const Call* call) {
  (void)user, (void)id;
  if (forwarding) return;
  if (domain == kRuntimeDomain) runtime_depth += call->site == kEnter ? 1 : -1;
  if (call->site != kEnter) {
    if (is_virtual && runtime_depth == 0 && misleads(call)) misled_call = call->name;
  } else if (domain == kDriverDomain && is_launch(call->name)) {
    const int device = current_device();
    if (device >= 0 && device < kMostDevices) ++launches[device];
  }
}

// Starts counting, given the handle of libcupti. Returns CUPTI's status, or -1 if it is not CUPTI.
EXPORTED int tiebreak_watch(void* cupti, int second_device_is_virtual) {
  int (*subscribe)(void**, Callback, void*) = dlsym(cupti, "cuptiSubscribe");
  int (*enable)(unsigned, void*, int) = dlsym(cupti, "cuptiEnableDomain");
  if (!subscribe || !enable) return -1;
  is_virtual = second_device_is_virtual;
  void* subscriber;
  int status = subscribe(&subscriber, on_call, NULL);
  if (status == kSuccess) status = enable(1, subscriber, kDriverDomain);
  if (status == kSuccess) status = enable(1, subscriber, kRuntimeDomain);
  return status;
}

// The launches with this device current since the last time of asking; -1 past the last device.
EXPORTED int tiebreak_take_launches(int device) {
  return device < kMostDevices ? atomic_exchange(&launches[device], 0) : -1;
}

// The name of a call that was misled since the last time of asking, or null.
EXPORTED const char* tiebreak_take_misled_call(void) { return atomic_exchange(&misled_call, NULL); }
