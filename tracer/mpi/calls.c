/* Every traced MPI call but the few in frequent.c: its form, name, kind and arguments, what to note before it, and
 * what to record after it has succeeded. call.h has the vocabulary; `c` is the call. */
#include "wrapper.h"

/* clang-format off */

/* Point-to-point */

#define SEND(blocking, immediate)                                                                                      \
    CALL_C(BLOCKING, blocking, COMM, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest), sent(c, tag, n, type))   \
    CALL_C(IMMEDIATE, immediate, COMM, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest), sent(c, tag, n, type)) \
    CALL_C(PERSISTENT, blocking##_init, SETUP, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest), sent(c, tag, n, type))

CALL_C(PERSISTENT, Send_init, SETUP, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest), sent(c, tag, n, type))
SEND(Bsend, Ibsend)
SEND(Rsend, Irsend)
SEND(Ssend, Issend)
CALL_C(PERSISTENT, Recv_init, SETUP, (buf, n, type, source, tag, comm), on_comm(c, comm, source), received(c, tag, n, type))
CALL_C(IMMEDIATE, Isendrecv, COMM, (sbuf, sn, stype, dest, stag, buf, n, type, source, tag, comm), on_comm(c, comm, source), exchanged(c, dest, stag, sn, stype, tag, n, type))
CALL_C(BLOCKING, Sendrecv_replace, COMM, (buf, n, type, dest, stag, source, tag, comm, status), on_comm(c, comm, source); KEEP_STATUS, exchanged(c, dest, stag, n, type, tag, n, type))
CALL_C(IMMEDIATE, Isendrecv_replace, COMM, (buf, n, type, dest, stag, source, tag, comm), on_comm(c, comm, source), exchanged(c, dest, stag, n, type, tag, n, type))
CALL_C(BLOCKING, Buffer_detach, WAIT, (buf, size), , )

CALL(BLOCKING, Probe, POLL, (source, tag, comm, status), on_comm(c, comm, source), )
CALL(BLOCKING, Mprobe, POLL, (source, tag, comm, message, status), on_comm(c, comm, source); KEEP_STATUS, matched(c, message))
POLLING(Improbe, POLL, (source, tag, comm, flag, message, status), on_comm(c, comm, source); KEEP_STATUS, IS_SET(flag), matched(c, message))
CALL_C(BLOCKING, Mrecv, COMM, (buf, n, type, message, status), on_message(c, message), received_message(c))
CALL_C(IMMEDIATE, Imrecv, COMM, (buf, n, type, message), on_message(c, message), received_message(c))

CALL(PERSISTENT, Psend_init, SETUP, (buf, parts, n, type, dest, tag, comm, info), on_comm(c, comm, dest), partitioned(c, GV_ROLE_SEND, tag, parts, n, type))
CALL(PERSISTENT, Precv_init, SETUP, (buf, parts, n, type, source, tag, comm, info), on_comm(c, comm, source), partitioned(c, GV_ROLE_RECEIVE, tag, parts, n, type))
CALL(BLOCKING, Pready, COMM, (part, request), , )
CALL(BLOCKING, Pready_range, COMM, (low, high, request), , )
CALL(BLOCKING, Pready_list, COMM, (n, parts, request), , )
POLLING(Parrived, POLL, (request, part, flag), , IS_SET(flag), )

/* Requests */

CALL(BLOCKING, Waitsome, COMM, (n, requests, done, indices, statuses), statuses = watch_some(c, n, requests, statuses), completed_some(c, done, indices))
POLLING(Request_get_status, POLL, (request, flag, status), , IS_SET(flag), )
POLLING(Request_get_status_all, POLL, (n, requests, flag, statuses), , IS_SET(flag), )
POLLING(Request_get_status_any, POLL, (n, requests, index, flag, status), , IS_SET(flag), )
POLLING(Request_get_status_some, POLL, (n, requests, done, indices, statuses), , *(const int *)done > 0, )
CALL(BLOCKING, Start, COMM, (request), watch_requests(c, 1, request), started(c))
CALL(BLOCKING, Startall, COMM, (n, requests), watch_requests(c, n, requests), started(c))
CALL(BLOCKING, Cancel, COMM, (request), watch_requests(c, 1, request), request_cancelled(c))
CALL(BLOCKING, Request_free, COMM, (request), watch_requests(c, 1, request), request_freed(c))

/* Collectives, each blocking, immediate and persistent */

#define LATER(call, blocking, immediate, arguments, root, bytes)                                                       \
    call(IMMEDIATE, immediate, COMM, arguments, on_comm(c, comm, root), collective(c, bytes))                          \
    call(PERSISTENT, blocking##_init, SETUP, (LIST arguments, info), on_comm(c, comm, root), collective(c, bytes))
#define COLLECTIVE(blocking, immediate, arguments, root, bytes)                                                        \
    CALL_C(BLOCKING, blocking, COMM, arguments, on_comm(c, comm, root), collective(c, bytes))                          \
    LATER(CALL_C, blocking, immediate, arguments, root, bytes)
/* One in which every member must give the same `size`. */
#define EVEN_COLLECTIVE(blocking, immediate, arguments, root, size, bytes)                                             \
    CALL_C(BLOCKING, blocking, COMM, arguments, on_comm(c, comm, root); size, collective(c, bytes))                    \
    LATER(CALL_C, blocking, immediate, arguments, root, bytes)
#define BLOCK(buffer, n, type, other_n, other_type) buffer == mpi.in_place ? SIZE(other_n, other_type) : SIZE(n, type)

LATER(CALL, Barrier, Ibarrier, (comm), NO_RANK, 0)
LATER(CALL_C, Bcast, Ibcast, (buf, n, type, root, comm), root, rooted_payload(c, n, type))
EVEN_COLLECTIVE(Reduce, Ireduce, (sbuf, rbuf, n, type, op, root, comm), root, SIZE(n, type), rooted_payload(c, n, type))
LATER(CALL_C, Allreduce, Iallreduce, (sbuf, rbuf, n, type, op, comm), NO_RANK, payload(c, n, type))
EVEN_COLLECTIVE(Scan, Iscan, (sbuf, rbuf, n, type, op, comm), NO_RANK, SIZE(n, type), payload(c, n, type))
EVEN_COLLECTIVE(Exscan, Iexscan, (sbuf, rbuf, n, type, op, comm), NO_RANK, SIZE(n, type), payload(c, n, type))
COLLECTIVE(Reduce_scatter, Ireduce_scatter, (sbuf, rbuf, ns, type, op, comm), NO_RANK, own_share(c, ns, type))
EVEN_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, (sbuf, rbuf, n, type, op, comm), NO_RANK, SIZE(n, type), payload(c, n, type))
EVEN_COLLECTIVE(Gather, Igather, (sbuf, sn, stype, rbuf, rn, rtype, root, comm), root, BLOCK(sbuf, sn, stype, rn, rtype), own_block(c, sbuf, sn, stype, rn, rtype))
COLLECTIVE(Gatherv, Igatherv, (sbuf, sn, stype, rbuf, rns, displs, rtype, root, comm), root, own_block_v(c, sbuf, sn, stype, rns, rtype))
EVEN_COLLECTIVE(Scatter, Iscatter, (sbuf, sn, stype, rbuf, rn, rtype, root, comm), root, BLOCK(rbuf, rn, rtype, sn, stype), own_block(c, rbuf, rn, rtype, sn, stype))
COLLECTIVE(Scatterv, Iscatterv, (sbuf, sns, displs, stype, rbuf, rn, rtype, root, comm), root, own_block_v(c, rbuf, rn, rtype, sns, stype))
EVEN_COLLECTIVE(Allgather, Iallgather, (sbuf, sn, stype, rbuf, rn, rtype, comm), NO_RANK, BLOCK(sbuf, sn, stype, rn, rtype), own_block(c, sbuf, sn, stype, rn, rtype))
COLLECTIVE(Allgatherv, Iallgatherv, (sbuf, sn, stype, rbuf, rns, displs, rtype, comm), NO_RANK, own_block_v(c, sbuf, sn, stype, rns, rtype))
EVEN_COLLECTIVE(Alltoall, Ialltoall, (sbuf, sn, stype, rbuf, rn, rtype, comm), NO_RANK, BLOCK(sbuf, sn, stype, rn, rtype), sbuf == mpi.in_place ? to_all(c, rn, rtype) : to_all(c, sn, stype))
COLLECTIVE(Alltoallv, Ialltoallv, (sbuf, sns, sdispls, stype, rbuf, rns, rdispls, rtype, comm), NO_RANK, sbuf == mpi.in_place ? to_all_v(c, rns, rtype) : to_all_v(c, sns, stype))
COLLECTIVE(Alltoallw, Ialltoallw, (sbuf, sns, sdispls, stypes, rbuf, rns, rdispls, rtypes, comm), NO_RANK, sbuf == mpi.in_place ? to_all_w(c, rns, rtypes) : to_all_w(c, sns, stypes))
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, (sbuf, sn, stype, rbuf, rn, rtype, comm), NO_RANK, to_neighbours_once(c, sn, stype))
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, (sbuf, sn, stype, rbuf, rns, displs, rtype, comm), NO_RANK, to_neighbours_once(c, sn, stype))
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, (sbuf, sn, stype, rbuf, rn, rtype, comm), NO_RANK, to_neighbours(c, sn, stype))
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, (sbuf, sns, sdispls, stype, rbuf, rns, rdispls, rtype, comm), NO_RANK, to_neighbours_v(c, sns, stype))
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, (sbuf, sns, sdispls, stypes, rbuf, rns, rdispls, rtypes, comm), NO_RANK, to_neighbours_w(c, sns, stypes))

/* One-sided. The target's count and type give the size, since MPI_NO_OP ignores the origin's. */

#define ACCESS(blocking, immediate, arguments)                                                                         \
    CALL_C(BLOCKING, blocking, COMM, arguments, on_window(c, win, target), accessed(c, n, type))                       \
    CALL_C(IMMEDIATE, immediate, COMM, arguments, on_window(c, win, target), accessed(c, n, type))
#define EPOCH(name, arguments, target) CALL(BLOCKING, name, WAIT, arguments, on_window(c, win, target), )

ACCESS(Put, Rput, (obuf, on, otype, target, disp, n, type, win))
ACCESS(Get, Rget, (obuf, on, otype, target, disp, n, type, win))
ACCESS(Accumulate, Raccumulate, (obuf, on, otype, target, disp, n, type, op, win))
ACCESS(Get_accumulate, Rget_accumulate, (obuf, on, otype, rbuf, rn, rtype, target, disp, n, type, op, win))
CALL(BLOCKING, Fetch_and_op, COMM, (obuf, rbuf, type, target, disp, op, win), on_window(c, win, target), accessed(c, 1, type))
CALL(BLOCKING, Compare_and_swap, COMM, (obuf, cbuf, rbuf, type, target, disp, win), on_window(c, win, target), accessed(c, 1, type))
CALL(BLOCKING, Win_fence, COMM, (assertion, win), on_window(c, win, NO_RANK), collective(c, 0))
POLLING(Win_test, WAIT, (win, flag), on_window(c, win, NO_RANK), IS_SET(flag), )
EPOCH(Win_post, (group, assertion, win), NO_RANK)
EPOCH(Win_start, (group, assertion, win), NO_RANK)
EPOCH(Win_complete, (win), NO_RANK)
EPOCH(Win_wait, (win), NO_RANK)
EPOCH(Win_lock, (lock, target, assertion, win), target)
EPOCH(Win_unlock, (target, win), target)
EPOCH(Win_lock_all, (assertion, win), NO_RANK)
EPOCH(Win_unlock_all, (win), NO_RANK)
EPOCH(Win_flush, (target, win), target)
EPOCH(Win_flush_local, (target, win), target)
EPOCH(Win_flush_all, (win), NO_RANK)
EPOCH(Win_flush_local_all, (win), NO_RANK)
/* Programs spin on it while they watch shared memory. */
CALL(BLOCKING, Win_sync, WAIT, (win), on_window(c, win, NO_RANK), FOUND(false))

/* Files, each for reading and for writing */

#define ALONE accessed(c, n, type)
#define TOGETHER collective(c, payload(c, n, type))
#define FILE_IO(form, prefix, suffix, arguments, after)                                                                \
    CALL_C(form, prefix##read##suffix, IO, arguments, on_file(c, file), after)                                         \
    CALL_C(form, prefix##write##suffix, IO, arguments, on_file(c, file), after)
#define FILE_END(suffix)                                                                                               \
    CALL(BLOCKING, File_read##suffix, IO, (file, buf, status), on_file(c, file), )                                     \
    CALL(BLOCKING, File_write##suffix, IO, (file, buf, status), on_file(c, file), )
#define FILE_COLLECTIVE(name, kind, arguments) CALL(BLOCKING, name, kind, arguments, on_file(c, file), collective(c, 0))

FILE_IO(BLOCKING, File_, , (file, buf, n, type, status), ALONE)
FILE_IO(BLOCKING, File_, _at, (file, offset, buf, n, type, status), ALONE)
FILE_IO(BLOCKING, File_, _shared, (file, buf, n, type, status), ALONE)
FILE_IO(BLOCKING, File_, _all, (file, buf, n, type, status), TOGETHER)
FILE_IO(BLOCKING, File_, _at_all, (file, offset, buf, n, type, status), TOGETHER)
FILE_IO(BLOCKING, File_, _ordered, (file, buf, n, type, status), TOGETHER)
FILE_IO(IMMEDIATE, File_i, , (file, buf, n, type), ALONE)
FILE_IO(IMMEDIATE, File_i, _at, (file, offset, buf, n, type), ALONE)
FILE_IO(IMMEDIATE, File_i, _shared, (file, buf, n, type), ALONE)
FILE_IO(IMMEDIATE, File_i, _all, (file, buf, n, type), TOGETHER)
FILE_IO(IMMEDIATE, File_i, _at_all, (file, offset, buf, n, type), TOGETHER)
FILE_IO(BLOCKING, File_, _all_begin, (file, buf, n, type), TOGETHER)
FILE_IO(BLOCKING, File_, _at_all_begin, (file, offset, buf, n, type), TOGETHER)
FILE_IO(BLOCKING, File_, _ordered_begin, (file, buf, n, type), TOGETHER)
FILE_END(_all_end)
FILE_END(_at_all_end)
FILE_END(_ordered_end)
FILE_COLLECTIVE(File_sync, IO, (file))
FILE_COLLECTIVE(File_preallocate, SETUP, (file, size))
FILE_COLLECTIVE(File_seek_shared, SETUP, (file, offset, whence))
FILE_COLLECTIVE(File_set_atomicity, SETUP, (file, flag))
FILE_COLLECTIVE(File_set_info, SETUP, (file, info))
FILE_COLLECTIVE(File_set_size, SETUP, (file, size))
FILE_COLLECTIVE(File_set_view, SETUP, (file, disp, etype, filetype, representation, info))
CALL(BLOCKING, File_delete, SETUP, (path, info), , )

/* Start and end */

#define START(name, arguments, after) WRAP(name, name, SETUP, BLOCKING, false, arguments, , after, warn_of_unknown_abi())

START(Init, (argc, argv), initialized())
START(Init_thread, (argc, argv, required, provided), initialized())
START(Session_init, (info, errhandler, session), session_opened(session))
CALL(BLOCKING, Session_finalize, SETUP, (session), on_session_end(c, session), )
CALL(BLOCKING, Finalize, SETUP, (unused), on_finalize(c), finalized(c))
CALL(BLOCKING, Abort, SETUP, (comm, code), ON(comm); gv_note_abort((int)code); c->flush = true, )

/* Making and freeing objects. Attribute callbacks free communicators from within other calls. */

#define DERIVE(name, arguments) CALL(BLOCKING, name, SETUP, arguments, ON(comm), derived(c, made))
#define JOIN(name, arguments) CALL(BLOCKING, name, SETUP, arguments, ON(comm), joined(c, made))
#define FREE(name, kind, after)                                                                                        \
    WRAP(name, name, SETUP, BLOCKING, false, (handle), on_freed(c, kind, handle), after; object_freed(c, kind), freed_untraced(kind, handle))

CALL(BLOCKING, Comm_dup, SETUP, (comm, made), ON(comm), copied(c, OBJECT_COMM, made))
CALL(BLOCKING, Comm_dup_with_info, SETUP, (comm, info, made), ON(comm), copied(c, OBJECT_COMM, made))
CALL(IMMEDIATE, Comm_idup, SETUP, (comm, made), ON(comm), copied(c, OBJECT_COMM, made))
CALL(IMMEDIATE, Comm_idup_with_info, SETUP, (comm, info, made), ON(comm), copied(c, OBJECT_COMM, made))
DERIVE(Comm_create, (comm, group, made))
DERIVE(Comm_split, (comm, color, key, made))
DERIVE(Comm_split_type, (comm, split, key, info, made))
DERIVE(Cart_create, (comm, ndims, dims, periods, reorder, made))
DERIVE(Cart_sub, (comm, remain, made))
DERIVE(Graph_create, (comm, nodes, index, edges, reorder, made))
DERIVE(Dist_graph_create, (comm, n, sources, degrees, dests, weights, info, reorder, made))
DERIVE(Dist_graph_create_adjacent, (comm, nin, sources, sweights, nout, dests, dweights, info, reorder, made))
DERIVE(Intercomm_merge, (comm, high, made))
JOIN(Intercomm_create, (comm, leader, bridge, remote_leader, tag, made))
JOIN(Comm_accept, (port, info, root, comm, made))
JOIN(Comm_connect, (port, info, root, comm, made))
CALL(BLOCKING, Comm_spawn, SETUP, (command, argv, n, info, root, comm, made, errors), ON(comm), spawned(c, made))
CALL(BLOCKING, Comm_spawn_multiple, SETUP, (n, commands, argvs, ns, infos, root, comm, made, errors), ON(comm), spawned(c, made))
CALL(BLOCKING, Comm_join, SETUP, (socket, made), , formed(c, made, 0))
CALL(BLOCKING, Comm_create_group, SETUP, (comm, group, tag, made), , formed(c, made, (uint32_t)tag))
CALL(BLOCKING, Comm_create_from_group, SETUP, (group, tag, info, errhandler, made), , formed(c, made, text_tag(tag)))
CALL(BLOCKING, Intercomm_create_from_groups, SETUP, (group, leader, remote, remote_leader, tag, info, errhandler, made), , formed(c, made, 0))
CALL_C(BLOCKING, Win_create, SETUP, (base, size, unit, info, comm, made), ON(comm), copied(c, OBJECT_WINDOW, made))
CALL_C(BLOCKING, Win_allocate, SETUP, (size, unit, info, comm, base, made), ON(comm), copied(c, OBJECT_WINDOW, made))
CALL_C(BLOCKING, Win_allocate_shared, SETUP, (size, unit, info, comm, base, made), ON(comm), copied(c, OBJECT_WINDOW, made))
CALL(BLOCKING, Win_create_dynamic, SETUP, (info, comm, made), ON(comm), copied(c, OBJECT_WINDOW, made))
CALL(BLOCKING, File_open, SETUP, (comm, path, mode, info, made), ON(comm), copied(c, OBJECT_FILE, made))
FREE(Comm_free, OBJECT_COMM, )
FREE(Comm_disconnect, OBJECT_COMM, collective(c, 0))
FREE(Win_free, OBJECT_WINDOW, collective(c, 0))
FREE(File_close, OBJECT_FILE, collective(c, 0))
OBSERVED(Type_free, (type), type_freed(type))
/* clang-format on */
