//! Values that only rearrange others. They are read in place, inside their readers' kernels.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::graph::{Elementwise, Formula, Op, Recorded, Recording, Value};
use crate::kernel::LEAN;
use crate::kernel::{AxisMap, Beyond, DType, Dims, IndexMap, Layout, inverse};

/// Every part is a binding and a choice for each element, so more are copied into place instead.
const MOST_FUSED_PARTS: usize = 4;

impl Value {
    /// This view through a map for each axis, none of which reads [`Beyond::Nothing`]. The result
    /// has its axes in memory in the same order.
    pub fn remapped(&self, maps: &[AxisMap]) -> Value {
        if maps.iter().all(AxisMap::is_identity) {
            return self.clone();
        }
        let order = self.layout.memory_order();
        let source = self.permuted(&order);
        let maps: Vec<AxisMap> = order.iter().map(|&axis| maps[axis].clone()).collect();
        let recorded = || Recorded::Remap(maps.as_slice().into());
        let recording = Recording::start(recorded, std::slice::from_ref(&source), self.dtype());
        source.read_through(&maps).recorded(recording).permuted(&inverse(&order))
    }

    /// A value of `shape` in which each part starts at its corner. They do not overlap. The rest
    /// is the scalar `background`, unless they leave none. Memory has the first part's order.
    pub fn assembled(parts: &[(Value, Dims)], background: Option<Value>, shape: &[usize]) -> Value {
        let (engine, dtype) = (parts[0].0.engine(), parts[0].0.dtype());
        let order = parts[0].0.layout.memory_order();
        let ordered = |sizes: &[usize]| order.iter().map(|&axis| sizes[axis]).collect::<Dims>();
        let (shape, mut values, mut regions) = (ordered(shape), Vec::new(), Vec::new());
        let whole = Layout::contiguous(&shape);
        for (part, corner) in parts {
            let part = part.permuted(&order);
            let steps = ordered(corner).into_iter().zip(&whole.strides);
            let offset = steps.map(|(at, stride)| at * stride).sum::<usize>();
            let offset = if part.layout.numel() == 0 { 0 } else { offset };
            regions.push(Layout { shape: part.layout.shape.clone(), offset, ..whole.clone() });
            values.push(part);
        }
        let recording =
            Recording::start(|| Recorded::Parts(regions.clone().into()), &values, dtype);

        let mut result = background.map(|scalar| scalar.detached().broadcast(&shape));
        let filled = values.iter().zip(regions).zip(parts).filter(|x| x.0.0.layout.numel() > 0);
        for ((part, region), (_, corner)) in filled {
            result = Some(if LEAN || parts.len() > MOST_FUSED_PARTS {
                let blank = || Value::uninitialised(engine, dtype, &shape);
                result.map_or_else(blank, |x| x.contiguous()).fill(region, &part.detached())
            } else {
                let sizes = part.shape().iter().zip(&shape).zip(ordered(corner));
                let place =
                    |((&size, &len), at)| AxisMap::shifted(size, len, at as i64, Beyond::Nothing);
                part.laid_over(result, &sizes.map(place).collect::<Vec<_>>())
            });
        }
        let result = result.unwrap_or_else(|| Value::uninitialised(engine, dtype, &shape));
        let result = if result.is_whole() { result } else { result.copy(dtype) };
        result.recorded(recording).permuted(&inverse(&order))
    }

    /// This view where the maps reach it, and elsewhere what lies `under` it.
    fn laid_over(&self, under: Option<Value>, maps: &[AxisMap]) -> Value {
        let own = self.read_through(maps);
        let Some(under) = under else { return own };
        let mask = Op::Mask(Arc::new(IndexMap::new(&Layout::contiguous(self.shape()), maps)));
        let mask = Value::pending(self.engine(), mask, SmallVec::new(), DType::Bool, own.shape());
        let (op, shape) = (Op::Elementwise(Elementwise::Select), own.layout.shape.clone());
        let inputs = [mask, own, under].into_iter().collect();
        Value::pending(self.engine(), op, inputs, self.dtype(), &shape)
    }

    fn read_through(&self, maps: &[AxisMap]) -> Value {
        let shape: Dims = maps.iter().map(|map| map.len).collect();
        let read = |source: Value| {
            if source.is_constant() {
                return source.with_layout(Layout::contiguous(&[])).broadcast(&shape);
            }
            let op = Op::Remap(Arc::new(IndexMap::new(&source.layout, maps)));
            Value::pending(
                self.engine(),
                op,
                smallvec![source.whole_node()],
                source.dtype(),
                &shape,
            )
        };
        // A step or two on one tensor is cheaper to do after the read than to store before it.
        let source = self.detached();
        let after =
            Formula::of_one_input(&source).filter(|_| !shape.contains(&0)).and_then(|formula| {
                formula.rebuilt(&source.layout, &shape, &|input| {
                    Some(read(input.with_layout(input.layout.reshaped(source.shape())?)))
                })
            });
        let result = after.unwrap_or_else(|| read(source));
        if result.is_whole() { result } else { result.copy(self.dtype()) }
    }
}
