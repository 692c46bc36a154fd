//! Users' kernels, and profiles.

use situ::{Clock, Kernel};

use super::*;
use crate::kernels::each;

fn run(wgsl: &str) -> Result<Vec<f32>> {
    let kernel = Kernel::builder("mine", wgsl).input("x", "f32").output("y", "f32").build()?;
    let [y] = kernel.call([&Tensor::new([1.0, 2.0])?.to("cuda")?]).output(2).workgroups(1).run()?;
    y.to_vec()
}

#[test]
fn a_users_kernel_gives_the_same_values_and_gradients() {
    on_cuda(|| check_row_norm(&Device::cuda(0)?));
}

#[test]
fn a_users_kernel_cannot_stray_and_its_mistakes_are_placed() {
    on_cuda(|| {
        let stray = "y[i + 100000000u] = x[i + 200000000u] * 0.0; workgroupBarrier();";
        let far = "y[i64(i + 1u) << 40u] = 1.0;";
        let body = format!("{far} {stray} if i < 2u {{ y[i] = tile[i] + f32(arrayLength(&x)); }}");
        assert_eq!(run(&(each(&body) + "var<workgroup> tile: array<f32, 2>;"))?, [2.0, 2.0]);

        assert_fails(
            run(&each("y[i] = nope;")),
            ErrorKind::Shader,
            &["`mine`, line 2, column 8", "nope"],
        );
        let wide = "@compute @workgroup_size(64, 32) fn main() {}";
        assert_fails(run(wide), ErrorKind::Shader, &["`mine`", "1024"]);
        let fixed = "@group(0) @binding(1) var<storage, read_write> y: array<f32, 9>;";
        let (fixed, y) = (each("y[8] = 1.0;") + fixed, Tensor::zeros([8], "cuda")?);
        let short = situ::__private::run_shader("short", &fixed, &[], &[], &[y], [1; 3]);
        assert_fails(short, ErrorKind::Shader, &["`short`", "needs 36 bytes, but has 32"]);
        Device::cuda(0)?.sync()
    });
}

#[test]
fn existing_shaders_halves_and_fused_functions_work() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        crate::kernel_shaders::check_particles(&device)?;
        crate::kernels::check_halves(&device)?;
        crate::kernel_functions::check_escape_times(&device)
    });
}

#[test]
fn a_profile_reads_cuda_events_and_names_cublas() {
    on_cuda(|| {
        let device = Device::cuda(0)?;
        let x = stored(&[64, 64], 1, &device)?;
        let work = || (0..3).try_for_each(|_| (x.matmul(&x)? + 1.0)?.block_until_ready());
        let ((), profile) = device.profile(work)?;
        let [row] = profile.rows() else { panic!("{profile}") };
        assert_eq!((profile.clock(), row.calls()), (Clock::Events, 3), "{profile}");
        assert!(row.variant().contains("cuBLAS") && row.variant().contains("map"), "{profile}");
        assert!(!row.time().is_zero() && profile.kernel_time() <= profile.wall_time(), "{profile}");
        assert!((x.matmul(&x)? + 1.0)?.explain()?.contains("cuBLAS"));
        Ok(())
    });
}

#[test]
fn no_chain_in_a_users_kernel_overflows_the_stack() {
    on_cuda(|| crate::kernel_mistakes::check_chains(&Device::cuda(0)?));
}
