/* Three phases of a second. A step touches 20 fresh pages in 2 ms, then 40 in 4 ms (more work), then 20 in 4 ms
 * (slower work). Prints the Unix time at which it began. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "marks.h"

int main(void) {
    static const int pages[] = {20, 40, 20};
    static const double step_s[] = {0.002, 0.004, 0.004};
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
        spin_until(CLOCK_MONOTONIC, end_s);
        END();
    }
    return 0;
}
