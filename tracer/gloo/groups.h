/* PyTorch's Gloo process groups, as communicators. */
#pragma once
#include "core/base.h"

struct gloo_group {
    int32_t comm; /* 0 if the members are not known */
    int32_t size, place;
    const int32_t *members; /* ranks of the job; never freed */
};

void gloo_group_made(const void *handle, int place, int size);
/* Before its destructor runs. */
void gloo_group_ends(const void *handle);
struct gloo_group gloo_group_of(const void *handle);
/* The job's rank for a place in the group, or GV_PEER_NONE. */
int32_t gloo_rank_at(const struct gloo_group *group, int64_t place);
