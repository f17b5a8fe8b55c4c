#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/settings.h"
#include "launcher/launcher.h"

#define LIBRARY_NAME "libgvarp.so"
#define SEPARATORS " :"
/* LD_PRELOAD has no quoting, and the loader expands $LIB and the like. */
#define UNSAFE SEPARATORS "$"

const char *gv_find_library(void) {
    static char library[PATH_MAX + 32];
    if (!realpath("/proc/self/exe", library))
        gv_die(GV_EXIT_FAILED, "cannot tell where jsirun is installed: /proc/self/exe: %s. Mount /proc.", strerror(errno));
    for (int level = 0; level < 2 && strrchr(library, '/'); level++) *strrchr(library, '/') = 0;
    strcat(library, "/lib/" LIBRARY_NAME);
    if (access(library, R_OK))
        gv_die(GV_EXIT_FAILED, "cannot read %s: %s. Install gvarp again, or link to jsirun instead of copying it.", library,
               strerror(errno));
    return library;
}

/* The directory must be ours alone, since whoever can write there chooses the code that the job loads. */
static bool make_link(const char *parent, const char *library, char link[PATH_MAX]) {
    if (!parent || *parent != '/' || strpbrk(parent, UNSAFE) || strlen(parent) > PATH_MAX / 2) return false;
    int length = snprintf(link, PATH_MAX, "%s/gvarp-%u-%016" PRIx64, parent, geteuid(), gv_hash_text(0, library));
    struct stat status;
    mkdir(link, 0700);
    if (lstat(link, &status) || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 022) return false;
    strcpy(link + length, "/" LIBRARY_NAME);
    return !symlink(library, link) || errno == EEXIST;
}

static const char *preloadable(const char *library) {
    static char link[PATH_MAX];
    if (!strpbrk(library, UNSAFE)) return library;
    if (make_link(getenv("TMPDIR"), library, link) || make_link("/tmp", library, link)) return link;
    gv_die(GV_EXIT_FAILED, "cannot preload %s: its path has a space, colon or dollar sign, and no link to it could be "
           "made. Set TMPDIR to a writable directory, or install gvarp elsewhere.", library);
}

static bool is_sanitizer(const char *name) {
    return !strncmp(name, "libasan.", 8) || !strncmp(name, "libtsan.", 8) || !strncmp(name, "libclang_rt.", 12);
}

/* The user's own options come later, and so win. */
static void let_asan_start(void) {
    const char *own = getenv("ASAN_OPTIONS");
    if (own && strstr(own, GV_ASAN_OPTION)) return;
    struct gv_text options = {0};
    gv_text_printf(&options, GV_ASAN_OPTION "%s%s", own ? ":" : "", own ? own : "");
    if (options.failed || setenv("ASAN_OPTIONS", options.data, 1)) gv_die(GV_EXIT_FAILED, "out of memory.");
    gv_text_free(&options);
}

/* We go ahead of the others, one of which may be MPI itself; only sanitizers insist on being first. */
void gv_preload(const char *library) {
    struct gv_text list = {0}, others = {0};
#ifdef GV_SANITIZER_RUNTIME
    gv_text_printf(&list, "%s:", GV_SANITIZER_RUNTIME);
#endif
    char *existing = strdup(getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : ""), *rest = existing, *entry;
    while (existing && (entry = strtok_r(rest, SEPARATORS, &rest))) {
        if (is_sanitizer(basename(entry))) gv_text_printf(&list, "%s:", entry);
        else if (strcmp(basename(entry), LIBRARY_NAME)) gv_text_printf(&others, ":%s", entry);
    }
    gv_text_printf(&list, "%s%s", preloadable(library), others.length ? others.data : "");
    if (!existing || list.failed || others.failed || setenv("LD_PRELOAD", list.data, 1)) gv_die(GV_EXIT_FAILED, "out of memory.");
    let_asan_start();
    free(existing);
    gv_text_free(&list);
    gv_text_free(&others);
}
