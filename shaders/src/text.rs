//! The text of the files in `wgsl/`. A page has to download it, so wasm gets it without comments.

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

/// The first `N` bytes of `text` without its comment lines and most of its indents, and the length of all.
#[cfg(target_family = "wasm")]
pub const fn shortened<const N: usize>(text: &str) -> ([u8; N], usize) {
    let (mut rest, mut kept, mut len) = (text.as_bytes(), [0; N], 0);
    while !rest.is_empty() {
        let is_comment = matches!(rest.trim_ascii_start(), [b'/', b'/', ..]);
        // One space is left of each four, since unrolling finds a loop's end by its depth.
        let mut depth = 0;
        while let [b' ', b' ', b' ', b' ', ..] = rest.split_at(depth * 4).1 {
            depth += 1;
        }
        rest = rest.split_at(depth * 3).1;
        while let [byte, after @ ..] = rest {
            if !is_comment && len < N {
                kept[len] = *byte;
            }
            (len, rest) = (len + !is_comment as usize, after);
            if *byte == b'\n' {
                break;
            }
        }
    }
    (kept, len)
}

#[cfg(target_family = "wasm")]
pub const fn as_text(bytes: &[u8]) -> &str {
    let Ok(text) = str::from_utf8(bytes) else { panic!("whole lines of text are text") };
    text
}
