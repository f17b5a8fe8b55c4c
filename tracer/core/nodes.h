/* Nodes: one function, called from one site, in one region. Threads cache the answers; see sites.h. */
#pragma once
#include "core/record.h"
#include "core/settings.h"
#include "core/text.h"

#define GV_MAX_FRAMES (GV_MAX_DEPTH + 32) /* a stack's own depth, and the libraries' frames inside it */

struct gv_site {
    uint64_t key;    /* a hash of the function, the region and the raw addresses */
    uint32_t node;   /* or 0 if those addresses do not settle it ... */
    uint32_t frames; /* ... and this many frames must be unwound */
};

struct gv_call {
    const struct gv_function *function;
    const char *region; /* or NULL */
    void *return_address;
};

/* `frames` are the `count` that came of asking the unwinder for `asked`; all 0 before unwinding. */
struct gv_site gv_find_site(uint64_t key, const struct gv_call *call, void *const *frames, int count, int asked);
/* The node for a wait inside the language's own libraries, with the first of the `frames` outside them as its site. */
uint32_t gv_node_above_libraries(const struct gv_function *function, const char *region, void *const *frames, int count);
/* A node like `plain`, whose definition also has the JSON `fields`; `plain` itself once there are too many. */
uint32_t gv_refined_node(uint32_t plain, enum gv_kind kind, const char *fields);
/* Appends `,"stack":[...]` for these return addresses, innermost first, without the tracer's own. */
void gv_describe_frames(struct gv_text *text, void *const *frames, int count);
/* The node for the failed polls of `node`. */
uint32_t gv_poll_node(uint32_t node);
uint32_t gv_lost_node(void);
/* The kind of a node that a call has been recorded with, and a text that begins with its function's name. */
enum gv_kind gv_node_kind(uint32_t node, const char **name);
/* Defines a device node, unless `*node` already is one, and returns it. `parameters` may be NULL. */
uint32_t gv_device_node(_Atomic uint32_t *node, enum gv_kind kind, const char *name, const char *parameters);
