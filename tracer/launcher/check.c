/* jsirun --check: tries each facility the way the library does. */
#include <dlfcn.h>
#include <stdio.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/papi.h"
#include "core/scheduler.h"
#include "core/unwind.h"
#include "cuda/search.h"
#include "launcher/launcher.h"
#include "stacks/snapshot.h"

static const char *yes_or_no(bool value) { return value ? "yes" : "no"; }

static void print_cuda(void) {
    int version = gv_cuda_driver_version(gv_open_cuda_driver());
    if (!version) return (void)printf("cuda: none\n");
    Dl_info cupti;
    bool found = dladdr(gv_cuda_symbol(gv_open_cupti(version), "cuptiGetVersion"), &cupti);
    printf("cuda: %d.%d\ncupti: %s\n", version / 1000, version % 1000 / 10, found ? cupti.dli_fname : "none");
}

void gv_print_check(const char *library, const char *events) {
    gv_clock_start();
    printf("library: %s\n", library);
    printf("clock: %s\n", gv_clock_is_counter ? GV_COUNTER_NAME : "clock_gettime");
    printf("unwinder: %s\n", gv_load_unwinder());
    struct gv_descriptor schedstat = {0};
    gv_open_schedstat(&schedstat);
    printf("scheduler: %s\n", yes_or_no(gv_read_queue_ns(&schedstat) >= 0));
    printf("papi: %s\n", yes_or_no(gv_papi_load()));
    struct gv_text missing = {0};
    gv_choose_counters(events, true, &missing);
    gv_text_free(&missing);
    printf("counters: ");
    for (int i = 0; i < gv_counter_count; i++) printf("%s%s", i ? "," : "", gv_counter_names[i]);
    struct gv_counter_set set;
    gv_counters_open(&set, true);
    printf("\nrdpmc: %s\n", yes_or_no(set.open && set.cheap));
    gv_counters_close(&set);
    struct gv_camera camera = {0};
    printf("stacks: %s\n", yes_or_no(!gv_camera_open(&camera, 0)));
    gv_camera_close(&camera);
    print_cuda();
}
