// Subgroups, which are warps. `lanes` is the mask of the threads that take part.

DEVICE u32 warp_lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

// Waits for the threads of this warp that have not ended.
DEVICE u32 living_lanes() { return __ballot_sync(WHOLE_WARP, true); }

template <class T> DEVICE T subgroupShuffle(u32 lanes, T a, u32 lane) { return T(__shfl_sync(lanes, a, lane)); }

template <class T> DEVICE T subgroupShuffleXor(u32 lanes, T a, u32 mask) { return T(__shfl_xor_sync(lanes, a, mask)); }

template <class T> DEVICE T subgroupShuffleUp(u32 lanes, T a, u32 by) { return T(__shfl_up_sync(lanes, a, by)); }

template <class T> DEVICE T subgroupShuffleDown(u32 lanes, T a, u32 by) { return T(__shfl_down_sync(lanes, a, by)); }

template <class T> DEVICE T subgroupBroadcastFirst(u32 lanes, T a) {
    return subgroupShuffle(lanes, a, countTrailingZeros(lanes));
}

template <class T> DEVICE T quadBroadcast(u32 lanes, T a, u32 lane) {
    return subgroupShuffle(lanes, a, (warp_lane() & ~3u) | (lane & 3u));
}

DEVICE vec4<u32> subgroupBallot(u32 lanes, bool a) { return {__ballot_sync(lanes, a), 0u, 0u, 0u}; }

DEVICE bool subgroupAny(u32 lanes, bool a) { return __ballot_sync(lanes, a) != 0; }

DEVICE bool subgroupAll(u32 lanes, bool a) { return __ballot_sync(lanes, !a) == 0; }

template <class T> DEVICE T wrapping_sum(T a, T b) { return add(a, b); }
DEVICE f32 wrapping_sum(f32 a, f32 b) { return a + b; }
DEVICE f64 wrapping_sum(f64 a, f64 b) { return a + b; }

template <class T> DEVICE T wrapping_product(T a, T b) { return multiply(a, b); }
DEVICE f32 wrapping_product(f32 a, f32 b) { return a * b; }
DEVICE f64 wrapping_product(f64 a, f64 b) { return a * b; }

template <class T, class F> DEVICE T warp_reduce(u32 lanes, T a, F combine) {
    if (lanes == WHOLE_WARP) {
#pragma unroll
        for (u32 mask = 16; mask > 0; mask /= 2) a = combine(a, subgroupShuffleXor(lanes, a, mask));
        return a;
    }
    T total = subgroupBroadcastFirst(lanes, a);
    for (u32 rest = lanes & (lanes - 1); rest != 0; rest &= rest - 1) {
        total = combine(total, subgroupShuffle(lanes, a, countTrailingZeros(rest)));
    }
    return total;
}

// Combines the values of the lanes before this one.
template <class T, class F> DEVICE T warp_scan(u32 lanes, T a, T identity, F combine) {
    const u32 lane = warp_lane();
    if (lanes == WHOLE_WARP) {
#pragma unroll
        for (u32 by = 1; by < 32; by *= 2) {
            const T earlier = subgroupShuffleUp(lanes, a, by);
            if (lane >= by) a = combine(earlier, a);
        }
        return select(subgroupShuffleUp(lanes, a, 1), identity, lane == 0);
    }
    T total = identity;
    for (u32 rest = lanes; rest != 0; rest &= rest - 1) {
        const u32 other = countTrailingZeros(rest);
        const T value = subgroupShuffle(lanes, a, other);
        if (other < lane) total = combine(total, value);
    }
    return total;
}

template <class T> DEVICE T subgroupAdd(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return wrapping_sum(p, q); });
}

template <class T> DEVICE T subgroupMul(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return wrapping_product(p, q); });
}

template <class T> DEVICE T subgroupMin(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return min(p, q); });
}

template <class T> DEVICE T subgroupMax(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return max(p, q); });
}

template <class T> DEVICE T subgroupAnd(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return T(p & q); });
}

template <class T> DEVICE T subgroupOr(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return T(p | q); });
}

template <class T> DEVICE T subgroupXor(u32 lanes, T a) {
    return warp_reduce(lanes, a, [](T p, T q) { return T(p ^ q); });
}

template <class T> DEVICE T subgroupExclusiveAdd(u32 lanes, T a) {
    return warp_scan(lanes, a, T(0), [](T p, T q) { return wrapping_sum(p, q); });
}

template <class T> DEVICE T subgroupExclusiveMul(u32 lanes, T a) {
    return warp_scan(lanes, a, T(1), [](T p, T q) { return wrapping_product(p, q); });
}

template <class T> DEVICE T subgroupInclusiveAdd(u32 lanes, T a) {
    return wrapping_sum(subgroupExclusiveAdd(lanes, a), a);
}

template <class T> DEVICE T subgroupInclusiveMul(u32 lanes, T a) {
    return wrapping_product(subgroupExclusiveMul(lanes, a), a);
}
