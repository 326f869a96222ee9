// A memory handler for NumPy (NEP 49) without a cache, so that small arrays are watched too.
#include <stddef.h>
#include <stdint.h>

#include "redirect.h"
#include "watch.h"

static void* handle_malloc(void* context, size_t size) { return watched_malloc(size); }

static void* handle_calloc(void* context, size_t count, size_t each) {
  return watched_calloc(count, each);
}

static void* handle_realloc(void* context, void* start, size_t size) {
  return watched_realloc(start, size);
}

static void handle_free(void* context, void* start, size_t size) { watched_free(start); }

// It has the layout of version 1 of PyDataMem_Handler.
EXPORTED const struct {
  char name[127];
  uint8_t version;
  void *context, *malloc, *calloc, *realloc, *free;
} tiebreak_numpy_handler = {
    "tiebreak", 1, NULL, handle_malloc, handle_calloc, handle_realloc, handle_free,
};
