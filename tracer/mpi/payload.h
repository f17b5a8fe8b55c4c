/* The size of a buffer, from a thread's cache of datatypes. */
#pragma once
#include "call.h"

#pragma GCC visibility push(hidden)

#define CACHED_TYPES 16

extern THREAD_LOCAL struct cached_type {
    word type;
    uint64_t types_freed;
    int64_t bytes;
} cached_types[CACHED_TYPES];

/* `frees` is `types_freed` from when the call began. */
int64_t ask_size(uint64_t frees, word type, struct cached_type *cached);

GV_INLINE int64_t type_bytes(const struct call *call, int64_t count, word type) {
    if (count <= 0) return 0;
    type = as_handle(type);
    struct cached_type *cached = &cached_types[handle_hash(type) % CACHED_TYPES];
    bool hit = cached->type == type && cached->types_freed == call->types_freed;
    int64_t each = GV_UNLIKELY(!hit) ? ask_size(call->types_freed, type, cached) : cached->bytes, bytes;
    return __builtin_mul_overflow(count, each, &bytes) ? 0 : bytes;
}

GV_INLINE int64_t as_count(const struct call *call, word count) { return call->large ? (int64_t)count : (int32_t)count; }

/* What the status shows should the call never return. It may not ask MPI yet, so only a cached type has a size. */
STEP void with_size(struct call *call, word count, word type) {
    const struct cached_type *cached = &cached_types[handle_hash(as_handle(type)) % CACHED_TYPES];
    call->sized = true;
    call->items = as_count(call, count);
    call->item_bytes = cached->type == as_handle(type) && cached->types_freed == call->types_freed ? cached->bytes : 0;
}

STEP int64_t payload(const struct call *call, word count, word type) {
    return type_bytes(call, as_count(call, count), type);
}

STEP int64_t rooted_payload(const struct call *call, word count, word type) {
    return call->rank == mpi.proc_null ? 0 : payload(call, count, type);
}

#pragma GCC visibility pop
