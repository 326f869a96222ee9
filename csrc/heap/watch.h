// The C library's allocator, with poison and red zones for as long as a call is watched.
#pragma once

#include <stddef.h>

void* watched_malloc(size_t size);
void* watched_calloc(size_t count, size_t each);
void* watched_realloc(void* start, size_t size);
void watched_free(void* start);
