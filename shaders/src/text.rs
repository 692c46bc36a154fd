//! The text of the files in `wgsl/`. A page has to download it, so wasm gets it shortened.

/// The text of the file with this name.
macro_rules! text {
    ($name:literal) => {{
        const WHOLE: &str =
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/wgsl/", $name, ".wgsl"));
        cfg_select! {
            target_family = "wasm" => {{
                const LEN: usize = $crate::text::shortened::<0>(WHOLE).1;
                const BARE: [u8; LEN] = $crate::text::shortened(WHOLE).0;
                const { $crate::text::as_text(&BARE) }
            }}
            _ => { WHOLE }
        }
    }};
}
pub(crate) use text;

/// The first `N` bytes of `text` without its comment lines and needless spaces, and the length of all.
///
/// Other code reads the text by lines. So each item still starts one, and an alias, a line with a
/// comment and a closing brace stay whole: unrolling finds a loop's end by its indent.
#[cfg(any(test, target_family = "wasm"))]
pub const fn shortened<const N: usize>(text: &str) -> ([u8; N], usize) {
    let (mut rest, mut kept) = (text.as_bytes(), Kept { bytes: [0; N], len: 0, last: b'\n' });
    while !rest.is_empty() {
        let (mut len, mut has_comment) = (0, false);
        while len < rest.len() && rest[len] != b'\n' {
            has_comment |= len > 0 && matches!([rest[len - 1], rest[len]], [b'/', b'/']);
            len += 1;
        }
        let (line, after) = rest.split_at(len);
        rest = if let [_, after @ ..] = after { after } else { after };
        match line.trim_ascii() {
            [] | [b'/', b'/', ..] => {}
            [b'}'] | [b'a', b'l', b'i', b'a', b's', b' ', ..] => kept.whole(line),
            _ if has_comment => kept.whole(line),
            _ => kept.squeezed(line),
        }
    }
    kept.end_line();
    (kept.bytes, kept.len)
}

#[cfg(any(test, target_family = "wasm"))]
struct Kept<const N: usize> {
    bytes: [u8; N],
    len: usize,
    last: u8,
}

#[cfg(any(test, target_family = "wasm"))]
impl<const N: usize> Kept<N> {
    const fn push(&mut self, byte: u8) {
        if self.len < N {
            self.bytes[self.len] = byte;
        }
        (self.len, self.last) = (self.len + 1, byte);
    }

    const fn end_line(&mut self) {
        if self.last != b'\n' {
            self.push(b'\n');
        }
    }

    /// One space is left of each four of the indent.
    const fn whole(&mut self, line: &[u8]) {
        self.end_line();
        let mut rest = line.split_at((line.len() - line.trim_ascii_start().len()) / 4 * 3).1;
        while let [byte, after @ ..] = rest {
            self.push(*byte);
            rest = after;
        }
        self.end_line();
    }

    /// A space is left only where two tokens would else become one.
    const fn squeezed(&mut self, mut line: &[u8]) {
        const fn class(byte: u8) -> u8 {
            match byte {
                b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' => 1,
                b'<' | b'>' | b'=' | b'-' | b'+' | b'&' | b'|' | b'*' | b'/' | b'!' => 2,
                _ => 0,
            }
        }
        if line[0] != b' ' {
            self.end_line();
        }
        let mut is_apart = false;
        while let [byte, after @ ..] = line {
            if *byte != b' ' {
                if is_apart && class(*byte) != 0 && class(*byte) == class(self.last) {
                    self.push(b' ');
                }
                self.push(*byte);
            }
            (is_apart, line) = (*byte == b' ', after);
        }
    }
}

#[cfg(target_family = "wasm")]
pub const fn as_text(bytes: &[u8]) -> &str {
    let Ok(text) = str::from_utf8(bytes) else { panic!("whole lines of text are text") };
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn shortening_joins_no_tokens_and_keeps_the_lines_that_are_read() {
        let text = "// A.\nalias V = u32;\n\nfn f() -> V {\n    for (;;) { // unrolled\n        \
                    let a: vec2<V> = b - -c / *p;\n        return\n            a;\n    }\n}";
        let (bytes, len) = super::shortened::<200>(text);
        let want = "alias V = u32;\nfn f()->V{\n for (;;) { // unrolled\n\
                    let a:vec2<V> =b- -c/ *p;return a;\n }\n}\n";
        assert_eq!(str::from_utf8(&bytes[..len]), Ok(want));
    }
}
