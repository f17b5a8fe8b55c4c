/* On a fatal error, MPICH and its relatives ask their launcher to abort the job, and that kills every rank at once. No exit
 * and no signal shows it, only the request, which goes over the descriptor PMI_FD in a published protocol. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/finish.h"
#include "core/state.h"
#include "core/thread.h"
#include "failures/hooks.h"

/* The other ranks wait for this one meanwhile, and each writes a status that says in which call. */
#define LINGER_S 2

static int launcher_fd = -1;

__attribute__((constructor)) static void find_launcher(void) {
    const char *number = getenv("PMI_FD");
    if (number) launcher_fd = atoi(number);
}

void gv_notice_abort_request(int fd, const void *data, size_t size) {
    if (fd != launcher_fd || fd < 0 || !data || !gv_recording_here() || !gv_self || !gv_self->inside) return;
    char request[64] = "";
    memcpy(request, data, gv_least(size, sizeof request - 1));
    const char *code = strstr(request, "exitcode=");
    if (!strstr(request, "cmd=abort") || !gv_note_abort(code ? atoi(code + strlen("exitcode=")) : 1)) return;
    GV_PROTECT_CALLER;
    gv_flush_interrupted();
    if (gv_process.size > 1) nanosleep(&(struct timespec){.tv_sec = LINGER_S}, NULL);
}
