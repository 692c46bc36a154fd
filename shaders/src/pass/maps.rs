//! Gives a pass its index maps.

use situ_core::{AxisMap, Beyond, IndexMap, Kernel};

use super::Pass;
use crate::shader::{MappedAxis, Name, Part, wgsl};

impl Pass<'_> {
    /// `mapN_at(i)` and `mapN_at4(i, n)`: what the kernel's map of this number reads of `input`, or
    /// without one, whether it reads anything.
    pub(super) fn mapped_input(
        &mut self,
        kernel: &Kernel,
        number: u16,
        input: Option<u16>,
        aligned: bool,
    ) {
        let (name, source) =
            (Name::numbered("map", number), input.map(|x| Name::numbered("input", x)));
        if self.parts.iter().any(|part| matches!(part, Part::MappedInput(x, ..) if *x == name)) {
            return;
        }
        if let Some((source, input)) = source.zip(input)
            && !self.parts.iter().any(|part| matches!(part, Part::Storage(x, _) if *x == source))
        {
            self.read(source, &kernel.inputs[usize::from(input)], !self.runs_both_branches());
        }
        if !self.parts.contains(&Part::File(wgsl!("index_map"))) {
            self.include(wgsl!("index_map"));
        }
        let map = &kernel.maps[usize::from(number)];
        self.index_map(name, map);
        self.add(Part::MappedInput(name, source, aligned && keeps_quads(map)));
    }

    fn index_map(&mut self, name: Name, map: &IndexMap) {
        let mut kinds = Vec::new();
        for (number, (axis, stride)) in map.axes.iter().rev().enumerate() {
            let &AxisMap { len, scale, shift, divisor, beyond, ref inside, .. } = axis;
            self.push_axis(len, 0).add(Part::Axis(name.field("axis"), Some(number)));
            // Even an axis of one element may read a later place than its first.
            let at = self.axes.len() - 3;
            self.axes[at] = *stride as u32;
            let kind = match beyond {
                _ if axis.is_identity() => MappedAxis::Plain,
                _ if divisor > 1 => MappedAxis::Divided,
                Beyond::Nothing if inside.len() < len => MappedAxis::Open,
                _ => MappedAxis::Folded,
            };
            let [factor, before, after] = axis.folding();
            let line = [scale, shift, inside.start as i64, inside.end as i64];
            for (field, words) in [("line", line), ("fold", [factor, before, after, 0])] {
                if kind != MappedAxis::Plain {
                    self.axes.extend(words.map(|word| word as u32));
                    self.add(Part::Quad(name.field(field), number));
                }
            }
            if kind == MappedAxis::Divided {
                self.push_axis(divisor as usize, 0)
                    .add(Part::Axis(name.field("divisor"), Some(number)));
            }
            kinds.push(kind);
        }
        self.param(name.field("start"), map.offset).add(Part::IndexMap(name, kinds));
    }
}

/// Whether each aligned quad reads either nothing or an aligned quad.
fn keeps_quads(map: &IndexMap) -> bool {
    let Some(((inner, stride), outer)) = map.axes.split_last() else { return false };
    let edges = [inner.len, inner.inside.start, inner.inside.end, inner.size, map.offset];
    (*stride, inner.scale, inner.divisor, inner.shift % 4) == (1, 1, 1, 0)
        && matches!(inner.beyond, Beyond::Nothing | Beyond::Wrap)
        && edges.iter().chain(outer.iter().map(|axis| &axis.1)).all(|edge| edge % 4 == 0)
}
