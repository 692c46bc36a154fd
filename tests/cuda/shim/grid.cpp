// Runs a grid on the calling thread, with a block's threads as fibers.
//
// A thread runs until it waits or ends, so that a missing barrier shows. A fiber takes one thread
// after another, so a kernel that never waits uses one stack and no switches.
#include "grid.h"

#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

Dim3 threadIdx, blockIdx, blockDim, gridDim;

// The linker's names for the ends of the `__shared__` variables, if there are any.
extern "C" char __start_situ_shared[] __attribute__((weak, visibility("hidden")));
extern "C" char __stop_situ_shared[] __attribute__((weak, visibility("hidden")));

namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32;
constexpr size_t STACK_BYTES = 1 << 20;

enum State { READY, AT_BARRIER, AT_MEETING, AT_LINE, ENDED };

struct Thread {
    State state;
    Dim3 index;
    unsigned fiber;
    // The lanes that it waits for, or the line that it waits at. Then the lanes that came.
    unsigned key;
    unsigned long long value;
};

// All that a launch changes. It is mapped afresh, so that a loaded kernel holds no memory.
struct Launch {
    void (*body)(void**);
    void** parameters;
    unsigned count, started, current;
    Thread threads[MAX_THREADS];
    unsigned long long met[MAX_THREADS];
    // Unlike swapcontext, _setjmp and _longjmp make no system call.
    jmp_buf scheduler, fibers[MAX_THREADS];
    unsigned fibers_made, running, idle_count, idle[MAX_THREADS];
    alignas(4096) char stacks[MAX_THREADS][STACK_BYTES];
}* launch;

pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

[[noreturn]] void die(const char* reason) {
    fprintf(stderr, "CUDA shim: %s\n", reason);
    abort();
}

void yield() {
    if (!_setjmp(launch->fibers[launch->running])) _longjmp(launch->scheduler, 1);
}

void enter(unsigned number) {
    launch->current = number;
    threadIdx = launch->threads[number].index;
}

void fiber_main() {
    for (;;) {
        while (launch->started < launch->count) {
            Thread& thread = launch->threads[launch->started];
            enter(launch->started++);
            thread.fiber = launch->running;
            launch->body(launch->parameters);
            thread.state = ENDED;
        }
        launch->idle[launch->idle_count++] = launch->running;
        yield();
    }
}

void resume(unsigned fiber) {
    launch->running = fiber;
    if (_setjmp(launch->scheduler)) return;
    if (fiber < launch->fibers_made) _longjmp(launch->fibers[fiber], 1);
    launch->fibers_made++;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = launch->stacks[fiber];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

Thread& wait(State state, unsigned key, unsigned long long value) {
    Thread& thread = launch->threads[launch->current];
    thread.state = state;
    thread.key = key;
    thread.value = value;
    yield();
    return thread;
}

// The lanes of the warp from thread `first` of which `test` holds.
template <class Test> unsigned lanes_where(unsigned first, Test test) {
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < WARP && first + lane < launch->count; lane++) {
        lanes |= unsigned(test(launch->threads[first + lane])) << lane;
    }
    return lanes;
}

void release(unsigned first, unsigned lanes) {
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        const unsigned number = first + __builtin_ctz(rest);
        launch->met[number] = launch->threads[number].value;
        launch->threads[number].key = lanes;
        launch->threads[number].state = READY;
    }
}

// Lets one group of a warp's lanes go on, if one can.
bool release_in_warp(unsigned first) {
    const auto with = [&](State state, unsigned key) {
        return lanes_where(first, [&](Thread& it) { return it.state == state && it.key == key; });
    };
    const unsigned living = lanes_where(first, [](Thread& it) { return it.state != ENDED; });
    unsigned line = ~0u;
    for (unsigned rest = living; rest; rest &= rest - 1) {
        const Thread& thread = launch->threads[first + __builtin_ctz(rest)];
        if (thread.state == AT_LINE && thread.key < line) line = thread.key;
        if (thread.state == AT_MEETING && with(AT_MEETING, thread.key) == (thread.key & living)) {
            release(first, thread.key & living);
            return true;
        }
    }
    if (line != ~0u) release(first, with(AT_LINE, line));
    return line != ~0u;
}

// Lets some threads go on, unless all have ended.
bool release_some() {
    bool released = false;
    for (unsigned first = 0; first < launch->count; first += WARP) released |= release_in_warp(first);
    if (released) return true;
    for (unsigned number = 0; number < launch->count; number++) {
        Thread& thread = launch->threads[number];
        if (thread.state == AT_MEETING) die("a warp waits for lanes that are on another path");
        if (thread.state == AT_BARRIER) thread.state = READY, released = true;
    }
    return released;
}

void run_block() {
    // On a card it holds what some earlier block left.
    if (__start_situ_shared) memset(__start_situ_shared, 0xff, __stop_situ_shared - __start_situ_shared);
    launch->started = 0;
    while (launch->started < launch->count) {
        resume(launch->idle_count ? launch->idle[--launch->idle_count] : launch->fibers_made);
    }
    while (release_some()) {
        for (unsigned number = 0; number < launch->count; number++) {
            if (launch->threads[number].state != READY) continue;
            enter(number);
            resume(launch->threads[number].fiber);
        }
    }
}

}  // namespace

void run_grid(const unsigned grid[3], const unsigned block[3], void (*thread)(void**), void** parameters) {
    pthread_mutex_lock(&one_at_a_time);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    launch = (Launch*)mmap(nullptr, sizeof(Launch), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (launch == MAP_FAILED) die("no memory for the stacks");
    // A huge page for each two stacks would all have to be zeroed.
    madvise(launch, sizeof(Launch), MADV_NOHUGEPAGE);
    launch->body = thread;
    launch->parameters = parameters;
    launch->count = block[0] * block[1] * block[2];
    if (launch->count > MAX_THREADS) die("a block has too many threads");
    gridDim = {grid[0], grid[1], grid[2]};
    blockDim = {block[0], block[1], block[2]};
    for (unsigned i = 0; i < launch->count; i++) {
        launch->threads[i].index = {i % block[0], i / block[0] % block[1], i / block[0] / block[1]};
    }
    for (blockIdx.z = 0; blockIdx.z < grid[2]; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < grid[1]; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < grid[0]; blockIdx.x++) run_block();
        }
    }
    munmap(launch, sizeof(Launch));
    pthread_mutex_unlock(&one_at_a_time);
}

void meet_block() { wait(AT_BARRIER, 0, 0); }

Meeting meet_lanes(unsigned lanes, unsigned long long value) {
    if (!(lanes >> lane_of_thread() & 1)) die("a thread is not among the lanes that it names");
    const unsigned came = wait(AT_MEETING, lanes, value).key;
    return {came, launch->met + launch->current / WARP * WARP};
}

unsigned lanes_at(unsigned line) { return wait(AT_LINE, line, 0).key; }

unsigned lane_of_thread() { return launch->current % WARP; }

float half_to_float(unsigned short bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                      : ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}

unsigned short float_to_half(float value) {
    if (isnan(value)) return 0x7fff;
    const float size = fabsf(value);
    const int sign = signbit(value) ? 0x8000 : 0;
    if (size >= 65520) return sign | 0x7c00;
    // A fraction that rounds up to the next power of two carries into the exponent.
    const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    return sign | (((exponent + 14) << 10) + int(nearbyintf(ldexpf(size, 10 - exponent))));
}
