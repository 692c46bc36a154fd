//! A texture's smaller mip levels, each the mean of the one before, as a program would make them.

use crate::texture::{Texture, View};

impl Texture {
    /// How many mip levels it has, down to one texel.
    pub fn levels(&self) -> u32 {
        let sides = self.size[..self.shrinking_axes()].iter();
        if self.has_mipmaps { sides.max().map_or(0, |side| side.ilog2()) + 1 } else { 1 }
    }

    /// Layers and faces keep their count.
    fn shrinking_axes(&self) -> usize {
        if self.view == View::Volume { 3 } else { 2 }
    }

    /// The next level, and its texels. Along an odd side, the last texel stands for three.
    pub fn halved(&self, texels: &[u8]) -> (Texture, Vec<u8>) {
        let mut half = *self;
        half.size[..self.shrinking_axes()].iter_mut().for_each(|side| *side = (*side / 2).max(1));
        let [from, to] = [self.size, half.size].map(|size| size.map(|side| side as usize));
        let covered =
            |axis: usize, at| at * from[axis] / to[axis]..(at + 1) * from[axis] / to[axis];

        let array = half.array();
        let (mut means, mut starts) = (vec![0; array.count * array.stride], Vec::new());
        for (at, mean) in means.chunks_mut(array.stride).enumerate() {
            starts.clear();
            for z in covered(2, at / to[0] / to[1]) {
                for y in covered(1, at / to[0] % to[1]) {
                    let row = (z * from[1] + y) * from[0];
                    starts.extend(covered(0, at % to[0]).map(|x| (row + x) * array.stride));
                }
            }
            for slot in &array.slots {
                let sum: f64 = starts.iter().map(|&start| slot.read(&texels[start..])).sum();
                let value = sum / starts.len() as f64;
                let value = if slot.is_float() { value } else { value.round() };
                slot.write(mean, value).expect("a mean fits where its terms do");
            }
        }
        (half, means)
    }
}
