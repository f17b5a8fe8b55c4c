/* The calls that programs make in tight loops, written as in calls.c. Here every step is inlined, which halves the
 * instructions of a call and makes its wrapper ten times as large. */
#define STEP GV_INLINE
#include "wrapper.h"

/* clang-format off */
CALL_C(BLOCKING, Send, COMM, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest); SIZE(n, type), sent(c, tag, n, type))
CALL_C(IMMEDIATE, Isend, COMM, (buf, n, type, dest, tag, comm), on_comm(c, comm, dest), sent(c, tag, n, type))
CALL_C(BLOCKING, Recv, COMM, (buf, n, type, source, tag, comm, status), on_comm(c, comm, source); KEEP_STATUS, received(c, tag, n, type))
CALL_C(IMMEDIATE, Irecv, COMM, (buf, n, type, source, tag, comm), on_comm(c, comm, source), received(c, tag, n, type))
CALL_C(BLOCKING, Sendrecv, COMM, (sbuf, sn, stype, dest, stag, buf, n, type, source, tag, comm, status), on_comm(c, comm, source); KEEP_STATUS, exchanged(c, dest, stag, sn, stype, tag, n, type))
POLLING(Iprobe, POLL, (source, tag, comm, flag, status), on_comm(c, comm, source), IS_SET(flag), )
CALL(BLOCKING, Wait, COMM, (request, status), status = watch_one(c, request, status); show_request(c), completed_all(c))
CALL(BLOCKING, Waitall, COMM, (n, requests, statuses), statuses = watch_all(c, n, requests, statuses), completed_all(c))
CALL(BLOCKING, Waitany, COMM, (n, requests, index, status), status = watch_any(c, n, requests, status), completed_any(c, index))
POLLING(Test, COMM, (request, flag, status), status = watch_one(c, request, status), IS_SET(flag), FOUND(completed_all(c)))
POLLING(Testall, COMM, (n, requests, flag, statuses), statuses = watch_all(c, n, requests, statuses), IS_SET(flag), FOUND(completed_all(c)))
POLLING(Testany, COMM, (n, requests, index, flag, status), status = watch_any(c, n, requests, status), IS_SET(flag), FOUND(completed_any(c, index)))
POLLING(Testsome, COMM, (n, requests, done, indices, statuses), statuses = watch_some(c, n, requests, statuses), IS_SET(done), FOUND(completed_some(c, done, indices)))
CALL(BLOCKING, Barrier, COMM, (comm), ON(comm), collective(c, 0))
CALL_C(BLOCKING, Bcast, COMM, (buf, n, type, root, comm), on_comm(c, comm, root); SIZE(n, type), collective(c, rooted_payload(c, n, type)))
CALL_C(BLOCKING, Allreduce, COMM, (sbuf, rbuf, n, type, op, comm), ON(comm); SIZE(n, type), collective(c, payload(c, n, type)))
/* clang-format on */
