/* Three phases of a second. A step touches 20 fresh pages in 20 ms, then 40 in 40 ms (more work), then 20 in 40 ms
 * (slower work). It sleeps until its end, so a shared core hardly stretches it. Prints the Unix time at which it began. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "marks.h"

int main(void) {
    static const int pages[] = {20, 40, 20};
    static const double step_s[] = {0.02, 0.04, 0.04};
    long page_bytes = getpagesize();
    BEGIN("start");
    END();
    printf("%f\n", seconds(CLOCK_REALTIME));
    double began_s = seconds(CLOCK_MONOTONIC);
    for (int phase; (phase = seconds(CLOCK_MONOTONIC) - began_s) < 3;) {
        BEGIN("step");
        double end_s = seconds(CLOCK_MONOTONIC) + step_s[phase];
        char *memory = mmap(NULL, pages[phase] * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return 1;
        for (int page = 0; page < pages[phase]; page++) memory[page * page_bytes] = 1;
        munmap(memory, pages[phase] * page_bytes);
        double left_s = end_s - seconds(CLOCK_MONOTONIC);
        if (left_s > 0) usleep(1e6 * left_s);
        END();
    }
    return 0;
}
