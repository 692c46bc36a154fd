use situ_core::*;

use crate::support::*;

#[test]
fn matmul_is_right_at_tile_and_block_edges() {
    let mut rng = Rng(9 << 32);
    let sizes = [1, 1, 2, 3, 5, 6, 7, 16, 17, 47, 49, 64, 65, 100, 257, 600, 1025, 2100, 8200];
    for _ in 0..share_of(400) {
        let (dtype, batch) =
            (if rng.flip() { DType::F32 } else { rng.pick(&NUMBERS) }, rng.pick(&[1, 1, 3]));
        let [m, k, n] = loop {
            let [m, k, n] = rng.sizes(&sizes, 8_000_000 / batch);
            if batch * (m * k + k * n + m * n) < 300_000 {
                break [m, k, n];
            }
        };
        check_matmul(&mut rng, dtype, [batch, m, k, n]);
    }
}

#[test]
fn a_vector_times_a_matrix_of_halves_is_right_in_any_layout() {
    let mut rng = Rng(19 << 32);
    let sizes = [1, 3, 8, 15, 16, 17, 65, 129, 300, 2049, 4200];
    for _ in 0..share_of(120) {
        let (dtype, [k, len]) = (rng.pick(&[DType::F16, DType::BF16]), rng.sizes(&sizes, 100_000));
        let [m, n] = rng.pick(&[[1, len], [len, 1]]);
        check_matmul(&mut rng, dtype, [1, m, k, n]);
    }
}

fn check_matmul(rng: &mut Rng, dtype: DType, [batch, m, k, n]: [usize; 4]) {
    let (a, b) = (rng.array(dtype, &[batch, m, k]), rng.array(dtype, &[batch, k, n]));
    let (left, right) = (a.values(), b.values());
    let mut want = vec![0.0; batch * m * n];
    for [row, p] in indices([batch * m, k]) {
        let terms = want[row * n..][..n].iter_mut().zip(&right[(row / m * k + p) * n..]);
        terms.for_each(|(sum, b)| *sum += left[row * k + p] * b);
    }
    let case = Case::new(Primitive::Matmul, &[&a, &b], dtype, want.len());
    case.perhaps_biased(rng, &[batch, m, n], &mut want).expect(&want);
}

#[test]
fn rounding_in_a_product_does_not_depend_on_the_threads() {
    let mut rng = Rng(10 << 32);
    for [m, k, n] in [
        [1, 900, 700],
        [700, 900, 1],
        [1, 3000, 65],
        [1, 300_000, 1],
        [70, 1500, 90],
        [300, 40, 300],
    ] {
        for _ in 0..4 {
            let (mut a, b) = (rng.array(DType::F32, &[m, k]), rng.array(DType::F32, &[k, n]));
            a.memory.iter_mut().for_each(|x| *x = stored(DType::F32, *x / 300.0));
            let (left, right) = (a.values(), b.values());
            let dot = |[i, j]: [usize; 2]| (0..k).map(|p| left[i * k + p] * right[p * n + j]).sum();
            let want: Vec<f64> = indices([m, n]).map(dot).collect();
            Case::new(Primitive::Matmul, &[&a, &b], DType::F32, m * n)
                .expect_within(&want, |size| 2e-5 * (1.0 + size));
        }
    }
}

#[test]
fn convolution_is_right_for_any_geometry() {
    let floats = |rng: &mut Rng| [rng.pick(&FLOATS); 3];
    check_convolutions(Rng(11 << 32), 300, floats, &[1, 1, 3, 17, 130], Rng::array);
}

#[test]
fn convolution_is_right_with_channels_side_by_side() {
    check_convolutions(Rng(42 << 32), 150, |_| [DType::F32; 3], &[1, 1, 3, 17, 130], interleaved);
    let bytes = |_: &mut Rng| [DType::U8, DType::I8, DType::I32];
    check_convolutions(Rng(43 << 32), 60, bytes, &[3, 4, 12, 132], interleaved);
}

#[test]
fn products_of_bytes_do_not_saturate() {
    let mut rng = Rng(44 << 32);
    for _ in 0..share_of(60) {
        let [m, k, n] = rng.sizes(&[1, 3, 4, 16, 20, 68, 200, 4200], 1_000_000);
        let a = interleaved(&mut rng, DType::U8, &[m, k]);
        let mut b = interleaved(&mut rng, DType::I8, &[n, k]);
        let (left, right) = (a.values(), b.values());
        b.layout = b.layout.permuted(&[1, 0]);
        let dot = |[i, j]: [usize; 2]| (0..k).map(|p| left[i * k + p] * right[j * k + p]).sum();
        let want: Vec<f64> = indices([m, n]).map(dot).collect();
        Case::new(Primitive::Matmul, &[&a, &b], DType::I32, m * n).expect(&want);
    }
}

/// An array whose second axis is last in memory. Its bytes are often at the ends of their range.
fn interleaved(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array {
    let order = Vec::from_iter([0].into_iter().chain(2..shape.len()).chain([1]));
    let stored = Layout::contiguous(&Vec::from_iter(order.iter().map(|&axis| shape[axis])));
    let mut array = rng.filled(dtype, stored.permuted(&inverse(&order)));
    let least = if dtype == DType::I8 { -128.0 } else { 0.0 };
    if dtype.size() == 1 {
        array.memory.fill_with(|| least + rng.below(400).saturating_sub(72).min(255) as f64);
    }
    array
}

/// `dtypes` gives those of the image, the filters and the result.
fn check_convolutions(
    mut rng: Rng,
    cases: usize,
    dtypes: impl Fn(&mut Rng) -> [DType; 3],
    channels: &[usize],
    array: impl Fn(&mut Rng, DType, &[usize]) -> Array,
) {
    let mut done = 0;
    while done < share_of(cases) {
        let ([of_image, of_filters, dtype], channels_last) = (dtypes(&mut rng), rng.flip());
        let [n, groups] = [rng.pick(&[1, 2]), rng.pick(&[1, 1, 2, 19])];
        let [inputs, outputs] = [rng.pick(channels), rng.pick(&[1, 2, 7, 50, 110])];
        let mut pair = |choices: &[usize]| [rng.pick(choices), rng.pick(choices)];
        let (size, taps) = (pair(&[1, 4, 7, 14, 37, 70]), pair(&[1, 1, 2, 3, 3, 5]));
        let (stride, padding, dilation) =
            (pair(&[1, 1, 1, 2, 3]), pair(&[0, 0, 1, 4]), pair(&[1, 1, 2]));
        let output = [0, 1].map(|i| {
            (size[i] + 2 * padding[i])
                .checked_sub(dilation[i] * (taps[i] - 1) + 1)
                .map_or(0, |room| room / stride[i] + 1)
        });
        let (filters, depth) = (groups * outputs, inputs * taps[0] * taps[1]);
        let count = n * filters * output[0] * output[1];
        if count == 0
            || count * (depth + 10) > 3_000_000
            || groups * inputs * size[0] * size[1] > 100_000
        {
            continue;
        }
        done += 1;

        let x = array(&mut rng, of_image, &[n, groups * inputs, size[0], size[1]]);
        let w = array(&mut rng, of_filters, &[filters, inputs, taps[0], taps[1]]);
        let (image, weights) = (x.values(), w.values());
        let window: Vec<_> = indices([inputs, taps[0], taps[1]]).collect();
        let filter = |b: usize, f: usize, at: [usize; 2]| {
            let term = |(&[c, ky, kx], weight): (&[usize; 3], &f64)| {
                let [y, x] = [(0, ky), (1, kx)]
                    .map(|(i, k)| (at[i] * stride[i] + k * dilation[i]).wrapping_sub(padding[i]));
                let plane = (b * groups + f / outputs) * inputs + c;
                if y < size[0] && x < size[1] {
                    weight * image[(plane * size[0] + y) * size[1] + x]
                } else {
                    0.0
                }
            };
            window.iter().zip(&weights[f * depth..]).map(term).sum::<f64>()
        };
        let shape = if channels_last {
            [n, output[0], output[1], filters]
        } else {
            [n, filters, output[0], output[1]]
        };
        let value = |[b, i, j, k]: [usize; 4]| {
            if channels_last { filter(b, k, [i, j]) } else { filter(b, i, [j, k]) }
        };
        let mut want: Vec<f64> = indices(shape).map(value).collect();
        let op = Primitive::Conv(Convolution {
            stride,
            padding,
            dilation,
            output,
            groups,
            channels_last,
        });
        Case::new(op, &[&x, &w], dtype, count)
            .perhaps_biased(&mut rng, &shape, &mut want)
            .expect(&want);
    }
}

#[test]
fn attention_is_right_with_masks_and_shared_heads() {
    let mut rng = Rng(12 << 32);
    for _ in 0..share_of(200) {
        let (dtype, scale) = (rng.pick(&FLOATS), rng.pick(&[0.125, -0.25, 0.0]));
        let causal = rng.pick(&[None, None, Some(0), Some(50)]);
        let [batch, kv_heads, sharing] = rng.sizes(&[1, 2, 3], 6);
        let heads = kv_heads * sharing;
        let [queries, keys] =
            rng.sizes(&[1, 1, 2, 3, 13, 64, 200, 257, 600], 120_000 / (batch * heads));
        let [d, dv] = rng.sizes(&[1, 5, 16, 32, 70], 1200);
        let q = rng.array(dtype, &[batch, heads, queries, d]);
        let (k, v) = (
            rng.array(dtype, &[batch, kv_heads, keys, d]),
            rng.array(dtype, &[batch, kv_heads, keys, dv]),
        );
        let mask = rng.pick(&[None, Some(DType::Bool), Some(dtype)]).map(|dtype| {
            let mut mask = rng.array(dtype, &[batch, heads, queries, keys]);
            mask.memory.iter_mut().filter(|x| **x < -1.0).for_each(|x| *x = f64::NEG_INFINITY);
            mask
        });
        check_attention(&mut rng, [q, k, v], mask, Attending { scale, causal });
    }
}

#[test]
fn one_query_is_right_over_a_cache_of_any_length() {
    let mut rng = Rng(41 << 32);
    for _ in 0..share_of(40) {
        let [batch, kv_heads, sharing] = rng.sizes(&[1, 2, 3, 4, 7], 14);
        let (keys, dtype) =
            (rng.pick(&[1, 15, 17, 256, 257, 700]), rng.pick(&[DType::F16, DType::F32]));
        let [d, dv] = rng.sizes(&[32, 64, 96], 10_000);
        let [k, v] = [d, dv].map(|size| {
            rng.filled(
                dtype,
                Layout::contiguous(&[batch, kv_heads, keys + 3, size]).sliced(2, 1, keys, 1),
            )
        });
        let q = rng.array(DType::F32, &[batch, kv_heads * sharing, 1, d]);
        check_attention(&mut rng, [q, k, v], None, Attending { scale: 0.125, causal: None });
    }
}

fn check_attention(
    rng: &mut Rng,
    [q, k, v]: [Array; 3],
    mask: Option<Array>,
    attending: Attending,
) {
    let [batch, heads, queries, d] = [0, 1, 2, 3].map(|axis| q.layout.shape[axis]);
    let [kv_heads, keys, dv] = [1, 2, 3].map(|axis| v.layout.shape[axis]);
    let (Attending { scale, causal }, sharing, dtype) = (attending, heads / kv_heads, q.dtype);
    let biases = mask.as_ref().map(|mask| match mask.dtype {
        DType::Bool => mask.values().into_iter().map(f64::ln).collect(),
        _ => mask.values(),
    });

    let (qs, ks, vs) = (q.values(), k.values(), v.values());
    let mut want = Vec::new();
    for [b, i, h] in indices([batch, queries, heads]) {
        let (query, first_key) =
            ((b * heads + h) * queries + i, (b * kv_heads + h / sharing) * keys);
        let weight = |j: usize| {
            let dot: f64 = (0..d).map(|p| qs[query * d + p] * ks[(first_key + j) * d + p]).sum();
            (dot * scale + biases.as_ref().map_or(0.0, |biases| biases[query * keys + j])).exp()
        };
        let weights: Vec<f64> =
            (0..causal.map_or(keys, |first| keys.min(first + i + 1))).map(weight).collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let mix = |p| {
            weights.iter().enumerate().map(|(j, w)| w * vs[(first_key + j) * dv + p]).sum::<f64>()
                / total
        };
        want.extend((0..dv).map(mix));
    }
    let operands: Vec<&Array> = [&q, &k, &v].into_iter().chain(&mask).collect();
    let op = Primitive::Attention(attending);
    let case = Case::new(op, &operands, dtype, want.len());
    case.perhaps_biased(rng, &[batch, queries, heads, dv], &mut want).expect_close(&want);
}
