/* The dynamic symbols of a loaded object, read without the loader, which may be in the middle of loading it. */
#pragma once
#include <link.h>

#include "core/base.h"

struct gv_loaded {
    uintptr_t bias;
    const ElfW(Phdr) *segments;
    size_t segment_count;
    ElfW(Sym) *symbols;
    const char *names;
    const uint32_t *gnu_hash, *hash;
    const ElfW(Rela) *relocations, *calls; /* the latter are those of the procedure linkage table */
    size_t relocation_count, call_count;
};

struct gv_loaded gv_read_loaded(const struct dl_phdr_info *info);
/* The segment of that type in which the address lies, or NULL. */
const ElfW(Phdr) *gv_segment_at(const struct gv_loaded *object, uint32_t type, const void *address);
uint32_t gv_count_symbols(const struct gv_loaded *object);
uint32_t gv_gnu_hash(const char *name);
bool gv_defines(const struct gv_loaded *object, const char *name, uint32_t gnu_hash);
/* Makes the pages of a range writable, or gives them back the protection that the loader gave them. */
bool gv_set_writable(const struct gv_loaded *object, void *start, size_t bytes, bool writable);
