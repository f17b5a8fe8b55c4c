/* The writer's side of communicators. Some programs make and free hundreds a second, so a thinned trace defines one
 * only when it has to name it. Until then the communicator has a provisional id, which its calls keep. */
#pragma once
#include "core/base.h"

#define GV_FIRST_PROVISIONAL_COMM (1 << 29)

/* Defines the communicator if need be. 0 if it has been forgotten. */
int32_t gv_define_provisional_comm(int32_t id);

GV_INLINE int32_t gv_comm_in_file(int32_t id) { return GV_UNLIKELY(id >= GV_FIRST_PROVISIONAL_COMM) ? gv_define_provisional_comm(id) : id; }

/* Whether it was freed without the trace having named it. */
bool gv_comm_went_unnamed(int32_t id);
/* Forgets one that was freed so long ago that no window can have its calls, and returns its id. 0 if there is none. */
int32_t gv_forget_a_comm(void);
