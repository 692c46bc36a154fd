//! Index maps: ways to read a tensor that strides cannot express, as in `roll`, `pad` and resizing.

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernel::Layout;

/// What is read for a place before or after the source's axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beyond {
    /// Any value. The reader chooses another there, by the map's mask.
    Nothing,
    /// The nearest end.
    Clamp,
    /// The place a whole axis further in.
    Wrap,
    /// The mirror image, without repeating the end.
    Reflect,
}

/// Element `i` of an axis of `len` reads place `(i * scale + shift) / divisor` of an axis of `size`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct AxisMap {
    pub len: usize,
    pub size: usize,
    pub scale: i64,
    pub shift: i64,
    /// If it is not 1, the places beyond are clamped, and no numerator reaches 2³².
    pub divisor: i64,
    pub beyond: Beyond,
    /// The elements whose places lie within the source.
    pub inside: Range<usize>,
}

impl AxisMap {
    /// Each element reads its own place.
    pub fn identity(size: usize) -> AxisMap {
        AxisMap::shifted(size, size, 0, Beyond::Nothing)
    }

    /// The source starts at element `start`.
    pub fn shifted(size: usize, len: usize, start: i64, beyond: Beyond) -> AxisMap {
        let [first, end] = [start, start + size as i64].map(|at| at.clamp(0, len as i64) as usize);
        AxisMap { len, size, scale: 1, shift: -start, divisor: 1, beyond, inside: first..end }
    }

    /// The source from its last element to its first.
    pub fn reversed(size: usize) -> AxisMap {
        AxisMap { scale: -1, shift: size as i64 - 1, ..AxisMap::identity(size) }
    }

    /// A clamped map with a positive scale, unless its numbers are too large for a GPU.
    pub fn scaled(size: usize, len: usize, [scale, shift, divisor]: [i64; 3]) -> Option<AxisMap> {
        let end = divisor.checked_mul(size as i64).filter(|&end| end <= u32::MAX.into())?;
        let reaching = |place: i64| ((place - shift + scale - 1) / scale).clamp(0, len as i64);
        let inside = reaching(0) as usize..reaching(end) as usize;
        Some(AxisMap { len, size, scale, shift, divisor, beyond: Beyond::Clamp, inside })
    }

    /// Whether it changes nothing.
    pub fn is_identity(&self) -> bool {
        (self.scale, self.shift, self.divisor, self.len) == (1, 0, 1, self.size)
    }

    /// Outside, a place `p` becomes `p * factor + addend`. This gives the factor, then the addends
    /// before and after the source.
    pub fn folding(&self) -> [i64; 3] {
        let last = self.size as i64 - 1;
        match self.beyond {
            Beyond::Nothing | Beyond::Clamp => [0, 0, last],
            Beyond::Wrap => [1, last + 1, -last - 1],
            Beyond::Reflect => [-1, 0, 2 * last],
        }
    }

    /// The element of the source that element `i` reads.
    #[inline]
    pub fn source(&self, i: usize) -> usize {
        let place = i as i64 * self.scale + self.shift;
        if self.inside.contains(&i) {
            return if self.divisor == 1 { place } else { place / self.divisor } as usize;
        }
        let [factor, before, after] = self.folding();
        (place * factor + if i < self.inside.start { before } else { after }) as usize
    }

    /// Whether element `i` has a value.
    #[inline]
    pub fn reaches(&self, i: usize) -> bool {
        self.beyond != Beyond::Nothing || self.inside.contains(&i)
    }
}

/// Where each flat index of a result lies in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IndexMap {
    /// At least one, from the outermost. Each has the stride of its source.
    pub axes: SmallVec<[(AxisMap, usize); 3]>,
    /// The position of the source's first element.
    pub offset: usize,
}

impl IndexMap {
    /// Reads `source` through one map for each of its axes. Neighbours are merged where they can be.
    pub fn new(source: &Layout, maps: &[AxisMap]) -> IndexMap {
        let mut axes: SmallVec<[(AxisMap, usize); 3]> = SmallVec::new();
        for (map, &stride) in maps.iter().zip(&source.strides) {
            match axes.last_mut() {
                _ if map.is_identity() && map.len == 1 => {}
                Some((outer, step))
                    if map.is_identity()
                        && *step == map.len * stride
                        && (outer.scale, outer.divisor) == (1, 1)
                        && matches!(outer.beyond, Beyond::Nothing | Beyond::Wrap) =>
                {
                    let (size, len) = (outer.size * map.len, outer.len * map.len);
                    let start = -outer.shift * map.len as i64;
                    (*outer, *step) = (AxisMap::shifted(size, len, start, outer.beyond), stride);
                }
                _ => axes.push((map.clone(), stride)),
            }
        }
        if axes.is_empty() {
            axes.push((AxisMap::identity(1), 0));
        }
        IndexMap { axes, offset: source.offset }
    }
}
