/* Kernels by name, and their critical parameters. */
#pragma once
#include "device/device.h"
#include "device/parameter_file.h"

struct gv_kernel {
    const char *name;
    bool communicates;                     /* by its name */
    const struct gv_listed_kernel *listed; /* in --kernel-params, or NULL */
    _Atomic(const void *) fitting_handle;  /* the last handle whose parameters were seen to fit `listed` */
    _Atomic bool misfits;                  /* `listed` is of another build */
    _Atomic(struct gv_launcher *) launchers;
    _Atomic uint32_t nodes[3]; /* without its parameters, with them, and as communication */
};

/* The kernel's device node. */
uint32_t gv_kernel_node(struct gv_kernel *kernel, bool has_parameters, bool communicates);

/* parameters.c */
const struct gv_listed_kernel *gv_listed_kernel(const char *name);
/* False unless `value` now stands for all the kernel's critical parameters. */
bool gv_read_parameters(struct gv_kernel *kernel, const struct gv_arguments *arguments, int64_t *value);
