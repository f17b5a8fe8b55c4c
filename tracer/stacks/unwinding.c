/* The unwinder is GCC's, linked from libgcc_eh.a, so nothing needs to be installed. Its usual entry walks the caller's
 * own stack, and crashes on a bad one. __frame_state_for only reads a module's tables, and tells where a frame keeps its
 * caller's registers. Those are then taken from the snapshot, within its bounds. */
#include "stacks/unwinding.h"

#include <link.h>
#include <setjmp.h>
#include <string.h>

#define CACHE_BITS 14
#define MAX_SAVED_REGISTERS 8 /* that a prologue pushes before the stack pointer which it had at entry */

/* DWARF's numbers of the registers, and how many libgcc has room for. */
#ifdef __aarch64__
enum { FP = 29, SP = 31, COLUMNS = 98 };
#define ADDRESS_MASK ((1ULL << 48) - 1) /* a signed return address has its signature above */
#else
enum { FP = 6, SP = 7, COLUMNS = 18 };
#define ADDRESS_MASK UINT64_MAX
#endif

/* libgcc keeps this layout for the sake of programs from before GCC 3. */
struct frame_state {
    void *cfa, *exception_table;
    long cfa_offset, arguments_size, place[COLUMNS];
    unsigned short cfa_register, return_column;
    char how[COLUMNS];
};
enum { UNSAVED, AT_OFFSET };

struct bases {
    void *text, *data, *function;
};

struct frame_state *__frame_state_for(void *pc, struct frame_state *state);
const void *_Unwind_Find_FDE(void *pc, struct bases *bases);

/* How to get from one instruction to its caller. The CFA is the caller's stack pointer, and the places count from it. */
struct rule {
    uintptr_t pc, function;
    struct gv_module *module;
    enum { OUTERMOST, FROM_SP, FROM_FP, COMPUTED, NO_TABLE } cfa;
    int32_t cfa_offset, return_place, fp_place; /* a place of 0: still in its register */
    bool is_innermost, is_stub; /* only the innermost frame's `pc` is known to begin an instruction */
};

static struct rule cache[1 << CACHE_BITS];
static __thread jmp_buf *escape __attribute__((tls_model("initial-exec")));

/* libgcc aborts at an instruction of a table that it does not know. The linker sends that call here. */
_Noreturn void __real_abort(void);
_Noreturn void __wrap_abort(void) {
    if (escape) longjmp(*escape, 1);
    __real_abort();
}

/* A call to another library passes a stub without a symbol, which jumps on through a pointer. No byte is read beyond the
 * instructions that must be there. */
__attribute__((no_sanitize("address", "thread"))) static bool jumps_to_library(const uint8_t *code) {
#ifdef __x86_64__
    if (code[0] == 0xf3 && code[1] == 0x0f && code[2] == 0x1e && code[3] == 0xfa) code += 4; /* endbr64 */
    if (code[0] == 0xf2) code++;                                                             /* bnd */
    return code[0] == 0xff && code[1] == 0x25;
#else
    return (void)code, false;
#endif
}

static void read_table(struct rule *rule) {
    struct bases bases;
    struct frame_state state;
    if (!_Unwind_Find_FDE((void *)rule->pc, &bases)) return;
    rule->function = (uintptr_t)bases.function;
    rule->is_stub = rule->is_innermost && jumps_to_library((const uint8_t *)rule->pc);
    rule->cfa = COMPUTED;
    if (!__frame_state_for((void *)rule->pc, &state)) return;
    rule->cfa = OUTERMOST;
    if (state.return_column >= COLUMNS || state.how[state.return_column] > AT_OFFSET) return;
    rule->cfa = state.cfa_register == SP ? FROM_SP : state.cfa_register == FP ? FROM_FP : OUTERMOST;
    rule->cfa_offset = state.cfa_offset;
    rule->return_place = state.how[state.return_column] == AT_OFFSET ? state.place[state.return_column] : 0;
    rule->fp_place = state.how[FP] == AT_OFFSET ? state.place[FP] : 0;
}

/* The loader's lock is held during this call, so that no dlclose takes the tables away. */
static int find_rule(struct dl_phdr_info *first, size_t size, void *data) {
    (void)first, (void)size;
    struct rule *rule = data;
    jmp_buf here;
    if (!(rule->module = gv_module_at((void *)rule->pc))) return 1;
    escape = &here;
    if (!setjmp(here)) read_table(rule);
    else rule->cfa = OUTERMOST;
    escape = NULL;
    return 1;
}

static const struct rule *rule_at(uintptr_t pc, bool is_innermost) {
    struct rule *rule = &cache[gv_hash(0, pc) >> (64 - CACHE_BITS)];
    if (rule->pc == pc) return rule;
    *rule = (struct rule){.pc = pc, .function = pc, .cfa = NO_TABLE, .is_innermost = is_innermost};
    dl_iterate_phdr(find_rule, rule);
    return rule;
}

/* Another library may now lie where an unloaded one did. */
static int forget_unloaded(struct dl_phdr_info *first, size_t size, void *data) {
    (void)size, (void)data;
    static unsigned long long unloads;
    if (first->dlpi_subs != unloads) memset(cache, 0, sizeof cache);
    unloads = first->dlpi_subs;
    return 1;
}

struct position {
    uintptr_t pc, sp, fp, lr;
};

/* 0 outside the snapshot. */
static uintptr_t word_at(const struct gv_snapshot *snapshot, uintptr_t address) {
    uintptr_t offset = address - snapshot->sp;
    return offset % 8 == 0 && offset / 8 < snapshot->bytes / 8 ? snapshot->stack[offset / 8] : 0;
}

static struct position by_frame_pointer(const struct gv_snapshot *snapshot, struct position at) {
    return (struct position){word_at(snapshot, at.fp + 8), at.fp + 16, word_at(snapshot, at.fp), 0};
}

/* libgcc's entry does not evaluate a CFA that is an expression. Compilers write one for two things on x86. A function that
 * realigns its stack copies its return address, and saves the stack pointer under which the original lies. And a stub of
 * the procedure linkage table has pushed nothing yet. */
static struct position by_convention(const struct gv_snapshot *snapshot, struct position at, bool innermost) {
    uintptr_t on_top = word_at(snapshot, at.sp) - 1;
    if (innermost && on_top + 1 && rule_at(on_top, false)->cfa != NO_TABLE) return (struct position){on_top + 1, at.sp + 8, at.fp, 0};
    struct position caller = by_frame_pointer(snapshot, at);
    for (int i = 1; caller.pc && i <= MAX_SAVED_REGISTERS; i++)
        if (word_at(snapshot, (caller.sp = word_at(snapshot, at.fp - 8 * i)) - 8) == caller.pc) return caller;
    return (struct position){0};
}

static struct position caller_of(const struct gv_snapshot *snapshot, struct position at, struct rule rule, bool innermost) {
    if (rule.cfa == OUTERMOST) return (struct position){0};
    if (rule.cfa == NO_TABLE) return by_frame_pointer(snapshot, at);
    if (rule.cfa == COMPUTED) return by_convention(snapshot, at, innermost);
    uintptr_t cfa = (rule.cfa == FROM_SP ? at.sp : at.fp) + rule.cfa_offset;
    /* In an epilogue, the table may still name the place from which the frame pointer has been popped. */
    bool fp_saved = rule.fp_place && cfa + rule.fp_place >= at.sp;
    return (struct position){rule.return_place ? word_at(snapshot, cfa + rule.return_place) : at.lr, cfa,
                             fp_saved ? word_at(snapshot, cfa + rule.fp_place) : at.fp, 0};
}

int gv_unwind_snapshot(const struct gv_snapshot *snapshot, bool to_interpreter, struct gv_native_frame frames[GV_MAX_NATIVE_FRAMES]) {
    dl_iterate_phdr(forget_unloaded, NULL);
    struct position at = {snapshot->pc + 1, snapshot->sp, snapshot->fp, snapshot->lr};
    int count = 0;
    for (bool innermost = true; count < GV_MAX_NATIVE_FRAMES && (at.pc &= ADDRESS_MASK) > 1; innermost = false) {
        struct rule rule = *rule_at(at.pc - 1, innermost);
        struct gv_module *module = rule.module;
        /* Further out, an address in no module is more likely a wrong guess than generated code. */
        if ((!module && !innermost) || (module && to_interpreter && module->role == GV_MODULE_INTERPRETER)) break;
        frames[count] = module ? (struct gv_native_frame){module, at.pc - module->bias, rule.function + 1 - module->bias}
                               : (struct gv_native_frame){0};
        count += !(innermost && rule.is_stub);
        struct position caller = caller_of(snapshot, at, rule, innermost);
        if (caller.sp < at.sp + !innermost) break;
        at = caller;
    }
    return count;
}
