//! A target for each kind of adapter, with and without each optional feature.

use situ_shaders::{Compiler, Target};

const PLAIN: Target = Target::WEBGPU;
const CARD: Target = Target {
    int64: true,
    f16: true,
    subgroup_sizes: Some((32, 32)),
    workgroup_threads: 1024,
    workgroup_bytes: 32 << 10,
    bindings: 16,
    binding_bytes: 1 << 30,
    ..PLAIN
};
const VULKAN: Target =
    Target { f64: true, matrix_side: Some(16), workgroup_bytes: 48 << 10, ..CARD };
const FXC: Target =
    Target { compiler: Compiler::Fxc, int64: false, f16: false, subgroup_sizes: None, ..CARD };
const DXC: Target = Target { compiler: Compiler::Dxc, ..CARD };
const METAL: Target = Target { compiler: Compiler::Metal, ..CARD };

pub const TARGETS: [(&str, Target); 10] = [
    ("vulkan", VULKAN),
    ("lavapipe", Target { software: true, subgroup_sizes: Some((8, 8)), ..VULKAN }),
    ("plain", PLAIN),
    ("fxc", FXC),
    ("fxc-warp", Target { software: true, ..FXC }),
    ("dxc", DXC),
    ("dxc-warp", Target { software: true, subgroup_sizes: Some((4, 4)), ..DXC }),
    // Also what Firefox gives DXC.
    ("dxc-plain", Target { compiler: Compiler::Dxc, ..PLAIN }),
    ("metal", Target { matrix_side: Some(8), ..METAL }),
    ("metal-plain", Target { compiler: Compiler::Metal, ..PLAIN }),
];
