/* What the plugin and the intercepted calls know of each other, so that each operation counts once. */
#pragma once
#include "device/device.h"
#include "core/base.h"

/* The operation of the intercepted call that this thread is in, or NULL. */
extern __thread const struct gv_comm_operation *nccl_intercepted;
extern _Atomic bool nccl_setup_intercepted, nccl_plugin_runs;
