#include "network/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/state.h"
#include "evidence/proc.h"
#include "network/connections.h"
#include "network/ports.h"

#define SHORTEST_SPAN_NS 50000000 /* the writer comes by every 100 ms, and more often while its rings fill */
#define LONGEST_SPAN_NS 10000000000LL
/* With many connections, spans grow, so that watching takes at most 1/200 of a core and about 2 KB a second. */
#define TIME_PER_COST 200
#define SPAN_PER_ROW_NS 10000000
#define THINNED_SPAN_NS 3000000000LL /* with spans that grow ten times as fast, about 0.2 KB a second */
#define ELECTION_NS 2000000000LL /* how often the others ask whether the watching process is still there */

static struct {
    struct gv_descriptor claim;
    int64_t time_ns, due_ns, cost_ns; /* the first is 0 until this process watches */
    bool announced;
} self;

GV_AFTER_FORK {
    gv_descriptor_close(&self.claim);
    memset(&self, 0, sizeof self);
}

/* Only a rank's file is analysed, so a data loader's worker must not take the task. */
static bool is_rank_on_several_hosts(void) {
    return gv_process.joined_job && gv_process.size > gv_most(gv_process.identity.local_size, 1);
}

/* The first process to bind the job's name watches. Such an abstract name needs no file, holds within one network
 * namespace, and is free again when the process ends. Nobody can connect to a socket that does not listen. */
static bool claim(void) {
    struct stat status;
    if (gv_descriptor_intact(&self.claim, &status)) return true;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s-%u-%016" PRIx64, gv_writer_name(), (unsigned)getuid(),
             gv_hash_text(0, gv_process.identity.host));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    if (bind(fd, (struct sockaddr *)&name, sizeof name)) return close(fd), false;
    self.claim = gv_descriptor_of(fd);
    return true;
}

static void announce(bool connections, bool ports) {
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\",\"network\":[%s%s%s]", connections ? "\"connections\"" : "",
                   connections && ports ? "," : "", ports ? "\"ports\"" : "");
    gv_define(&line);
    self.announced = true;
}

void gv_watch_network(void) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if (now_ns < self.due_ns || !is_rank_on_several_hosts()) return;
    if (!claim()) {
        self.time_ns = 0;
        self.due_ns = now_ns + ELECTION_NS;
        return;
    }
    int64_t began_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID), span_ns = self.time_ns ? now_ns - self.time_ns : 0;
    bool listed = gv_read_connections();
    int ports = gv_sample_ports(now_ns, span_ns);
    self.cost_ns += (gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns - self.cost_ns) / 8;
    if (!self.announced) announce(listed, ports >= 0);
    int connections = span_ns ? gv_add_connections(now_ns, span_ns) : 0;
    int64_t length_ns = gv_most(self.cost_ns * TIME_PER_COST, (connections + ports) * SPAN_PER_ROW_NS);
    if (gv_thinned()) length_ns = gv_most(10 * length_ns, THINNED_SPAN_NS);
    self.time_ns = now_ns;
    self.due_ns = now_ns + gv_least(gv_most(length_ns, SHORTEST_SPAN_NS), LONGEST_SPAN_NS);
}
