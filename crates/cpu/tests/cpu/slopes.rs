//! Pooling, and the primitives that only gradients use.

use situ_core::*;

use crate::support::*;

/// Random windows, and each window, tap and pixel of one plane that meet.
fn windows(rng: &mut Rng) -> (Pooling, Vec<[usize; 3]>) {
    let mut pair = |choices: &[usize]| [rng.pick(choices), rng.pick(choices)];
    let (taps, stride, dilation) = (pair(&[1, 2, 3, 5]), pair(&[1, 1, 2, 3]), pair(&[1, 1, 2]));
    let (spare, padding) = (pair(&[0, 3, 17, 40]), pair(&[0, 0, 1]));
    let input = [0, 1].map(|i| (taps[i] - 1) * dilation[i] + 1 + spare[i]);
    let padding = [0, 1].map(|i| padding[i].min(taps[i] / 2));
    let output = [0, 1].map(|i| (spare[i] + 2 * padding[i]) / stride[i] + 1);
    let meet = |[row, column, down, across]: [usize; 4]| {
        let [y, x] = [(0, row, down), (1, column, across)]
            .map(|(i, at, tap)| (at * stride[i] + tap * dilation[i]).wrapping_sub(padding[i]));
        let places = || [row * output[1] + column, down * taps[1] + across, y * input[1] + x];
        (y < input[0] && x < input[1]).then(places)
    };
    let meetings = indices([output[0], output[1], taps[0], taps[1]]).filter_map(meet).collect();
    let windows =
        Convolution { stride, padding, dilation, output, groups: 1, channels_last: false };
    (Pooling { taps, input, windows }, meetings)
}

#[test]
fn pooling_and_its_gradient_are_right_in_any_layout() {
    let mut rng = Rng(31 << 32);
    for _ in 0..share_of(60) {
        let ((pooling, meetings), dtype) = (windows(&mut rng), rng.pick(&FLOATS));
        let ([height, width], [rows, columns]) = (pooling.input, pooling.windows.output);
        let (channels, lane) = (rng.pick(&[1, 5, 18]), Lane::of(dtype).dtype());
        let x = rng.array(dtype, &[2, channels, height, width]);
        let g = rng.array(lane, &[2, channels, rows, columns]);
        let (pixels, slopes) = (x.values(), g.values());
        let (mut sums, mut largest) =
            (vec![0.0; slopes.len()], vec![f64::NEG_INFINITY; slopes.len()]);
        let mut of_sums = vec![0.0; pixels.len()];
        for (plane, &[window, _, pixel]) in
            (0..2 * channels).flat_map(|p| meetings.iter().map(move |m| (p, m)))
        {
            let (window, pixel) = (plane * rows * columns + window, plane * height * width + pixel);
            sums[window] += pixels[pixel];
            largest[window] = largest[window].max(pixels[pixel]);
            of_sums[pixel] += slopes[window];
        }
        for (op, want) in [(PoolOp::Sum, sums), (PoolOp::Max, largest)] {
            Case::new(Primitive::Pool(op, pooling), &[&x], lane, want.len()).expect(&want);
        }
        Case::new(Primitive::Unpool(pooling), &[&g], lane, pixels.len()).expect(&of_sums);
    }
}

#[test]
fn the_gradient_of_a_filter_is_right_in_any_layout() {
    let mut rng = Rng(32 << 32);
    for _ in 0..share_of(40) {
        let ((Pooling { taps, input, windows }, meetings), dtype) =
            (windows(&mut rng), rng.pick(&FLOATS));
        let [groups, inputs, outputs] = [rng.pick(&[1, 3]), rng.pick(&[1, 4]), rng.pick(&[1, 7])];
        let x = rng.array(dtype, &[2, groups * inputs, input[0], input[1]]);
        let g = rng.array(dtype, &[2, groups * outputs, windows.output[0], windows.output[1]]);
        let (pixels, slopes) = (x.values(), g.values());
        let [area, results, filter_len] = [input, windows.output, taps].map(|x| x[0] * x[1]);
        let mut want = vec![0.0; groups * outputs * inputs * filter_len];
        for [image, filter, channel] in indices([2, groups * outputs, inputs]) {
            let plane = (image * groups + filter / outputs) * inputs + channel;
            for &[window, tap, pixel] in &meetings {
                want[(filter * inputs + channel) * filter_len + tap] += pixels
                    [plane * area + pixel]
                    * slopes[(image * groups * outputs + filter) * results + window];
            }
        }
        let op = Primitive::ConvWeights(Convolution { output: taps, groups, ..windows });
        Case::new(op, &[&x, &g], Lane::of(dtype).dtype(), want.len()).expect(&want);
    }
}

#[test]
fn the_gradient_of_a_norm_is_right_in_any_layout() {
    let mut rng = Rng(33 << 32);
    for _ in 0..share_of(60) {
        let (dtype, center, eps) = (rng.pick(&FLOATS), rng.flip(), 0.5);
        let (lane, [rows, cols]) =
            (Lane::of(dtype).dtype(), rng.sizes(&[1, 3, 16, 37, 2500], 50_000));
        let [x, g, weight] = [dtype, lane, lane].map(|dtype| rng.array(dtype, &[rows, cols]));
        let mean = |row: &[f64]| row.iter().sum::<f64>() / cols as f64;
        let centred = |row: &[f64]| {
            let mean = if center { mean(row) } else { 0.0 };
            Vec::from_iter(row.iter().map(|x| x - mean))
        };
        let times = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
        let (values, slopes) = (x.values(), times(&g.values(), &weight.values()));
        let mut want = Vec::new();
        for (x, g) in values.chunks(cols).map(centred).zip(slopes.chunks(cols).map(centred)) {
            let square = mean(&times(&x, &x)) + eps;
            let along = mean(&times(&x, &g)) / square;
            want.extend(x.iter().zip(&g).map(|(x, g)| (g - x * along) / square.sqrt()));
        }
        let means = Array::new(lane, &[rows], values.chunks(cols).map(mean).collect());
        let operands = if center { vec![&x, &g, &means, &weight] } else { vec![&x, &g, &weight] };
        let op = Primitive::NormSlope { rows: Rows { rows, cols }, center, eps };
        Case::new(op, &operands, lane, want.len()).expect_close(&want);
    }
}
