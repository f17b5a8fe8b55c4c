#include "core/crowds.h"

#include <string.h>

#include "core/fork.h"
#include "core/map.h"

/* A directory's files and its subdirectories count apart, so that many dumps do not hide the checkpoints below them. */
#define MAX_FILES 16
#define MAX_SUBDIRECTORIES 64
#define MAX_NAMES 8192

/* By the hash of a path: the admitted files and directories, and for each admitted entry a mark of its place in its directory. */
static struct gv_map admitted, places;

GV_AFTER_FORK { admitted = places = (struct gv_map){0}; }

/* Takes the first of the directory's places that is free. */
static bool admit(uint64_t entry, uint64_t directory, bool is_file) {
    if (gv_map_get(&admitted, entry)) return true;
    int most = is_file ? MAX_FILES : MAX_SUBDIRECTORIES, place = 0;
    uint64_t kind = gv_hash(directory, is_file);
    if (admitted.count >= MAX_NAMES || gv_map_get(&places, gv_hash(kind, most - 1))) return false;
    while (gv_map_get(&places, gv_hash(kind, place))) place++;
    return gv_map_put(&places, gv_hash(kind, place), 1) && gv_map_put(&admitted, entry, 1);
}

void gv_bound_file_name(char *path) {
    uint64_t directory = *path == '/';
    for (char *name = path + strspn(path, "/"); *name;) {
        char *end = name + strcspn(name, "/");
        uint64_t entry = gv_hash(directory, 2);
        for (const char *letter = name; letter < end; letter++) entry = gv_hash(entry, (uint8_t)*letter);
        if (!admit(entry, directory, !*end)) return (void)strcpy(name, "*");
        directory = entry;
        name = end + strspn(end, "/");
    }
}
