// One spelling for CUDA and HIP, whose runtime calls differ only in their prefix: gpu(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define gpu(name) hip##name
#define gpuMallocPinned(pointer, bytes) hipHostMalloc(pointer, bytes, hipHostMallocDefault)
#else
#include <cuda_runtime.h>
#define gpu(name) cuda##name
#define gpuMallocPinned cudaMallocHost
#endif
