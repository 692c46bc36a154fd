//! Users' WGSL functions as elementwise ops.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{KernelFunction, Replay};
use situ_tests::*;

/// Its names are among those of Situ's own shaders, and it has a member and a local of each kind.
const BLEND: &str = "
    alias T = f32;
    const THREADS = 3.0;
    struct Params { load: T, THREADS: T }
    fn load(params: Params) -> T { return params.load * THREADS + params.THREADS; }
    fn blend(a: T, b: T, gain: T) -> T { let main = load(Params(a, b)); return main * gain; }";

fn blend(a: &Tensor, b: &Tensor, gain: f32) -> Result<Tensor> {
    KernelFunction::new("blend", BLEND)?.call([a, b]).param("gain", gain).run()
}

proptest! {
    #![proptest_config(seeded_cases(8))]

    #[test]
    fn inputs_are_broadcast_views_of_any_float(
        rows in 0..4usize, cols in prop::sample::select(vec![1, 5, 8]), is_half: bool,
    ) {
        let eighths = |count, seed| seeded(count, seed).iter().map(|x| (x * 8.0).round() / 8.0).collect();
        let (a, b): (Vec<f32>, Vec<f32>) = (eighths(rows * cols, 1), eighths(cols, 2));
        let dtype = if is_half { DType::F16 } else { DType::F32 };
        let x = Tensor::from_vec(a.clone(), [cols, rows])?.to((gpu(), dtype))?.t()?;
        let y = blend(&x, &Tensor::from_vec(b.clone(), cols)?, 0.5)?;
        let want = |i| f64::from(3.0 * a[i % cols * rows + i / cols] + b[i % cols]) / 2.0;
        prop_assert_eq!(y.shape(), [rows, cols]);
        assert_close(&y, &(0..rows * cols).map(want).collect::<Vec<_>>(), 0.0);
    }
}

#[test]
fn functions_fuse_with_ops_and_with_each_other() {
    alone(WEBGPU_LIMITS, || {
        let device = gpu();
        let other = KernelFunction::new("load", "fn load(x: f32) -> bool { return x > 20.0; }")?;
        let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to(&device)?;
        let run = |gain: f32, want: [f32; 2]| {
            cost(&device, || {
                let y = blend(&(&x + 1)?, &x, gain)?;
                let y = other.call([&y]).run()?.where_cond(&y, 0)?.sum(-1)?;
                assert_eq!(blend(&y, &y, 0.25)?.to_vec::<f32>()?, want);
                Ok(())
            })
        };
        assert_eq!(run(2.0, [22.0, 68.0])?.dispatches, 1);
        let again = run(1.25, [0.0, 23.75])?;
        assert_eq!((again.dispatches, again.pipelines), (1, 0));

        let spent = cost(&device, || {
            let product = blend(&x.matmul(&x)?, &x, 1.0)?;
            assert!(product.explain()?.contains("matmul | blend"));
            assert_eq!(product.to_vec::<f32>()?, [22.0, 32.0, 48.0, 70.0]);
            Ok(())
        })?;
        assert_eq!(spent.dispatches, 1);
        Ok(())
    });
}

/// On the zero that pads five numbers, this loop would never end.
pub fn check_escape_times(device: &Device) -> Result<()> {
    let wgsl = "fn hops(start: u32, stray: i32) -> i32 {
        var table = array(0, 0);
        table[stray] = 0;
        var count = table[stray];
        for (var n = start; n != 1u; n = select(n / 2u, 3u * n + 1u, n % 2u == 1u)) { count++; }
        return count;
    }";
    let starts = Tensor::new([1u32, 2, 3, 27, 97])?.to(device)?;
    let function = KernelFunction::new("hops", wgsl)?;
    let hops = || function.call([&starts]).param("stray", 1 << 28).run();
    assert_eq!((hops()? + 1)?.to_vec::<i32>()?, [1, 2, 8, 112, 119]);
    assert_eq!(hops()?.max(..)?.item::<i32>()?, 118);
    Ok(())
}

#[test]
fn a_function_may_loop_and_cannot_stray() -> Result<()> {
    check_escape_times(&gpu())
}

#[test]
fn a_rule_is_elementwise_and_a_step_is_replayed() -> Result<()> {
    let mut step = Replay::new((), |_, [a, b]| {
        let (a, b) = (a.to("grad")?, b.to("grad")?);
        let call = KernelFunction::new("blend", BLEND)?.call([&a, &b]).param("gain", 2);
        let y = call.gradient(|_, _, g| Ok([(&g[0] * 6)?, (&g[0] * 2)?])).run()?;
        let grads = (&y * &y)?.sum(..)?.backward()?;
        Ok([grads.get(&a)?, grads.get(&b)?])
    });
    for n in [0.0, 1.0, 2.0, 3.0] {
        let (a, b) = (Tensor::new([n, 1.0])?.to(gpu())?, Tensor::new(0.5)?.to(gpu())?);
        let [of_a, of_b] = step.run([&a, &b])?;
        assert_eq!(of_a.to_vec::<f32>()?, [72.0 * n + 12.0, 84.0]);
        assert_eq!(of_b.item::<f32>()?, 24.0 * n + 32.0);
    }
    assert!(step.replays() > 0, "{:?}", step.obstacle());
    Ok(())
}

#[test]
fn a_function_may_be_named_like_an_attributes_word() -> Result<()> {
    let wgsl = "const SLOT = 0;
        struct Corner { @builtin(position) at: vec4f, @interpolate(flat) @location(SLOT) id: u32 }
        fn flat(x: f32) -> f32 { return floor(x); }
        fn position(x: f32) -> f32 { return flat(x); }";
    let x = Tensor::new([2.5])?.to(gpu())?;
    assert_eq!(KernelFunction::new("position", wgsl)?.call([&x]).run()?.item::<f32>()?, 2.0);
    Ok(())
}

#[test]
fn mistakes_are_refused_at_the_call() -> Result<()> {
    use ErrorKind::{Argument, DType, Shader, Shape, Unsupported};
    let new = |wgsl: &str| KernelFunction::new("f", wgsl);
    let after = |text: &str| new(&format!("fn f(x: f32) -> f32 {{ return x; }}\n{text}"));
    assert_fails(
        new("fn f(x: f32) -> f32 {\n  return z; }"),
        Shader,
        &["line 2, column 10", "`z`"],
    );
    assert_fails(new("fn g() {}"), Argument, &["`f`", "[g]"]);
    for unfit in
        ["fn f() -> f32 { return 1; }", "fn f(x: f32) {}", "fn f(x: vec2f) -> f32 { return 1; }"]
    {
        assert_fails(new(unfit), Shader, &["f32, i32, u32 and bool"]);
    }
    for impure in [
        "var<private> seed: u32;",
        "@group(0) @binding(0) var<uniform> u: f32;",
        "override n = 1;",
        "@compute @workgroup_size(1) fn main() {}",
        "fn wait() { workgroupBarrier(); }",
    ] {
        assert_fails(after(impure), Shader, &["line 2", "`Kernel::shader`"]);
    }
    let half = new("enable f16; fn f(x: f32) -> f32 { return f32(f16(x)); }");
    assert_fails(half, Shader, &["column 1:", "`Kernel::shader`"]);

    let (f, x) = (KernelFunction::new("blend", BLEND)?, Tensor::ones([2], gpu())?);
    let slope = new("fn f(x: f32) -> f32 { return dpdx(x); }");
    assert_fails(slope.and_then(|f| f.call([&x]).run()), Shader, &["`f`"]);
    assert_fails(f.call([&x, &x]).run(), Argument, &["[a, b, gain]", "not 2"]);
    assert_fails(f.call([&x, &x]).param("loss", 1).run(), Argument, &["\"loss\""]);
    assert_fails(blend(&x, &x.to("i32")?, 1.0), DType, &["`b` takes f32"]);
    assert_fails(blend(&x, &Tensor::ones([3], ())?, 1.0), Shape, &["`blend`", "[3]"]);
    assert_fails(blend(&x.to("cpu")?, &x.to("cpu")?, 1.0), Unsupported, &["only on a GPU"]);
    let no_rule = blend(&x.to("grad")?, &x, 1.0)?.sum(..)?.backward();
    assert_fails(no_rule, Unsupported, &["`blend`", "no gradient rule"]);
    Ok(())
}
