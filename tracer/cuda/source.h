/* The CUDA source: session.c talks to CUPTI, calls.c and activity.c turn what it reports into the device API's terms. */
#pragma once
#include "cuda/abi.h"
#include "cuda/search.h"
#include "device/device.h"

/* session.c */
/* Ends our use of CUPTI for good, because the program wants it. */
void gv_cuda_yield(void);

/* calls.c */
#define GV_MAX_CALLBACK_ID 2048 /* CUDA 13 has about 800 */
void gv_cuda_calls_start(void *driver);
/* Whether the driver function `name` is traced. If so, calls with this id are from now on. */
bool gv_cuda_register_call(uint32_t id, const char *name);
void gv_cuda_on_call(void *unused, int domain, uint32_t id, const struct gv_cupti_callback *data);
/* Whether calls with this id go unseen in a rest. */
bool gv_cuda_call_rests(uint32_t id);
/* Passes those calls over from now on, or no longer. Returns whether none of them is being recorded. */
bool gv_cuda_calls_rest(bool resting);
/* Records no further calls, and waits a while for those that have begun. */
void gv_cuda_calls_stop(void);

/* buffers.c */
/* CUPTI returns a buffer only once all its operations have finished, so a GPU that is never idle needs small ones. */
#define GV_CUPTI_BUFFER_BYTES (256 << 10)
typedef int gv_next_record(uint8_t *buffer, size_t valid_bytes, void **record);
/* NULL if memory ran out. */
uint8_t *gv_cuda_lend_buffer(void);
/* Submits its records. `buffer` may be NULL. */
void gv_cuda_take_buffer(uint8_t *buffer, size_t valid_bytes, gv_next_record *next, int64_t offset_ns);
/* Submits the finished records of buffers that CUPTI has kept for long. Call it after a flush. */
void gv_cuda_read_withheld(gv_next_record *next, int64_t (*offset_ns)(void));

/* activity.c */
/* Whether the record has both its times, and these lie within the span on CUPTI's clock. */
bool gv_cuda_ran_within(const void *record, int64_t first_ns, int64_t last_ns);
/* `offset_ns` takes CUPTI's times to CLOCK_MONOTONIC. */
void gv_cuda_on_record(const void *record, int64_t offset_ns);

/* gpus.c */
void gv_cuda_gpus_start(void *driver);
/* From CUDA's ordinal to the device's id in the trace. */
int32_t gv_cuda_device(uint32_t ordinal);
/* Lists all the node's GPUs, once one is in use. */
void gv_cuda_list_gpus(void);
void gv_cuda_sample_gpus(void);
