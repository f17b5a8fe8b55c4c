/* What the stand-in driver offers besides NVIDIA's functions: programs say what a GPU would have reported. */
#pragma once
#include <cupti.h>

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 Kernel;
#else
typedef CUpti_ActivityKernel9 Kernel;
#endif

/* Every kernel has the parameters (struct of 16 bytes, int). */
#define KERNEL_HANDLE ((CUfunction)8)
#define FUNCTION_HANDLE ((CUfunction)16)

extern CUresult standin_result;       /* of the next calls */
extern CUcontext standin_context;     /* likewise */
extern void (*standin_inside)(void);  /* runs once, inside the next call */
extern size_t standin_dropped;
extern _Atomic size_t standin_callbacks; /* calls that were reported */

/* Returns the call's correlation id. */
uint32_t standin_call(CUpti_CallbackId id, const void *parameters, const char *kernel);
#define CALL(name, kernel, ...) standin_call(CUPTI_DRIVER_TRACE_CBID_##name, &(name##_params){__VA_ARGS__}, kernel)
void standin_record(const void *record, size_t bytes);
#define RECORD(type, ...) standin_record(&(type){__VA_ARGS__}, sizeof(type))
/* CUPTI's clock. */
uint64_t standin_now(void);
