/* How jsirun tells the library what to do. It checks and normalizes every value first. */
#pragma once

#define GV_ENV_TRACING "GVARP_TRACING"
#define GV_ENV_DIRECTORY "JSI_MEASUREMENT_DIR"
/* `gvarp site` traces whole jobs into this directory, unless the user sets the second to "off" or runs jsirun. */
#define GV_ENV_SITE_DIRECTORY "GVARP_SITE_TRACE"
#define GV_ENV_SITE "GVARP_SITE"
#define GV_ENV_BACKTRACE "JSI_ENABLE_BACKTRACE"
#define GV_ENV_DEPTH "JSI_BACKTRACE_MAX_DEPTH"
#define GV_ENV_PMU "JSI_ENABLE_PMU"
#define GV_ENV_EVENTS "JSI_COLLECT_PMU_EVENT"
#define GV_ENV_ACCL "GVARP_ACCL"
#define GV_ENV_PYTHON_HOOKS "GVARP_PYTHON_HOOKS"
#define GV_ENV_STACKS "GVARP_STACKS"
#define GV_ENV_RECORD_ARGS "GVARP_RECORD_ARGS"
#define GV_ENV_KERNEL_PARAMS "GVARP_KERNEL_PARAMS"
#define GV_ENV_CUDA_INJECTION "CUDA_INJECTION64_PATH"
#define GV_ENV_NVTX_INJECTION "NVTX_INJECTION64_PATH"
#define GV_ENV_MAX_BYTES "GVARP_MAX_BYTES"
#define GV_ENV_KEEP_LAST_BYTES "GVARP_KEEP_LAST_BYTES"
#define GV_ENV_THIN_AFTER_BYTES "GVARP_THIN_AFTER_BYTES" /* unset where every event is kept */
#define GV_ENV_RUN_ID "GVARP_RUN_ID"
#define GV_ENV_PLACEHOLDER "GVARP_PLACEHOLDER"

#define GV_ASAN_OPTION "verify_asan_link_order=0"
#define GV_LEAST_SIZE_BYTES 65536 /* of --max-size and --keep-last */
#define GV_DEFAULT_THIN_AFTER "64M"
#define GV_DEFAULT_DEPTH 5
#define GV_MAX_DEPTH 32
#define GV_DEFAULT_EVENTS "PAPI_TOT_INS"
#define GV_MAX_EVENT_BYTES 127
