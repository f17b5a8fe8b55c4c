// Kernels with known answers. "expect:" lists the critical fields as parameter[bytes], and "data" if the kernel is
// data-dependent. It builds with nvcc, and with Clang for NVIDIA and AMD without their headers.
#ifdef __NVCC__
#define THREAD int(blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS int(gridDim.x * blockDim.x)
#else
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#ifdef __HIP__
#define THREAD int(__builtin_amdgcn_workitem_id_x())
#define THREADS int(__builtin_amdgcn_workgroup_size_x())
#define __syncthreads __builtin_amdgcn_s_barrier
#else
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define THREADS __nvvm_read_ptx_sreg_ntid_x()
#endif
#endif
#define KERNEL extern "C" __global__ void
#define CALLED static __device__ __attribute__((noinline))
#define SPIN(count) for (int k = 0; k < (count); k++) x[THREAD] = x[THREAD] * x[THREAD] + 1

KERNEL no_loop(float *x, int n, float a) { // expect:
    if (THREAD < n) x[THREAD] *= a;
}
KERNEL guarded(float *x, int n, int steps, float a) { // expect: 2[0:4]
    int i = THREAD;
    if (i < n) for (int k = 0; k < steps; k++) x[i] = x[i] * a + 1;
}
KERNEL early_return(float *x, int nx, int ny, int steps, float a) { // expect: 3[0:4]
    int k = 0, i = THREAD;
    if (i % 32 >= nx || i / 32 >= ny) return;
    while (k++ < steps) x[i] = x[i] * a + 1;
}
KERNEL either_guard(float *x, int low, int high, int steps) { // expect: 3[0:4]
    if (THREAD < low || THREAD > high) SPIN(steps);
}
KERNEL guard_inside(float *x, int n, int steps, float a) { // expect: 2[0:4]
    for (int k = 0; k < steps; k++)
        if (THREAD + k < n) x[THREAD + k] *= a;
}
KERNEL unswitched(float *x, int steps, float a) { // expect: 1[0:4]
    for (int k = 0; k < steps; k++)
        if (a > 0) x[k] *= a; else x[2 * k] += 3;
}
KERNEL fixed_count(float *x, int n, float a) { // expect:
    if (THREAD < n) for (int k = 0; k < 1000; k++) x[THREAD] = x[THREAD] * a + 1;
}
KERNEL grid_stride(float *x, long n, float a) { // expect: 1[0:8]
    for (long i = THREAD; i < n; i += THREADS) x[i] *= a;
}
KERNEL nested(float *x, int rows, int columns, int pitch, int n) { // expect: 1[0:4] 2[0:4]
    for (int r = 0; r < rows; r++)
        if (THREAD < n) for (int c = 0; c < columns; c++) x[r * pitch + c] += 1;
}
KERNEL arithmetic(float *x, int first, float last, int step, int shift) { // expect: 1[0:4] 2[0:4] 3[0:4]
    for (int k = first; k < int(last * 2); k += step) x[k + shift] += 1;
}
KERNEL chosen(float *x, int fine, int few, int many, int n) { // expect: 1[0:4] 2[0:4] 3[0:4]
    int steps = few;
    if (fine) { steps = many; x[THREAD + 1] = 0; }
    if (THREAD < n) SPIN(steps);
}
KERNEL chosen_constant(float *x, int fine) { // expect: 1[0:4]
    int steps = 100;
    if (fine > THREAD) { steps = 1000; x[THREAD + 1] = 0; }
    SPIN(steps);
}
KERNEL broken_off(float *x, int may_stop, int stop) { // expect: 1[0:4] 2[0:4]
    for (int k = 0; k < 1000; k++) {
        if (k % 7 == may_stop) { x[k] = 0; if (k > stop) break; }
        x[k] += 1;
    }
}
KERNEL reused_variable(float *x, int shift, int steps) { // expect: 2[0:4]
    int i = THREAD + shift;
    x[i] = 0;
    for (i = 0; i < steps; i++) x[i] += 1;
}
KERNEL checked(float *x, int steps, int limit) { // expect: 1[0:4]
    for (int k = 0; k < steps; k++) {
#ifdef __NVCC__
        if (k * THREAD > limit) __trap();
#else
        if (k * THREAD > limit) __builtin_trap();
#endif
        x[k] += 1;
    }
}
KERNEL walking_pointer(float *x, int n) { // expect: 1[0:4]
    for (float *p = x + THREAD; p < x + n; p += THREADS) *p += 1;
}
KERNEL pointer_range(float *begin, float *end) { // expect: 0[0:8] 1[0:8]
    for (float *p = begin + THREAD; p < end; p += THREADS) *p += 1;
}
KERNEL aligning(float *x, int n) { // expect: 1[0:4]
    for (int k = (unsigned long)x % 16; k < n; k++) x[k] += 1;
}
KERNEL sparse_rows(float *x, const int *starts, int n, float a) { // expect: data
    if (THREAD < n) for (int k = starts[THREAD]; k < starts[THREAD + 1]; k++) x[k] *= a;
}
KERNEL converging(float *x, float tolerance, int most) { // expect: 1[0:4] 2[0:4] data
    float error = x[THREAD];
    for (int k = 0; k < most && error > tolerance; k++) error = error * error;
    x[THREAD] = error;
}
__constant__ int configured_steps;
KERNEL from_constant(float *x) { // expect: data
    SPIN(configured_steps);
}

struct Grid { float *x; float a; int n; char tag; short levels; int steps; double b; };
KERNEL struct_fields(int unused, Grid g) { // expect: 1[18:20] 1[20:24]
    if (THREAD < g.n) for (int k = 0; k < g.steps * g.levels; k++) g.x[k] = g.x[k] * g.a + g.b + g.tag;
}
struct Pair { int n, steps; };
KERNEL small_struct(float *x, Pair p) { // expect: 1[4:8]
    if (THREAD < p.n) SPIN(p.steps);
}
struct Levels { float a; int steps[3]; };
KERNEL indexed_field(float *x, Levels l, int level) { // expect: 1[4:8] 1[8:12] 1[12:16] 2[0:4]
    SPIN(l.steps[level]) * l.a;
}
KERNEL local_array(float *x, int few, int many, float a) { // expect: 1[0:4] 2[0:4]
    float scales[8];
    int steps[8];
    for (int k = 0; k < 8; k++) { steps[k] = k % 2 ? few + k : many - k; scales[(k + THREAD) % 8] = a * k; }
    SPIN(steps[THREAD % 8]) * scales[THREAD % 7];
}
KERNEL shared_bound(float *x, int steps, float a) { // expect: 1[0:4]
    __shared__ int bound;
    __shared__ float tile[64];
    if (THREAD == 0) bound = steps;
    tile[THREAD] = x[THREAD] * a;
    __syncthreads();
    SPIN(bound) * tile[k % 64];
}
KERNEL shared_choice(float *x, int fine) { // expect: 1[0:4]
    __shared__ int bound;
    bound = 10;
    __syncthreads();
    if (THREAD == fine) bound = 100;
    __syncthreads();
    SPIN(bound);
}

CALLED int twice(int value) { return 2 * value + THREAD; }
CALLED void spin(float *x, int steps, float a) { SPIN(steps) * a; }
CALLED void fill(Pair *p, int n, int steps) { p->n = n; p->steps = steps; }
CALLED Pair swapped(Pair p) { return Pair{p.steps + THREAD, p.n + THREAD}; }
CALLED void by_value(Grid g) { if (THREAD < g.n) spin(g.x, g.steps, g.a); }
KERNEL call(float *x, int n, int steps, float a) { // expect: 2[0:4]
    if (THREAD < twice(n)) spin(x, twice(steps), a);
}
KERNEL out_parameter(float *x, int n, int steps) { // expect: 2[0:4]
    Pair p;
    if (THREAD >= n) return;
    fill(&p, n, steps);
    SPIN(p.steps) * p.n;
}
KERNEL struct_result(float *x, Pair p) { // expect: 1[0:4]
    Pair q = swapped(p);
    SPIN(q.steps) * q.n;
}
KERNEL struct_argument(Grid g) { // expect: 0[20:24]
    by_value(g);
}
template <class Body> CALLED void apply(const Body &body) { body(THREAD); }
KERNEL captures(float *x, int n, int steps, float a) { // expect: 2[0:4]
    apply([&](int i) { if (i < n) SPIN(steps) * a; });
    apply([=](int i) { if (i < n) SPIN(steps) * a; });
}
struct Counter {
    int at, end;
    __device__ bool more() const { return at < end; }
    __device__ void next() { at++; }
};
KERNEL iterator(float *x, int n, int steps) { // expect: 2[0:4]
    if (THREAD < n) for (Counter c{0, steps}; c.more(); c.next()) x[c.at] += 1;
}
CALLED float descend(float value, int depth) {
    return depth <= 0 ? value : descend(value + 1, depth - 1) * descend(value, depth - 2) + 1;
}
KERNEL recursion(float *x, int n, int depth, float a) { // expect: 2[0:4]
    if (THREAD < n) x[THREAD] = descend(a, depth);
}
CALLED void once(float *x, int steps, float a, int) { x[THREAD] = a * steps; }
CALLED void often(float *x, int steps, float a, int) { SPIN(steps) * a; }
KERNEL indirect(float *x, int mode, int steps, float a) { // expect: 1[0:4] 2[0:4]
    void (*volatile function)(float *, int, float, int) = mode ? once : often;
    function(x, steps, a, 0);
}
KERNEL switched(float *x, int mode, int steps, int shift) { // expect: 1[0:4] 2[0:4]
    switch (mode) {
    case 0: steps *= 2; x[shift] = 1; break;
    case 1: steps += 7; x[shift + 1] = 2; break;
    case 2: steps /= 3; break;
    case 5: steps = 9; x[shift + 5] = 3; break;
    }
    SPIN(steps);
}
