//! The loop that BPE and SentencePiece share: join the best pair of neighbours, again and again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Cuts `text` into the symbols that are left when no two can be joined. `rank` takes the text of a
/// pair and the length of its first. The lowest rank is joined first, and of equals the leftmost.
pub fn merged(text: &str, rank: impl Fn(&str, usize) -> Option<u32>) -> Vec<&str> {
    const GONE: usize = usize::MAX;
    // By the byte at which a symbol starts: its end, and the start of the one before it.
    let (mut ends, mut earlier) = (vec![GONE; text.len() + 1], vec![GONE; text.len() + 1]);
    for (start, character) in text.char_indices() {
        ends[start] = start + character.len_utf8();
        earlier[ends[start]] = start;
    }
    let pair = |ends: &[usize], start: usize| {
        let middle = *ends.get(start)?;
        let end = *ends.get(middle).filter(|&&end| end != GONE)?;
        Some(Reverse((rank(&text[start..end], middle - start)?, start, middle, end)))
    };
    let mut pairs: BinaryHeap<_> = (0..text.len()).filter_map(|start| pair(&ends, start)).collect();
    while let Some(Reverse((_, start, middle, end))) = pairs.pop() {
        if (ends[start], ends[middle]) == (middle, end) {
            (ends[start], ends[middle], earlier[end]) = (end, GONE, start);
            pairs
                .extend([earlier[start], start].into_iter().filter_map(|start| pair(&ends, start)));
        }
    }
    let symbols = ends.iter().enumerate().filter(|&(_, &end)| end != GONE);
    symbols.map(|(start, &end)| &text[start..end]).collect()
}
