//! Copies of the elements at listed places, as resizing an image needs.

/// `to[i] = from[places[i]]`, where the places never go back.
pub fn pick<T: bytemuck::Pod>(from: &[T], places: &[u32], to: &mut [T]) {
    assert!(places.len() == to.len() && places.last().is_none_or(|&at| (at as usize) < from.len()));
    let done = cfg_select! {
        target_arch = "x86_64" => match size_of::<T>() == 4 && super::halves::x86::is_usable() {
            // SAFETY: the processor has the instructions.
            true => unsafe { x86::shuffle(bytemuck::cast_slice(from), places, bytemuck::cast_slice_mut(to)) },
            false => 0,
        },
        _ => 0,
    };
    for (to, &at) in to[done..].iter_mut().zip(&places[done..]) {
        // SAFETY: the last place is the furthest, and was checked.
        *to = unsafe { *from.get_unchecked(at as usize) };
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// Picks eight elements at a time out of sixteen neighbours, for as long as they lie so close.
    /// It returns how many it picked.
    #[target_feature(enable = "avx2")]
    pub fn shuffle(from: &[u32], places: &[u32], to: &mut [u32]) -> usize {
        let mut done = 0;
        for (to, places) in to.as_chunks_mut::<8>().0.iter_mut().zip(places.as_chunks::<8>().0) {
            let near = from.get(places[0] as usize..).and_then(<[u32]>::first_chunk::<16>);
            let Some(near) = near.filter(|_| places[7] - places[0] < 16) else { break };
            // SAFETY: each of the three has eight elements or more.
            let [low, high, all] = [&near[..], &near[8..], places]
                .map(|x| unsafe { _mm256_loadu_si256(x.as_ptr().cast()) });
            let steps = _mm256_sub_epi32(all, _mm256_set1_epi32(places[0] as i32));
            let is_high = _mm256_cmpgt_epi32(steps, _mm256_set1_epi32(7));
            let low = _mm256_permutevar8x32_epi32(low, steps);
            *to = cast(_mm256_blendv_epi8(low, _mm256_permutevar8x32_epi32(high, steps), is_high));
            done += 8;
        }
        done
    }
}
