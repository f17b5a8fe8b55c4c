/* GCC's unwinder asks glibc 2.35 or newer where a module keeps its tables. The wheel takes that unwinder from the system
 * that builds it, and must run with older ones too. */
#include <link.h>
#include <stddef.h>
#include <stdint.h>

#if !__GLIBC_PREREQ(2, 35)

/* The beginning of glibc's struct dl_find_object. */
struct found_object {
    unsigned long long flags;
    void *start, *end, *link_map, *tables;
};

static int visit(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    struct found_object *found = data;
    int contains = 0;
    found->tables = NULL;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        uintptr_t start = file->dlpi_addr + segment->p_vaddr;
        contains |= segment->p_type == PT_LOAD && (uintptr_t)found->start - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME) found->tables = (void *)start;
    }
    return contains;
}

int gv_find_object(void *address, struct found_object *found) __asm__("_dl_find_object");
int gv_find_object(void *address, struct found_object *found) {
    found->start = address;
    return dl_iterate_phdr(visit, found) && found->tables ? 0 : -1;
}

#endif
