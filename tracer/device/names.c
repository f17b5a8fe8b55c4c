/* The node's GPUs. */
#include "core/definitions.h"
#include "core/map.h"
#include "core/state.h"
#include "device/device.h"

int32_t gv_define_device(const char *uuid, const char *pci, const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct gv_map by_uuid;
    static int32_t count;
    if (!gv_tracing()) return 0;
    GV_PROTECT_CALLER;
    uint64_t key = uuid && *uuid ? gv_hash_text(0, uuid) : 0;
    pthread_mutex_lock(&lock);
    int32_t id = key ? gv_map_get(&by_uuid, key) : 0;
    if (!id) {
        id = ++count;
        if (key) gv_map_put(&by_uuid, key, id);
        struct gv_text line = {0};
        gv_text_printf(&line, "{\"type\":\"device\",\"id\":%d", id);
        gv_text_field(&line, "uuid", uuid ? uuid : "");
        gv_text_field(&line, "pci", pci ? pci : "");
        gv_text_field(&line, "name", name ? name : "");
        gv_define(&line);
    }
    pthread_mutex_unlock(&lock);
    return id;
}
