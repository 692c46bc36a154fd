// cuBLAS's two general products, as plain column-major loops.

#include "../shim/grid.h"
#include "machine.h"

enum { BLAS_INVALID_VALUE = 7, BLAS_ARCH_MISMATCH = 8, BLAS_NOT_SUPPORTED = 15 };
enum Type { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum Compute { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };

struct Blas {
    Context* context;
    Stream* stream = nullptr;
};

template <class To, class From> static To bits(From from) {
    To to;
    return memcpy(&to, &from, sizeof to), to;
}

// `value` rounded to nearest even, with this many of its lowest bits cleared.
static unsigned shortened(float value, int cleared) {
    unsigned word = bits<unsigned>(value), low = (1u << cleared) - 1;
    return value != value ? 0x7fc00000 : (word + (low >> 1) + (word >> cleared & 1)) & ~low;
}

struct Matrices {
    void* start;
    Type type;
    long long leading, stride;
    bool transposed;

    size_t index(long long matrix, long long row, long long column) const {
        return matrix * stride + (transposed ? row * leading + column : column * leading + row);
    }

    bool fit(Context* context, int count, int rows, int columns) const {
        size_t size = type == F64 ? 8 : type == F32 ? 4 : 2, last = index(count - 1, rows - 1, columns - 1);
        return leading >= (transposed ? columns : rows) && machine.memory.owner(start, (last + 1) * size) == context;
    }

    double get(size_t i) const {
        if (type == F64) return static_cast<double*>(start)[i];
        if (type == F32) return static_cast<float*>(start)[i];
        unsigned short half = static_cast<unsigned short*>(start)[i];
        return type == F16 ? half_to_float(half) : bits<float>(unsigned(half) << 16);
    }

    void set(size_t i, double value) const {
        if (type == F64) static_cast<double*>(start)[i] = value;
        else if (type == F32) static_cast<float*>(start)[i] = value;
        else static_cast<unsigned short*>(start)[i] = type == F16 ? float_to_half(value) : shortened(value, 16) >> 16;
    }
};

EXPORT int cublasGetProperty(int property, int* out) { return *out = property ? 0 : version() / 1000, SUCCESS; }
EXPORT int cublasSetMathMode(Blas*, int) { return SUCCESS; }

EXPORT int cublasCreate_v2(Blas** out) {
    CALL_IN_CONTEXT;
    return *out = new Blas{context}, SUCCESS;
}

EXPORT int cublasSetStream_v2(Blas* blas, Stream* stream) {
    REQUIRE(stream->context == blas->context, BLAS_INVALID_VALUE);
    return blas->stream = stream, SUCCESS;
}

EXPORT int cublasGemmStridedBatchedEx(
    Blas* blas, int a_op, int b_op, int m, int n, int k, void* alpha,
    void* a_at, Type a_type, int a_leading, long long a_stride,
    void* b_at, Type b_type, int b_leading, long long b_stride, void* beta,
    void* c_at, Type c_type, int c_leading, long long c_stride, int count, Compute compute, int) {
    CALL_IN_CONTEXT;
    Matrices a{a_at, a_type, a_leading, a_stride, a_op != 0}, b{b_at, b_type, b_leading, b_stride, b_op != 0};
    Matrices c{c_at, c_type, c_leading, c_stride, false};
    REQUIRE(blas->context == context && blas->stream, BLAS_INVALID_VALUE);
    REQUIRE(a.fit(context, count, m, k) && b.fit(context, count, k, n) && c.fit(context, count, m, n), BLAS_INVALID_VALUE);
    REQUIRE(a_type == b_type && (c_type == a_type || (c_type == F32 && a_type != F64)), BLAS_NOT_SUPPORTED);
    REQUIRE((compute == COMPUTE_64F) == (a_type == F64) && (compute != COMPUTE_TF32 || a_type == F32), BLAS_NOT_SUPPORTED);
    Type scalar = a_type == F64 ? F64 : F32;
    REQUIRE((Matrices{alpha, scalar}.get(0) == 1 && Matrices{beta, scalar}.get(0) == 0), BLAS_NOT_SUPPORTED);
    if (a_type == BF16 && CARDS[context->card] < 80) return BLAS_ARCH_MISMATCH;

    blas->stream->work.push_back([=] {
        auto operand = [=](double x) { return compute == COMPUTE_TF32 ? bits<float>(shortened(x, 13)) : x; };
        for (int matrix = 0; matrix < count; matrix++)
            for (int column = 0; column < n; column++)
                for (int row = 0; row < m; row++) {
                    double sum = 0;
                    for (int i = 0; i < k; i++)
                        sum += operand(a.get(a.index(matrix, row, i))) * operand(b.get(b.index(matrix, i, column)));
                    c.set(c.index(matrix, row, column), sum);
                }
    });
    return SUCCESS;
}

EXPORT int cublasGemmEx(Blas* blas, int a_op, int b_op, int m, int n, int k, void* alpha, void* a, Type a_type,
                        int a_leading, void* b, Type b_type, int b_leading, void* beta, void* c, Type c_type,
                        int c_leading, Compute compute, int algorithm) {
    return cublasGemmStridedBatchedEx(blas, a_op, b_op, m, n, k, alpha, a, a_type, a_leading, 0, b, b_type,
                                      b_leading, 0, beta, c, c_type, c_leading, 0, 1, compute, algorithm);
}
