/* The MPI library that the program has loaded: its ABI and its functions. */
#pragma once
#include <pthread.h>

#include "abi.h"

#pragma GCC visibility push(hidden)

/* Local queries, none of which communicates. Those of MPI 4 may be NULL. */
#define QUERIES(X)                                                                                                     \
    X(Cart_shift, word, int, int, int *, int *)                                                                        \
    X(Cartdim_get, word, int *)                                                                                        \
    X(Comm_get_parent, word *)                                                                                         \
    X(Comm_group, word, word *)                                                                                        \
    X(Comm_rank, word, int *)                                                                                          \
    X(Comm_remote_group, word, word *)                                                                                 \
    X(Comm_size, word, int *)                                                                                          \
    X(Comm_test_inter, word, int *)                                                                                    \
    X(Dist_graph_neighbors_count, word, int *, int *, int *)                                                           \
    X(Finalized, int *)                                                                                                \
    X(Get_count_c, const void *, word, int64_t *)                                                                      \
    X(Get_library_version, char *, int *)                                                                              \
    X(Graph_neighbors_count, word, int, int *)                                                                         \
    X(Group_free, word *)                                                                                              \
    X(Group_from_session_pset, word, const char *, word *)                                                             \
    X(Group_rank, word, int *)                                                                                         \
    X(Group_size, word, int *)                                                                                         \
    X(Group_translate_ranks, word, int, const int *, word, int *)                                                      \
    X(Initialized, int *)                                                                                              \
    X(Query_thread, int *)                                                                                             \
    X(Test_cancelled, const void *, int *)                                                                             \
    X(Topo_test, word, int *)                                                                                          \
    X(Type_size_x, word, int64_t *)

struct queries {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    QUERIES(DECLARE)
#undef DECLARE
};

extern struct abi mpi;
extern struct queries pmpi;

/* An exported call. The linker gathers them all in one section. */
enum spelling { SPELLED_MPI, SPELLED_PMPI };
struct symbol {
    const char *name; /* "PMPI_X", and so "MPI_X" one character on */
    void *next[2];    /* by spelling: what the program would have called without us */
};
#define IN_SYMBOL_SECTION __attribute__((section("gv_mpi_symbols"), used, aligned(8)))

/* The slow way to `symbol->next`, which binds the library at first use. NULL if nothing defines it. */
void *library_resolve(struct symbol *symbol, enum spelling spelling, void *caller);
/* What a call returns that nothing defines. */
int library_lacks(const struct symbol *symbol);

static inline word as_handle(word argument) { return mpi.handle_bytes == 4 ? (uint32_t)argument : argument; }

static inline word handle_at(word array, int64_t index) {
    return mpi.handle_bytes == 4 ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

/* One lock guards all tables of handles, and is taken only where MPI allows concurrent calls. */
extern bool tables_shared;
extern pthread_mutex_t tables_mutex;

static inline bool tables_lock(void) {
    bool shared = __atomic_load_n(&tables_shared, __ATOMIC_RELAXED);
    if (shared) pthread_mutex_lock(&tables_mutex);
    return shared;
}

static inline void tables_unlock(const bool *locked) {
    if (*locked) pthread_mutex_unlock(&tables_mutex);
}

#define LOCK_TABLES_IN_SCOPE const bool tables_locked __attribute__((cleanup(tables_unlock), unused)) = tables_lock()

#pragma GCC visibility pop
