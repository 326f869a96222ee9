// A library for one process, which sees a second CUDA device that is really the first, and learns
// which device was current at each kernel launch. It needs no CUDA header, so any C compiler
// builds it: handles are pointers, and ordinals, enums and statuses are ints.
#pragma once

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

enum { kSuccess = 0, kInvalidDevice = 101, kSymbolNotFound = 500 };

// The device that this thread believes to be current.
extern _Thread_local int virtual_device;

// Set while this library itself calls CUDA, so that the call is not taken for the kernel's.
extern _Thread_local bool forwarding;

// CUDA's own function of this name, or null.
void* real_function(const char* name);
