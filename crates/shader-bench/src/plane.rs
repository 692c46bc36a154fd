//! A buffer's numbers as a picture.

use crate::launch::Grid;
use crate::layout::Buffer;
use crate::plan::{Plan, Shared};

/// A picture of a difference has no longer side.
const MAX_SIDE: usize = 512;

/// Rows of texels or elements, which each have the same count of numbers.
#[derive(Clone, Copy)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
}

/// Where two results differ: in red, over the expected one in grey.
#[derive(Clone, Debug)]
pub struct Picture {
    /// The pixels of a row.
    pub width: u32,
    /// The rows. There is one for data that has only a length.
    pub height: u32,
    /// Three bytes for each pixel.
    pub rgb: Vec<u8>,
}

impl Plane {
    /// The rows of a texture, with its layers one below another. Those of an array come from its
    /// file's shape, or from a grid of two axes.
    pub fn of(plan: &Plan, role: &str, buffer: &Buffer, shared: &Shared) -> Option<Plane> {
        let array = buffer.array.as_ref()?;
        let rows = |width: usize, channels: usize| {
            let height = buffer.length().checked_div(width * channels)?;
            (width * height * channels == buffer.length()).then_some(Plane {
                width,
                height,
                channels,
            })
        };
        if let Some(texture) = buffer.texture {
            return rows(texture.size[0] as usize, array.slots.len());
        }
        let file =
            [&shared.expected, &shared.inputs].into_iter().find_map(|given| given.get(role)?);
        match file.map(|data| data.tensor.shape()) {
            Some(&[_, .., width, channels]) if channels <= 4 => return rows(width, channels),
            Some(&[_, .., width]) if width != array.slots.len() => return rows(width, 1),
            _ => {}
        }
        let dispatch = plan.launch.dispatches().last()?;
        let Grid::Groups(groups) = dispatch.grid else { return None };
        let workgroup = plan.variant.pipeline.stages[dispatch.shader].workgroup;
        let [x, y] = [0, 1].map(|axis| groups[axis] as usize * workgroup[axis] as usize);
        // A grid is rounded up to whole workgroups. Where each thread does several, try a square.
        let is_covered = |&width: &usize| {
            array.count.is_multiple_of(width)
                && (array.count / width).div_ceil(workgroup[1] as usize) == groups[1] as usize
        };
        let width = (x + 1 - workgroup[0] as usize..=x).rev().find(is_covered);
        let side = Some(array.count.isqrt()).filter(|side| side * side == array.count);
        rows(width.or(side).filter(|_| y > 1)?, array.slots.len())
    }

    /// Draws numbers in their order, each with whether it is wrong. A large plane is shrunk, and no
    /// wrong number is lost by that.
    pub fn draw(self, numbers: impl Iterator<Item = (f64, bool)>) -> Picture {
        let shrink = self.width.max(self.height).div_ceil(MAX_SIDE).max(1);
        let [width, height] = [self.width, self.height].map(|side| side.div_ceil(shrink));
        let mut cells = vec![(0.0, 0.0, false); width * height];
        for (index, (value, is_wrong)) in numbers.enumerate() {
            let (x, y) = (index / self.channels % self.width, index / self.channels / self.width);
            let (sum, count, has_wrong) = &mut cells[y / shrink * width + x / shrink];
            *sum += if value.is_finite() { value } else { 0.0 };
            (*count, *has_wrong) = (*count + 1.0, *has_wrong || is_wrong);
        }
        let means = || cells.iter().map(|(sum, count, _)| sum / count);
        let (least, most) = (means().fold(f64::MAX, f64::min), means().fold(f64::MIN, f64::max));
        let pixels = means().zip(&cells).flat_map(|(mean, &(.., is_wrong))| match is_wrong {
            true => [255, 0, 0],
            false => [40 + (120.0 * (mean - least) / (most - least)) as u8; 3],
        });
        Picture { width: width as u32, height: height as u32, rgb: pixels.collect() }
    }
}
