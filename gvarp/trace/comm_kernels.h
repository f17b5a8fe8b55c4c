/* Kernels that wait for other ranks, for the tracer and for Python. Each line is a part of a kernel's name that reads
 * the same mangled and demangled. GVARP_COMM_KERNELS adds more. */

/* NCCL and RCCL */
COMM_KERNEL("ncclKernel")
COMM_KERNEL("ncclDevKernel")
COMM_KERNEL("ncclSym")
COMM_KERNEL("rccl")
COMM_KERNEL("ncclAllReduce") /* before 2.8, a kernel is named for its call */
COMM_KERNEL("ncclAllGather")
COMM_KERNEL("ncclReduce")
COMM_KERNEL("ncclBroadcast")
COMM_KERNEL("ncclSendRecv")
/* MSCCL and MSCCL++ */
COMM_KERNEL("msccl")
/* NVSHMEM, rocSHMEM and DeepEP */
COMM_KERNEL("nvshmem")
COMM_KERNEL("rocshmem")
COMM_KERNEL("deep_ep")
/* vLLM and SGLang */
COMM_KERNEL("cross_device_reduce")
COMM_KERNEL("quickreduce")
/* TensorRT-LLM and FlashInfer */
COMM_KERNEL("ShotAllReduce")
COMM_KERNEL("allreduce_fusion_kernel")
/* PyTorch's symmetric memory */
COMM_KERNEL("_shot_all_reduce")
COMM_KERNEL("multimem_all_")
/* HIP waits for a value in memory with a kernel of its own. */
COMM_KERNEL("__amd_rocclr_streamOpsWait")
COMM_KERNEL("__amd_rocclr_batchMemOp")
/* Transformer Engine */
COMM_KERNEL("userbuffers_")
