/* Which file an address lies in. */
#pragma once
#include "core/base.h"

enum gv_module_role {
    GV_MODULE_PROGRAM,
    GV_MODULE_RUNTIME,     /* MPI, CUDA, this library, ...: a site lies beyond it */
    GV_MODULE_INTERPRETER, /* its frames say nothing about the script that it runs */
};

struct gv_module {
    struct gv_module *next;
    uintptr_t bias; /* from an address in the ELF file to one in memory */
    enum gv_module_role role;
    _Atomic uint32_t id; /* 0 until a node or a stack uses it */
    char build_id[129];
    char *loaded_name, *path;
};

/* NULL for generated code. */
struct gv_module *gv_module_at(const void *address);
/* Defines the module in the trace, the first time. */
uint32_t gv_module_id(struct gv_module *module);
