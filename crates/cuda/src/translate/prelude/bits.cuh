// Counting, moving and packing bits.

template <class T> DEVICE T countOneBits(T a) { return sizeof a == 4 ? __popc(a) : __popcll(a); }

template <class T> DEVICE T countLeadingZeros(T a) { return sizeof a == 4 ? __clz(a) : __clzll(a); }

template <class T> DEVICE T reverseBits(T a) { return sizeof a == 4 ? T(__brev(a)) : T(__brevll(a)); }

template <class T> DEVICE T countTrailingZeros(T a) { return countLeadingZeros(reverseBits(a)); }

template <class T> DEVICE T firstTrailingBit(T a) { return a == 0 ? T(-1) : countTrailingZeros(a); }

template <class T> DEVICE T firstLeadingBit(T a) {
    return T(8 * sizeof a - 1) - countLeadingZeros(a < T(0) ? T(~a) : a);
}

template <class T> DEVICE T extractBits(T a, u32 offset, u32 count) {
    const u32 width = 8 * sizeof a, first = min(offset, width), n = min(count, width - first);
    return n == 0 ? T(0) : T(Word<T>(a) << (width - first - n)) >> (width - n);
}

template <class T> DEVICE T insertBits(T a, T bits, u32 offset, u32 count) {
    const u32 width = 8 * sizeof a, first = min(offset, width), n = min(count, width - first);
    if (n == 0) return a;
    const Word<T> mask = ~Word<T>(0) >> (width - n) << first;
    return T((Word<T>(a) & ~mask) | (Word<T>(bits) << first & mask));
}

DEVICE u32 pack4xU8(vec4<u32> a) { return (a.x & 255) | (a.y & 255) << 8 | (a.z & 255) << 16 | a.w << 24; }

DEVICE u32 pack4xI8(vec4<i32> a) { return pack4xU8(bitcast<vec4<u32>>(a)); }

DEVICE u32 pack4xU8Clamp(vec4<u32> a) {
    return pack4xU8({min(a.x, 255u), min(a.y, 255u), min(a.z, 255u), min(a.w, 255u)});
}

DEVICE u32 pack4xI8Clamp(vec4<i32> a) {
    return pack4xI8({clamp(a.x, -128, 127), clamp(a.y, -128, 127), clamp(a.z, -128, 127), clamp(a.w, -128, 127)});
}

DEVICE vec4<u32> unpack4xU8(u32 a) { return {a & 255, a >> 8 & 255, a >> 16 & 255, a >> 24}; }

DEVICE vec4<i32> unpack4xI8(u32 a) {
    return {i32(a << 24) >> 24, i32(a << 16) >> 24, i32(a << 8) >> 24, i32(a) >> 24};
}

DEVICE u32 dot4U8Packed(u32 a, u32 b) {
    const vec4<u32> p = unpack4xU8(a), q = unpack4xU8(b);
    return p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
}

DEVICE i32 dot4I8Packed(u32 a, u32 b) {
    const vec4<i32> p = unpack4xI8(a), q = unpack4xI8(b);
    return p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
}

DEVICE u32 to_norm(f32 a, f32 low, f32 scale) { return i32(::floor(0.5f + scale * clamp(a, low, 1.0f))); }

DEVICE f32 from_norm(i32 a, f32 scale) { return max(f32(a) / scale, -1.0f); }

DEVICE u32 pack4x8unorm(vec4<f32> a) {
    return pack4xU8({to_norm(a.x, 0, 255), to_norm(a.y, 0, 255), to_norm(a.z, 0, 255), to_norm(a.w, 0, 255)});
}

DEVICE u32 pack4x8snorm(vec4<f32> a) {
    return pack4xU8({to_norm(a.x, -1, 127), to_norm(a.y, -1, 127), to_norm(a.z, -1, 127), to_norm(a.w, -1, 127)});
}

DEVICE u32 pack2x16unorm(vec2<f32> a) { return to_norm(a.x, 0, 65535) | to_norm(a.y, 0, 65535) << 16; }

DEVICE u32 pack2x16snorm(vec2<f32> a) { return u16(to_norm(a.x, -1, 32767)) | to_norm(a.y, -1, 32767) << 16; }

DEVICE u32 pack2x16float(vec2<f32> a) { return narrow(a.x).bits | u32(narrow(a.y).bits) << 16; }

DEVICE vec4<f32> unpack4x8unorm(u32 a) {
    const vec4<u32> p = unpack4xU8(a);
    return {from_norm(p.x, 255), from_norm(p.y, 255), from_norm(p.z, 255), from_norm(p.w, 255)};
}

DEVICE vec4<f32> unpack4x8snorm(u32 a) {
    const vec4<i32> p = unpack4xI8(a);
    return {from_norm(p.x, 127), from_norm(p.y, 127), from_norm(p.z, 127), from_norm(p.w, 127)};
}

DEVICE vec2<f32> unpack2x16unorm(u32 a) { return {from_norm(u16(a), 65535), from_norm(a >> 16, 65535)}; }

DEVICE vec2<f32> unpack2x16snorm(u32 a) {
    return {from_norm(i32(a << 16) >> 16, 32767), from_norm(i32(a) >> 16, 32767)};
}

DEVICE vec2<f32> unpack2x16float(u32 a) { return {widen({u16(a)}), widen({u16(a >> 16)})}; }
