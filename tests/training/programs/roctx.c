/* Steps whose ranges have the kinds of name that training loops give them. */
#include <stdio.h>

int roctxRangePushA(const char *name);
int roctxRangePop(void);

static int push(const char *format, int number) {
    char name[64];
    snprintf(name, sizeof name, format, number);
    return roctxRangePushA(name);
}

int main(void) {
    long levels = 0;
    for (int step = 0; step < 5000; step++) {
        levels += push("iteration%d", step);
        levels += push("aten::mm, seq = %d", 7 * step) + roctxRangePop();
        for (int layer = 1; layer < 3; layer++) levels += push("conv%d", layer) + roctxRangePop();
        for (int twice = 0; twice < 2; twice++) levels += push("micro_%d", step) + roctxRangePop();
        levels += roctxRangePop();
    }
    printf("%ld\n", levels);
    return 0;
}
