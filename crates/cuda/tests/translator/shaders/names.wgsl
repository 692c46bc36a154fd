// Names that mean something else in C++, in CUDA or in the prelude.

struct float4 { int: u32, float4: u32, padding: u32, @align(16) DEVICE: u32 }
struct Thread { vec4: float4, float4: float4 }

const unix = 1u;
const cudaStreamLegacy = 2u;
const größe = 3u;

@group(0) @binding(0) var<storage, read_write> threadIdx: array<u32>;
var<private> threadIdx_length = 4u;
var<workgroup> blockDim: u32;

fn add(a: i32, b: i32) -> i32 {
    return a + b + 1;
}

fn situ_main(double: u32, _Bool: u32, a__b: u32, a_b: u32) -> u32 {
    let divide = double / _Bool;
    let t = divide + a__b;
    let t_1 = (t + a_b) * (t + a_b);
    {
        let t = t * 2u;
        let min = min(t, t_1);
        return min;
    }
}

@compute @workgroup_size(1)
fn main() {
    let unsigned = Thread(float4(1u, 2u, 3u, 4u), float4(5u, 6u, 7u, 8u));
    blockDim = unsigned.vec4.int + unsigned.float4.float4 + unsigned.float4.DEVICE;
    threadIdx[0] = blockDim;
    threadIdx[1] = unix + cudaStreamLegacy + größe + threadIdx_length + arrayLength(&threadIdx);
    threadIdx[2] = u32(add(2, 3)) + situ_main(9u, 2u, 1u, 3u);
}
