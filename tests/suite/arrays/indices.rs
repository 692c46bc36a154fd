//! Indexing by tensors, and its gradient, against plain loops.

use proptest::prelude::*;
use situ::prelude::*;
use situ::{AnySelector, Complex, Slice};
use situ_tests::*;

/// What selects along one axis. Tensors have one axis, of 3 or of 1.
#[derive(Clone, Debug)]
enum Choice {
    One(i64),
    Every(usize),
    By(Vec<i64>),
}

const SHAPE: [usize; 4] = [3, 4, 3, 5];

/// The row-major positions that `index` selects in `SHAPE`, in the order of the result.
fn selected(index: &[Choice]) -> Vec<usize> {
    let kept: Vec<_> = (0..4).filter(|&axis| !matches!(index[axis], Choice::One(_))).collect();
    let is_tensor = |axis: &usize| matches!(index[*axis], Choice::By(_));
    // Each loop of the result is over one axis, or over the tensors' elements.
    let mut loops: Vec<_> = kept.iter().map(|axis| (!is_tensor(axis)).then_some(*axis)).collect();
    loops.dedup();
    if loops.iter().filter(|over| over.is_none()).count() > 1 {
        loops.retain(Option::is_some);
        loops.insert(0, None);
    }
    let offset = |axis: usize, at: i64| {
        at.rem_euclid(SHAPE[axis] as i64) as usize * SHAPE[axis + 1..].iter().product::<usize>()
    };
    let fixed = |axis: usize| if let Choice::One(at) = index[axis] { offset(axis, at) } else { 0 };
    let lists = || {
        (0..4).filter_map(|x| if let Choice::By(list) = &index[x] { Some((x, list)) } else { None })
    };
    loops.into_iter().fold(vec![(0..4).map(fixed).sum()], |starts, over| {
        let steps: Vec<usize> = match over.map(|axis| (axis, &index[axis])) {
            Some((axis, &Choice::Every(step))) => {
                (1..SHAPE[axis] as i64).step_by(step).map(|at| offset(axis, at)).collect()
            }
            _ => (0..lists().map(|(_, list)| list.len()).max().unwrap())
                .map(|n| lists().map(|(axis, list)| offset(axis, list[n % list.len()])).sum())
                .collect(),
        };
        starts.iter().flat_map(|start| steps.iter().map(move |step| start + step)).collect()
    })
}

fn indexes_like_loops(index: &[Choice], order: &[usize]) -> Result<()> {
    let selector = |choice: &Choice| match choice {
        Choice::One(at) => AnySelector::new(*at),
        Choice::Every(step) => AnySelector::new(Slice::from(1..).step(*step)),
        Choice::By(list) => AnySelector::new(Tensor::new(list).unwrap()),
    };
    let (key, want) = (|| index.iter().map(selector).collect::<Vec<_>>(), selected(index));
    let ramp = Tensor::arange(180, "cpu f32 grad")?;
    let x = ramp.reshape(SHAPE)?.permute(order)?.contiguous()?.movedim(.., order)?;
    let positions: Vec<f64> = want.iter().map(|&at| at as f64).collect();
    assert_close(&x.detach().i(key())?, &positions, 0.0);
    assert_close(&x.complex(0.0)?.i(key())?.real()?, &positions, 0.0);

    let picked = x.i(key())?;
    let terms = Tensor::arange(picked.numel(), &x)?.reshape(picked.shape())?;
    let (mut sums, mut last) = (vec![0.0; 180], (0..180).map(f64::from).collect::<Vec<_>>());
    for (term, &at) in want.iter().enumerate() {
        sums[at] += term as f64;
        last[at] = term as f64;
    }
    assert_close(&(picked * &terms)?.sum(..)?.backward()?.get(&ramp)?, &sums, 0.0);
    assert_close(&x.zeros_like()?.index_put(key(), &terms, true)?, &sums, 0.0);
    assert_close(&x.index_put(key(), &terms, false)?, &last, 0.0);
    assert_close(
        &(&x * Complex::new(0f32, 1.0))?
            .index_put(key(), terms.zeros_like()?.complex(&terms), false)?
            .imag()?,
        &last,
        0.0,
    );
    Ok(())
}

fn choice() -> impl Strategy<Value = Choice> {
    let list = |len| prop::collection::vec(-3..3i64, len).prop_map(Choice::By);
    prop_oneof![
        (-3..3i64).prop_map(Choice::One),
        (1..3usize).prop_map(Choice::Every),
        list(3),
        list(1)
    ]
}

proptest! {
    #![proptest_config(seeded_cases(200))]

    #[test]
    fn any_mix_of_integers_ranges_and_tensors_reads_and_writes_as_loops_do(
        index in prop::collection::vec(choice(), 4),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        indexes_like_loops(&index, &order).unwrap();
    }
}
