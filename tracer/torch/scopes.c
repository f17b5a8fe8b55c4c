/* PyTorch marks its optimizer steps, its data loaders and DDP's forward pass for its own profiler, whether or not that
 * runs. Those marks and the calls of a model's first layer show the training loop, with no change to any Python object. */
#include <string.h>

#include "core/state.h"
#include "python/hooks.h"
#include "python/loop.h"
#include "python/repeats.h"
#include "torch/abi.h"

#ifdef __x86_64__

/* A scope's RecordFunction lies in the object that its beginning returns, after the reference counts. */
#define MAX_RECORD_OFFSET 32

static __thread struct {
    const char *optimizer, *loader;
} open_scopes __attribute__((tls_model("initial-exec")));

static bool watching(void) { return gv_tracing() && gv_python_wanted(); }

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static void begin_scope(const char *name, const char *scope) {
    if (!open_scopes.optimizer && starts_with(name, "Optimizer.step#")) {
        open_scopes.optimizer = scope;
        py_optimizer_begins();
    } else if (!open_scopes.loader && starts_with(name, "enumerate(DataLoader)#")) {
        open_scopes.loader = scope;
        py_loader_begins();
    } else if (!open_scopes.optimizer && starts_with(name, "Optimizer.zero_grad#")) {
        py_gradients_cleared();
    } else if (!strcmp(name, "DistributedDataParallel.forward")) {
        py_forward_begins();
    }
}

/* Both of libstdc++'s forms of a string begin with the address of its text. */
#define ENTER(wrapper, symbol)                                                                                   \
    TORCH_WRAPPER_FOR("torch_enter", char **, wrapper, symbol, (char **scope, const char *const *name, const void *arguments)) { \
        TORCH_FUNCTION(__typeof__(&wrapper), symbol)(scope, name, arguments);                                    \
        if (watching()) begin_scope(*name, *scope);                                                              \
        return scope;                                                                                            \
    }
#define ENTER_NEW "_ZN5torch8autograd8profiler25record_function_enter_new"
ENTER(torch_enter, ENTER_NEW "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E")
ENTER(torch_enter_old_strings, ENTER_NEW "ERKSsRKSt8optionalISsE")

static bool closes(const char **scope, const char *record) {
    if (!*scope || (uintptr_t)record - (uintptr_t)*scope > MAX_RECORD_OFFSET) return false;
    *scope = NULL;
    return true;
}

#define END "_ZN2at14RecordFunction3endEv"
TORCH_WRAPPER(void, torch_end, END, (char *record)) {
    torch_check_names();
    if (closes(&open_scopes.optimizer, record)) py_optimizer_ends();
    if (closes(&open_scopes.loader, record)) py_loader_ends();
    TORCH_FUNCTION(__typeof__(&torch_end), END)(record);
}

/* Compiled code calls no layer that could be seen, but its backward pass starts as any other does. */
#define EXECUTE "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
TORCH_WRAPPER(void *, torch_backward, EXECUTE, (void *result, void *engine, long a, long b, long c, long d, long e, long f)) {
    if (watching()) py_backward_begins();
    return TORCH_FUNCTION(__typeof__(&torch_backward), EXECUTE)(result, engine, a, b, c, d, e, f);
}

/* torch.no_grad ends in the first of these, and torch.inference_mode in the second. */
#define AUTOGRAD_SWITCH(wrapper, symbol)                        \
    TORCH_WRAPPER(void, wrapper, symbol, (long a, long b)) {    \
        TORCH_FUNCTION(__typeof__(&wrapper), symbol)(a, b);     \
        py_autograd_switches();                                 \
    }
AUTOGRAD_SWITCH(torch_grad_mode, "_ZN3c108GradMode11set_enabledEb")
AUTOGRAD_SWITCH(torch_inference_mode, "_ZN3c104impl33_force_tls_local_dispatch_key_setENS0_19LocalDispatchKeySetE")

static void run_layer(const struct torch_tensor *input, const struct torch_tensor *weight, bool looks_up) {
    if (looks_up && watching()) py_tokens_enter();
    /* A language model's last layer often shares its weights with the embedding. */
    if (!watching() || !py_is_first_layer((uintptr_t)weight->implementation + looks_up)) return;
    struct torch_size size = torch_size_of(input);
    py_batch_enters(size.elements, size.on_host);
}

/* What follows the two tensors is handed on word by word. */
typedef const struct torch_tensor *tensor;
#define LAYER(wrapper, symbol, looks_up, parameters, ...)       \
    TORCH_WRAPPER(void *, wrapper, symbol, parameters) {        \
        run_layer(input, weight, looks_up);                     \
        return TORCH_FUNCTION(__typeof__(&wrapper), symbol)(__VA_ARGS__); \
    }
#define CONVOLUTION(wrapper, name)                                                                                     \
    LAYER(wrapper, "_ZN2at4_ops6" name "4callERKNS_6TensorES4_RKSt8optionalIS2_EN3c108ArrayRefINS9_6SymIntEEESC_SC_SB_", false, \
          (void *result, tensor input, tensor weight, long a, long b, long c, long d, long e, long f, long g, long h), \
          result, input, weight, a, b, c, d, e, f, g, h)

CONVOLUTION(torch_conv1d, "conv1d")
CONVOLUTION(torch_conv2d, "conv2d")
CONVOLUTION(torch_conv3d, "conv3d")
LAYER(torch_linear, "_ZN2at4_ops6linear4callERKNS_6TensorES4_RKSt8optionalIS2_E", false,
      (void *result, tensor input, tensor weight, long a), result, input, weight, a)
LAYER(torch_embedding, "_ZN2at4_ops9embedding4callERKNS_6TensorES4_N3c106SymIntEbb", true,
      (void *result, tensor weight, tensor input, long a, long b, long c), result, weight, input, a, b, c)

#endif
