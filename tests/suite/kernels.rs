//! Users' kernels: their values, their gradients, and what they cost.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{BackwardOptions, Kernel, KernelCall};
use situ_tests::*;

/// A shader whose `body` runs once for each `i` below a multiple of 64.
pub fn each(body: &str) -> String {
    let head = "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {";
    format!("{head} let i = id.x;\n{body}\n}}")
}

/// `y = a * x + z`.
pub fn axpy() -> Kernel {
    let wgsl = each("if i < arrayLength(&y) { y[i] = params.a * x[i] + z[i]; }");
    let inputs = Kernel::builder("axpy", wgsl).input("x", "f32").input("z", DType::F32);
    inputs.output("y", "f32").param("a", "f32").build().unwrap()
}

pub fn call_axpy(a: f32, x: &Tensor, z: &Tensor) -> KernelCall {
    axpy().call([x, z]).output(x.shape()).param("a", a).workgroups(x.numel().div_ceil(64))
}

#[test]
fn a_kernel_with_workgroup_memory_and_a_gradient_rule_is_right() -> Result<()> {
    if !is_alone() {
        check_row_norm(&gpu())?;
    }
    alone(WEBGPU_LIMITS, || check_row_norm(&gpu()));
    Ok(())
}

proptest! {
    #![proptest_config(seeded_cases(24))]

    #[test]
    fn views_are_read_in_row_major_order(
        first in 0..3usize, rows in 1..4usize, cols in prop::sample::select(vec![1, 5, 64]),
        transposed: bool,
    ) {
        let all = seeded(6 * cols, 3);
        let whole = Tensor::from_vec(all.clone(), [6, cols])?.to(gpu())?;
        let x = whole.i(first..first + rows)?;
        let x = if transposed { x.t()? } else { x };
        let repeated = Tensor::new(0.5)?.expand(x.shape())?;
        let at = |i: usize| if transposed { i % rows * cols + i / rows } else { i };
        let want = |a: f64, b: f64| -> Vec<f64> {
            (0..rows * cols).map(|i| a * f64::from(all[first * cols + at(i)]) + b).collect()
        };
        let ([y], [twice]) = (call_axpy(2.0, &x, &repeated).run()?, call_axpy(2.0, &x, &x).run()?);
        assert_close(&y, &want(2.0, 0.5), 1e-6);
        assert_close(&twice, &want(3.0, 0.0), 1e-6);
    }
}

#[test]
fn narrow_dtypes_are_widened_and_get_their_gradients_back() -> Result<()> {
    let x = Tensor::new([1.5, -2.0, 3.0])?.to((gpu(), "f16 grad"))?;
    let rule = |_: &[Tensor], _: &[Tensor], g: &[Tensor]| Ok([Some((&g[0] * 2.0)?), None]);
    let [y] = call_axpy(2.0, &x, &x.to("bf16")?).gradient(rule).run()?;
    assert_eq!(y.to_vec::<f32>()?, [4.5, -6.0, 9.0]);
    let gradient = y.sum(..)?.backward()?.get(&x)?;
    assert_eq!((gradient.dtype(), values(&gradient)?), (DType::F16, vec![2.0; 3]));
    Ok(())
}

#[test]
fn atomics_vectors_and_integer_parameters_work() -> Result<()> {
    let wgsl = each(
        "if i < arrayLength(&bytes) {
            for (var k = 0; k < 4; k++) { atomicAdd(&counts[bytes[i][k] % params.bins], params.step); }
        }",
    );
    let histogram = Kernel::builder("histogram", wgsl).input("bytes", "vec4u");
    let histogram = histogram.output("counts", "atomic<i32>").param("bins", "u32");
    let histogram = histogram.param("step", "i32").build()?;
    let bytes = Tensor::new([0u8, 1, 255, 4, 9, 5, 1, 1])?.to(gpu())?;
    let call = histogram.call([&bytes]).output(4).param("step", -2).param("bins", 4.0);
    let [counts] = call.workgroups(1).run()?;
    assert_eq!(counts.to_vec::<i32>()?, [-4, -10, 0, -2]);
    Ok(())
}

#[test]
fn wide_types_and_subgroups_work_where_the_device_has_them() {
    let test = |has_them: bool| {
        let wgsl = each("if i == 0u { y[0] = x[0] * x[0]; z[0] = i64(x[0]) << 40u; }");
        let wide = Kernel::builder("wide", wgsl).input("x", "f64").output("y", "f64");
        let (wide, x) = (wide.output("z", "i64").build()?, Tensor::from_vec(vec![3.1f64], 1)?);
        let wide = wide.call([&x]).output(1).output(1).workgroups(1).on(gpu()).run();
        let wgsl =
            "enable subgroups;".to_owned() + &each("let s = subgroupAdd(1u); y[i] = u32(s > 1u);");
        let shared = Kernel::builder("shared", wgsl).output("y", "u32").build()?;
        let shared = shared.call([]).output(64).workgroups(1).on(gpu()).run();
        if has_them {
            let ([y, z], [all]) = (wide?, shared?);
            assert_eq!((y.item::<f64>()?, z.item::<i64>()?), (3.1 * 3.1, 3 << 40));
            assert_eq!(all.to_vec::<u32>()?, [1; 64]);
        } else {
            assert_fails(wide, ErrorKind::Unsupported, &["f64"]);
            assert_fails(shared, ErrorKind::Unsupported, &["`shared`", "no subgroups"]);
        }
        Ok(())
    };
    if !is_alone() && gpu().supports(DType::F64) {
        test(true).unwrap();
    }
    alone(WEBGPU_LIMITS, || test(false));
}

#[test]
fn a_grid_has_three_axes() -> Result<()> {
    let wgsl = "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) g: vec3u) {
        y[(g.z * 3 + g.y) * 4 + g.x] = 100 * g.z + 10 * g.y + g.x;
    }";
    let kernel = Kernel::builder("grid", wgsl).output("y", "u32").build()?;
    let [y] = kernel.call([]).output([2, 3, 4]).workgroups([4, 3, 2]).on(gpu()).run()?;
    let want: Vec<u32> = (0..24).map(|i| i / 12 * 100 + i / 4 % 3 * 10 + i % 4).collect();
    assert_eq!((y.is_committed(), y.to_vec::<u32>()?), (true, want));
    Ok(())
}

#[test]
fn a_careless_kernel_sees_no_stale_memory_and_spoils_nothing() {
    alone(&[], || {
        let wgsl = each("y[1000 + i] = 0.0; y[2] = x[3 + i % 61] + x[1000000];");
        let careless = Kernel::builder("careless", wgsl).input("x", "f32").output("y", "f32");
        let careless = careless.output("unused", "f32").build()?;
        let fill = |_| Tensor::full([64], 7.0, gpu());
        let dirty: Vec<Tensor> = (0..8).map(fill).collect::<Result<_>>()?;
        gpu().sync()?;
        let bystander = dirty[3].clone();
        drop(dirty);

        let x = Tensor::zeros([3], gpu())?;
        let call = careless.call([&x]).output(60).output(64).workgroups(1);
        let cost = cost(&gpu(), || {
            let [y, unused] = call.run()?;
            assert_eq!((values(&y)?, values(&unused)?), (vec![0.0; 60], vec![0.0; 64]));
            Ok(())
        })?;
        assert_eq!(cost.allocations, 0, "the outputs should be buffers that held sevens");
        assert_eq!((values(&bystander)?, values(&x)?), (vec![7.0; 64], vec![0.0; 3]));
        Ok(())
    });
}

#[test]
fn a_kernel_runs_once_on_demand_and_a_new_size_compiles_nothing() {
    alone(&[], || {
        let run = |rows: usize, order: &[usize]| {
            let x = Tensor::from_vec(vec![3.0f32; rows * 4], [rows, 4])?.to(gpu())?;
            cost(&gpu(), || {
                let mut outputs = row_norm(&x)?.map(Some);
                (0..2).filter(|i| !order.contains(i)).for_each(|i| outputs[i] = None);
                for &i in order {
                    // WGSL lets a root and a quotient be a few ULP off, and NVIDIA's are.
                    let got = outputs[i].take().unwrap().to_vec::<f32>()?[0];
                    assert!((got / [0.5, 6.0][i] - 1.0).abs() < 1e-6, "{got}");
                }
                Ok(())
            })
        };
        assert_eq!(run(1, &[])?.dispatches, 0);
        run(2, &[0])?;
        for (rows, order) in [(3, &[0, 1][..]), (70, &[1, 0]), (5, &[1]), (6, &[0])] {
            // The two outputs are cleared, and then the kernel runs.
            let cost = run(rows, order)?;
            assert_eq!((cost.dispatches, cost.pipelines), (3, 0), "{order:?}");
        }
        Ok(())
    });
}

#[test]
fn a_long_chain_of_kernels_is_right_and_holds_little() {
    alone(&[], || {
        let mut x = Tensor::new([[3.0, 4.0]])?.to(gpu())?;
        let mut total = Tensor::zeros([1, 1], gpu())?;
        // Enough nodes that the graph is evaluated midway.
        for _ in 0..450 {
            let [y, norm] = row_norm(&x)?;
            (x, total) = ((y * 2.0)?, (total + norm)?);
        }
        assert_close(&total, &[5.0 + 2.0 * 449.0], 1e-5);
        assert_close(&x, &[1.2, 1.6], 1e-5);
        assert!(gpu().stats().live_bytes < 4096, "{:?}", gpu().stats());
        Ok(())
    });
}

#[test]
fn kernels_follow_the_placement_rules() {
    alone(TWO_GPUS, || {
        let free = Tensor::new([1.0])?;
        let [y] = call_axpy(2.0, &free, &free.to("gpu:1")?).run()?;
        assert_eq!((y.device(), y.is_committed(), y.item::<f32>()?), (&Device::gpu(1)?, true, 3.0));
        let [y] = situ::with_default_device(&gpu(), || call_axpy(2.0, &free, &free).run())?;
        assert_eq!((y.device(), y.is_committed(), y.item::<f32>()?), (&gpu(), false, 3.0));

        let (first, second) = (free.to("gpu:0")?, free.to("gpu:1")?);
        let (kind, devices) = (ErrorKind::IncompatibleDevices, ["gpu:0", "gpu:1"]);
        assert_fails(call_axpy(2.0, &first, &second).run_all(), kind, &devices);
        assert_fails(call_axpy(2.0, &first, &free).on("gpu:1").run_all(), kind, &devices);
        let on_cpu = call_axpy(2.0, &free.to("cpu")?, &free).run_all();
        assert_fails(on_cpu, ErrorKind::Unsupported, &["`axpy`", ".to(\"gpu\")"]);
        Ok(())
    });
}

#[test]
fn an_empty_batch_gives_empty_outputs_and_gradients() -> Result<()> {
    let x = Tensor::zeros([0, 4], (gpu(), "grad"))?;
    let [y, norms] = row_norm(&x)?;
    assert_eq!((y.shape(), norms.shape(), values(&y)?), (&[0, 4][..], &[0, 1][..], vec![]));
    let gradient = (y.sum(..)? + norms.sum(..))?.backward()?.get(&x)?;
    assert_eq!((gradient.shape(), values(&gradient)?), (&[0, 4][..], vec![]));
    assert_fails(row_norm(&Tensor::zeros([2, 0], gpu())?), ErrorKind::Shape, &["`x`", "empty"]);
    Ok(())
}

#[test]
fn a_rule_may_call_kernels_and_be_differentiated() -> Result<()> {
    /// The sine and the cosine, whose rule reads each output for the other's gradient.
    fn sin_cos(x: &Tensor) -> Result<[Tensor; 2]> {
        let wgsl = each("if i < arrayLength(&x) { s[i] = sin(x[i]); c[i] = cos(x[i]); }");
        let kernel = Kernel::builder("sin_cos", wgsl).input("x", "f32").output("s", "f32");
        let call = kernel.output("c", "f32").build()?.call([x]).workgroups(1);
        let rule = |x: &[Tensor], y: &[Tensor], g: &[Tensor]| {
            let [sine, _] = sin_cos(&x[0])?;
            Ok([((&g[0] * &y[1])? - &g[1] * sine)?])
        };
        call.output(x.shape()).output(x.shape()).gradient(rule).run()
    }
    let points = [0.25f64, -1.0];
    let x = Tensor::new(points.map(|x| x as f32))?.to((gpu(), "grad"))?;
    let [sine, _] = sin_cos(&x)?;
    let slope = sine.sum(..)?.backward_with(BackwardOptions::new().create_graph(true))?.get(&x)?;
    assert_close(&slope, &points.map(f64::cos), 1e-3);
    assert_close(&slope.sum(..)?.backward()?.get(&x)?, &points.map(|x| -x.sin()), 1e-3);
    Ok(())
}

#[test]
fn a_whole_shader_starts_from_given_values_and_leaves_them_alone() -> Result<()> {
    let bindings = "@group(0) @binding(0) var<uniform> times: vec4u;
        @group(0) @binding(1) var<storage, read> packed: u32;
        @group(0) @binding(2) var<storage, read_write> y: array<u32>;";
    let wgsl = each("if i < 3 { y[i] += times.y * extractBits(packed, 8 * i, 8); }") + bindings;
    let (bytes, start) = (Tensor::new([1u8, 2, 3])?, Tensor::new([10u32, 20, 30])?.to(gpu())?);
    let starts = std::slice::from_ref(&start);
    let y = situ::__private::run_shader("whole", &wgsl, &[0, 2], &[bytes], starts, [1; 3])?;
    assert_eq!(
        (y[0].to_vec::<u32>()?, start.to_vec::<u32>()?),
        (vec![12, 24, 36], vec![10, 20, 30])
    );
    Ok(())
}

#[test]
fn an_alias_is_the_same_type_and_moves_no_mistake() -> Result<()> {
    let build = |last: &str| {
        let aliases = "alias Number = f32; alias Pair = array<Number, 2>;";
        let sum = "fn sum(pair: array<f32, 2>) -> Number { return pair[0] + pair[1]; }";
        let hidden = "fn twice(Pair: Number) -> Number { return 2.0 * Pair; }";
        let main = each(&format!("if i == 0u {{ y[0] = twice(sum(Pair(x[0], x[1]))){last}; }}"));
        let kernel = Kernel::builder("aliases", format!("{aliases}\n{sum}\n{hidden}\n{main}"));
        kernel.input("x", "f32").output("y", "f32").build()
    };
    let x = Tensor::new([3f32, 4.0])?.to(gpu())?;
    let run = |last| build(last)?.call([&x]).output([1]).workgroups(1).run();
    let [y] = run("")?;
    assert_eq!(y.to_vec::<f32>()?, [14.0]);
    assert_fails(run(" + z"), ErrorKind::Shader, &["line 5, column 52"]);
    Ok(())
}

fn bump() -> Kernel {
    let wgsl = each("if i < arrayLength(&x) { x[i] = 2.0 * x[i] + by[0]; }");
    Kernel::builder("bump", wgsl).input("by", "f32").output("x", "f32").build().unwrap()
}

#[test]
fn an_update_is_in_place_and_an_unzeroed_output_is_one_dispatch() {
    alone(&[], || {
        let (device, kernel) = (gpu(), bump());
        let (one, mut x) = (Tensor::ones([1], &device)?, Tensor::ones([1 << 10], &device)?);
        one.block_until_ready().and(x.block_until_ready())?;
        let mut last = None;
        let spent = cost(&device, || {
            for _ in 0..3 {
                [x] = kernel.call([&one]).update(x).workgroups(16).run()?;
            }
            last.insert(x).block_until_ready()
        })?;
        assert_eq!((spent.dispatches, spent.allocations), (3, 0));
        let x = last.unwrap();
        assert_eq!(x.to_vec::<f32>()?, [15.0; 1 << 10]);

        let call = || axpy().call([&x, &x]).param("a", 1).unzeroed_output(x.shape());
        let spent = cost(&device, || {
            let [y] = call().workgroups(16).run()?;
            y.to_vec::<f32>().inspect(|y| assert_eq!(*y, [30.0; 1 << 10]))
        })?;
        assert_eq!(spent.dispatches, 1);
        let [idle] = call().workgroups(0).run()?;
        assert_eq!(idle.to_vec::<f32>()?, [0.0; 1 << 10]);
        Ok(())
    });
}

#[test]
fn an_update_changes_nothing_that_is_held_and_has_a_gradient() -> Result<()> {
    let fresh = || Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to(gpu())? + 0.0;
    let (kernel, one) = (bump(), Tensor::ones([1], gpu())?);
    let bumped = |by: &Tensor, x: Tensor| -> Result<Vec<f32>> {
        let [y] = kernel.call([by]).update(x).workgroups(1).run()?;
        y.to_vec()
    };
    let holders: [fn(&Tensor) -> Result<Tensor>; 3] =
        [|x| Ok(x.clone()), |x| x.flatten(0, 1), |x| x * 1];
    for hold in holders {
        let x = fresh()?;
        x.block_until_ready()?;
        let held = hold(&x)?;
        assert_eq!(bumped(&one, x)?, [3.0, 5.0, 7.0, 9.0]);
        assert_eq!(held.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    }
    let x = fresh()?;
    assert_eq!(bumped(&x.clone(), x)?, [3.0, 5.0, 7.0, 9.0]);
    assert_eq!(bumped(&one, fresh()?.t()?)?, [3.0, 7.0, 5.0, 9.0]);

    let x = fresh()?.to("grad")?;
    let call = kernel.call([&one]).update(x.clone()).workgroups(1);
    let [y] = call.gradient(|_, _, g| Ok([None, Some((&g[0] * 2)?)])).run()?;
    assert_eq!(y.sum(..)?.backward()?.get(&x)?.to_vec::<f32>()?, [2.0; 4]);
    Ok(())
}

#[test]
fn an_update_with_no_workgroups_has_the_gradient_of_a_slice() -> Result<()> {
    let (one, x) = (Tensor::ones([1], gpu())?, Tensor::ones([3], gpu())?.to("grad")?);
    let call = bump().call([&one]).update(x.i(1..)?).workgroups(0);
    let [y] = call.gradient(|_, _, g| Ok([None, Some(g[0].clone())])).run()?;
    assert_eq!(y.sum(..)?.backward()?.get(&x)?.to_vec::<f32>()?, [0.0, 1.0, 1.0]);
    Ok(())
}

/// An odd count leaves half a word, in which no shader may find an earlier tensor.
pub fn check_halves(device: &Device) -> Result<()> {
    let wgsl = each(
        "if i < arrayLength(&y) { y[i] += x[i] * pair[0].y; }
        if i == 0u { for (var k = 0u; k < arrayLength(&x); k++) { total[0] += f32(x[k]); } }",
    );
    let kernel = Kernel::builder("halves", wgsl).input("x", "f16").input("pair", "vec2h");
    let kernel = kernel.output("y", DType::F16).output("total", "f32").build()?;
    let all = Tensor::new([0.5, 1.5, -3.0, 100.0])?.to((device, "f16"))?;
    for (count, total) in [(3, -1.0), (4, 99.0)] {
        let (x, pair) = (all.i(..count)?, all.i(..2)?);
        let [y, sum] = kernel.call([&x, &pair]).update(x.clone()).output(1).workgroups(1).run()?;
        assert_eq!((y.dtype(), sum.item::<f32>()?), (DType::F16, total));
        assert_eq!(values(&y)?, [1.25, 3.75, -7.5, 250.0][..count]);
    }
    Ok(())
}

#[test]
fn halves_work_where_the_device_has_them() -> Result<()> {
    if !is_alone() {
        check_halves(&gpu())?;
    }
    alone(WEBGPU_LIMITS, || {
        assert_fails(check_halves(&gpu()), ErrorKind::Unsupported, &["`halves`", "no f16"]);
        Ok(())
    });
    Ok(())
}
