#define _GNU_SOURCE
#include "redirect.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

struct request {
  const struct redirection* redirections;
  int count;
};

static const Elf64_Phdr* segment_at(const struct dl_phdr_info* library, Elf64_Word type,
                                    uintptr_t address) {
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const Elf64_Phdr* segment = &library->dlpi_phdr[i];
    const uintptr_t offset = address - library->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == type && offset < segment->p_memsz) return segment;
  }
  return NULL;
}

static void overwrite(const struct dl_phdr_info* library, void** slot, void* value) {
  const Elf64_Phdr* loaded = segment_at(library, PT_LOAD, (uintptr_t)slot);
  if (!loaded || !(loaded->p_flags & PF_W)) return;
  // The loader has made read-only those pages that end within the RELRO segment.
  const uintptr_t page_size = sysconf(_SC_PAGESIZE), page = (uintptr_t)slot & -page_size;
  const bool sealed = segment_at(library, PT_GNU_RELRO, page + page_size - 1);
  if (sealed && mprotect((void*)page, page_size, PROT_READ | PROT_WRITE)) return;
  __atomic_store_n(slot, value, __ATOMIC_RELAXED);
  if (sealed) mprotect((void*)page, page_size, PROT_READ);
}

static void redirect_table(const struct dl_phdr_info* library, uintptr_t table, size_t skipped,
                           size_t bytes, const struct request* request) {
  // The loader makes the table's address absolute in most libraries, but not in all.
  if (table < library->dlpi_addr) table += library->dlpi_addr;
  const Elf64_Rela* relocations = (const Elf64_Rela*)table;
  for (size_t i = skipped; i < bytes / sizeof(Elf64_Rela); ++i) {
    void** slot = (void**)(library->dlpi_addr + relocations[i].r_offset);
    if (!ELF64_R_SYM(relocations[i].r_info) || (uintptr_t)slot % sizeof(void*)) continue;
    for (int r = 0; r < request->count; ++r) {
      if (*slot != request->redirections[r].from) continue;
      overwrite(library, slot, request->redirections[r].to);
      break;
    }
  }
}

static int redirect_library(struct dl_phdr_info* library, size_t size, void* request) {
  if (segment_at(library, PT_LOAD, (uintptr_t)redirect_library)) return 0;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    if (library->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    uintptr_t tags[DT_NUM] = {0}, without_symbol = 0;
    const Elf64_Dyn* entry = (Elf64_Dyn*)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
      if (entry->d_tag == DT_RELACOUNT) without_symbol = entry->d_un.d_val;
    }
    redirect_table(library, tags[DT_JMPREL], 0, tags[DT_PLTRELSZ], request);
    redirect_table(library, tags[DT_RELA], without_symbol, tags[DT_RELASZ], request);
  }
  return 0;
}

void tiebreak_redirect(const struct redirection* redirections, int count) {
  dl_iterate_phdr(redirect_library, &(struct request){redirections, count});
}

static int read_count(struct dl_phdr_info* library, size_t size, void* count) {
  *(unsigned long long*)count = library->dlpi_adds;
  return 1;
}

unsigned long long libraries_loaded(void) {
  unsigned long long count = 0;
  dl_iterate_phdr(read_count, &count);
  return count;
}

static int find_place(struct dl_phdr_info* library, size_t size, void* sought) {
  struct place* place = sought;
  if (!segment_at(library, PT_LOAD, place->offset)) return 0;
  *place = (struct place){library->dlpi_name, place->offset - library->dlpi_addr};
  return 1;
}

struct place place_of(const void* address) {
  struct place place = {"", (uintptr_t)address};
  dl_iterate_phdr(find_place, &place);
  return place;
}
