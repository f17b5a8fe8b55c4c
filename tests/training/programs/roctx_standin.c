/* Counts levels, as ROCTX does. */
static int level;

int roctxRangePushA(const char *name) { return name ? level++ : -1; }
int roctxRangePop(void) { return level ? --level : -1; }
