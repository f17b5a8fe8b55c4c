/* What we rely on of PyTorch's C++ side. Its libraries call their own exported functions through the loader, so a
 * preloaded function of the same mangled name comes first. A signature that changes has another name; see names.c.
 *
 * On x86-64, a C++ function that returns an object takes that object's address first, and returns it. The wrappers
 * spell that out, so they exist only there. Exceptions pass through them, so none holds a lock across the real call. */
#pragma once
#include "core/base.h"
#include "core/next.h"
#include "core/record.h"

struct torch_name {
    const char *purpose, *symbol; /* names with the same purpose stand in for each other */
};

/* The purpose of a name whose operation some supported releases do not have at all. */
#define TORCH_OPTIONAL "optional"

/* Declares the exported `wrapper` under the name `symbol`, and begins its definition. */
#define TORCH_WRAPPER(result, wrapper, symbol, parameters) TORCH_WRAPPER_FOR(#wrapper, result, wrapper, symbol, parameters)
#define TORCH_WRAPPER_FOR(purpose, result, wrapper, symbol, parameters)                                                  \
    __attribute__((used, section("torch_names"), aligned(16))) static const struct torch_name name_of_##wrapper = {purpose, symbol}; \
    GV_EXPORT result wrapper parameters __asm__(symbol);                                                                 \
    result wrapper parameters

/* Once PyTorch has been loaded: warns, the first time, if it lacks a name. */
void torch_check_names(void);

/* The function of PyTorch's that has this name, as a `type`, or NULL. */
#define TORCH_FUNCTION(type, symbol)                                                        \
    ({                                                                                      \
        static void *_Atomic known_;                                                        \
        void *function_ = GV_LOAD(known_, relaxed);                                         \
        if (GV_UNLIKELY(!function_)) known_ = function_ = gv_next_function(symbol, __builtin_return_address(0)); \
        (type) function_;                                                                   \
    })

/* std::vector */
struct torch_vector {
    const void *begin, *end;
};

/* at::Tensor */
struct torch_tensor {
    const int64_t *implementation;
};

struct torch_size {
    int64_t elements, bytes;
    bool on_host;
};

/* All 0 if the size is not plain to see. It calls nothing, so no subclass or compiler can notice. */
struct torch_size torch_size_of(const struct torch_tensor *tensor);
/* Of a vector of tensors. */
int64_t torch_bytes_of_all(const struct torch_vector *tensors);
