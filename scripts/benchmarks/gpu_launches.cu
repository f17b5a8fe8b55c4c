// Launches an empty kernel as fast as it can, and prints the microseconds per launch.
#include <chrono>
#include <cstdio>

extern "C" __global__ void empty(int rounds) {
    for (int i = 0; i < rounds; i++) __nanosleep(1);
}

static bool launch(int count) {
    for (int i = 0; i < count; i++) empty<<<1, 32>>>(0);
    return cudaDeviceSynchronize() == cudaSuccess;
}

int main() {
    const int WARM_UP = 20000, LAUNCHES = 200000;
    if (!launch(WARM_UP)) return fprintf(stderr, "no usable GPU\n"), 1;
    auto start = std::chrono::steady_clock::now();
    if (!launch(LAUNCHES)) return 1;
    printf("us_per_launch=%.4f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / LAUNCHES);
}
