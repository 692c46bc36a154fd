// As much of CUDA C++ as the translator writes, for the host's compiler.
//
// Every kernel is compiled with it, so it includes none of the standard headers.
#include "grid.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("situ_shared")))
#define __activemask() lanes_at(__LINE__)
#define memcpy __builtin_memcpy

inline void __syncthreads() { meet_block(); }
inline void __syncwarp(unsigned lanes) { meet_lanes(lanes, 0); }

inline unsigned __ballot_sync(unsigned lanes, bool vote) {
    const Meeting meeting = meet_lanes(lanes, vote);
    unsigned votes = 0;
    for (unsigned lane = 0; lane < 32; lane++) votes |= (meeting.values[lane] & 1) << lane;
    return votes & meeting.lanes;
}

template <class T> T __shfl_sync(unsigned lanes, T value, unsigned from) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    const Meeting meeting = meet_lanes(lanes, bits);
    // What a lane that is not there gives is undefined, so it is made to stand out.
    bits = meeting.lanes >> from % 32 & 1 ? meeting.values[from % 32] : ~0ull;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T> T __shfl_xor_sync(unsigned lanes, T value, unsigned mask) {
    return __shfl_sync(lanes, value, lane_of_thread() ^ mask);
}

template <class T> T __shfl_up_sync(unsigned lanes, T value, unsigned by) {
    const unsigned lane = lane_of_thread();
    return __shfl_sync(lanes, value, lane < by % 32 ? lane : lane - by);
}

template <class T> T __shfl_down_sync(unsigned lanes, T value, unsigned by) {
    const unsigned lane = lane_of_thread();
    return __shfl_sync(lanes, value, lane + by % 32 > 31 ? lane : lane + by);
}

// Fibers switch only where they wait, so every statement is atomic.
template <class T> T atomicExch(T* place, T value) {
    const T old = *place;
    *place = value;
    return old;
}
template <class T> T atomicAdd(T* place, T value) { return atomicExch(place, *place + value); }
template <class T> T atomicAnd(T* place, T value) { return atomicExch(place, *place & value); }
template <class T> T atomicOr(T* place, T value) { return atomicExch(place, *place | value); }
template <class T> T atomicXor(T* place, T value) { return atomicExch(place, *place ^ value); }
template <class T> T atomicMin(T* place, T value) { return atomicExch(place, value < *place ? value : *place); }
template <class T> T atomicMax(T* place, T value) { return atomicExch(place, value > *place ? value : *place); }
template <class T> T atomicCAS(T* place, T expected, T value) {
    return atomicExch(place, *place == expected ? value : *place);
}

inline int __popcll(unsigned long long bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}
inline unsigned long long __brevll(unsigned long long bits) {
    unsigned long long reversed = 0;
    for (int i = 0; i < 64; i++) reversed = reversed << 1 | (bits >> i & 1);
    return reversed;
}
inline int __clzll(unsigned long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __popc(unsigned bits) { return __popcll(bits); }
inline unsigned __brev(unsigned bits) { return __brevll(bits) >> 32; }
inline int __clz(unsigned bits) { return __clzll(bits) - 32; }

#define MATHS(name) \
    template <class... T> float name(float a, T... rest) { return __builtin_##name##f(a, rest...); } \
    template <class... T> double name(double a, T... rest) { return __builtin_##name(a, rest...); }
MATHS(acos) MATHS(acosh) MATHS(asin) MATHS(asinh) MATHS(atan) MATHS(atan2) MATHS(atanh) MATHS(ceil)
MATHS(cos) MATHS(cosh) MATHS(exp) MATHS(exp2) MATHS(fabs) MATHS(floor) MATHS(fma) MATHS(fmax)
MATHS(fmin) MATHS(fmod) MATHS(frexp) MATHS(ldexp) MATHS(log) MATHS(log2) MATHS(pow) MATHS(rint)
MATHS(sin) MATHS(sinh) MATHS(sqrt) MATHS(tan) MATHS(tanh) MATHS(trunc)
#undef MATHS
template <class T> T rsqrt(T a) { return 1 / sqrt(a); }
