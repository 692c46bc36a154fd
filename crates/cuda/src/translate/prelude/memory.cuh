// Vector components, bindings, workgroup memory and atomics.

// An address that depends on `i` would move the vector from registers to local memory.
template <class T> DEVICE T component(vec2<T> a, u32 i) { return select(a.x, a.y, i == 1); }
template <class T> DEVICE T component(vec3<T> a, u32 i) { return select(select(a.x, a.y, i == 1), a.z, i == 2); }
template <class T> DEVICE T component(vec4<T> a, u32 i) {
    return select(select(a.x, a.y, i & 1), select(a.z, a.w, i & 1), i & 2);
}

template <class T> DEVICE void set_component(vec2<T>& a, u32 i, T b) {
    a = {select(a.x, b, i == 0), select(a.y, b, i == 1)};
}
template <class T> DEVICE void set_component(vec3<T>& a, u32 i, T b) {
    a = {select(a.x, b, i == 0), select(a.y, b, i == 1), select(a.z, b, i == 2)};
}
template <class T> DEVICE void set_component(vec4<T>& a, u32 i, T b) {
    a = {select(a.x, b, i == 0), select(a.y, b, i == 1), select(a.z, b, i == 2), select(a.w, b, i == 3)};
}

DEVICE u32 arrayLength(u64 bytes, u32 offset, u32 stride) {
    return bytes < offset ? 0u : u32(min((bytes - offset) / stride, 0xffffffffull));
}

template <class T> DEVICE void zero_together(T& variable, u32 thread, u32 threads) {
    if (alignof(T) >= 4) {
        for (u32 i = thread; i < sizeof(T) / 4; i += threads) ((u32*)&variable)[i] = 0;
    } else {
        for (u32 i = thread; i < sizeof(T); i += threads) ((u8*)&variable)[i] = 0;
    }
}

template <class T> DEVICE T atomic_load(const T& place) { return *(const volatile T*)&place; }

template <class T> DEVICE void atomic_store(T& place, T a) { *(volatile T*)&place = a; }

template <class T> DEVICE T atomic_add(T& place, T a) { return T(::atomicAdd((Word<T>*)&place, Word<T>(a))); }
DEVICE f32 atomic_add(f32& place, f32 a) { return ::atomicAdd(&place, a); }

template <class T> DEVICE T atomic_subtract(T& place, T a) { return atomic_add(place, negate(a)); }
DEVICE f32 atomic_subtract(f32& place, f32 a) { return atomic_add(place, -a); }

template <class T> DEVICE T atomic_and(T& place, T a) { return T(::atomicAnd((Word<T>*)&place, Word<T>(a))); }

template <class T> DEVICE T atomic_or(T& place, T a) { return T(::atomicOr((Word<T>*)&place, Word<T>(a))); }

template <class T> DEVICE T atomic_xor(T& place, T a) { return T(::atomicXor((Word<T>*)&place, Word<T>(a))); }

template <class T> DEVICE T atomic_min(T& place, T a) { return ::atomicMin(&place, a); }

template <class T> DEVICE T atomic_max(T& place, T a) { return ::atomicMax(&place, a); }

template <class T> DEVICE T atomic_exchange(T& place, T a) {
    return bitcast<T>(::atomicExch((Word<T>*)&place, bitcast<Word<T>>(a)));
}

template <class Result, class T> DEVICE Result atomic_compare_exchange(T& place, T expected, T a) {
    const T old = T(::atomicCAS((Word<T>*)&place, Word<T>(expected), Word<T>(a)));
    return {old, old == expected};
}
