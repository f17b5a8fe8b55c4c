#include "core/counters.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/descriptor.h"
#include "core/papi.h"
#include "core/settings.h"

#define CHEAP_READ_NS 150 /* a real rdpmc takes a tenth of this, a trapped one ten times as long */
#define MAX_UNCOUNTED_NS 1000 /* the kernel updates the two times one after the other */

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define LOADS(cache, result) \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct event {
    const char *name;
    uint32_t type;
    uint64_t config;
} events[] = {
    {"PAPI_TOT_INS", HARDWARE(INSTRUCTIONS)},
    {"PAPI_TOT_CYC", HARDWARE(CPU_CYCLES)},
    {"PAPI_REF_CYC", HARDWARE(REF_CPU_CYCLES)},
    {"PAPI_BR_INS", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"PAPI_BR_MSP", HARDWARE(BRANCH_MISSES)},
    {"PAPI_L3_TCA", HARDWARE(CACHE_REFERENCES)},
    {"PAPI_L3_TCM", HARDWARE(CACHE_MISSES)},
    {"PAPI_L1_DCA", LOADS(L1D, ACCESS)},
    {"PAPI_L1_DCM", LOADS(L1D, MISS)},
    {"PAPI_L1_LDM", LOADS(L1D, MISS)},
    {"PAPI_L1_ICM", LOADS(L1I, MISS)},
    {"PAPI_TLB_DM", LOADS(DTLB, MISS)},
    {"PAPI_TLB_IM", LOADS(ITLB, MISS)},
    {"perf::INSTRUCTIONS", HARDWARE(INSTRUCTIONS)},
    {"perf::CYCLES", HARDWARE(CPU_CYCLES)},
    {"perf::TASK-CLOCK", SOFTWARE(TASK_CLOCK)},
    {"perf::CPU-CLOCK", SOFTWARE(CPU_CLOCK)},
    {"perf::PAGE-FAULTS", SOFTWARE(PAGE_FAULTS)},
    {"perf::MINOR-FAULTS", SOFTWARE(PAGE_FAULTS_MIN)},
    {"perf::MAJOR-FAULTS", SOFTWARE(PAGE_FAULTS_MAJ)},
};

const char *gv_counter_names[GV_MAX_COUNTERS];
int gv_counter_count;
_Atomic bool gv_counters_missed;
/* Perf events come first among the counters, PAPI's after them. */
static const struct event *perf_events[GV_MAX_COUNTERS];
static int perf_count;

/* The descriptor of the group's first event, or -1. */
static int leader_of(const struct gv_counter_set *set) {
    for (int i = 0; i < set->perf_count; i++)
        if (set->perf[i].fd >= 0) return set->perf[i].fd;
    return -1;
}

static bool add_perf_event(struct gv_counter_set *set, const struct event *event, pid_t tid) {
    bool leader = leader_of(set) < 0;
    /* A pinned group is never multiplexed, which would make equal work differ. */
    uint64_t format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    struct perf_event_attr attributes = {.size = sizeof attributes, .type = event->type, .config = event->config,
                                         .read_format = format, .pinned = leader, .disabled = leader,
                                         .exclude_kernel = 1, .exclude_hv = 1};
    int fd = syscall(SYS_perf_event_open, &attributes, tid, -1, leader_of(set), PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) return false;
    __auto_type counter = &set->perf[set->perf_count++];
    counter->fd = fd;
    ioctl(counter->fd, PERF_EVENT_IOC_ID, &counter->id);
    void *page = event->type == PERF_TYPE_SOFTWARE ? MAP_FAILED
                                                   : mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, counter->fd, 0);
    counter->page = page == MAP_FAILED ? NULL : page;
    return true;
}

/* The protocol is in linux/perf_event.h: retry while the kernel changes the page. */
static bool read_directly(const volatile struct perf_event_mmap_page *page, int64_t *value, int64_t *uncounted_ns) {
#ifdef __x86_64__
    if (!page) return false;
    uint32_t sequence;
    do {
        sequence = page->lock;
        atomic_signal_fence(memory_order_seq_cst);
        uint32_t index = page->index, unused_bits = 64 - page->pmc_width;
        if (!page->cap_user_rdpmc || !index) return false;
        *value = page->offset + ((int64_t)((uint64_t)__builtin_ia32_rdpmc(index - 1) << unused_bits) >> unused_bits);
        *uncounted_ns = page->time_enabled - page->time_running;
        atomic_signal_fence(memory_order_seq_cst);
    } while (page->lock != sequence);
    return true;
#else
    (void)page, (void)value, (void)uncounted_ns;
    return false;
#endif
}

/* The kernel keeps what the software events count for every thread anyway. */
static int64_t read_account(const struct event *event) {
    if (event->config == PERF_COUNT_SW_TASK_CLOCK || event->config == PERF_COUNT_SW_CPU_CLOCK) return gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (event->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ ? 0 : usage.ru_minflt) +
           (event->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ? 0 : usage.ru_majflt);
}

static bool read_without_descriptors(const struct gv_counter_set *set, int64_t *values, int64_t *uncounted_ns) {
    for (int i = 0; i < set->perf_count; i++) {
        if (perf_events[i]->type == PERF_TYPE_SOFTWARE) values[i] = read_account(perf_events[i]);
        else if (!read_directly(set->perf[i].page, &values[i], uncounted_ns)) return false;
    }
    return true;
}

static bool read_all_directly(const struct gv_counter_set *set, int64_t *values, int64_t *uncounted_ns) {
    for (int i = 0; i < gv_counter_count; i++)
        if (i >= set->perf_count || !read_directly(set->perf[i].page, &values[i], uncounted_ns)) return false;
    return true;
}

static bool direct_reading_is_cheap(const struct gv_counter_set *set) {
    int64_t values[GV_MAX_COUNTERS], uncounted_ns;
    for (int attempt = 0; attempt < 5; attempt++) {
        int64_t start_ns = gv_clock_ns(CLOCK_MONOTONIC);
        if (!read_all_directly(set, values, &uncounted_ns)) return false;
        if (gv_clock_ns(CLOCK_MONOTONIC) - start_ns < CHEAP_READ_NS * gv_counter_count) return true;
    }
    return false;
}

static bool read_set(const struct gv_counter_set *set, int64_t *values, int64_t *uncounted_ns) {
    if (set->cheap && read_all_directly(set, values, uncounted_ns)) return true;
    GV_PROTECT_CALLER;
    if (!set->has_descriptors) return read_without_descriptors(set, values, uncounted_ns);
    if (set->perf_count) {
        struct {
            int64_t count, enabled_ns, running_ns, values[GV_MAX_COUNTERS];
        } group;
        size_t value_bytes = set->perf_count * sizeof *values, bytes = offsetof(__typeof__(group), values) + value_bytes;
        if (read(set->perf[0].fd, &group, bytes) != (ssize_t)bytes) return false;
        memcpy(values, group.values, value_bytes);
        *uncounted_ns = group.enabled_ns - group.running_ns;
    }
    return set->papi_set == GV_PAPI_NONE || gv_papi_read(set->papi_set, values + set->perf_count);
}

/* On a CPU with two kinds of cores, a group counts on one kind only. Work on the other would look like none. */
bool gv_counters_read(struct gv_counter_set *set, int64_t *values) {
    int64_t before_ns = set->uncounted_ns;
    if (!read_set(set, values, &set->uncounted_ns)) return false;
    if (set->uncounted_ns - before_ns <= MAX_UNCOUNTED_NS) return true;
    gv_counters_missed = true;
    return false;
}

struct opening {
    struct gv_counter_set *set;
    pid_t tid;
    bool works;
};

static void open_perf_events(void *state) {
    struct opening *opening = state;
    struct gv_counter_set *set = opening->set;
    for (int i = 0; opening->works && i < perf_count; i++) {
        if (set->has_descriptors || perf_events[i]->type != PERF_TYPE_SOFTWARE) opening->works = add_perf_event(set, perf_events[i], opening->tid);
        else set->perf[set->perf_count++].fd = -1;
    }
    if (opening->works && leader_of(set) >= 0) opening->works = !ioctl(leader_of(set), PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
    /* An event goes on counting as long as its page is mapped. */
    for (int i = 0; !set->has_descriptors && i < set->perf_count; i++)
        if (set->perf[i].fd >= 0) close(set->perf[i].fd);
}

void gv_counters_open(struct gv_counter_set *set, bool with_descriptors) {
    *set = (struct gv_counter_set){.open = true, .has_descriptors = with_descriptors, .papi_set = GV_PAPI_NONE};
    struct opening opening = {set, syscall(SYS_gettid), gv_counter_count};
    if (with_descriptors) open_perf_events(&opening);
    else gv_run_aside(open_perf_events, &opening);
    bool works = opening.works;
    if (works && gv_counter_count > perf_count) {
        if (with_descriptors) set->papi_set = gv_papi_open(gv_counter_names + perf_count, gv_counter_count - perf_count);
        works = set->papi_set != GV_PAPI_NONE;
    }
    int64_t values[GV_MAX_COUNTERS];
    if (works && read_set(set, values, &set->uncounted_ns)) set->cheap = direct_reading_is_cheap(set);
    else gv_counters_close(set);
}

static bool still_ours(const struct gv_counter_set *set, int index) {
    uint64_t id = 0;
    return !ioctl(set->perf[index].fd, PERF_EVENT_IOC_ID, &id) && id == set->perf[index].id;
}

bool gv_counters_intact(const struct gv_counter_set *set) { return !set->has_descriptors || !set->perf_count || still_ours(set, 0); }

void gv_counters_close(struct gv_counter_set *set) {
    if (!set->open) return;
    for (int i = set->perf_count; i--;) {
        if (set->perf[i].page) munmap(set->perf[i].page, getpagesize());
        if (set->has_descriptors && still_ours(set, i)) close(set->perf[i].fd);
    }
    if (set->papi_set != GV_PAPI_NONE) gv_papi_close(set->papi_set);
    set->open = false;
}

/* Keeps a counter if it opens together with those before it. `event` is NULL for one of PAPI's. */
static bool try_counter(const char *name, const struct event *event, bool with_descriptors) {
    gv_counter_names[gv_counter_count++] = name;
    if (event) perf_events[perf_count++] = event;
    struct gv_counter_set set;
    gv_counters_open(&set, with_descriptors);
    bool opened = set.open;
    gv_counters_close(&set);
    if (!opened) gv_counter_count--, perf_count -= event != NULL;
    return opened;
}

void gv_choose_counters(const char *list, bool with_descriptors, struct gv_text *missing) {
    static char copy[GV_MAX_COUNTERS * (GV_MAX_EVENT_BYTES + 1)];
    strncpy(copy, list, sizeof copy - 1);
    char *rest = copy, *name, *others[GV_MAX_COUNTERS];
    int other_count = 0;
    while (gv_counter_count + other_count < GV_MAX_COUNTERS && (name = strtok_r(rest, ",", &rest))) {
        const struct event *event = events;
        while (event < events + GV_LENGTH(events) && strcasecmp(event->name, name)) event++;
        if (event == events + GV_LENGTH(events) || !try_counter(event->name, event, with_descriptors))
            others[other_count++] = name;
    }
    for (int i = 0; i < other_count; i++) {
        if (!strncasecmp(others[i], "PAPI_", 5))
            for (char *letter = others[i]; *letter; letter++) *letter = toupper((unsigned char)*letter);
        /* Where the kernel cannot count instructions, PAPI cannot either; spare the job its slow start. */
        bool hopeless = !strcmp(others[i], "PAPI_TOT_INS");
        if (hopeless || !try_counter(others[i], NULL, with_descriptors))
            gv_text_printf(missing, "%s%s", missing->length ? ", " : "", others[i]);
    }
}
