#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/settings.h"
#include "launcher/launcher.h"

#define MAX_RUN_ID_BYTES 200
#define WRONG_USAGE(...) gv_die(GV_EXIT_USAGE, __VA_ARGS__)

static const char help[] =
    "usage: jsirun [options] [--] PROGRAM [ARGS...]\n"
    "\n"
    "Runs PROGRAM and records a trace for variance_analysis. Start it once per rank:\n"
    "  mpirun -n 4 jsirun --backtrace --pmu -o trace -- ./solver input\n"
    "\n"
    "  -o, --out DIR          trace directory, shared by all ranks (default: measurement)\n"
    "  --accl                 trace GPU work too\n"
    "  --[no-]backtrace       tell call sites apart by their call stack\n"
    "  --[no-]pmu             read performance counters per segment\n"
    "  --events LIST          counters by PAPI name (default: " GV_DEFAULT_EVENTS "); implies --pmu\n"
    "  --kernel-params FILE   record the kernel parameters that `gvarp kernels` found critical; implies --accl\n"
    "  --full                 keep every event, however long the run\n"
    "  --thin-after SIZE      keep every event up to this size of a process's trace, then sums and windows (default: " GV_DEFAULT_THIN_AFTER ")\n"
    "  --max-size SIZE        stop recording when a process's trace has this size, such as 500M\n"
    "  --no-python-hooks      leave a Python interpreter alone: no lines, pauses or steps of Python's\n"
    "  --no-stacks            sample no stacks\n"
    "  --record-args          keep the values on the command line, except what looks like a token or password\n"
    "  --keep-last SIZE       keep only the newest SIZE of each process's trace; implies --full\n"
    "  --run-id ID            name this run (default: the launcher's job and step)\n"
    "  --check                print what can be traced on this machine, and exit\n"
    "  -h, --help, --version\n"
    "\n"
    "An option beats its variable: " GV_ENV_DIRECTORY ", " GV_ENV_BACKTRACE " (ON or OFF),\n"
    GV_ENV_DEPTH " (default: 5), " GV_ENV_PMU " (ON or OFF), " GV_ENV_EVENTS ".\n";

static void refuse_if_retired(const char *flag) {
    static const char sampling[] = "every call is counted, so leave it out; a long run's trace is thinned by itself";
    static const char *const retired[][2] = {
        {"-samp_", sampling},
        {"--samp_", sampling},
        {"--enable_samp", sampling},
        {"--window_", sampling},
        {"--print_stg", "variance_analysis writes the graph to astg.graphml"},
        {"--collect_memory", "page faults are always sampled, and --events PAPI_TOT_INS,PAPI_L3_TCM counts cache misses"},
    };
    for (size_t i = 0; i < GV_LENGTH(retired); i++)
        if (!strncmp(flag, retired[i][0], strlen(retired[i][0])))
            WRONG_USAGE("%.*s is no longer an option: %s.", (int)strcspn(flag, "="), flag, retired[i][1]);
}

/* Without the spaces and commas around it; NULL if nothing is left. */
static char *trimmed(const char *text) {
    static const char padding[] = " \t\r\n,";
    if (!text) return NULL;
    text += strspn(text, padding);
    size_t length = strlen(text);
    while (length && strchr(padding, text[length - 1])) length--;
    return length ? strndup(text, length) : NULL;
}

static bool switch_variable(const char *name) {
    static const char *const words[] = {"OFF", "ON", "0", "1", "FALSE", "TRUE", "NO", "YES"};
    char *value = trimmed(getenv(name));
    size_t word = 0;
    while (value && word < GV_LENGTH(words) && strcasecmp(value, words[word])) word++;
    if (word == GV_LENGTH(words)) WRONG_USAGE("%s is '%s'; set it to ON or OFF.", name, value);
    free(value);
    return word % 2;
}

static int depth_variable(void) {
    char *value = trimmed(getenv(GV_ENV_DEPTH)), *end;
    if (!value) return GV_DEFAULT_DEPTH;
    long depth = strtol(value, &end, 10);
    if (*end || depth < 1 || depth > GV_MAX_DEPTH)
        WRONG_USAGE(GV_ENV_DEPTH " is '%s'; set it to a number from 1 to %d.", value, GV_MAX_DEPTH);
    free(value);
    return depth;
}

/* Each name once, with single commas between. */
static const char *parse_events(const char *list) {
    static struct gv_text joined;
    char *copy = strdup(list ? list : ""), *rest = copy, *names[GV_MAX_COUNTERS], *name;
    int count = 0;
    while (copy && (name = strtok_r(rest, ", \t\r\n", &rest))) {
        int same = 0;
        while (same < count && strcasecmp(names[same], name)) same++;
        if (same < count) continue;
        if (count == GV_MAX_COUNTERS) WRONG_USAGE("at most %d counters can be recorded; list fewer.", GV_MAX_COUNTERS);
        if (strlen(name) > GV_MAX_EVENT_BYTES) WRONG_USAGE("a counter's name has at most %d characters.", GV_MAX_EVENT_BYTES);
        gv_text_printf(&joined, "%s%s", count ? "," : "", name);
        names[count++] = name;
    }
    free(copy);
    return joined.length ? joined.data : GV_DEFAULT_EVENTS;
}

static int64_t parse_size(const char *option, const char *text) {
    static const char units[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) bytes *= INT64_C(1) << 10 * (unit - units + 1), end++;
    bool known_suffix = !*end || !strcasecmp(end, "B") || (unit && !strcasecmp(end, "iB"));
    if (!known_suffix || !(bytes >= GV_LEAST_SIZE_BYTES && bytes < 1e18))
        WRONG_USAGE("%s is '%s'; give a size of 64K or more, such as 500M or 2G.", option, text);
    return bytes;
}

/* Takes `NAME VALUE` or `NAME=VALUE`, if that is what `*argument` points at. */
static bool take_value(char ***argument, const char *name, const char **value) {
    const char *flag = **argument;
    size_t length = strlen(name);
    if (strncmp(flag, name, length) || (flag[length] && flag[length] != '=')) return false;
    *value = flag[length] ? flag + length + 1 : *++*argument;
    if (!*value || !**value || (!flag[length] && !strncmp(*value, "--", 2))) WRONG_USAGE("%s needs a value; see jsirun --help.", name);
    return true;
}

static _Noreturn void print_and_exit(const char *text) { exit(fputs(text, stdout) < 0 || fflush(stdout) ? GV_EXIT_FAILED : 0); }

struct gv_options gv_parse_options(char **argv) {
    struct gv_options options = {0};
    const char *events = NULL, *size = NULL, *kept = NULL, *thin_after = NULL;
    bool full = false;
    int backtrace = -1, pmu = -1;
    char **next = *argv ? argv + 1 : argv;
    for (; *next && **next == '-'; next++) {
        const char *flag = *next;
        if (!strcmp(flag, "--")) {
            next++;
            break;
        }
        if (take_value(&next, "-o", &options.directory) || take_value(&next, "--out", &options.directory) ||
            take_value(&next, "--events", &events) || take_value(&next, "--kernel-params", &options.kernel_params) ||
            take_value(&next, "--max-size", &size) || take_value(&next, "--keep-last", &kept) ||
            take_value(&next, "--run-id", &options.run_id) || take_value(&next, "--thin-after", &thin_after))
            continue;
        refuse_if_retired(flag);
        if (!strcmp(flag, "--accl")) options.accl = true;
        else if (!strcmp(flag, "--backtrace")) backtrace = true;
        else if (!strcmp(flag, "--no-backtrace")) backtrace = false;
        else if (!strcmp(flag, "--pmu")) pmu = true;
        else if (!strcmp(flag, "--no-pmu")) pmu = false;
        else if (!strcmp(flag, "--no-python-hooks")) options.no_python_hooks = true;
        else if (!strcmp(flag, "--no-stacks")) options.no_stacks = true;
        else if (!strcmp(flag, "--record-args")) options.record_args = true;
        else if (!strcmp(flag, "--full")) full = true;
        else if (!strcmp(flag, "--check")) options.check = true;
        else if (!strcmp(flag, "-h") || !strcmp(flag, "--help")) print_and_exit(help);
        else if (!strcmp(flag, "--version")) print_and_exit("jsirun " GV_VERSION "\n");
        else WRONG_USAGE("unknown option %s; see jsirun --help.", flag);
    }
    options.accl |= options.kernel_params != NULL;
    options.command = next;
    if (!*next && !options.check) WRONG_USAGE("no program to run. Usage: jsirun [options] [--] PROGRAM [ARGS...]");
    if (options.run_id && strlen(options.run_id) > MAX_RUN_ID_BYTES) WRONG_USAGE("--run-id has at most %d bytes.", MAX_RUN_ID_BYTES);
    if (!options.directory) options.directory = getenv(GV_ENV_DIRECTORY);
    if (!options.directory || !*options.directory) options.directory = "measurement";
    options.backtrace = backtrace >= 0 ? backtrace : switch_variable(GV_ENV_BACKTRACE);
    options.depth = options.backtrace ? depth_variable() : GV_DEFAULT_DEPTH;
    options.pmu = pmu >= 0 ? pmu : events || switch_variable(GV_ENV_PMU);
    options.events = parse_events(events ? events : options.pmu || options.check ? getenv(GV_ENV_EVENTS) : NULL);
    options.max_bytes = size ? parse_size("--max-size", size) : 0;
    options.keep_last_bytes = kept ? parse_size("--keep-last", kept) : 0;
    if (size && kept) WRONG_USAGE("--max-size keeps the beginning of a trace, and --keep-last its end; give one of them.");
    if (thin_after && (full || kept)) WRONG_USAGE("%s keeps every event, and --thin-after does not; give one of them.", full ? "--full" : "--keep-last");
    if (full || kept) options.thin_after_bytes = -1;
    else if (!thin_after || strcmp(thin_after, "0")) options.thin_after_bytes = parse_size("--thin-after", thin_after ? thin_after : GV_DEFAULT_THIN_AFTER);
    return options;
}
