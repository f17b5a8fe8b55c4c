/* One place that marks a region, reached from two callers. */
#include "marks.h"

static void exchange(void) {
    BEGIN("exchange"); /* line: exchange */
    END();
}

static void predict(void) {
    exchange(); /* line: predict */
}

static void correct(void) {
    exchange(); /* line: correct */
}

int main(void) {
    for (int i = 0; i < 3; i++) predict();
    for (int i = 0; i < 5; i++) correct();
    return 0;
}
