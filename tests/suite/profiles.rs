//! Profiles and explanations. Nothing here depends on the machine's speed.

use serde_json::Value;
use situ::prelude::*;
use situ::wgpu31::wgpu::Features;
use situ::{Clock, Kernel, Profile, ProfileRow};
use situ_tests::*;

use crate::kernels::{call_axpy, each};

#[track_caller]
fn row<'a>(profile: &'a Profile, name: &str) -> &'a ProfileRow {
    let row = profile.rows().iter().find(|row| row.name() == name);
    row.unwrap_or_else(|| panic!("no `{name}` in\n{profile}"))
}

/// The trace's spans, in order of time.
fn spans(profile: &Profile) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&profile.trace_json()).unwrap();
    let mut spans = trace["traceEvents"].as_array().unwrap().clone();
    spans.retain(|event| event["ph"] == "X");
    spans.sort_by(|a, b| a["ts"].as_f64().unwrap().total_cmp(&b["ts"].as_f64().unwrap()));
    spans
}

fn check_profile(device: &Device, clock: Clock, words: &str) -> Result<()> {
    let (a, b) = (Tensor::ones([24, 40], device)?, Tensor::ones([40, 32], device)?);
    let (sums, profile) = device.profile(|| {
        // More than one submission holds.
        (0..70).map(|_| (a.matmul(&b)? + 1.0)?.softmax(-1)).collect::<Result<Vec<_>>>()
    })?;
    assert!(sums.iter().all(Tensor::is_ready));
    assert_close(&sums[69], &[1.0 / 32.0; 24 * 32], 1e-6);
    assert_eq!((profile.rows().len(), profile.clock()), (2, clock), "{profile}");

    let (matmul, softmax) = (row(&profile, "matmul"), row(&profile, "add | softmax"));
    assert_eq!(matmul.shapes(), "f32[24, 40], f32[40, 32] -> f32[768]");
    assert_eq!((matmul.calls(), matmul.flops()), (70, 70 * 2 * 24 * 40 * 32));
    assert_eq!(matmul.bytes(), 70 * 4 * (24 * 40 + 40 * 32 + 24 * 32));
    assert_eq!((softmax.calls(), softmax.bytes()), (70, 70 * 4 * 2 * 24 * 32));
    assert_eq!(matmul.variant().starts_with("matmul_"), *device != Device::cpu());
    let seconds = matmul.time().as_secs_f64();
    assert!((matmul.gflop_per_second() * seconds * 1e9 / matmul.flops() as f64 - 1.0).abs() < 1e-6);
    assert!(profile.kernel_time() <= profile.wall_time(), "{profile}");
    assert!(profile.to_string().lines().next().unwrap().ends_with(words), "{profile}");

    let (spans, number) = (spans(&profile), |span: &Value, key: &str| span[key].as_f64().unwrap());
    let traced: f64 = spans.iter().map(|span| number(span, "dur")).sum();
    assert!((traced - profile.kernel_time().as_secs_f64() * 1e6).abs() < 1e-3);
    assert_eq!((spans.len(), &spans[0]["name"]), (140, &"matmul".into()));
    let end = |span| number(span, "ts") + number(span, "dur");
    assert!(spans.windows(2).all(|pair| end(&pair[0]) <= number(&pair[1], "ts") + 1e-6));
    Ok(())
}

#[test]
fn a_profile_counts_each_kernel_and_names_its_clock() {
    alone(&[], || {
        check_profile(&Device::cpu(), Clock::Host, "by the host's clock")?;
        // The GPU of a virtual Mac has no timestamps.
        match crate::interop::adapter().features().contains(Features::TIMESTAMP_QUERY) {
            true => check_profile(&gpu(), Clock::Timestamps, "by GPU timestamps"),
            false => check_profile(&gpu(), Clock::Host, "by the host's clock"),
        }
    });
}

#[test]
fn a_gpu_without_timestamps_is_timed_by_the_host() {
    alone(WEBGPU_LIMITS, || check_profile(&gpu(), Clock::Host, "by the host's clock"));
}

#[test]
fn the_arithmetic_of_convolution_attention_and_lookups_is_counted() {
    alone(&[], || {
        let ones = |shape: &[usize]| Tensor::ones(shape, "cpu");
        let (image, filters) = (ones(&[1, 3, 6, 6])?, ones(&[5, 3, 3, 3])?);
        let (q, table) = (ones(&[1, 2, 4, 8])?, ones(&[100, 8])?);
        let rows = Tensor::new([1, 2])?;
        let causal = situ::AttentionOptions::new().causal(true);
        let (_, profile) = Device::cpu().profile(|| {
            Ok((
                image.conv2d(&filters, None, ())?,
                q.attention(&q, &q, causal)?,
                table.index_select(0, &rows)?,
            ))
        })?;
        assert_eq!(row(&profile, "conv").flops(), 2 * (5 * 4 * 4) * (3 * 3 * 3));
        assert_eq!(row(&profile, "causal attention").flops(), 2 * 2 * (1 + 2 + 3 + 4) * (8 + 8));
        assert_eq!(row(&profile, "index_select").bytes(), 4 * (2 + 2 * 2 * 8));
        Ok(())
    });
}

#[test]
fn a_kernels_name_stays_text() {
    alone(&[], || {
        let name = "\"},{\\ <b>é\n\u{1b}[2J";
        let kernel = Kernel::builder(name, each("y[i] = 1.0;")).output("y", "f32").build()?;
        let call = kernel.call([]).output(64).workgroups(1).flops(99).on(gpu());
        let (_, profile) = pollster::block_on(gpu().profile_async(async { call.run_all() }))?;
        assert_eq!((row(&profile, name).flops(), row(&profile, name).bytes()), (99, 256));
        assert_eq!(spans(&profile)[1]["name"], name);
        assert!(!profile.to_string().contains('\u{1b}'));
        assert_eq!(profile.to_string().lines().count(), 4, "{profile}");
        Ok(())
    });
}

#[test]
fn profiles_nest_and_one_that_fails_leaves_the_device_as_it_was() {
    // The host's clock submits each kernel alone, which would show afterwards.
    alone(WEBGPU_LIMITS, || {
        let x = Tensor::ones([8], gpu())?;
        let work = || x.cumsum(0)?.cumsum(0)?.block_until_ready();
        let before = cost(&gpu(), work)?;
        let ((_, inner), outer) = gpu().profile(|| work().and_then(|()| gpu().profile(work)))?;
        assert_eq!((row(&inner, "cumsum").calls(), row(&outer, "cumsum").calls()), (2, 4));
        assert_fails(gpu().profile(|| work().and(x.sum(3))), ErrorKind::Axis, &["sum"]);
        assert_eq!((cost(&gpu(), work)?.submits, before.submits), (1, 1));
        assert!(gpu().profile(|| Ok(()))?.1.rows().is_empty());
        Ok(())
    });
}

#[test]
fn an_explanation_lists_the_kernels_that_then_run_and_changes_nothing() {
    alone(&[], || {
        let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?.to(gpu())?;
        let [y] = call_axpy(1.0, &(x.matmul(&x)? - 7.0)?.abs()?, &x).run()?;
        let y = (y * 2.0)?.sum(-1)?;
        let (before, text) = (gpu().stats(), y.explain()?);
        assert_eq!((gpu().stats(), y.explain()?), (before, text.clone()));
        let kernels = ["4 kernels", "1. matmul | sub abs", "2. fill", "3. axpy", "4. mul | sum"];
        assert!(kernels.iter().all(|kernel| text.contains(kernel)), "{text}");
        assert_eq!(text.matches("fn main(").count(), 4);
        assert!(text.contains("params.a * x[i] + z[i]"));

        assert_eq!(y.to_vec::<f32>()?, [12.0, 60.0]);
        assert_eq!(gpu().stats().dispatches - before.dispatches, 4);
        assert_eq!(y.explain()?, "// f32[2] on gpu:0 takes 0 kernels\n");
        let on_cpu = Tensor::new([1.0, 2.0])?.to("cpu")?.exp()?.explain()?;
        assert_eq!(on_cpu, "// f32[2] on cpu takes 1 kernel\n// 1. exp: f32[2] -> f32[2]\n");
        Ok(())
    });
}
