/* gv_warn itself is in record.h. */
#pragma once
#include "core/record.h"

void gv_warn_start(void);
