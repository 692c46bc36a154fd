use situ_core::*;
use situ_cpu::Cpu;

use crate::support::*;

/// An array with one axis for an index to address, and indices of the shape that it then has.
struct Indexed {
    array: Array,
    index: Array,
    axis: usize,
    indexed: IndexedAxis,
}

impl Indexed {
    fn new(rng: &mut Rng, dtype: DType) -> Indexed {
        let shape = rng.sizes::<3>(&[1, 1, 2, 5, 17, 300, 2100], 40_000);
        let (axis, size) = (rng.below(3), rng.pick(&[1, 3, 6]));
        let mut whole = shape;
        whole[axis] = size;
        let layout = rng.layout(&whole, false);
        let mut array = rng.filled(dtype, layout);
        let indexed =
            IndexedAxis { op: "pick", size, stride: array.layout.strides[axis], refusal: None };
        (array.layout.shape[axis], array.layout.strides[axis]) = (shape[axis], 0);
        let index_dtype = rng.pick(&[DType::I32, DType::I64]);
        let mut index = rng.array(index_dtype, &shape);
        index.memory.fill_with(|| rng.below(size) as f64);
        Indexed { array, index, axis, indexed }
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        let indices = self.index.values().into_iter().enumerate();
        indices
            .map(|(i, index)| self.array.layout.position(i) + index as usize * self.indexed.stride)
    }

    fn gather(&self) -> Case {
        let Indexed { array, index, indexed, .. } = self;
        Case::new(Primitive::Gather(*indexed), &[array, index], array.dtype, index.layout.numel())
    }

    fn scatter(&self, values: &Array, add: bool) -> Case {
        let op = Primitive::Scatter {
            axis: self.axis,
            indexed: self.indexed,
            combine: add.then_some(situ_core::ReduceOp::Sum),
        };
        Case::in_place(op, &[values, &self.index], &self.array)
    }
}

#[test]
fn gather_reads_the_indexed_elements() {
    let mut rng = Rng(13 << 32);
    for dtype in DTYPES.repeat(share_of(15)) {
        let x = Indexed::new(&mut rng, dtype);
        let mut want: Vec<f64> = x.positions().map(|at| x.array.memory[at]).collect();
        x.gather().perhaps_biased(&mut rng, &x.index.layout.shape, &mut want).expect(&want);
    }
}

#[test]
fn scatter_applies_collisions_in_order() {
    let mut rng = Rng(14 << 32);
    for dtype in DTYPES.repeat(share_of(20)) {
        let (x, add) = (Indexed::new(&mut rng, dtype), rng.flip());
        let values = rng.array(dtype, &x.index.layout.shape);
        let mut want = x.array.memory.clone();
        for (at, value) in x.positions().zip(values.values()) {
            want[at] = match dtype {
                _ if !add => value,
                DType::Bool => want[at].max(value),
                _ => want[at] + value,
            };
        }
        x.scatter(&values, add).expect(&want);
    }
}

#[test]
fn a_bad_index_fails_only_its_own_launch() {
    let (mut rng, cpu) = (Rng(15 << 32), Cpu::new());
    for bad in [-1.0, 6.0, 2147483647.0].repeat(10) {
        let mut x = Indexed::new(&mut rng, DType::F32);
        let good = x.gather();
        let at = x.index.layout.position(rng.below(x.index.layout.numel()));
        x.index.memory[at] = bad;
        let values = rng.array(DType::F32, &x.index.layout.shape);
        let cases = [&good, &x.gather(), &x.scatter(&values, true), &good];
        let events = cases.map(|case| case.launch(&cpu).1);
        assert_eq!(pollster::block_on(cpu.submit()), Ok(()));
        let failure = Err(x.indexed.out_of_range());
        assert_eq!(events.map(pollster::block_on), [Ok(()), failure.clone(), failure, Ok(())]);
    }
}
