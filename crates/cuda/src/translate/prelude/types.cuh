#define DEVICE __device__ __forceinline__
// Without it, a parameter that is indexed at run time is first copied to local memory.
#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };

// An aligned vector moves with one instruction. A vec3 has only its 12 bytes, since WGSL may put
// a member right after it, so it is padded where it is an element.
template <class T> struct alignas(2 * sizeof(T)) vec2 { T x, y; };
template <class T> struct vec3 { T x, y, z; };
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) vec4 { T x, y, z, w; };
template <class T> struct padded { T v; u8 padding[sizeof(T) / 3]; };
// A matrix is an array of columns.
template <class T, u32 N> struct array { T e[N]; };

// The unsigned integer as wide as T.
template <int BYTES> struct Words { typedef u32 type; };
template <> struct Words<8> { typedef u64 type; };
template <class T> using Word = typename Words<sizeof(T)>::type;

constexpr u32 WHOLE_WARP = 0xffffffffu;
