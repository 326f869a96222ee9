// While a call is watched, each block from malloc comes poisoned and has a red zone after it.
//
// A block's address is the one that malloc gave. So any `free` can take it at any time, and a
// block that is not tracked is merely not checked.
#define _GNU_SOURCE
#include "watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "redirect.h"
#include "sites.h"

enum { kBucketBits = 10, kBucketSize = 8, kLeastZone = 128, kGreatestZone = 4096 };

// A block counts only during the call in which it was allocated, as no later `free` is checked.
struct block {
  unsigned char* start;
  size_t size;
  uint64_t call;
};

// `offset` is that of the first byte that was written past a block of `size` bytes, or 0 if none.
struct overrun {
  size_t size, offset;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block blocks[1 << kBucketBits][kBucketSize];
static struct overrun first_overrun;
static atomic_bool watching;
static uint64_t current_call;
static int poison;
static size_t most_poisoned;
static unsigned long long libraries_redirected;

static uint64_t hash(const void* start) { return (uintptr_t)start * 0x9E3779B97F4A7C15u; }

// Zones differ, so that a copy from one to another shows.
static unsigned char zone_byte(const void* start) { return 0xA0 + (hash(start) >> 40) % 32; }

static size_t zone_size(size_t size) {
  return size < kLeastZone ? kLeastZone : size > kGreatestZone ? kGreatestZone : size;
}

// A size that cannot be allocated must stay one.
static size_t with_zone(size_t size) { return size > PTRDIFF_MAX ? size : size + zone_size(size); }

// The entry for a block, or else an unused one if `or_unused` is set. The lock must be held.
static struct block* find(const void* start, bool or_unused) {
  struct block *bucket = blocks[hash(start) >> (64 - kBucketBits)], *unused = NULL;
  for (struct block* block = bucket; block < bucket + kBucketSize; ++block) {
    if (block->call != current_call) {
      unused = block;
    } else if (block->start == start) {
      return block;
    }
  }
  return or_unused ? unused : NULL;
}

static void* track(unsigned char* start, size_t size, bool poisoned) {
  if (!start) return NULL;
  if (poisoned) memset(start, poison, size < most_poisoned ? size : most_poisoned);
  memset(start + size, zone_byte(start), zone_size(size));
  pthread_mutex_lock(&lock);
  struct block* block = watching ? find(start, true) : NULL;
  if (block) *block = (struct block){start, size, current_call};
  pthread_mutex_unlock(&lock);
  return start;
}

// Checks the red zone of the block that starts here, if there is one, and forgets the block.
EXPORTED void tiebreak_check(unsigned char* start) {
  if (!start || !watching) return;
  pthread_mutex_lock(&lock);
  struct block* block = find(start, false);
  if (block) {
    const unsigned char *zone = start + block->size, expected = zone_byte(start);
    const bool is_intact = *zone == expected && !memcmp(zone, zone + 1, zone_size(block->size) - 1);
    if (!is_intact && !first_overrun.offset) {
      while (*zone == expected) ++zone;
      first_overrun = (struct overrun){block->size, zone - start};
    }
    block->call = 0;
  }
  pthread_mutex_unlock(&lock);
}

void* watched_malloc(size_t size) {
  NOTE_CALLER();
  return watching ? track(malloc(with_zone(size)), size, true) : malloc(size);
}

void* watched_calloc(size_t count, size_t each) {
  NOTE_CALLER();
  size_t size;
  if (!watching || __builtin_mul_overflow(count, each, &size)) return calloc(count, each);
  return track(calloc(with_zone(size), 1), size, false);
}

void* watched_realloc(void* start, size_t size) {
  NOTE_CALLER();
  if (!start) return watched_malloc(size);
  tiebreak_check(start);
  if (!watching || !size) return realloc(start, size);
  return track(realloc(start, with_zone(size)), size, false);
}

static void* watched_memalign(size_t alignment, size_t size) {
  NOTE_CALLER();
  if (!watching) return memalign(alignment, size);
  return track(memalign(alignment, with_zone(size)), size, true);
}

static int watched_posix_memalign(void** start, size_t alignment, size_t size) {
  NOTE_CALLER();
  if (!watching) return posix_memalign(start, alignment, size);
  const int status = posix_memalign(start, alignment, with_zone(size));
  if (!status) track(*start, size, true);
  return status;
}

void watched_free(void* start) {
  tiebreak_check(start);
  free(start);
}

// Whoever asks may use all of the block, red zone and all.
static size_t watched_usable_size(void* start) {
  tiebreak_check(start);
  return malloc_usable_size(start);
}

static void stop_in_child(void) { watching = false; }

static void redirect_allocators(void) {
  // RTLD_NEXT finds the C library's functions, so another allocator's are never redirected.
  const struct redirection redirections[] = {
      {dlsym(RTLD_NEXT, "free"), watched_free},
      {dlsym(RTLD_NEXT, "malloc"), watched_malloc},
      {dlsym(RTLD_NEXT, "calloc"), watched_calloc},
      {dlsym(RTLD_NEXT, "realloc"), watched_realloc},
      {dlsym(RTLD_NEXT, "memalign"), watched_memalign},
      {dlsym(RTLD_NEXT, "aligned_alloc"), watched_memalign},
      {dlsym(RTLD_NEXT, "posix_memalign"), watched_posix_memalign},
      {dlsym(RTLD_NEXT, "malloc_usable_size"), watched_usable_size},
  };
  tiebreak_redirect(redirections, sizeof redirections / sizeof *redirections);
  redirect_new();
}

// The bytes that the process holds from malloc.
EXPORTED size_t tiebreak_bytes_held(void) {
#if __GLIBC_PREREQ(2, 33)
  const struct mallinfo2 now = mallinfo2();
  return now.uordblks + now.hblkhd;
#else
  const struct mallinfo now = mallinfo();
  return (unsigned)now.uordblks + (size_t)(unsigned)now.hblkhd;
#endif
}

// Whether the process allocates with the C library's malloc. Call it once, before the rest.
EXPORTED bool tiebreak_prepare(void) {
  pthread_atfork(NULL, NULL, stop_in_child);
  const size_t before = tiebreak_bytes_held();
  void* volatile probe = malloc(1 << 16);
  const bool is_counted = tiebreak_bytes_held() > before + (1 << 15);
  free(probe);
  return is_counted;
}

// From now on, the first `most` bytes of each new block are filled with `byte`.
EXPORTED void tiebreak_start(int byte, size_t most) {
  const unsigned long long loaded = libraries_loaded();
  if (loaded != libraries_redirected) redirect_allocators();
  libraries_redirected = loaded;
  pthread_mutex_lock(&lock);
  ++current_call;
  poison = byte;
  most_poisoned = most;
  first_overrun = (struct overrun){0, 0};
  watching = true;
  pthread_mutex_unlock(&lock);
}

EXPORTED struct overrun tiebreak_stop(void) {
  pthread_mutex_lock(&lock);
  watching = false;
  struct overrun found = first_overrun;
  pthread_mutex_unlock(&lock);
  // A library that was loaded meanwhile frees blocks unseen, so its successors' zones mean nothing.
  return libraries_loaded() == libraries_redirected ? found : (struct overrun){0, 0};
}
