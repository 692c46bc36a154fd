//! Reading and writing views: packed dtypes, windows and strides.

use situ_core::Lane;

use super::{Prelude, emit, four};
use crate::pass::Quads;
use crate::shader::{Name, Part, Storage};

impl Prelude<'_> {
    pub(super) fn storage_of(&self, name: Name) -> Storage {
        let found = self.parts.iter().find_map(|part| match *part {
            Part::Storage(other, storage) if other == name => Some(storage),
            _ => None,
        });
        found.expect("a pass binds each view that its programs use")
    }

    /// Whether a quad of words moves as two `u64`. A CPU gathers and scatters each component of a
    /// vector by itself, so that halves the work.
    fn pairs_words(&self) -> bool {
        self.target.software && self.target.int64
    }

    /// Declares a view's bindings, and the functions that read and write it by position.
    pub(super) fn storage(&mut self, name: Name, storage: Storage) {
        let (scalar, quad) = self.types(Lane::of(storage.dtype));
        if storage.windows == 0 {
            emit!(self, "fn {name}_read(p: u32) -> {scalar} {{ return {scalar}(); }}");
            emit!(self, "fn {name}_read4(p: u32) -> {quad} {{ return {quad}(); }}");
            emit!(self, "fn {name}_write(p: u32, value: {scalar}) {{}}");
            emit!(self, "fn {name}_write4(p: u32, values: {quad}) {{}}");
            return;
        }
        let element = match (storage.dtype.size(), storage.quads) {
            (1 | 2, false) if storage.writable => "atomic<u32>",
            (1, _) | (2, false) => "u32",
            (2, true) => "vec2<u32>",
            (_, true) if self.pairs_words() => "vec2<u64>",
            (_, true) => &quad,
            (_, false) => scalar,
        };
        let access = if storage.writable { "read_write" } else { "read" };
        for window in 0..storage.windows {
            let binding = self.next_binding();
            emit!(
                self,
                "{binding} var<storage, {access}> {name}_window{window}: array<{element}>;"
            );
        }
        self.readers(name, storage);
        if storage.writable {
            self.writers(name, storage);
        }
    }

    /// The body of a function of the position `p`. In `statement`, `@` is the array element that
    /// holds it, and `e` its place in the bound span.
    fn access(&self, name: Name, storage: Storage, statement: &str) -> String {
        let size = storage.dtype.size();
        let packed = if storage.quads { 4 } else { (4 / size).max(1) };
        let per_window = self.target.binding_bytes / size;
        let mut body = format!("{{\n    let e = p + params.{name}_offset;\n");
        if storage.windows == 1 {
            let element = format!("{name}_window0[e >> {}u]", packed.ilog2());
            return format!("{body}    {}\n}}", statement.replace('@', &element));
        }
        body += &format!("    switch e >> {}u {{\n", per_window.ilog2());
        for window in 0..storage.windows {
            let label = if window == 0 { "default".to_owned() } else { format!("case {window}u") };
            let index = format!("(e & {}u) >> {}u", per_window - 1, packed.ilog2());
            let element = format!("{name}_window{window}[{index}]");
            body += &format!("        {label}: {{ {} }}\n", statement.replace('@', &element));
        }
        body + "    }\n}"
    }

    fn readers(&mut self, name: Name, storage: Storage) {
        let Storage { dtype, quads, writable, .. } = storage;
        let (scalar, quad) = self.types(Lane::of(dtype));
        let word = match (dtype.size(), quads) {
            (1 | 2, false) if writable => "atomicLoad(&@)",
            (2, true) => "@[(e >> 1u) & 1u]",
            (4, true) if self.pairs_words() => "u32(@[(e >> 1u) & 1u] >> ((e & 1u) * 32u))",
            (4, true) => "@[e & 3u]",
            _ => "@",
        };
        let value = match dtype.size() {
            size @ (1 | 2) => self.maths.widen(dtype, &format!("({word} >> {})", shift(size))),
            _ if quads && self.pairs_words() => self.maths.widen(dtype, word),
            _ => word.to_owned(),
        };
        let body = self.access(name, storage, &format!("return {value};"));
        emit!(self, "fn {name}_read(p: u32) -> {scalar} {body}");

        let unpack = |bits: &dyn Fn(usize) -> String| {
            let values = four(|lane| self.maths.widen(dtype, &bits(lane)));
            self.access(name, storage, &format!("let bits = @; return {quad}({values});"))
        };
        let body = match (dtype.size(), quads) {
            (_, false) => {
                format!("{{ return {quad}({}); }}", four(|i| format!("{name}_read(p + {i}u)")))
            }
            (1, true) => unpack(&|lane| format!("(bits >> {}u)", 8 * lane)),
            (2, true) => unpack(&|lane| format!("(bits[{}] >> {}u)", lane / 2, lane % 2 * 16)),
            (_, true) if self.pairs_words() => {
                unpack(&|lane| format!("u32(bits[{}] >> {}u)", lane / 2, lane % 2 * 32))
            }
            (_, true) => self.access(name, storage, "return @;"),
        };
        emit!(self, "fn {name}_read4(p: u32) -> {quad} {body}");
    }

    fn writers(&mut self, name: Name, storage: Storage) {
        let dtype = storage.dtype;
        let (scalar, quad) = self.types(Lane::of(dtype));
        if storage.quads {
            let bits = |lane: usize| {
                let bits = self.maths.to_bits(dtype, &format!("values[{lane}]"));
                format!("({bits} << {}u)", lane * dtype.size() * 8 % 32)
            };
            let packed = match dtype.size() {
                1 => format!("{} | {} | {} | {}", bits(0), bits(1), bits(2), bits(3)),
                2 => format!("vec2({} | {}, {} | {})", bits(0), bits(1), bits(2), bits(3)),
                _ if self.pairs_words() => {
                    let pair =
                        |low| format!("u64({}) | (u64({}) << 32u)", bits(low), bits(low + 1));
                    format!("vec2({}, {})", pair(0), pair(2))
                }
                _ => "values".to_owned(),
            };
            let body = self.access(name, storage, &format!("@ = {packed};"));
            emit!(self, "fn {name}_write4(p: u32, values: {quad}) {body}");
            return;
        }
        let statement = match dtype.size() {
            // Other threads own the rest of the word.
            size @ (1 | 2) => format!(
                "atomicAnd(&@, ~({mask}u << {shift})); atomicOr(&@, {bits} << {shift});",
                mask = (1 << (8 * size)) - 1,
                shift = shift(size),
                bits = self.maths.to_bits(dtype, "value"),
            ),
            _ => "@ = value;".to_owned(),
        };
        let body = self.access(name, storage, &statement);
        emit!(self, "fn {name}_write(p: u32, value: {scalar}) {body}");
        emit!(self, "fn {name}_write4(p: u32, values: {quad}) {{");
        for lane in 0..4 {
            emit!(self, "    {name}_write(p + {lane}u, values[{lane}]);");
        }
        emit!(self, "}}");
    }

    /// Defines the positions of flat indices. Axis 0 is the innermost.
    pub(super) fn walk(&mut self, name: Name, rank: usize) {
        if rank == 0 {
            emit!(self, "fn {name}_position(i: u32) -> u32 {{ return i; }}");
            emit!(
                self,
                "fn {name}_positions(i: u32, n: u32) -> vec4<u32> {{ return i + lanes(n); }}"
            );
            return;
        }
        emit!(self, "fn {name}_position(i0: u32) -> u32 {{\n    var p = 0u;");
        let last = rank - 1;
        for number in 0..last {
            let (axis, next) = (format!("params.{name}_axis{number}"), number + 1);
            emit!(self, "    let i{next} = quotient(i{number}, {axis});");
            emit!(self, "    p += (i{number} - i{next} * {axis}.size) * {axis}.stride;");
        }
        emit!(
            self,
            "    return p + i{last} * params.{name}_axis{last}.stride;
}}
fn {name}_positions(i: u32, n: u32) -> vec4<u32> {{
    let first = {name}_position(i);
    if remainder(i, params.{name}_axis0) + n <= params.{name}_axis0.size {{
        return first + lanes(n) * params.{name}_axis0.stride;
    }}
    let rest = i + lanes(n);
    return vec4(first, {name}_position(rest.y), {name}_position(rest.z), {name}_position(rest.w));
}}"
        );
    }

    /// Defines the elements at flat indices.
    pub(super) fn input(&mut self, name: Name) {
        let storage = self.storage_of(name);
        let (scalar, quad) = self.types(Lane::of(storage.dtype));
        emit!(
            self,
            "fn {name}_at(i: u32) -> {scalar} {{ return {name}_read({name}_position(i)); }}"
        );
        emit!(self, "fn {name}_at4(i: u32, n: u32) -> {quad} {{");
        if storage.quads && self.parts.contains(&Part::Walk(name, 0)) {
            emit!(self, "    return {name}_read4(i);\n}}");
            return;
        }
        emit!(self, "    let start = {name}_position(i);");
        let lie = |quads| self.parts.contains(&Part::KnownQuads(name, quads));
        let known = if lie(Quads::Whole) && storage.quads {
            Some(format!("return {name}_read4(start);"))
        } else if lie(Quads::Repeated) {
            Some(format!("let x = {name}_read(start); return {quad}(x, x, x, x);"))
        } else {
            let reads = four(|lane| format!("{name}_read(p[{lane}])"));
            let places = format!("let p = start + lanes(n) * params.{name}_axis0.stride;");
            lie(Quads::Scattered).then(|| format!("{places} return {quad}({reads});"))
        };
        if let Some(body) = known {
            emit!(self, "    {body}\n}}");
            return;
        }
        if storage.quads {
            emit!(self, "    if params.{name}_quads >= WHOLE {{ return {name}_read4(start); }}");
        }
        emit!(self, "    let first = {name}_read(start);");
        if storage.quads {
            emit!(self, "    if params.{name}_quads == REPEATED {{ return {quad}(first); }}");
        }
        emit!(self, "    let p = {name}_positions(i, n);");
        let rest = format!("{name}_read(p.y), {name}_read(p.z), {name}_read(p.w)");
        emit!(self, "    return {quad}(first, {rest});\n}}");
    }
}

/// Where element `e` of `size` bytes starts in its word, in bits.
fn shift(size: usize) -> String {
    format!("((e & {}u) * {}u)", 4 / size - 1, 8 * size)
}
