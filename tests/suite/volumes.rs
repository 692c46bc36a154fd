//! The ops for vision and audio: volumes against plain loops, memory formats, costs and bad input.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{ConvOptions, GridMode, GridOptions, GridPadding, Interpolation, LossOptions};
use situ::{MemoryFormat, PoolOptions, RnnOptions};
use situ_tests::*;

fn given(shape: &[usize], seed: u64, device: &Device) -> Result<(Tensor, Vec<f64>)> {
    let x = Tensor::from_vec(seeded(shape.iter().product(), seed), shape)?.to(device)?;
    values(&x).map(|numbers| (x, numbers))
}

/// Every position in `shape`, in order.
fn positions(shape: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    let [_, height, width] = shape;
    (0..shape.iter().product())
        .map(move |i: usize| [i / width / height, i / width % height, i % width])
}

/// For each of three axes: the input's size, the taps, the stride, the padding and the dilation.
#[derive(Clone, Copy, Debug)]
struct Geometry([[usize; 5]; 3]);

impl Geometry {
    fn field(self, field: usize) -> [usize; 3] {
        self.0.map(|axis| axis[field])
    }

    fn counts(self) -> [usize; 3] {
        self.0.map(|[size, taps, stride, padding, dilation]| {
            (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1
        })
    }

    /// For each window, the number of each tap that is within the input, and of its element there.
    fn windows(self) -> Vec<Vec<(usize, usize)>> {
        let element = |window: [usize; 3], tap: [usize; 3]| {
            (0..3).try_fold(0, |flat, i| {
                let [size, _, stride, padding, dilation] = self.0[i];
                let at = (window[i] * stride + tap[i] * dilation).checked_sub(padding)?;
                (at < size).then_some(flat * size + at)
            })
        };
        let taps = |window| {
            let all = positions(self.field(1)).enumerate();
            all.filter_map(|(number, tap)| Some((number, element(window, tap)?))).collect()
        };
        positions(self.counts()).map(taps).collect()
    }
}

fn geometries() -> impl Strategy<Value = Geometry> {
    let axis = |most_taps| {
        (1..8usize, 1..=most_taps, 1..4usize, 0..3usize, 1..4usize).prop_map(
            |(more, taps, stride, padding, dilation)| {
                [(taps - 1) * dilation + more, taps, stride, padding.min(taps / 2), dilation]
            },
        )
    };
    [axis(7usize), axis(2), axis(3)].prop_map(Geometry)
}

fn check_convolution(
    geometry: Geometry,
    [groups, inputs, outputs]: [usize; 3],
    device: &Device,
) -> Result<()> {
    let [size, taps, stride, padding, dilation] =
        [0, 1, 2, 3, 4].map(|field| geometry.field(field));
    let (x, xs) = given(&[&[2, groups * inputs], &size[..]].concat(), 1, device)?;
    let (weight, ws) = given(&[&[groups * outputs, inputs], &taps[..]].concat(), 2, device)?;
    let (g, gs) = given(&[&[2, groups * outputs], &geometry.counts()[..]].concat(), 3, device)?;
    let (windows, [pixels, filter]) =
        (geometry.windows(), [size, taps].map(|x| x.iter().product::<usize>()));
    let (mut ys, mut of_x, mut of_weight) =
        (vec![0.0; gs.len()], vec![0.0; xs.len()], vec![0.0; ws.len()]);
    for (at, y) in ys.iter_mut().enumerate() {
        let (plane, window) = (at / windows.len(), &windows[at % windows.len()]);
        for (input, &(tap, element)) in
            (0..inputs).flat_map(|i| window.iter().map(move |tap| (i, tap)))
        {
            let i = (plane / outputs * inputs + input) * pixels + element;
            let j = (plane % (groups * outputs) * inputs + input) * filter + tap;
            *y += xs[i] * ws[j];
            of_x[i] += gs[at] * ws[j];
            of_weight[j] += gs[at] * xs[i];
        }
    }
    let options =
        ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups);
    let (x, weight) = (x.to("grad")?, weight.to("grad")?);
    let y = x.conv3d(&weight, None, options.clone())?;
    assert_close(&y, &ys, 1e-5);
    let gradients = (y * &g)?.sum(..)?.backward()?;
    assert_close(&gradients.get(&x)?, &of_x, 1e-5);
    assert_close(&gradients.get(&weight)?, &of_weight, 1e-5);
    let unread =
        [0, 1, 2].map(|i| (size[i] + 2 * padding[i] - (taps[i] - 1) * dilation[i] - 1) % stride[i]);
    assert_close(&g.conv_transpose3d(&weight, None, options.output_padding(unread))?, &of_x, 1e-5);
    Ok(())
}

fn check_pooling(geometry: Geometry, device: &Device) -> Result<()> {
    let [size, taps, stride, padding, dilation] =
        [0, 1, 2, 3, 4].map(|field| geometry.field(field));
    let (x, xs) = given(&[&[2, 2], &size[..]].concat(), 1, device)?;
    let windows = geometry.windows();
    let each = |combine: fn(Vec<f64>) -> f64| {
        let pool = |plane: &[f64], window: &Vec<(usize, usize)>| {
            combine(window.iter().map(|tap| plane[tap.1]).collect())
        };
        Vec::from_iter(
            xs.chunks(xs.len() / 4)
                .flat_map(|plane| windows.iter().map(move |window| pool(plane, window))),
        )
    };
    let options = PoolOptions::new().stride(stride).padding(padding).dilation(dilation);
    assert_close(
        &x.max_pool3d(taps, options.clone())?,
        &each(|x| x.into_iter().fold(f64::NEG_INFINITY, f64::max)),
        0.0,
    );
    let means = x.avg_pool3d(taps, options.count_include_pad(false))?;
    assert_close(&means, &each(|x| x.iter().sum::<f64>() / x.len() as f64), 1e-5);
    Ok(())
}

fn check_patches(Geometry([down, _, across]): Geometry, device: &Device) -> Result<()> {
    let geometry = Geometry([[1, 1, 1, 0, 1], down, across]);
    let [size, taps, stride, padding, dilation] = [0, 1, 2, 3, 4].map(|i| [down[i], across[i]]);
    let windows = geometry.windows();
    let (x, xs) = given(&[1, 1, size[0], size[1]], 1, device)?;
    let (g, gs) = given(&[1, taps[0] * taps[1], windows.len()], 2, device)?;
    let (mut patches, mut sums) = (vec![0.0; gs.len()], vec![0.0; xs.len()]);
    for (window, taps) in windows.iter().enumerate() {
        for &(tap, pixel) in taps {
            patches[tap * windows.len() + window] = xs[pixel];
            sums[pixel] += gs[tap * windows.len() + window];
        }
    }
    let options = ConvOptions::new().stride(stride).padding(padding).dilation(dilation);
    assert_close(&x.unfold2d(taps, options.clone())?, &patches, 0.0);
    assert_close(&g.fold2d(size, taps, options)?, &sums, 1e-5);
    Ok(())
}

proptest! {
    #![proptest_config(seeded_cases(100))]

    #[test]
    fn volumes_match_plain_loops_on_the_cpu(geometry in geometries(), channels in [1..3usize, 1..3usize, 1..4usize]) {
        check_convolution(geometry, channels, &Device::cpu())?;
        check_pooling(geometry, &Device::cpu())?;
        check_patches(geometry, &Device::cpu())?;
    }
}

on_every_device! {
    fn a_deep_filter_takes_several_passes(device) {
        let geometry = Geometry([[75, 70, 2, 3, 1], [3, 2, 1, 1, 1], [2, 1, 1, 0, 1]]);
        check_convolution(geometry, [1, 2, 2], device)?;
    }

    fn patches_interleave_when_stride_and_dilation_differ(device) {
        check_patches(Geometry([[23, 5, 3, 2, 2], [0; 5], [21, 7, 2, 1, 3]]), device)?;
    }

    fn a_bad_probability_or_label_fails_at_the_read(device) {
        let (logits, target) = (Tensor::new([0.5, 1.5])?.to(device)?, Tensor::ones([2], device)?);
        let loss = logits.binary_cross_entropy(&target, ())?;
        assert_fails(loss.item::<f32>(), ErrorKind::Numerical, &["binary_cross_entropy", "with_logits"]);
        let loss = Tensor::zeros([4, 1, 3], device)?.ctc_loss(&Tensor::new([[1, 3]])?, [4], [2], ())?;
        assert_fails(loss.item::<f32>(), ErrorKind::Index, &["ctc_loss", "0..3"]);
    }
}

#[test]
fn channels_last_gives_the_same_values_and_stays_so() -> Result<()> {
    use Interpolation::*;
    let cpu = &Device::cpu();
    let (filters, grid) = (given(&[4, 4, 2, 2, 2], 2, cpu)?.0, given(&[2, 3, 2, 2], 3, cpu)?.0);
    type Op<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
    let on_images: &[Op] = &[
        &|x| x.interpolate([3, 9], Bicubic),
        &|x| x.interpolate([7, 2], BilinearAntialiased),
        &|x| x.interpolate([3, 9], NearestExact),
        &|x| x.interpolate([3, 3], Area),
        &|x| x.adaptive_max_pool2d([3, 2]),
        &|x| x.grid_sample(&grid, ()),
        &|x| x.pixel_unshuffle(2),
    ];
    let on_volumes: &[Op] = &[
        &|x| x.conv3d(&filters, None, ConvOptions::new().padding(1)),
        &|x| x.conv_transpose3d(&filters, None, ConvOptions::new().stride(2)),
        &|x| x.max_pool3d(2, ()),
        &|x| x.avg_pool3d(2, ()),
        &|x| x.adaptive_avg_pool3d([2, 3, 2]),
        &|x| x.interpolate([4, 3, 5], Trilinear),
    ];
    let kinds = [
        (&[2, 4, 4, 6][..], on_images, MemoryFormat::ChannelsLast),
        (&[2, 4, 3, 4, 4], on_volumes, MemoryFormat::ChannelsLast3d),
    ];
    for (shape, ops, format) in kinds {
        let (x, _) = given(shape, 1, cpu)?;
        for (number, op) in ops.iter().enumerate() {
            let (plain, last) = (op(&x)?, op(&x.to(format)?)?);
            assert!(plain.is_contiguous(), "op {number} on {shape:?}");
            assert_eq!(last.options().memory_format, Some(format), "op {number} on {shape:?}");
            assert_close(&last, &values(&plain)?, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn each_op_takes_few_dispatches_and_reads_nothing_back() {
    alone(WEBGPU_LIMITS, || {
        let device = gpu();
        let stored = |shape: &[usize]| given(shape, 1, &device).map(|x| x.0);
        let (volume, image, signal) =
            (stored(&[2, 4, 6, 8, 8])?, stored(&[2, 8, 16, 16])?, stored(&[2, 4, 64])?);
        let (filters, grid, slopes) =
            (stored(&[4, 4, 3, 3, 3])?, stored(&[2, 8, 8, 2])?, stored(&[8])?);
        let (padded, scores) = (|| ConvOptions::new().padding(1), stored(&[40, 2, 5])?);
        let jobs: [(u64, &dyn Fn() -> Result<Tensor>); 15] = [
            (1, &|| image.hardswish()?.mish()?.prelu(&slopes)?.elu(1.0)),
            (1, &|| image.glu(1)),
            (1, &|| image.instance_norm(Some(&slopes), Some(&slopes), 1e-5)),
            (1, &|| signal.max_pool1d(3, ())),
            (2, &|| volume.avg_pool3d(2, ())),
            (1, &|| image.pixel_shuffle(2)),
            (1, &|| image.unfold2d(3, ())),
            (1, &|| volume.interpolate(9, Interpolation::NearestExact)),
            (3, &|| volume.interpolate(9, Interpolation::Trilinear)),
            (10, &|| image.interpolate(7, Interpolation::BicubicAntialiased)),
            (12, &|| image.grid_sample(&grid, ())),
            (5, &|| volume.conv3d(&filters, None, padded())),
            (7, &|| volume.conv_transpose3d(&filters, None, padded())),
            (2, &|| image.adaptive_max_pool2d(4)),
            (40 + 14, &|| scores.ctc_loss(&Tensor::new([[1, 2], [3, 3]])?, [40, 30], [2, 2], ())),
        ];
        for (number, (most, job)) in jobs.iter().enumerate() {
            let cost = cost(&device, || job()?.block_until_ready())?;
            assert!(cost.dispatches <= *most && cost.bytes_out == 0, "job {number}: {cost:?}");
        }
        Ok(())
    });
}

#[test]
fn sampling_and_filtering_never_store_their_taps() {
    alone(&[], || {
        for device in test_devices() {
            let (image, grid) =
                (given(&[1, 64, 64, 64], 1, &device)?.0, given(&[1, 64, 64, 2], 2, &device)?.0);
            image
                .grid_sample(&grid, GridOptions::new().mode(GridMode::Bicubic))?
                .block_until_ready()?;
            image.interpolate([60, 66], Interpolation::Bicubic)?.block_until_ready()?;
            // The image has 1 MiB, and sixteen taps would have as many.
            assert!(device.stats().peak_bytes < 6 << 20, "{device}: {:?}", device.stats());
        }
        Ok(())
    });
}

#[test]
fn an_empty_batch_costs_nothing_however_large_its_images() -> Result<()> {
    const HUGE: usize = 1 << 40;
    let (images, filters) =
        (Tensor::zeros([0, 4, HUGE, 2], "cpu grad")?, Tensor::ones([4, 4, 2, 2, 1], "cpu")?);
    let (volumes, signals) = (images.unsqueeze(-1)?, images.flatten(2, 3)?);
    let results = [
        volumes.conv3d(&filters, None, ())?,
        volumes.conv_transpose3d(&filters, None, ())?,
        volumes.max_pool3d([2, 2, 1], ())?,
        signals.avg_pool1d(3, PoolOptions::new().padding(1))?,
        volumes.adaptive_max_pool3d(7)?,
        images.interpolate(1 << 24, Interpolation::BicubicAntialiased)?,
        images.grid_sample(&Tensor::zeros([0, 1 << 20, 9, 2], "cpu")?, ())?,
        images.unfold2d(2, ())?,
        images.pixel_shuffle(2)?,
        images.instance_norm(None, None, 1e-5)?,
    ];
    for (number, y) in results.into_iter().enumerate() {
        assert!(y.to_bytes()?.is_empty(), "op {number}");
        assert!(y.sum(..)?.backward()?.get(&images)?.to_bytes()?.is_empty(), "op {number}");
    }
    Ok(())
}

#[test]
fn an_option_that_does_not_apply_is_refused() -> Result<()> {
    let x = Tensor::ones([1, 2, 4, 4], "cpu")?;
    assert_fails(
        x.mse_loss(&x, LossOptions::new().swap(true)),
        ErrorKind::Argument,
        &["mse_loss", "swap"],
    );
    assert_fails(
        x.kl_div(&x, LossOptions::new().weight(&x)),
        ErrorKind::Argument,
        &["kl_div", "weight"],
    );
    assert_fails(
        x.unfold2d(2, ConvOptions::new().groups(2)),
        ErrorKind::Argument,
        &["unfold2d", "groups"],
    );
    assert_fails(
        x.i(0)?.interpolate(2, Interpolation::Bilinear),
        ErrorKind::Shape,
        &["interpolate", "height"],
    );
    assert_fails(x.to("c64")?.hardswish(), ErrorKind::DType, &["hardswish", "complex"]);
    Ok(())
}

fn awkward() -> impl Strategy<Value = i64> {
    prop_oneof![12 => 1i64..4, 2 => -1i64..1, 1 => prop::sample::select(vec![i64::MIN, i64::MAX, 1 << 33])]
}

proptest! {
    #![proptest_config(seeded_cases(600))]

    #[test]
    fn no_argument_makes_an_op_panic_fail_late_or_blame_another(
        sizes in prop::collection::vec((prop_oneof![1 => Just(0usize), 9 => 1usize..4], 1usize..4), 0..6),
        is_alike in any::<bool>(),
        [i, j, k] in [awkward(), awkward(), awkward()],
        dtype in prop::sample::select(vec!["f32 grad", "f32 grad", "f16", "f64 grad", "i8", "bool"]),
    ) {
        use Interpolation::*;
        let ones = |side: usize| Tensor::ones(Vec::from_iter(sizes.iter().map(|x| [x.0, x.1][side])), ("cpu", dtype));
        let (a, b) = (ones(0)?, ones(usize::from(!is_alike))?);
        let labels = Tensor::zeros(a.shape().get(..1).unwrap_or(&[]), "cpu i64")?;
        let conv = ConvOptions::new().stride(i).padding(j - j.signum()).dilation(k);
        let pool = PoolOptions::new().stride(j).padding(k / 2).ceil_mode(is_alike);
        let grid = GridOptions::new().mode(GridMode::Bicubic).padding(GridPadding::Reflection);
        let (real, steps) = (j as f64, vec![i; a.size(1).unwrap_or(0)]);
        macro_rules! named {
            ($($op:ident($($argument:expr),*)),* $(,)?) => { [$((stringify!($op), a.$op($($argument),*))),*] };
        }
        let results = named![
            conv3d(&b, None, conv.clone()), conv_transpose1d(&b, None, conv.clone()),
            conv_transpose3d(&b, None, conv.clone()), max_pool1d(i, pool.clone()), avg_pool1d(i, pool.clone()),
            max_pool3d(i, pool.clone()), avg_pool3d(i, pool), adaptive_avg_pool3d([i, j, k]),
            adaptive_max_pool1d(i), adaptive_max_pool2d([i, j]), unfold2d(k, conv.clone()), fold2d([i, j], k, ()),
            pixel_shuffle(i), pixel_unshuffle(i), interpolate(i, NearestExact), interpolate(i, Area),
            interpolate(i, Linear), interpolate([i, j], BicubicAntialiased), interpolate([i, j, k], Trilinear),
            grid_sample(&b, ()), grid_sample(&b, grid), affine_grid([i, j, k, i], is_alike),
            instance_norm(None, None, 0.0), prelu(&b), glu(i), softmin(i), threshold(i, j), relu6(), softsign(),
            normalize(real, i, 0.0), cosine_similarity(&b, i, 0.0), pairwise_distance(&b, real, 0.0),
            l1_loss(&b, ()), huber_loss(&b, real, ()), kl_div(&b, ()), binary_cross_entropy(&b, ()),
            nll_loss(&labels, ()), multi_margin_loss(&labels, real, ()), multilabel_soft_margin_loss(&b, ()),
            hinge_embedding_loss(&b, real, ()), margin_ranking_loss(&b, &labels, real, ()),
            cosine_embedding_loss(&b, &labels, real, ()), triplet_margin_loss(&b, &b, real, ()),
            ctc_loss(&labels, &steps, &steps, ()), ctc_loss(&labels, &steps, vec![0; steps.len()], ()),
        ];
        let weights = [b.flatten(0, -1)?.unsqueeze(-1)?, b.clone()];
        let gru = a.gru(&weights, None, Some(&labels), RnnOptions::new().layers(i).bias(false));
        for (op, result) in results.into_iter().chain([("gru", gru.map(|x| x.0))]) {
            match result {
                Err(error) => prop_assert!(error.to_string().starts_with(op), "{op}: {error}"),
                Ok(y) if y.numel() < 1000 => {
                    let slope = || y.sum(..)?.backward()?.get(&a)?.to_bytes();
                    let read = y.to_bytes().and_then(|bytes| if y.requires_grad() { slope() } else { Ok(bytes) });
                    prop_assert_eq!(read.err().filter(|error| error.kind() != ErrorKind::Index), None, "{}", op);
                }
                Ok(_) => {}
            }
        }
    }
}
