/* The file of `gvarp kernels --json`. jsirun checks it, and the library reads it again. */
#pragma once
#include "core/text.h"

#define GV_MAX_PARAMETER_BYTES 32768 /* all of a kernel's parameters, in CUDA and HIP alike */

struct gv_field {
    uint32_t param, offset, size;
};

struct gv_listed_kernel {
    const char *name;
    const struct gv_field *critical;
    size_t critical_count;
    bool data_dependent;
};

/* Calls `found`, if not NULL, for each kernel. On failure, `problem` says what is wrong and where. */
bool gv_read_parameter_file(const char *path, void (*found)(const struct gv_listed_kernel *), struct gv_text *problem);
