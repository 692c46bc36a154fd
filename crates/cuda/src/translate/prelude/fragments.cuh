// Cooperative matrices of 16 x 16, spread over a whole warp as the PTX instruction
// mma.m16n8k8 wants them. Each lane has two neighbouring elements of each 8 x 8 quarter.

// Where element `i` of this lane lies. A matrix B is held as its transpose.
DEVICE u32 fragment_place(u32 i, u32 stride, bool along_rows) {
    const u32 row = warp_lane() / 4 + (i & 2) * 4, column = warp_lane() % 4 * 2 + (i & 1) + (i & 4) * 2;
    return along_rows ? row * stride + column : column * stride + row;
}

// `stride` counts what `first` is, which may be a vector.
template <class T, class P> DEVICE array<T, 8> coopLoad(const P& first, u32 stride, bool along_rows) {
    array<T, 8> fragment;
#pragma unroll
    for (u32 i = 0; i < 8; i++) {
        fragment.e[i] = ((const T*)&first)[fragment_place(i, stride * (sizeof(P) / sizeof(T)), along_rows)];
    }
    return fragment;
}

template <class T, class P> DEVICE void coopStore(array<T, 8> fragment, P& first, u32 stride, bool along_rows) {
#pragma unroll
    for (u32 i = 0; i < 8; i++) {
        ((T*)&first)[fragment_place(i, stride * (sizeof(P) / sizeof(T)), along_rows)] = fragment.e[i];
    }
}

// Adds 16 x 8 times 8 x 8 to four sums. Without the instruction, the lanes pass their pairs round.
DEVICE void multiply_quarters(u32 top, u32 bottom, u32 b, f32& c0, f32& c1, f32& c2, f32& c3) {
#if __CUDA_ARCH__ >= 750
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(top), "r"(bottom), "r"(b));
#else
    const auto dot = [](u32 p, u32 q) {
        return widen(f16{u16(p)}) * widen(f16{u16(q)}) + widen(f16{u16(p >> 16)}) * widen(f16{u16(q >> 16)});
    };
    for (u32 pair = 0; pair < 4; pair++) {
        const u32 row = warp_lane() / 4 * 4 + pair, column = warp_lane() % 4 * 8 + pair;
        const u32 upper = __shfl_sync(WHOLE_WARP, top, row), lower = __shfl_sync(WHOLE_WARP, bottom, row);
        const u32 left = __shfl_sync(WHOLE_WARP, b, column), right = __shfl_sync(WHOLE_WARP, b, column + 4);
        c0 += dot(upper, left), c1 += dot(upper, right), c2 += dot(lower, left), c3 += dot(lower, right);
    }
#endif
}

DEVICE array<f32, 8> coopMultiplyAdd(array<f16, 8> a, array<f16, 8> b, array<f32, 8> c) {
    const auto pair = [](const array<f16, 8>& x, u32 i) { return x.e[i].bits | u32(x.e[i + 1].bits) << 16; };
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        const u32 depth = i / 2 * 4, side = i % 2;
        multiply_quarters(pair(a, depth), pair(a, depth + 2), pair(b, depth + 2 * side),
                          c.e[4 * side], c.e[4 * side + 1], c.e[4 * side + 2], c.e[4 * side + 3]);
    }
    return c;
}
