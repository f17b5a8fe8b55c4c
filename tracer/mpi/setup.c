/* The start and end of MPI, and the objects that calls are on. */
#include <string.h>

#include "transfers.h"

#define MAX_VERSION_BYTES 8192 /* the largest MPI_MAX_LIBRARY_VERSION_STRING of the three ABIs */

static bool has_sessions;

static void note_version(void) {
    char version[MAX_VERSION_BYTES + 1] = "";
    int length;
    if (pmpi.Get_library_version(version, &length) != 0) return;
    version[strcspn(version, "\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));) *tab = ' ';
    gv_set_process_text("mpi", version);
}

void warn_of_unknown_abi(void) {
    if (!mpi.family && pmpi.Comm_rank)
        gv_warn("This MPI library has none of the ABIs that gvarp knows (Open MPI, MPICH, MPI 5), "
                "so its calls are not recorded.");
}

void initialized(void) {
    note_version();
    comm_adopt(mpi.comm_world);
    int level = mpi.thread_multiple;
    pmpi.Query_thread(&level);
    if (level < mpi.thread_multiple && !has_sessions) __atomic_store_n(&tables_shared, false, __ATOMIC_RELAXED);
    word parent = 0;
    if (pmpi.Comm_get_parent(&parent) == 0 && parent != mpi.comm_null) gv_set_process_text("started_by", "MPI_Comm_spawn");
}

/* Each session has its own thread level, so any may be concurrent. */
void session_opened(word session) {
    __atomic_store_n(&has_sessions, true, __ATOMIC_RELAXED);
    __atomic_store_n(&tables_shared, true, __ATOMIC_RELAXED);
    note_version();
    groups_add_session(handle_at(session, 0));
}

void on_session_end(struct call *call, word session) {
    call->flush = true;
    if (session) groups_remove_session(handle_at(session, 0));
}

/* Launchers may kill a process as soon as another has finalized and left. */
void on_finalize(struct call *call) {
    call->flush = true;
    if (world_comm) on_comm(call, mpi.comm_world, NO_RANK);
}

void finalized(struct call *call) {
    if (call->comm) collective(call, 0);
}

void on_window(struct call *call, word window, word rank) { on_object(call, OBJECT_WINDOW, as_handle(window), rank); }

void on_file(struct call *call, word file) { on_object(call, OBJECT_FILE, file, NO_RANK); }

/* The call succeeded, so its handle is valid, and MPI may be asked about it. */
struct comm *resolve_object(word handle, bool adoptable) {
    static struct comm unknown = {.holders = 1};
    struct comm *comm = adoptable ? comm_adopt(handle) : NULL;
    if (!comm) comm_hold(comm = &unknown);
    return comm;
}

static word object_at(enum object_kind kind, word address) {
    return kind == OBJECT_FILE ? *(const word *)address : handle_at(address, 0);
}

void on_freed(struct call *call, enum object_kind kind, word address) {
    on_object(call, kind, address ? object_at(kind, address) : 0, NO_RANK);
    call->adoptable = false;
}

void object_freed(struct call *call, enum object_kind kind) { comm_forget(kind, call->handle, call->comm); }

void freed_untraced(enum object_kind kind, word address) {
    if (mpi.family && address) comm_forget(kind, object_at(kind, address), NULL);
}

void copied(struct call *call, enum object_kind kind, word handle) {
    collective(call, 0);
    comm_add_copy(call->comm, kind, object_at(kind, handle));
}

void derived(struct call *call, word comm) {
    collective(call, 0);
    comm_add_child(call->comm, handle_at(comm, 0));
}

/* The two sides have different parents, so only the members can tell the key. */
void joined(struct call *call, word comm) {
    collective(call, 0);
    comm_add_orphan(handle_at(comm, 0), 0);
}

/* MPI's launcher starts them, which was not started by jsirun. */
void spawned(struct call *call, word comm) {
    joined(call, comm);
    gv_warn("processes started by MPI_Comm_spawn are no ranks of this job. They are traced only if the spawned command is "
            "`jsirun -o DIR PROGRAM`, and are then analysed apart.");
}

void formed(struct call *call, word comm, uint64_t tag) {
    comm_add_orphan(handle_at(comm, 0), tag);
    on_object(call, OBJECT_COMM, handle_at(comm, 0), NO_RANK);
    if (call->comm) collective(call, 0);
}

uint64_t text_tag(word text) {
    uint64_t tag = 0;
    for (const unsigned char *letter = (const unsigned char *)text; letter && *letter; letter++)
        tag = key_mix(tag, *letter);
    return tag;
}
