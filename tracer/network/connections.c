#include "network/connections.h"

#include <netinet/in.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/evidence.h"
#include "core/fork.h"
#include "network/strangers.h"

#define ESTABLISHED 1 /* TCP_ESTABLISHED, whose header clashes with linux/tcp.h */
#define DUPLICATES_WORD 54 /* tcpi_dsack_dups in struct tcp_info, which the headers of Linux before 4.19 lack */
#define MAX_ROWS 48   /* of one span */
#define REPLY_BYTES 32768
#define NOTABLE_BYTES 100000 /* a connection that has carried less is not worth a search for its process */
/* Such searches may take 1/1000 of all time, which can be saved up to this much. */
#define TIME_PER_SEARCH 1000
#define SEARCH_CREDIT_NS 50000000LL
#define IPV6_READINGS 8

struct connection {
    uint32_t inode;
    enum { UNSORTED, OWN, FOREIGN } owner;
    int64_t local, remote;
    /* Since it was opened. The kernel's counts of packets wrap around. */
    uint64_t sent_bytes, received_bytes, held_by_receiver_us;
    uint32_t sent_packets, resent_packets;
    /* At present: */
    int64_t written_bytes, flying_bytes, unsent_bytes, round_trip_ns, least_round_trip_ns;
};

struct connections {
    struct connection *all; /* ordered by inode, once they are all there */
    size_t count, capacity;
};

static struct {
    struct connections now, before;
    int64_t search_due_ns;
    unsigned readings_without_ipv6;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

static int compare_inodes(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static struct connection *find(const struct connections *list, uint32_t inode) {
    return list->count ? bsearch(&inode, list->all, list->count, sizeof *list->all, compare_inodes) : NULL;
}

/* The trace only needs to tell addresses apart, so it gets a hash. That of a loopback address is 0. One end may see
 * an IPv4 address that the other sees within an IPv6 one. */
static int64_t hash_address(int family, const uint32_t words[4]) {
    bool embedded = family == AF_INET6 && !words[0] && !words[1] && words[2] == htonl(0xffff);
    if (family == AF_INET || embedded) {
        uint32_t address = ntohl(words[embedded ? 3 : 0]);
        return address >> 24 == IN_LOOPBACKNET ? 0 : gv_hash(0, address) >> 16 | 1;
    }
    if (!words[0] && !words[1] && !words[2] && words[3] == htonl(1)) return 0;
    return gv_hash(gv_hash(1, (uint64_t)words[0] << 32 | words[1]), (uint64_t)words[2] << 32 | words[3]) >> 16 | 1;
}

/* An older kernel gives fewer fields, and a newer one more. */
static void read_attribute(const struct nlmsghdr *message, int type, void *value, size_t size) {
    const struct rtattr *attribute = (const struct rtattr *)((const struct inet_diag_msg *)NLMSG_DATA(message) + 1);
    int left = NLMSG_PAYLOAD(message, sizeof(struct inet_diag_msg));
    memset(value, 0, size);
    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        if (attribute->rta_type == type) memcpy(value, RTA_DATA(attribute), gv_least(size, RTA_PAYLOAD(attribute)));
}

static void add_connection(const struct nlmsghdr *message, uid_t user) {
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    if (message->nlmsg_len < NLMSG_LENGTH(sizeof *socket) || socket->idiag_uid != user || !socket->idiag_inode) return;
    int64_t local = hash_address(socket->idiag_family, socket->id.idiag_src);
    int64_t remote = hash_address(socket->idiag_family, socket->id.idiag_dst);
    if (!local || !remote || local == remote) return;
    struct connections *list = &self.now;
    if (list->count == list->capacity) {
        struct connection *all = realloc(list->all, (2 * list->capacity + 64) * sizeof *all);
        if (!all) return;
        *list = (struct connections){all, list->count, 2 * list->capacity + 64};
    }
    struct tcp_info info;
    uint32_t memory[SK_MEMINFO_VARS], words[DUPLICATES_WORD + 1];
    read_attribute(message, INET_DIAG_INFO, &info, sizeof info);
    read_attribute(message, INET_DIAG_INFO, words, sizeof words);
    read_attribute(message, INET_DIAG_SKMEMINFO, memory, sizeof memory);
    /* TCP also resends when an answer is merely late, as it is from a rank that waits. The receiver reports those. */
    uint32_t needless = words[DUPLICATES_WORD] + info.tcpi_retrans;
    list->all[list->count++] = (struct connection){
        .inode = socket->idiag_inode, .local = local, .remote = remote, .sent_bytes = info.tcpi_bytes_acked,
        .received_bytes = info.tcpi_bytes_received, .held_by_receiver_us = info.tcpi_rwnd_limited,
        .sent_packets = info.tcpi_data_segs_out, .resent_packets = info.tcpi_total_retrans - needless,
        .written_bytes = socket->idiag_wqueue, .flying_bytes = gv_most((int64_t)socket->idiag_wqueue - info.tcpi_notsent_bytes, 0),
        .unsent_bytes = memory[SK_MEMINFO_WMEM_ALLOC], .round_trip_ns = 1000LL * info.tcpi_rtt,
        .least_round_trip_ns = info.tcpi_min_rtt == UINT32_MAX ? 0 : 1000LL * info.tcpi_min_rtt};
}

/* The kernel makes each part of its answer when it is asked for it, so this never waits. */
static bool list_connections(int family) {
    static _Alignas(struct nlmsghdr) char reply[REPLY_BYTES];
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                 {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1 << ESTABLISHED,
                  .idiag_ext = 1 << (INET_DIAG_INFO - 1) | 1 << (INET_DIAG_SKMEMINFO - 1)}};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (fd < 0) return false;
    uid_t user = geteuid();
    int last_type = send(fd, &request, sizeof request, 0) < 0 ? NLMSG_ERROR : SOCK_DIAG_BY_FAMILY;
    for (int left; last_type == SOCK_DIAG_BY_FAMILY && (left = recv(fd, reply, sizeof reply, 0)) > 0;)
        for (struct nlmsghdr *message = (struct nlmsghdr *)reply; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left))
            if ((last_type = message->nlmsg_type) == SOCK_DIAG_BY_FAMILY) add_connection(message, user);
    close(fd);
    return last_type == NLMSG_DONE;
}

static struct gv_connections measure(const struct connection *now, const struct connection *before) {
    /* What waits because the receiving program does not read says nothing about the network. */
    bool held = now->held_by_receiver_us > before->held_by_receiver_us;
    int64_t packets = now->sent_packets - before->sent_packets;
    return (struct gv_connections){
        .local = now->local, .remote = now->remote, .sent_bytes = gv_most(now->sent_bytes - before->sent_bytes, 0),
        .received_bytes = gv_most(now->received_bytes - before->received_bytes, 0), .sent_packets = packets,
        .resent_packets = now->resent_packets - before->resent_packets, .queued_bytes = held ? now->flying_bytes : now->written_bytes,
        .unsent_bytes = now->unsent_bytes, .round_trip_ns = packets ? now->round_trip_ns : 0,
        .least_round_trip_ns = now->least_round_trip_ns};
}

static void merge(struct gv_connections *sum, const struct gv_connections *row) {
    sum->sent_bytes += row->sent_bytes, sum->received_bytes += row->received_bytes;
    sum->sent_packets += row->sent_packets, sum->resent_packets += row->resent_packets;
    sum->queued_bytes += row->queued_bytes, sum->unsent_bytes += row->unsent_bytes;
    if (row->sent_packets) sum->round_trip_ns += (double)(row->round_trip_ns - sum->round_trip_ns) * row->sent_packets / sum->sent_packets;
    if (!sum->least_round_trip_ns || (row->least_round_trip_ns && row->least_round_trip_ns < sum->least_round_trip_ns))
        sum->least_round_trip_ns = row->least_round_trip_ns;
}

static int compare_addresses(const void *a, const void *b) {
    const struct gv_connections *first = a, *second = b;
    int64_t difference = first->remote != second->remote ? first->remote - second->remote : first->local - second->local;
    return (difference > 0) - (difference < 0);
}

/* Pairs that are in trouble come first, then those that carry the most. */
static int compare_importance(const void *a, const void *b) {
    const struct gv_connections *first = a, *second = b;
    int64_t difference = second->resent_packets - first->resent_packets;
    if (!difference) difference = second->queued_bytes - first->queued_bytes;
    if (!difference) difference = second->sent_bytes - first->sent_bytes;
    return (difference > 0) - (difference < 0);
}

/* Takes a row for each connection, and returns how many it has added. */
static int add_rows(struct gv_connections *rows, size_t count, int64_t time_ns, int64_t span_ns) {
    size_t pairs = 0;
    qsort(rows, count, sizeof *rows, compare_addresses);
    for (size_t i = 0; i < count; i++) {
        if (pairs && !compare_addresses(&rows[pairs - 1], &rows[i])) merge(&rows[pairs - 1], &rows[i]);
        else rows[pairs++] = rows[i];
    }
    if (pairs > MAX_ROWS) {
        qsort(rows, pairs, sizeof *rows, compare_importance);
        rows[MAX_ROWS - 1].local = rows[MAX_ROWS - 1].remote = 0;
        while (pairs > MAX_ROWS) merge(&rows[MAX_ROWS - 1], &rows[--pairs]);
    }
    for (struct gv_connections *row = rows; row < rows + pairs; row++) {
        row->time_ns = time_ns, row->span_ns = span_ns;
        gv_add_evidence(GV_TABLE_CONNECTIONS, row);
    }
    return pairs;
}

static void mark_foreign(uint32_t inode) {
    struct connection *connection = find(&self.now, inode);
    if (connection && connection->owner == UNSORTED) connection->owner = FOREIGN;
}

/* The user's connections count as the job's until this finds them in another process. */
static void sort_out(int64_t time_ns) {
    struct connection *all = self.now.all;
    bool needed = false;
    for (size_t i = 0; i < self.now.count; i++)
        needed |= all[i].owner == UNSORTED && all[i].sent_bytes + all[i].received_bytes >= NOTABLE_BYTES;
    if (!needed || time_ns < self.search_due_ns) return;
    int64_t began_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    gv_visit_strangers_sockets(mark_foreign);
    for (size_t i = 0; i < self.now.count; i++)
        if (all[i].owner == UNSORTED) all[i].owner = OWN;
    int64_t cost_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    self.search_due_ns = gv_most(self.search_due_ns ? self.search_due_ns : INT64_MIN, time_ns - TIME_PER_SEARCH * SEARCH_CREDIT_NS) + TIME_PER_SEARCH * cost_ns;
}

bool gv_read_connections(void) {
    struct connections spare = self.before;
    self.before = self.now;
    self.now = (struct connections){spare.all, 0, spare.capacity};
    bool listed = list_connections(AF_INET);
    /* Each list walks the kernel's whole table, and few jobs use IPv6. */
    if (self.readings_without_ipv6++ % IPV6_READINGS == 0) {
        size_t count = self.now.count;
        list_connections(AF_INET6);
        if (self.now.count > count) self.readings_without_ipv6 = 0;
    }
    if (self.now.count) qsort(self.now.all, self.now.count, sizeof *self.now.all, compare_inodes);
    for (size_t i = 0; i < self.now.count; i++) {
        const struct connection *before = find(&self.before, self.now.all[i].inode);
        struct connection *now = &self.now.all[i];
        uint32_t resent_before = before ? before->resent_packets : 0;
        if (before) now->owner = before->owner;
        if ((int32_t)(now->resent_packets - resent_before) < 0) now->resent_packets = resent_before;
    }
    return listed;
}

int gv_add_connections(int64_t time_ns, int64_t span_ns) {
    sort_out(time_ns);
    struct gv_connections *rows = malloc((self.now.count + 1) * sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; rows && i < self.now.count; i++) {
        static const struct connection unused;
        const struct connection *now = &self.now.all[i], *before = find(&self.before, now->inode);
        struct gv_connections row = measure(now, before ? before : &unused);
        bool in_use = row.sent_bytes || row.received_bytes || row.sent_packets || row.queued_bytes;
        if (in_use && now->owner != FOREIGN) rows[count++] = row;
    }
    int added = count ? add_rows(rows, count, time_ns, span_ns) : 0;
    free(rows);
    return added;
}
