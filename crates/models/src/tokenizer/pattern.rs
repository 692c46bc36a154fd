//! Regular expressions with Unicode's classes. A page uses its browser's, which spares it a download
//! of 100 KB, so a pattern must mean the same in both syntaxes.

use std::ops::Range;

#[cfg(not(target_family = "wasm"))]
pub struct Pattern(regex::Regex);

#[cfg(not(target_family = "wasm"))]
impl Pattern {
    pub fn new(source: &str) -> Pattern {
        Pattern(regex::Regex::new(source).expect("the patterns are fixed"))
    }

    /// Gives the first match from a byte on. The bytes that it is asked for must not go back.
    pub fn finder(&self, text: &str) -> impl FnMut(usize) -> Option<Range<usize>> {
        move |from| self.0.find_at(text, from).map(|found| found.range())
    }
}

#[cfg(target_family = "wasm")]
pub struct Pattern(String);

#[cfg(target_family = "wasm")]
impl Pattern {
    pub fn new(source: &str) -> Pattern {
        // JavaScript's `\s` is not quite Unicode's.
        Pattern(source.replace(r"\s", r"\p{White_Space}"))
    }

    pub fn finder(&self, text: &str) -> impl FnMut(usize) -> Option<Range<usize>> {
        use js_sys::wasm_bindgen::JsCast;
        let (pattern, subject) = (js_sys::RegExp::new(&self.0, "gv"), js_sys::JsString::from(text));
        // `RegExp::exec` would copy the text at each call.
        let exec = js_sys::Function::from(
            js_sys::Reflect::get(&pattern, &"exec".into()).unwrap_or_default(),
        );
        // The last place that was asked for, in bytes and in JavaScript's UTF-16 units.
        let (mut bytes, mut units) = (0, 0);
        move |from| {
            units += text[std::mem::replace(&mut bytes, from)..from].encode_utf16().count();
            pattern.set_last_index(units as u32);
            let found: js_sys::Array = exec.call1(&pattern, &subject).ok()?.dyn_into().ok()?;
            let (word, mut left) =
                (found.get(0).as_string()?, pattern.last_index() as usize - units);
            let matched = text[from..].chars().take_while(|c| {
                left.checked_sub(c.len_utf16()).inspect(|&rest| left = rest).is_some()
            });
            let end = from + matched.map(char::len_utf8).sum::<usize>();
            Some(end - word.len()..end)
        }
    }
}
