/* Follows a thread through its training loop: batch, forward pass, optimizer step. */
#pragma once
#include "core/record.h"

/* A framework tells these. The first two pairs do not nest within themselves. */
void py_optimizer_begins(void);
void py_optimizer_ends(void);
void py_loader_begins(void);
void py_loader_ends(void);
void py_forward_begins(void);
void py_backward_begins(void);
void py_gradients_cleared(void);
/* Whether the layer with this identity is the first that a step runs. It then calls py_batch_enters. */
bool py_is_first_layer(uintptr_t layer);
void py_batch_enters(int64_t elements, bool on_host);
/* The work that the batch stands for is done, as the thread now waits for others. */
void py_batch_done(struct gv_thread *thread);

/* Whether the thread has run a backward pass. Its steps are then the optimizer's. */
bool py_trains(void);
/* `call` is recorded too if the step made no traced call. Times are ticks. */
void py_record_step(struct gv_thread *thread, const struct gv_function *call, uint32_t site, int64_t start, int64_t end);

/* The thread has recorded a collection or a wait for the GIL, which is then not the loader's time as well. */
void py_paused(int64_t ticks);

#define PY_LOADER_LABEL "DataLoader"
/* Whether the thread is between py_loader_begins and py_loader_ends, which record all of that time. */
bool py_in_data_loader(void);
/* Whether the thread has been called by a library that loads batches. */
bool py_runs_loader(void);
