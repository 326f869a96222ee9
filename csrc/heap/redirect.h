// Makes every loaded library call one function where it called another.
#pragma once

#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

struct redirection {
  void* from;
  void* to;
};

// Rewrites each imported address that equals a `from`, in every library but this one. An import
// that is not yet bound, or is bound to another allocator's function, is therefore left alone.
EXPORTED void tiebreak_redirect(const struct redirection* redirections, int count);

// A number that changes whenever a library is loaded.
unsigned long long libraries_loaded(void);

struct place {
  const char* file;  // It is empty for the program itself, and for code that is in no file.
  uintptr_t offset;
};

// As dladdr, which takes a millisecond in a large library because it also looks for a symbol.
struct place place_of(const void* address);
