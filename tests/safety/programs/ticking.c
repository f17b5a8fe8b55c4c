/* usage: ticking MICROSECONDS. Takes steps of about that length until it is killed; each states its number as its work. */
#include <stdlib.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

int main(int argc, char **argv) {
    if (argc != 2 || !gvarp_region_begin) return 2;
    int step_us = atoi(argv[1]), burst = step_us < 1000 ? 1000 / step_us : 1;
    for (int64_t step = 1;; step++) {
        gvarp_region_begin("step", step), gvarp_region_end();
        if (step == 1 && write(STDOUT_FILENO, "\n", 1) != 1) return 1;
        if (step % burst == 0) usleep(step_us * burst);
    }
}
