#include "handles.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/record.h"

#define FIRST_SLOTS 64

void *tables_allocate(size_t bytes) {
    static bool warned;
    int saved_errno = errno;
    void *memory = malloc(bytes);
    if (!memory && !__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
        gv_warn("Out of memory: some MPI calls are recorded without their peers or requests.");
    errno = saved_errno;
    return memory;
}

bool handles_grow(struct handles *table) {
    size_t old_slots = table->slots ? table->mask + 1 : 0, slots = old_slots ? 2 * old_slots : FIRST_SLOTS;
    struct handles grown = {tables_allocate(slots * sizeof(struct slot)), slots - 1, table->count};
    if (!grown.slots) return false;
    memset(grown.slots, 0, slots * sizeof(struct slot));
    for (size_t i = 0; i < old_slots; i++)
        if (table->slots[i].value) *handles_slot(&grown, table->slots[i].key) = table->slots[i];
    free(table->slots);
    *table = grown;
    return true;
}
