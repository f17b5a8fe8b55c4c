#include "core/wakeup.h"

_Atomic uint32_t gv_writer_wakes;
