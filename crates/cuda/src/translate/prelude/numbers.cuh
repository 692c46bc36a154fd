// Arithmetic and conversions, where C++ lacks WGSL's or means something else.

template <class To, class From> DEVICE To bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

DEVICE f32 widen(f16 a) {
#ifdef __CUDACC__
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(a.bits));
    return wide;
#else
    return ::half_to_float(a.bits);
#endif
}

DEVICE f16 narrow(f32 a) {
#ifdef __CUDACC__
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a));
    return {bits};
#else
    return {::float_to_half(a)};
#endif
}

template <class T> DEVICE T select(T no, T yes, bool condition) { return condition ? yes : no; }

// Signed overflow wraps in WGSL, and is undefined in C++.
template <class T> DEVICE T add(T a, T b) { return T(Word<T>(a) + Word<T>(b)); }

template <class T> DEVICE T subtract(T a, T b) { return T(Word<T>(a) - Word<T>(b)); }

template <class T> DEVICE T multiply(T a, T b) { return T(Word<T>(a) * Word<T>(b)); }

template <class T> DEVICE T negate(T a) { return T(0 - Word<T>(a)); }

// Where integer division is undefined, WGSL's results are those of dividing by 1.
template <class T> DEVICE T divisor(T a, T b) {
    const bool overflows = T(-1) < T(0) && b == T(-1) && Word<T>(a) == ~(~Word<T>(0) >> 1);
    return b == 0 || overflows ? T(1) : b;
}

template <class T> DEVICE T divide(T a, T b) { return a / divisor(a, b); }

template <class T> DEVICE T modulo(T a, T b) { return a % divisor(a, b); }

template <class T> DEVICE T shift_left(T a, u32 b) { return T(Word<T>(a) << (b % (8 * sizeof a))); }

template <class T> DEVICE T shift_right(T a, u32 b) { return a >> (b % (8 * sizeof a)); }

template <class T> DEVICE T abs(T a) { return a < T(0) ? negate(a) : a; }
DEVICE f32 abs(f32 a) { return ::fabs(a); }
DEVICE f64 abs(f64 a) { return ::fabs(a); }

template <class T> DEVICE T min(T a, T b) { return b < a ? b : a; }
DEVICE f32 min(f32 a, f32 b) { return ::fmin(a, b); }
DEVICE f64 min(f64 a, f64 b) { return ::fmin(a, b); }

template <class T> DEVICE T max(T a, T b) { return a < b ? b : a; }
DEVICE f32 max(f32 a, f32 b) { return ::fmax(a, b); }
DEVICE f64 max(f64 a, f64 b) { return ::fmax(a, b); }

template <class T> DEVICE T clamp(T a, T low, T high) { return min(max(a, low), high); }

template <class T> DEVICE T saturate(T a) { return clamp(a, T(0), T(1)); }

template <class T> DEVICE T sign(T a) { return T(a > T(0)) - T(a < T(0)); }

template <class T> DEVICE T fract(T a) { return a - ::floor(a); }

template <class T> DEVICE T radians(T a) { return a * T(0.017453292519943295); }

template <class T> DEVICE T degrees(T a) { return a * T(57.29577951308232); }

template <class T> DEVICE T mix(T a, T b, T t) { return a * (T(1) - t) + b * t; }

template <class T> DEVICE T step(T edge, T a) { return T(edge <= a); }

template <class T> DEVICE T smoothstep(T low, T high, T a) {
    const T t = saturate((a - low) / (high - low));
    return t * t * (T(3) - T(2) * t);
}

template <class T> DEVICE T frexp_fraction(T a) {
    i32 exponent;
    return ::frexp(a, &exponent);
}

template <class T> DEVICE i32 frexp_exponent(T a) {
    i32 exponent;
    ::frexp(a, &exponent);
    return exponent;
}

DEVICE f32 quantizeToF16(f32 a) { return widen(narrow(a)); }
