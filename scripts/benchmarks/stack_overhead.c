/* Reads the clock 20 frames deep, and returns the share of `seconds`, `after` a while, that short interruptions took. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SHORTEST_S 3e-6
#define LONGEST_S 1e-3 /* a longer one is another process's time slice */

void gvarp_region_begin(const char *name, int64_t work) __attribute__((weak));

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

double interrupted_share(double after, double seconds, int depth) {
    if (depth) return interrupted_share(after, seconds, depth - 1);
    if (gvarp_region_begin) gvarp_region_begin("all", 0);
    for (double begin_s = now_s() + after; now_s() < begin_s;) continue;
    double lost_s = 0, end_s = now_s() + seconds;
    for (double before_s = now_s(), after_s; (after_s = now_s()) < end_s; before_s = after_s)
        if (after_s - before_s > SHORTEST_S && after_s - before_s < LONGEST_S) lost_s += after_s - before_s;
    return lost_s / seconds;
}

int main(int argc, char **argv) { printf("%f\n", interrupted_share(atof(argv[argc - 2]), atof(argv[argc - 1]), 20)); }
