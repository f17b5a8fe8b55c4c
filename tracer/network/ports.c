/* The counters are those of the kernel's Documentation/networking/statistics.rst and
 * Documentation/ABI/stable/sysfs-class-infiniband. */
#include "network/ports.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/evidence.h"
#include "core/fork.h"
#include "evidence/proc.h"

#define MAX_PORTS 64
#define NAME_BYTES 80
#define COUNTER_MASK ((1ULL << 52) - 1) /* keeps sums within what a trace may hold, and loses one span in years */
#define NOTABLE_BYTES 4096 /* in a span; an idle interface hears less */
/* A driver may ask its firmware for each RDMA counter and for a link's speed, so these are read seldom. */
#define RDMA_SPAN_NS 1000000000LL
#define SPEED_SPAN_NS 10000000000LL
#define RDMA_ROOT "/sys/class/infiniband/"
#define RDMA_WORD_BYTES 4 /* the unit of its counters of data */
#define RDMA_ACTIVE 4     /* the file `state` then says "4: ACTIVE" */

/* The columns of /proc/net/dev. */
enum { IN_BYTES, IN_PACKETS, IN_ERRORS, IN_DROPS, OUT_BYTES = 8, OUT_PACKETS, OUT_ERRORS, OUT_DROPS, FIELDS };

static struct {
    struct port {
        char name[NAME_BYTES];
        struct gv_ports total; /* the counters as they stood at its `time_ns` */
        int64_t speed_due_ns;
    } ports[MAX_PORTS];
    int count;
    int64_t rdma_due_ns;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

/* NULL if there are too many. Interfaces of containers come and go, so one that has gone gives up its place. */
static struct port *port_named(const char *name, int64_t time_ns) {
    struct port *spare = self.count < MAX_PORTS ? &self.ports[self.count] : NULL;
    for (struct port *port = self.ports; port < self.ports + self.count; port++) {
        if (!strcmp(port->name, name)) return port;
        if (!spare && time_ns - port->total.time_ns > 2 * SPEED_SPAN_NS) spare = port;
    }
    if (!spare) return NULL;
    self.count += spare == &self.ports[self.count];
    *spare = (struct port){0};
    snprintf(spare->name, sizeof spare->name, "%s", name);
    return spare;
}

/* A counter falls when somebody resets it. */
static int64_t growth(int64_t now, int64_t before) { return now < 0 ? -1 : gv_most(now - before, 0); }

/* Returns whether it has added a row. */
static bool note(struct port *port, struct gv_ports total, int64_t span_ns) {
    struct gv_ports before = port->total, row = port->total = total;
    row.span_ns = total.time_ns - before.time_ns;
    row.sent_bytes = growth(total.sent_bytes, before.sent_bytes);
    row.received_bytes = growth(total.received_bytes, before.received_bytes);
    row.packets = growth(total.packets, before.packets);
    row.drops = growth(total.drops, before.drops);
    row.errors = growth(total.errors, before.errors);
    row.wait_ticks = growth(total.wait_ticks, before.wait_ticks);
    if (!span_ns || !before.time_ns || (row.sent_bytes + row.received_bytes < NOTABLE_BYTES && row.errors <= 0)) return false;
    row.label = gv_label_id(port->name);
    gv_add_evidence(GV_TABLE_PORTS, &row);
    return true;
}

static void read_text(const char *directory, const char *name, char text[NAME_BYTES]) {
    char path[PATH_MAX];
    *text = 0;
    if (snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path) gv_read_file(path, text, NAME_BYTES);
}

/* -1 unless the file begins with a digit. A port without a counter says "N/A" there, and a link without a speed -1. */
static int64_t read_counter(const char *directory, const char *name) {
    char text[NAME_BYTES];
    read_text(directory, name, text);
    return *text >= '0' && *text <= '9' ? (int64_t)(strtoull(text, NULL, 10) & COUNTER_MASK) : -1;
}

/* -1 if the port has none of them. */
static int64_t sum_counters(const char *directory, const char *const *names) {
    int64_t sum = -1;
    for (int64_t value; *names; names++)
        if ((value = read_counter(directory, *names)) >= 0) sum = gv_most(sum, 0) + value;
    return sum;
}

static int sample_interfaces(int64_t time_ns, int64_t span_ns) {
    FILE *file = fopen("/proc/net/dev", "re");
    if (!file) return -1;
    int rows = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *name = line + strspn(line, " "), *next = strchr(line, ':');
        if (!next) continue;
        *next++ = 0;
        int64_t counts[FIELDS];
        for (int field = 0; field < FIELDS; field++) counts[field] = strtoull(next, &next, 10) & COUNTER_MASK;
        struct port *port = strcmp(name, "lo") && counts[IN_BYTES] ? port_named(name, time_ns) : NULL;
        if (!port) continue;
        struct gv_ports total = {
            .time_ns = time_ns, .port_kind = GV_PORT_INTERFACE, .sent_bytes = counts[OUT_BYTES], .received_bytes = counts[IN_BYTES],
            .packets = counts[IN_PACKETS] + counts[OUT_PACKETS], .drops = counts[IN_DROPS] + counts[OUT_DROPS],
            .errors = counts[IN_ERRORS] + counts[OUT_ERRORS], .wait_ticks = -1, .link_mbit_s = port->total.link_mbit_s};
        if (time_ns >= port->speed_due_ns) {
            char directory[sizeof line + 32];
            snprintf(directory, sizeof directory, "/sys/class/net/%s", name);
            total.link_mbit_s = read_counter(directory, "speed");
            port->speed_due_ns = time_ns + SPEED_SPAN_NS;
        }
        rows += note(port, total, span_ns);
    }
    fclose(file);
    return rows;
}

static struct gv_ports read_rdma_port(const char *directory) {
    static const char *const packets[] = {"counters/port_xmit_packets", "counters/port_rcv_packets", NULL};
    /* RoCE's lost packets show only in a driver's own counters, as gaps in their sequence and as timeouts. */
    static const char *const drops[] = {"counters/port_xmit_discards", "hw_counters/out_of_sequence", "hw_counters/packet_seq_err",
                                        "hw_counters/local_ack_timeout_err", NULL};
    static const char *const errors[] = {"counters/symbol_error", "counters/port_rcv_errors", "counters/link_error_recovery",
                                         "counters/link_downed", NULL};
    char layer[NAME_BYTES], rate[NAME_BYTES], *fraction; /* such as "2.5 Gb/sec (1X SDR)" */
    read_text(directory, "link_layer", layer);
    read_text(directory, "rate", rate);
    int64_t gbit_s = strtoul(rate, &fraction, 10) & UINT16_MAX;
    return (struct gv_ports){
        .port_kind = strncmp(layer, "Ethernet", strlen("Ethernet")) ? GV_PORT_INFINIBAND : GV_PORT_ROCE,
        .sent_bytes = RDMA_WORD_BYTES * read_counter(directory, "counters/port_xmit_data"),
        .received_bytes = RDMA_WORD_BYTES * read_counter(directory, "counters/port_rcv_data"),
        .packets = sum_counters(directory, packets), .drops = sum_counters(directory, drops), .errors = sum_counters(directory, errors),
        .wait_ticks = read_counter(directory, "counters/port_xmit_wait"),
        .link_mbit_s = gbit_s ? 1000 * gbit_s + 500 * !strncmp(fraction, ".5", 2) : -1};
}

static int sample_rdma_ports(int64_t time_ns, int64_t span_ns) {
    glob_t found;
    int rows = 0;
    if (glob(RDMA_ROOT "*/ports/*", 0, NULL, &found)) return 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *directory = found.gl_pathv[i], *device = directory + strlen(RDMA_ROOT);
        char name[NAME_BYTES]; /* such as mlx5_0:1 */
        snprintf(name, sizeof name, "%.*s:%s", (int)strcspn(device, "/"), device, strrchr(device, '/') + 1);
        struct port *port = read_counter(directory, "state") == RDMA_ACTIVE ? port_named(name, time_ns) : NULL;
        if (!port) continue;
        struct gv_ports total = read_rdma_port(directory);
        total.time_ns = time_ns;
        rows += note(port, total, span_ns);
    }
    globfree(&found);
    return rows;
}

int gv_sample_ports(int64_t time_ns, int64_t span_ns) {
    int rows = 0;
    if (time_ns >= self.rdma_due_ns || !span_ns) {
        rows = sample_rdma_ports(time_ns, span_ns);
        self.rdma_due_ns = time_ns + RDMA_SPAN_NS;
    }
    int interfaces = sample_interfaces(time_ns, span_ns);
    return interfaces < 0 && !rows ? -1 : rows + gv_most(interfaces, 0);
}
