//! Convolution, its transpose and pooling, with their gradients, against plain loops.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use situ::prelude::*;
use situ::{ConvOptions, DeviceKind, PoolOptions};
use situ_tests::*;

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

fn axes(longest: usize) -> impl Strategy<Value = Axis> {
    let dilation = prop::sample::select(vec![1, 1, 1, 2]);
    (0..longest, 1..6usize, 1..4usize, dilation, 0..3usize).prop_map(
        |(extra, taps, stride, dilation, padding)| Axis {
            size: (taps - 1) * dilation + 1 + extra,
            taps,
            stride,
            dilation,
            padding: padding.min(taps / 2),
        },
    )
}

impl Axis {
    fn windows(self) -> usize {
        (self.size + 2 * self.padding - (self.taps - 1) * self.dilation - 1) / self.stride + 1
    }

    /// Each window, tap and pixel that meet.
    fn meetings(self) -> impl Iterator<Item = [usize; 3]> {
        (0..self.windows() * self.taps).filter_map(move |i| {
            let (window, tap) = (i / self.taps, i % self.taps);
            let pixel = (window * self.stride + tap * self.dilation).checked_sub(self.padding)?;
            (pixel < self.size).then_some([window, tap, pixel])
        })
    }
}

/// As [`Axis::meetings`], by flat indices within one plane.
fn meetings([y, x]: [Axis; 2]) -> Vec<[usize; 3]> {
    let flat = move |a: [usize; 3], b: [usize; 3]| {
        [a[0] * x.windows() + b[0], a[1] * x.taps + b[1], a[2] * x.size + b[2]]
    };
    y.meetings().flat_map(|a| x.meetings().map(move |b| flat(a, b))).collect()
}

fn leaf(
    shape: [usize; 4],
    seed: u64,
    is_last: bool,
    device: &Device,
) -> Result<(Tensor, Vec<f64>)> {
    let numbers = seeded(shape.iter().product(), seed);
    let x = Tensor::from_vec(numbers.clone(), shape)?.to(device)?;
    Ok((
        x.to(if is_last { "channels_last grad" } else { "grad" })?,
        numbers.into_iter().map(f64::from).collect(),
    ))
}

fn runner(device: &Device) -> TestRunner {
    TestRunner::new(seeded_cases(if device.kind() == DeviceKind::Cpu { 150 } else { 12 }))
}

type Channels = (usize, usize, usize, usize);

fn convolve(both: [Axis; 2], channels: Channels, is_last: bool, device: &Device) -> Result<()> {
    let ([y, x], (images, groups, inputs, outputs)) = (both, channels);
    let (image, pixels) = leaf([images, groups * inputs, y.size, x.size], 1, is_last, device)?;
    let (weight, weights) = leaf([groups * outputs, inputs, y.taps, x.taps], 2, false, device)?;
    let (slope, slopes) =
        leaf([images, groups * outputs, y.windows(), x.windows()], 3, is_last, device)?;
    let [mut sums, mut of_image, mut of_weight] =
        [&slopes, &pixels, &weights].map(|x| vec![0.0; x.len()]);
    let meetings = meetings(both);
    for (plane, channel) in
        (0..images * groups * outputs).flat_map(|plane| (0..inputs).map(move |c| (plane, c)))
    {
        for &[window, tap, pixel] in &meetings {
            let o = plane * y.windows() * x.windows() + window;
            let w = (plane % (groups * outputs) * inputs + channel) * y.taps * x.taps + tap;
            let i = (plane / outputs * inputs + channel) * y.size * x.size + pixel;
            sums[o] += pixels[i] * weights[w];
            of_image[i] += slopes[o] * weights[w];
            of_weight[w] += slopes[o] * pixels[i];
        }
    }
    let each = |field: fn(Axis) -> usize| both.map(field);
    let options = ConvOptions::new().groups(groups).stride(each(|x| x.stride));
    let options = options.dilation(each(|x| x.dilation)).padding(each(|x| x.padding));
    let result = image.conv2d(&weight, None, options.clone())?;
    assert_close(&result, &sums, 1e-4);
    let gradients = (result * slope.detach())?.sum(..)?.backward()?;
    assert_close(&gradients.get(&image)?, &of_image, 1e-4);
    assert_close(&gradients.get(&weight)?, &of_weight, 1e-4);

    // The transpose is the image's gradient, so its own gradients are the other two sums.
    let unread = each(|x| (x.size + 2 * x.padding - (x.taps - 1) * x.dilation - 1) % x.stride);
    let transposed = slope.conv_transpose2d(&weight, None, options.output_padding(unread))?;
    assert_close(&transposed, &of_image, 1e-4);
    let gradients = (transposed * image.detach())?.sum(..)?.backward()?;
    assert_close(&gradients.get(&slope)?, &sums, 1e-4);
    assert_close(&gradients.get(&weight)?, &of_weight, 1e-4);
    Ok(())
}

fn pool(both: [Axis; 2], channels: usize, is_last: bool, device: &Device) -> Result<()> {
    let [y, x] = both;
    let (image, pixels) = leaf([2, channels, y.size, x.size], 1, is_last, device)?;
    let (slope, slopes) = leaf([2, channels, y.windows(), x.windows()], 3, false, device)?;
    let (mut means, mut chosen) = (vec![0.0; slopes.len()], vec![None::<usize>; slopes.len()]);
    let [mut of_means, mut of_largest] = [(); 2].map(|()| vec![0.0; pixels.len()]);
    for [window, _, pixel] in meetings(both) {
        for plane in 0..2 * channels {
            let (o, i) =
                (plane * y.windows() * x.windows() + window, plane * y.size * x.size + pixel);
            means[o] += pixels[i] / (y.taps * x.taps) as f64;
            of_means[i] += slopes[o] / (y.taps * x.taps) as f64;
            chosen[o] = chosen[o].filter(|&best| pixels[best] >= pixels[i]).or(Some(i));
        }
    }
    let largest = chosen.iter().map(|i| i.map_or(f64::NEG_INFINITY, |i| pixels[i])).collect();
    chosen
        .iter()
        .zip(&slopes)
        .for_each(|(i, slope)| i.iter().for_each(|&i| of_largest[i] += slope));
    let (each, taps) = (|field: fn(Axis) -> usize| both.map(field), [y.taps, x.taps]);
    let options = PoolOptions::new().stride(each(|x| x.stride)).dilation(each(|x| x.dilation));
    let options = options.padding(each(|x| x.padding));
    let results = [image.avg_pool2d(taps, options.clone())?, image.max_pool2d(taps, options)?];
    for (result, (want, of_image)) in results.iter().zip([(means, of_means), (largest, of_largest)])
    {
        assert_close(result, &want, 1e-5);
        assert_close(
            &(result * slope.detach())?.sum(..)?.backward()?.get(&image)?,
            &of_image,
            1e-5,
        );
    }
    Ok(())
}

on_every_device! {
    fn convolutions_and_their_gradients_are_right_at_any_geometry(device) {
        let counts = || prop::sample::select(vec![1, 1, 2, 3, 9]);
        let cases = ([axes(9), axes(40)], (1..3usize, 1..3usize, counts(), counts()), any::<bool>());
        runner(device).run(&cases, |(both, channels, is_last)| Ok(convolve(both, channels, is_last, device)?)).unwrap();
    }

    fn convolutions_are_right_past_the_size_of_a_block(device) {
        let axis = |size, taps| Axis { size, taps, stride: 1, dilation: 1, padding: taps / 2 };
        convolve([axis(3, 3), axis(18, 3)], (1, 1, 70, 133), false, device)?;
        convolve([axis(1, 1), axis(2500, 3)], (2, 1, 2, 3), false, device)?;
        convolve([axis(3, 3), axis(2500, 3)], (1, 2, 1, 1), true, device)?;
    }

    fn pooling_and_its_gradient_are_right_at_any_geometry(device) {
        let cases = ([axes(20), axes(40)], 1..20usize, any::<bool>());
        runner(device).run(&cases, |(both, channels, is_last)| Ok(pool(both, channels, is_last, device)?)).unwrap();
        let tiling = |size, taps| Axis { size, taps, stride: taps, dilation: 1, padding: 0 };
        pool([tiling(20, 20), tiling(33, 30)], 3, false, device)?;
        pool([tiling(41, 20), tiling(60, 30)], 3, true, device)?;
        pool([Axis { size: 600, taps: 2, stride: 1, dilation: 290, padding: 1 }; 2], 1, false, device)?;
    }
}
