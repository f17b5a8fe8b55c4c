/* Finds NVIDIA's libraries. jsirun --check shares it. */
#pragma once
#include "core/base.h"

#define GV_OLDEST_CUDA 12
#define GV_NEWEST_CUDA 13

/* The address of a function, or NULL; leaves no error for the program's dlerror. */
void *gv_cuda_symbol(void *library, const char *name);
/* NULL if there is none. */
void *gv_open_cuda_driver(void);
/* As 13020 for CUDA 13.2; 0 if unknown. */
int gv_cuda_driver_version(void *driver);
/* The CUPTI that the process has loaded, or NULL. */
void *gv_loaded_cupti(void);
/* That one, else one that a driver of this version can serve, else NULL. */
void *gv_open_cupti(int driver_version);
