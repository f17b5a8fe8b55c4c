/* The rows that wait for the next evidence chunk, and the definitions that they name. For the writer only. */
#pragma once
#include "core/base.h"

/* `row` is the table's struct in format.h. */
void gv_add_evidence(enum gv_table table, const void *row);
void gv_write_evidence(void);

/* These define what is new. The label of an empty text is 0. */
int64_t gv_label_id(const char *text);
int64_t gv_task_id(int pid, const char *name, bool own);
