/* Communicators, windows and files: who is in each, and a key on which its members agree. */
#pragma once
#include "handles.h"
#include "core/calls.h"

#pragma GCC visibility push(hidden)

enum object_kind { OBJECT_COMM, OBJECT_WINDOW, OBJECT_FILE, OBJECT_KINDS };

/* Ranks of the job. Most groups are regular, and need no list. */
struct group {
    int32_t size, first, stride;
    int32_t *list;
};

struct neighbours {
    int32_t count;    /* destinations of a neighbourhood collective; -1 until asked for */
    uint64_t missing; /* a bit for each that is MPI_PROC_NULL, at the edge of a grid */
};

struct comm {
    int32_t id, rank;
    bool inter;
    struct group local, peers; /* the same, except in an intercommunicator */
    struct comm *original;     /* whose lists these are, if not its own */
    struct neighbours neighbours;
    uint64_t key, children;
    int64_t holders;
};

/* NULL until MPI is initialized. It lives forever, and so is never held or released. */
extern struct comm *world_comm;

static inline int32_t group_member(const struct group *group, int32_t rank) {
    if ((uint32_t)rank >= (uint32_t)group->size) return GV_PEER_NONE;
    return group->list ? group->list[rank] : group->first + rank * group->stride;
}

static inline int32_t comm_peer(const struct comm *comm, int32_t rank) {
    if (rank >= 0) return group_member(&comm->peers, rank);
    if (rank == mpi.any_source) return GV_PEER_ANY;
    return rank == mpi.root ? group_member(&comm->local, comm->rank) : GV_PEER_NONE;
}

/* Never calls MPI, so the handle may be invalid. The result, unless NULL, is to be released. */
struct comm *comm_find(enum object_kind kind, word handle);
/* The same for a valid communicator whose creation we did not see, such as MPI_COMM_SELF. */
struct comm *comm_adopt(word handle);
void comm_hold(struct comm *comm);
void comm_release(struct comm *comm);
/* `only`, if not NULL, spares a newer object that another thread got under the same handle. */
void comm_forget(enum object_kind kind, word handle, const struct comm *only);

/* After a call that was collective over `parent`: an object with the same members, ... */
void comm_add_copy(struct comm *parent, enum object_kind kind, word handle);
/* ... or a communicator with any, or MPI_COMM_NULL. */
void comm_add_child(struct comm *parent, word handle);
/* After a call that was collective over the new communicator alone. */
void comm_add_orphan(word handle, uint64_t tag);

struct neighbours comm_neighbours(struct comm *comm, word handle);

/* groups.c */
uint64_t key_mix(uint64_t key, uint64_t value);
uint64_t group_key(const struct group *group);
/* Reads the group that `get` returns for a communicator. False if that failed. */
bool group_read(struct group *group, int (*get)(word, word *), word comm);
void groups_add_session(word session);
void groups_remove_session(word session);

#pragma GCC visibility pop
