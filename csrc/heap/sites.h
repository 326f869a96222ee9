#pragma once

// Keeps the address from which an allocator was called, if this thread's calls are being noted.
void note_site(void* address);

#define NOTE_CALLER() note_site(__builtin_return_address(0))

// Has the loaded libraries note their calls of `new`, whose own call of malloc names no caller.
void redirect_new(void);
