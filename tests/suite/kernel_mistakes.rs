//! What a user is told of a mistake in a kernel, its call or its gradient rule.

use situ::prelude::*;
use situ::{Kernel, KernelBuilder};
use situ_tests::*;

use crate::kernels::{axpy, call_axpy, each};

fn declared(wgsl: &str) -> KernelBuilder {
    Kernel::builder("mine", wgsl).input("x", "f32").output("y", "f32").param("n", "u32")
}

fn run(kernel: KernelBuilder) -> Result<Vec<f32>> {
    let x = Tensor::new([1.0, 2.0])?.to(gpu())?;
    let [y] = kernel.build()?.call([&x]).output(2).param("n", 2).workgroups(1).run()?;
    y.to_vec()
}

/// The text as different editors save it.
fn saved(wgsl: &str) -> [String; 4] {
    let windows = wgsl.replace('\n', "\r\n");
    [wgsl.to_owned(), wgsl.replace('\n', "\r"), format!("\u{feff}{windows}"), windows]
}

#[test]
fn a_text_works_however_it_was_saved() -> Result<()> {
    let comments = "// größer 😀 @binding(1)\n/* /* @group(0) */ fn 日本 */\n";
    let other = "\n@compute @workgroup_size(1) fn other() {} // no line end";
    let wgsl = format!("{comments}{}{other}", each("if i < params.n { y[i] = -x[i]; }"));
    for wgsl in saved(&wgsl) {
        assert_eq!(run(declared(&wgsl))?, [-1.0, -2.0]);
    }
    Ok(())
}

#[test]
fn a_mistake_has_the_line_and_column_of_the_users_text() {
    for (body, column, word) in [
        ("y[i] = nope;", 16, "nope"),
        ("y[i] = 1.0 +;", 21, "expected"),
        ("y[i] = params.m;", 23, "`m`"),
        ("x[i] = 1.0;", 9, ""),
        ("let a = sqrt(i, i);", 17, "sqrt"),
        ("y[i] = 1.0; if x[i] { }", 24, "condition"),
        ("} @group(0) @binding(5) var<uniform> z: u32; fn f() {", 11, "remove"),
    ] {
        let wgsl = format!("// Größe 😀\n{}", each(&format!("/* é😀 */{body}")));
        for wgsl in saved(&wgsl) {
            let place = format!("kernel `mine`, line 3, column {column}: ");
            assert_fails(run(declared(&wgsl)), ErrorKind::Shader, &[&place, word]);
        }
    }
    let unclosed = "@compute @workgroup_size(1)\nfn main() {\n";
    assert_fails(run(declared(unclosed)), ErrorKind::Shader, &["line 2, column 12", "unclosed"]);
    let twice = each("") + "const y = 1;";
    assert_fails(run(declared(&twice)), ErrorKind::Shader, &["`y`", "twice"]);
    assert_fails(run(declared("fn mane() {}")), ErrorKind::Shader, &["`fn main`"]);
    assert_fails(run(declared("fn main() {}")), ErrorKind::Shader, &["`mine`", "entry point"]);
}

#[test]
fn a_crash_of_the_compiler_is_an_error_with_a_way_out_and_spoils_nothing() {
    alone(&[], || {
        let x = (Tensor::new([1.0, 2.0])?.to(gpu())? + 1.0)?;
        let body = "if i < 2 { var a = array(x[0], x[1]); bump(&a[i]); y[i] = a[i]; }";
        let wgsl = each(body) + "fn bump(p: ptr<function, f32>) { *p += 1.0; }";
        // The text is valid, and only naga's SPIR-V writer fails on it.
        match run(declared(&wgsl)) {
            Ok(values) => assert_eq!(values, [2.0, 3.0]),
            failed => assert_fails(failed, ErrorKind::Shader, &["`mine`", "`f(&a[i])`"]),
        }
        assert_eq!(x.to_vec::<f32>()?, [2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn limits_are_named_at_the_call_and_spoil_nothing() {
    alone(WEBGPU_LIMITS, || {
        let x = (Tensor::new([1.0, 2.0])?.to(gpu())? + 1.0)?;
        let wide = "@compute @workgroup_size(32, 32) fn main() {}";
        assert_fails(run(declared(wide)), ErrorKind::Shader, &["`mine`", "1024", "256"]);
        let deep = each("tile[i] = 1.0;") + "var<workgroup> tile: array<f32, 8192>;";
        assert_fails(run(declared(&deep)), ErrorKind::Shader, &["`mine`", "16384"]);

        let kind = ErrorKind::Unsupported;
        let call = || call_axpy(1.0, &x, &x);
        assert_fails(call().workgroups([1, 65536]).run_all(), kind, &["65535", "two axes"]);
        assert_fails(call().workgroups(1i64 << 40).run_all(), kind, &["workgroups"]);
        let large = Tensor::zeros([(32 << 20) + 1], gpu())?;
        assert_fails(call_axpy(1.0, &x, &large).run_all(), kind, &["binding", "134217728"]);
        drop(large);
        let many = (0..7).fold(declared(&each("")), |x, i| x.input(format!("x{i}"), "f32"));
        let many = many.build()?.call([&x; 8]).output(1).param("n", 0).workgroups(1);
        assert_fails(many.run_all(), kind, &["9 inputs and outputs", "8"]);

        assert_eq!(call().run_all()?[0].to_vec::<f32>()?, [4.0, 6.0]);
        gpu().sync()
    });
}

#[test]
fn bad_declarations_are_refused() {
    use ErrorKind::{Argument, DType};
    let kernel = || declared(&each(""));
    assert_fails(kernel().input("y", "f32").build(), Argument, &["`y`", "taken"]);
    assert_fails(kernel().output("params", "f32").build(), Argument, &["`params`"]);
    for name in ["", "2x", "z: u32; //"] {
        assert_fails(kernel().input(name, "f32").build(), Argument, &["not a WGSL name"]);
    }
    assert_fails(kernel().output("z", "bf16").build(), DType, &["`z`", "bf16", "f32"]);
    assert_fails(kernel().input("z", "atomic<u32>").build(), DType, &["`z`"]);
    assert_fails(kernel().param("z", "vec4f").build(), DType, &["`z`"]);
    assert_fails(Kernel::builder("none", each("")).build(), Argument, &["no output"]);
    assert_fails(run(kernel().input("z", "f32")), Argument, &["2 input tensors", "[x, z]"]);
    let reserved = Kernel::builder("mine", each("")).input("filter", "f32").output("y", "f32");
    assert_fails(run(reserved.param("n", "u32")), ErrorKind::Shader, &["`filter`", "reserved"]);
}

#[test]
fn bad_calls_are_refused() -> Result<()> {
    use ErrorKind::{Argument, DType, Shape};
    let x = Tensor::new([1.0, 2.0])?.to(gpu())?;
    let (bare, whole) = (|| axpy().call([&x, &x]), || call_axpy(1.0, &x, &x));
    assert_fails(bare().output(2).workgroups(1).run_all(), Argument, &["`a` has no value"]);
    assert_fails(bare().output(2).param("a", 1).run_all(), Argument, &["`workgroups`"]);
    assert_fails(bare().param("a", 1).workgroups(1).run_all(), Argument, &["`output`", "[y]"]);
    assert_fails(bare().output(-1).param("a", 1).workgroups(1).run_all(), Shape, &["negative"]);
    assert_fails(whole().param("b", 1).run_all(), Argument, &["no parameter \"b\""]);
    assert_fails(whole().workgroups(-1).run_all(), Argument, &["-1"]);
    assert_fails(whole().run::<2>(), Argument, &["1 outputs"]);
    assert_fails(call_axpy(1.0, &x, &x.to("i32")?).run_all(), DType, &["`z` takes f32", "i32"]);

    let quads = declared(&each("")).output("z", "vec4f").build()?;
    let call = |n: f64| quads.call([&x]).output(2).output(6).workgroups(1).param("n", n);
    assert_fails(call(1.0).run_all(), Shape, &["6 numbers of `z`", "vec4f"]);
    for n in [-1.0, 0.5, 5e9, f64::NAN] {
        assert_fails(call(n).run_all(), Argument, &["`n` is u32"]);
    }
    Ok(())
}

#[test]
fn a_missing_or_wrong_gradient_rule_fails_the_backward_pass() -> Result<()> {
    let x = Tensor::new([1.0, 2.0])?.to((gpu(), "grad"))?;
    let backward = |call: situ::KernelCall| call.run_all()?[0].sum(..)?.backward();
    let call = || call_axpy(1.0, &x, &x);
    assert_fails(backward(call()), ErrorKind::Unsupported, &["`axpy` has no gradient rule"]);
    let too_few = call().gradient(|_, _, g| Ok([g[0].clone()]));
    assert_fails(backward(too_few), ErrorKind::Argument, &["2 inputs", "1 gradients"]);
    let misshapen = call().gradient(|_, _, g| Ok([g[0].sum(..)?, g[0].clone()]));
    assert_fails(backward(misshapen), ErrorKind::Shape, &["`axpy`", "f32[]", "f32[2]"]);
    Ok(())
}

#[test]
fn a_fault_in_an_input_reaches_every_output() -> Result<()> {
    let beyond = (Tensor::new([0])?.to(gpu())? + 5)?;
    let x = Tensor::ones([2, 2], gpu())?.index_select(0, &beyond)?;
    for output in row_norm(&x)? {
        assert_fails(output.to_vec::<f32>(), ErrorKind::Index, &["index_select"]);
    }
    Ok(())
}

/// Shaders with a chain of `n` links of each kind. Each writes 1 to `y[0]`, given 1 in `x[0]`.
pub fn chains(n: usize) -> Vec<(&'static str, String)> {
    let links = |link: &dyn Fn(usize) -> String| (1..=n).map(link).collect::<String>();
    let main = |body: String| {
        format!("@compute @workgroup_size(1) fn main() {{ let a0 = x[0];\n{body} }}\n")
    };
    let (open, close) = ("(".repeat(n), ")".repeat(n));
    let typed = " * array<f32, 1>(a0)[0]".repeat(n);
    let branches = links(&|i| format!("if a0 == -{i} {{ y[0] = 2; }} else\u{200e}"));
    let exits = links(&|i| format!("if a0 == -{i} {{ y[0] = 2; return; }}"));
    let in_loop = |body| format!("for (var k = 0.0; k < a0; k += 1) {{ {body} y[0] = a0; }}");
    let cases = links(&|i| format!("case -{i} {{ y[{i}] = 2; }}"));
    let lets = links(&|i| format!("let a{i} = a{} * a0;", i - 1));
    let calls = links(&|i| format!("fn g{i}(a: f32) -> f32 {{ return g{}(a); }}", i - 1));
    let constants = links(&|i| format!("const c{} = c{i};", i - 1));
    let structs = links(&|i| format!("struct S{i} {{ a: S{} }}", i - 1));
    vec![
        ("terms", main(format!("y[0] = a0{};", " * a0".repeat(n)))),
        ("hidden terms", main(format!("// \u{2028}y[0] = a0{};\n", " * a0".repeat(n)))),
        ("typed terms", main(format!("y[0] = (a0{typed});"))),
        ("conditions", main(format!("y[0] = f32(true{});", " && bool(a0)".repeat(n)))),
        ("swizzles", main(format!("y[0] = vec2(a0){}.x;", ".yx".repeat(n)))),
        ("signs", main(format!("y[0] = abs({}a0);", "- ".repeat(n)))),
        ("brackets", main(format!("y[0] = {open}a0{close};"))),
        ("blocks", main(format!("{} y[0] = a0; {}", "{".repeat(n), "}".repeat(n)))),
        ("branches", main(format!("{branches} {{ y[0] = a0; }}"))),
        ("exits", main(format!("{exits} y[0] = a0;"))),
        ("skips", main(in_loop(exits.replace("return", "continue")))),
        ("breaks", main(in_loop(exits.replace("return", "break")))),
        ("cases", main(format!("switch i32(a0) {{ {cases} default {{ y[0] = a0; }} }}"))),
        ("lets", main(format!("{lets} y[0] = a{n};"))),
        (
            "calls",
            main(format!("y[0] = g{n}(a0);")) + &calls + "fn g0(a: f32) -> f32 { return a; }",
        ),
        ("constants", main("y[0] = c0;".into()) + &constants + &format!("const c{n} = 1;")),
        ("structs", main(format!("var s: S{n}; y[0] = a0;")) + &structs + "alias S0 = f32;"),
    ]
}

/// The first output of a chain, compiled from a thread with a small stack.
fn run_chain(wgsl: &str, device: &Device) -> Result<f32> {
    let x = Tensor::new([1.0])?.to(device)?;
    let call = || {
        let kernel = Kernel::builder("deep", wgsl).input("x", "f32").output("y", "f32").build()?;
        kernel.call([&x]).output(1).workgroups(1).run()
    };
    let [y] = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(128 << 10);
        thread.spawn_scoped(scope, call).unwrap().join().unwrap()
    })?;
    y.item()
}

/// Long chains are refused, and those that would overflow the caller's stack are compiled.
pub fn check_chains(device: &Device) -> Result<()> {
    for (kind, wgsl) in chains(20_000) {
        let error = run_chain(&wgsl, device).expect_err(kind);
        assert_fails::<()>(Err(error), ErrorKind::Shader, &["`deep`, line", "over"]);
    }
    for (kind, n) in [("terms", 4000), ("branches", 70), ("brackets", 90), ("constants", 4000)] {
        let (_, wgsl) = chains(n).into_iter().find(|chain| chain.0 == kind).unwrap();
        assert_eq!(run_chain(&wgsl, device)?, 1.0, "{kind}");
    }
    // A driver that cannot follow these must say so.
    let nested = ["branches", "exits", "skips", "breaks", "cases"];
    for (kind, wgsl) in chains(100).iter().filter(|chain| nested.contains(&chain.0)) {
        match run_chain(wgsl, device) {
            Ok(value) => assert_eq!(value, 1.0, "{kind}"),
            failed => assert_fails(failed, ErrorKind::Shader, &["lavapipe", "`switch`"]),
        }
    }
    // naga has a lower limit of its own for these.
    let (_, wgsl) = chains(1000).into_iter().find(|chain| chain.0 == "brackets").unwrap();
    assert_fails(run_chain(&wgsl, device), ErrorKind::Shader, &["`deep`", "recursion limit"]);
    Ok(())
}

#[test]
fn no_chain_in_a_text_overflows_the_stack() -> Result<()> {
    check_chains(&gpu())
}

#[test]
fn a_long_table_is_no_chain() -> Result<()> {
    let table: Vec<_> = (0..2000).map(|i| format!("-{i}.5 + f32(1 << 2)")).collect();
    let wgsl = each("y[i] = TABLE[1999];") + &format!("const TABLE = array({});", table.join(","));
    assert_eq!(run(declared(&wgsl))?, [-1995.5; 2]);
    Ok(())
}
