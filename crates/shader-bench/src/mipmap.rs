//! A texture's smaller mip levels, each the mean of the one before, as a program would make them.

use crate::layout::Array;
use crate::seeds::mix;
use crate::texture::{Texture, View};

impl Texture {
    /// How many mip levels it has, down to one texel.
    pub fn levels(&self) -> u32 {
        if self.has_mipmaps { self.whole_chain() } else { 1 }
    }

    fn whole_chain(&self) -> u32 {
        self.size[..self.shrinking_axes()].iter().max().map_or(0, |side| side.ilog2()) + 1
    }

    /// Layers and faces keep their count.
    fn shrinking_axes(&self) -> usize {
        if self.view == View::Volume { 3 } else { 2 }
    }

    /// Gives noise features of every size, or else its higher levels would be one flat grey. Each
    /// texel picks a level, and takes the value that its block of that level has drawn.
    pub fn add_blotches(&self, texels: &mut [u8]) {
        let (noise, Array { stride, count, .. }) = (texels.to_vec(), self.array());
        // The last two may hold the only extremes.
        let count = count.saturating_sub(2);
        let ([width, height, _], levels) =
            (self.size.map(u64::from), u64::from(self.whole_chain()));
        for (at, texel) in (0..).zip(texels.chunks_mut(stride).take(count)) {
            let level = mix(at) % levels;
            let mut block = [at % width, at / width % height, at / width / height];
            block[..self.shrinking_axes()].iter_mut().for_each(|place| *place >>= level);
            if level > 0 {
                let drawn = block.iter().fold(mix(level), |hash, place| mix(hash ^ place));
                texel.copy_from_slice(&noise[(drawn % count as u64) as usize * stride..][..stride]);
            }
        }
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
