#include "handles.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/record.h"

#define FIRST_SLOTS 64
#define SLOTS_PER_KEY 4 /* sparse, so that a look-up rarely takes a second probe */

void *tables_allocate(size_t bytes) {
    static bool warned;
    int saved_errno = errno;
    void *memory = malloc(bytes);
    if (!memory && !__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
        gv_warn("Out of memory: some MPI calls are recorded without their peers or requests.");
    errno = saved_errno;
    return memory;
}

static bool grow(struct handles *table) {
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

bool handles_put(struct handles *table, word key, void *value) {
    if (table->count * SLOTS_PER_KEY >= table->mask && !handles_get(table, key) && !grow(table)) return false;
    struct slot *slot = handles_slot(table, key);
    table->count += !slot->value;
    *slot = (struct slot){key, value};
    return true;
}

/* Later keys move up into the hole, so that no tombstones pile up. */
void handles_remove(struct handles *table, word key) {
    if (!table->count) return;
    size_t hole = (size_t)(handles_slot(table, key) - table->slots);
    if (!table->slots[hole].value) return;
    for (size_t i = (hole + 1) & table->mask; table->slots[i].value; i = (i + 1) & table->mask) {
        if (((i - handle_hash(table->slots[i].key)) & table->mask) < ((i - hole) & table->mask)) continue;
        table->slots[hole] = table->slots[i];
        hole = i;
    }
    table->slots[hole].value = NULL;
    table->count--;
}
