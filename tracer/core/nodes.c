#include "core/nodes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/definitions.h"
#include "core/fork.h"
#include "core/map.h"
#include "core/modules.h"
#include "core/paths.h"
#include "core/state.h"
#include "core/unwind.h"
#include "names/names.h"
#include "python/hooks.h"

#define MAX_SITED_NODES 65536
/* Each function may still get a node without a site, and every node one for its failed polls. */
#define MAX_NODES (4 * MAX_SITED_NODES)
#define MAX_KNOWN_STACKS 131072 /* forgotten when there are more; they are only a cache */
#define OWN_FRAMES 2            /* gv_enter and the source's wrapper */

struct stack {
    int depth;
    bool interpreted;
    struct gv_module *modules[GV_MAX_DEPTH];
    uintptr_t addresses[GV_MAX_DEPTH];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_map sites_by_key, nodes_by_site;
static uint32_t node_count;
static struct {
    char *fields; /* its definition, without id and kind */
    _Atomic uint32_t poll_node;
    uint8_t kind;
} nodes[MAX_NODES + 1];

static uint32_t define_node(enum gv_kind kind, const char *fields) {
    if (node_count == MAX_NODES) return node_count;
    struct gv_text line = {.failed = !fields};
    gv_text_printf(&line, "{\"type\":\"node\",\"id\":%u,\"kind\":%d%s", ++node_count, kind, fields ? fields : "");
    gv_define(&line);
    nodes[node_count].kind = kind;
    return node_count;
}

static char *describe(const struct gv_call *call, const struct stack *stack) {
    struct gv_text text = {0};
    gv_text_field(&text, "name", call->function->name);
    gv_text_field(&text, "detail", call->function->detail);
    gv_text_field(&text, "region", call->region);
    if (stack->interpreted) gv_text_printf(&text, ",\"interpreted\":true");
    for (int i = 0; i < stack->depth; i++)
        gv_text_printf(&text, "%s[%u,%" PRIuPTR "]%s", i ? "," : ",\"stack\":[", gv_module_id(stack->modules[i]),
                       stack->addresses[i], i + 1 == stack->depth ? "]" : "");
    for (int i = 0; i < stack->depth; i++) gv_name_later(stack->modules[i], stack->addresses[i]);
    char *fields = text.failed ? NULL : strdup(text.data);
    gv_text_free(&text);
    return fields;
}

static bool too_many_sites(void) {
    if (node_count < MAX_SITED_NODES) return false;
    gv_warn("there are over %d call sites; further ones are recorded without their site and region. Use fewer "
            "region names, or a smaller " GV_ENV_DEPTH ".", MAX_SITED_NODES);
    return true;
}

static uint32_t node_of(const struct gv_call *call, const struct stack *stack) {
    uint64_t key = gv_hash(gv_hash((uintptr_t)call->function, stack->interpreted), (uintptr_t)call->region);
    for (int i = 0; i < stack->depth; i++) key = gv_hash(gv_hash(key, (uintptr_t)stack->modules[i]), stack->addresses[i]);
    uint32_t node = gv_map_get(&nodes_by_site, key);
    if (node) return node;
    if ((stack->depth || call->region) && too_many_sites())
        return node_of(&(struct gv_call){.function = call->function}, &(struct stack){.interpreted = stack->interpreted});
    char *fields = describe(call, stack);
    node = define_node(call->function->kind, fields);
    nodes[node].fields = fields;
    gv_map_put(&nodes_by_site, key, node);
    return node;
}

/* Returns how many more frames it takes at least to complete the stack. */
static int walk(struct stack *stack, void *const *frames, int count) {
    for (int i = 0; i < count && stack->depth < gv_process.stack_depth; i++) {
        struct gv_module *module = gv_module_at(frames[i]);
        if (!module) return 0;
        /* An interpreter reaches one line of a script by several paths, which change as it warms up. */
        if (module->role == GV_MODULE_INTERPRETER) {
            stack->interpreted = !stack->depth;
            return 0;
        }
        if (module->role == GV_MODULE_RUNTIME && !stack->depth) continue;
        stack->modules[stack->depth] = module;
        stack->addresses[stack->depth++] = (uintptr_t)frames[i] - module->bias;
    }
    return gv_process.stack_depth - stack->depth;
}

static struct gv_site resolve(const struct gv_call *call, void *const *frames, int count, int asked) {
    struct stack stack = {0};
    int first = 0;
    while (first < count && frames[first] != call->return_address) first++;
    int missing = first < count ? walk(&stack, frames + first, count - first) : walk(&stack, &call->return_address, 1);
    if (missing && count == asked && asked < GV_MAX_FRAMES) {
        int wanted = (asked ? asked : OWN_FRAMES + 1) + missing;
        return (struct gv_site){.frames = wanted < GV_MAX_FRAMES ? wanted : GV_MAX_FRAMES};
    }
    return (struct gv_site){.node = node_of(call, &stack)};
}

static void load_unwinder(void) {
    const char *unwinder = gv_load_unwinder();
    gv_load_path_finder();
    if (!strcmp(unwinder, "none"))
        gv_warn("cannot read call stacks, so some call sites are merged. Install libgcc_s.so.1.");
}

struct gv_site gv_find_site(uint64_t key, const struct gv_call *call, void *const *frames, int count, int asked) {
    GV_PROTECT_CALLER;
    pthread_mutex_lock(&lock);
    uint64_t known = gv_map_get(&sites_by_key, key);
    struct gv_site site = {.node = known, .frames = known >> 32};
    if (!known) {
        site = resolve(call, frames, count, asked);
        if (sites_by_key.count == MAX_KNOWN_STACKS) gv_map_clear(&sites_by_key);
        gv_map_put(&sites_by_key, key, (uint64_t)site.frames << 32 | site.node);
    }
    pthread_mutex_unlock(&lock);
    /* Not under the lock: dlopen waits for other threads' constructors, which may make traced calls. */
    if (!site.node && !asked) load_unwinder();
    gv_python_start();
    site.key = key;
    return site;
}

static bool is_language_library(const struct gv_module *module) {
    static const char *const names[] = {"libc.", "libc-", "libpthread", "libstdc++", "libc++", "libgfortran", "libifcore", "libflang",
                                        "libnvf.", "libasan", "libtsan", "libssl", "libcrypto"};
    for (size_t i = 0; i < GV_LENGTH(names); i++)
        if (!strncmp(basename(module->path), names[i], strlen(names[i]))) return true;
    return module->role == GV_MODULE_RUNTIME;
}

uint32_t gv_node_above_libraries(const struct gv_function *function, const char *region, void *const *frames, int count) {
    struct stack stack = {0};
    pthread_mutex_lock(&lock);
    for (struct gv_module *module; count && (module = gv_module_at(*frames)) && is_language_library(module); count--) frames++;
    walk(&stack, frames, count);
    uint32_t node = node_of(&(struct gv_call){.function = function, .region = region}, &stack);
    pthread_mutex_unlock(&lock);
    return node;
}

uint32_t gv_refined_node(uint32_t plain, enum gv_kind kind, const char *fields) {
    GV_PROTECT_CALLER;
    uint64_t key = gv_hash_text(gv_hash(0, plain), fields);
    pthread_mutex_lock(&lock);
    uint32_t node = gv_map_get(&nodes_by_site, key);
    char *joined;
    if (!node && nodes[plain].fields && !too_many_sites() && asprintf(&joined, "%s%s", nodes[plain].fields, fields) >= 0) {
        node = define_node(kind, joined);
        nodes[node].fields = joined;
        gv_map_put(&nodes_by_site, key, node);
    }
    pthread_mutex_unlock(&lock);
    return node ? node : plain;
}

void gv_describe_frames(struct gv_text *text, void *const *frames, int count) {
    pthread_mutex_lock(&lock);
    const struct gv_module *own = gv_module_at(&lock);
    gv_text_printf(text, ",\"stack\":[");
    for (int i = 0, listed = 0; i < count; i++) {
        struct gv_module *module = gv_module_at(frames[i]);
        if (!module || module == own) continue;
        uintptr_t address = (uintptr_t)frames[i] - module->bias;
        gv_text_printf(text, "%s[%u,%" PRIuPTR "]", listed++ ? "," : "", gv_module_id(module), address);
        gv_name_later(module, address);
    }
    gv_text_printf(text, "]");
    pthread_mutex_unlock(&lock);
}

uint32_t gv_poll_node(uint32_t node) {
    if (!GV_LOAD(nodes[node].poll_node, acquire) && gv_tracing()) {
        GV_PROTECT_CALLER;
        pthread_mutex_lock(&lock);
        if (!nodes[node].poll_node) nodes[node].poll_node = define_node(GV_KIND_POLL, nodes[node].fields);
        pthread_mutex_unlock(&lock);
    }
    return GV_LOAD(nodes[node].poll_node, acquire);
}

enum gv_kind gv_node_kind(uint32_t node, const char **name) {
    *name = nodes[node].fields ? nodes[node].fields + strlen(",\"name\":\"") : "";
    return nodes[node].kind;
}

uint32_t gv_lost_node(void) {
    static const struct gv_function lost = {"lost", GV_KIND_LOST, NULL};
    if (!gv_tracing()) return 0;
    GV_PROTECT_CALLER;
    pthread_mutex_lock(&lock);
    uint32_t node = node_of(&(struct gv_call){.function = &lost}, &(struct stack){0});
    pthread_mutex_unlock(&lock);
    return node;
}

uint32_t gv_device_node(_Atomic uint32_t *node, enum gv_kind kind, const char *name, const char *parameters) {
    if (*node) return *node;
    struct gv_text fields = {0};
    gv_text_field(&fields, "name", name);
    gv_text_field(&fields, "parameters", parameters);
    pthread_mutex_lock(&lock);
    if (!*node) *node = define_node(kind, fields.failed ? NULL : fields.data);
    pthread_mutex_unlock(&lock);
    gv_text_free(&fields);
    return *node;
}
