/* What the hypervisor and interrupts took from each core. */
#pragma once
#include "evidence/proc.h"

struct gv_core_losses {
    int64_t steal_ns, interrupt_ns; /* -1 if unknown */
};

/* The most that any of `cores` lost since the previous call. */
struct gv_core_losses gv_read_core_losses(const struct gv_cores *cores);
