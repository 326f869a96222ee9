// Notes the places from which one thread allocates, as these tell the paths of compiled code apart.
#define _GNU_SOURCE
#include "sites.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

#include "redirect.h"

enum { kMostSites = 1024 };

static _Atomic pthread_t noted_thread;
static void* sites[kMostSites];
static int count;
static void* (*plain_new)(size_t), *(*array_new)(size_t);

void note_site(void* address) {
  const pthread_t noted = atomic_load_explicit(&noted_thread, memory_order_relaxed);
  if (!noted || !pthread_equal(noted, pthread_self())) return;
  for (int i = 0; i < count; ++i) {
    if (sites[i] == address) return;
  }
  if (count < kMostSites) sites[count++] = address;
}

static void* noted_plain_new(size_t size) {
  NOTE_CALLER();
  return plain_new(size);
}

static void* noted_array_new(size_t size) {
  NOTE_CALLER();
  return array_new(size);
}

void redirect_new(void) {
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return;
  plain_new = dlsym(library, "_Znwm");
  array_new = dlsym(library, "_Znam");
  const struct redirection redirections[] = {{plain_new, noted_plain_new},
                                             {array_new, noted_array_new}};
  tiebreak_redirect(redirections, 2);
}

EXPORTED void tiebreak_start_noting(void) {
  count = 0;
  noted_thread = pthread_self();
}

// Returns the number of sites.
EXPORTED int tiebreak_stop_noting(void) {
  noted_thread = 0;
  return count;
}

// The file that holds a site, and its offset there.
EXPORTED const char* tiebreak_site(int number, size_t* offset) {
  struct place place = place_of(sites[number]);
  *offset = place.offset;
  return place.file;
}
