//! The forms that arguments take, and the errors for those that make no sense.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{ConvOptions, Interpolation, PadMode, PoolOptions, Slice};
use situ_tests::*;

#[test]
fn new_takes_scalars_slices_and_nested_arrays() -> Result<()> {
    let describe = |x: Tensor| format!("{}{:?}", x.dtype(), x.shape());
    assert_eq!(describe(Tensor::new(true)?), "bool[]");
    assert_eq!(describe(Tensor::new([[[1.0]], [[2.0]]])?), "f32[2, 1, 1]");
    assert_eq!(describe(Tensor::new(&[[1i64, 2]][..0])?), "i64[0, 2]");
    assert_eq!(describe(Tensor::new(vec![vec![1u8], vec![2]])?), "u8[2, 1]");
    assert_fails(Tensor::new(vec![vec![1], vec![2, 3]]), ErrorKind::Shape, &["differ in length"]);
    assert_fails(Tensor::from_vec(vec![1, 2, 3], [2, -1]), ErrorKind::Shape, &["3 elements"]);
    assert_eq!(Tensor::from_bytes(&[0, 1, 7], DType::Bool, [3], ())?.sum(..)?.item::<i64>()?, 2);
    Ok(())
}

#[test]
fn operators_take_tensors_results_and_numbers_on_either_side() -> Result<()> {
    let x = Tensor::new([1, 2, 4])?;
    let y = ((&x + &x * 2) - &x)?;
    assert_eq!((10 - &y)?.to_vec::<i32>()?, [8, 6, 2]);
    assert_eq!((1.0 / (-y)?)?.to_vec::<f32>()?, [-0.5, -0.25, -0.125]);
    assert_eq!(((&x << 1)? | (!&x)? & 1)?.to_vec::<i32>()?, [2, 5, 9]);
    assert_fails(&x + x.reshape([2]), ErrorKind::Shape, &["reshape"]);
    assert_eq!((Tensor::new([1u8])? + Tensor::new([-2i8]))?.to_vec::<i32>()?, [-1]);
    assert_eq!((Tensor::new([u32::MAX])? + &x.i(..1)?)?.to_vec::<i64>()?, [1 << 32]);
    Ok(())
}

#[test]
fn reads_need_the_right_type_and_count() -> Result<()> {
    let x = Tensor::new([1, 2])?;
    assert_fails(x.to_vec::<f32>(), ErrorKind::DType, &["i32", "f32"]);
    assert_fails(x.item::<i32>(), ErrorKind::Shape, &["2 elements"]);
    Ok(())
}

#[test]
fn ranges_index_as_in_python() -> Result<()> {
    let x = Tensor::arange(12, ())?.reshape([3, 4])?;
    assert_eq!(x.i((1, 1..=2))?.to_vec::<i64>()?, [5, 6]);
    assert_eq!(x.i((-2.., -1))?.to_vec::<i64>()?, [7, 11]);
    assert_eq!(x.i((..=-1, Slice::from(..99).step(3)))?.to_vec::<i64>()?, [0, 3, 4, 7, 8, 11]);
    assert_eq!(x.i(5..)?.shape(), [0, 4]);
    assert_fails(x.i((0, 4)), ErrorKind::Index, &["axis 1 of size 4"]);
    assert_fails(x.i((0, 0, 0)), ErrorKind::Axis, &["too many"]);
    Ok(())
}

fn awkward() -> impl Strategy<Value = i64> {
    prop_oneof![8 => -3i64..5, 1 => prop::sample::select(vec![i64::MIN, i64::MAX, 1 << 33, -1 << 33])]
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0usize..4, 0..5)
}

proptest! {
    #![proptest_config(seeded_cases(1500))]

    #[test]
    fn no_argument_makes_an_op_panic_or_fail_late(
        shapes in [shapes(), shapes()],
        [i, j, k] in [awkward(), awkward(), awkward()],
        dtype in prop::sample::select(vec!["f32", "f32", "f16", "i8", "bool"]),
    ) {
        let [a, b] = shapes.map(|shape| Tensor::ones(shape, ("cpu", dtype)).unwrap());
        let index = Tensor::zeros(b.shape(), "cpu i64")?;
        let conv = ConvOptions::new().stride(i).padding(j).dilation([k, 1]);
        let pool = PoolOptions::new().stride(j).padding(k).ceil_mode(i % 2 == 0);
        let results = [
            Tensor::zeros([i, j], "cpu"), Tensor::eye([i, j], "cpu"), Tensor::arange_step(i, j, k, "cpu"),
            Tensor::linspace(0.0, 1.0, i, "cpu"), Tensor::randint(i, j, [k], "cpu"), Tensor::randperm(i, "cpu"),
            a.reshape([i, j]), a.expand([i, j, k]), a.flatten(i, j), a.squeeze([i, j]), a.unsqueeze(i),
            a.permute([i, j]), a.transpose(i, j), a.narrow(i, j, k), a.slice(0, Slice::from(i..j).step(k)),
            a.i((i, j..=k)), a.repeat([i, j, k]), a.roll([i], [j]), a.roll(i, ..), a.flip([i]), a.tril(i),
            a.pad([i, j], 0), a.pad([i, j, k, 0], PadMode::Reflect), a.pad([i, j], PadMode::Replicate),
            a.split(i, j).and_then(|parts| Tensor::cat(parts, j)), a.split_with_sizes([i, j], k).map(|_| a.clone()),
            a.chunk(i, j).map(|_| a.clone()), Tensor::cat([&a, &b], i), Tensor::stack([&a, &b], i),
            a.slice_assign(i, j..k, &b), a.sum([i, j]), a.argmax([i, j]), a.argmin(..), a.var(i), a.cumprod(i),
            a.logsumexp(i), a.norm(j as f64, i), a.topk(i, j, true).map(|top| top.0), a.multinomial(i, j > 0),
            a.index_select(i, &index), a.gather(i, &index), a.scatter(i, &index, j), a.index_add(i, &index, &a),
            a.scatter_add(i, &index, &b), index.one_hot(i), index.embedding(&a), a.nonzero(),
            a.masked_select(&b), a.matmul(&b), a.linear(&b, Some(&b)), Tensor::einsum("...i,i...->...", [&a, &b]),
            a.softmax(i), a.layer_norm([i], Some(&b), None, 0.0), a.group_norm(i, None, None, 0.0),
            a.attention(&b, &b, ()), a.conv1d(&b, None, conv.clone()), a.conv2d(&b, None, conv.clone()),
            a.conv_transpose2d(&b, None, conv), a.max_pool2d(i, pool.clone()), a.avg_pool2d(i, pool),
            a.adaptive_avg_pool2d([i, j]), a.interpolate([i, j], Interpolation::Bilinear),
            a.cross_entropy(&index, ()), a.pow(i), a.shift_left(i), a.clamp(i, j),
        ];
        for result in results.into_iter().flatten().filter(|x| x.numel() < 1000) {
            let late = result.to_bytes().err().filter(|error| error.kind() != ErrorKind::Index);
            prop_assert_eq!(late, None);
        }
    }
}
