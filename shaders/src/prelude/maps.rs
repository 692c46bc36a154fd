//! Reading through index maps. All arithmetic on places wraps, so they may be negative on the way.

use situ_core::Lane;

use super::{Prelude, emit, four};
use crate::shader::{MappedAxis, Name};

impl Prelude<'_> {
    /// Defines `name_place(i)` and `name_places(i, n)`: the positions of flat indices, with
    /// `NOWHERE` for those that lie outside. Axis 0 is the innermost.
    pub(super) fn index_map(&mut self, name: Name, axes: &[MappedAxis]) {
        for (number, &kind) in axes.iter().enumerate() {
            let [axis, line, fold] =
                ["axis", "line", "fold"].map(|x| format!("params.{name}_{x}{number}"));
            emit!(self, "fn {name}_step{number}(p: u32, i: u32) -> u32 {{");
            let place = match kind {
                MappedAxis::Plain => "i".to_owned(),
                MappedAxis::Open => format!("(i * {line}.x + {line}.y)"),
                MappedAxis::Folded => format!("mapped(i, {line}, {fold})"),
                MappedAxis::Divided => {
                    format!("divided(i, {line}, params.{name}_divisor{number}, {fold})")
                }
            };
            let is_lost = match kind {
                MappedAxis::Open => format!("(p == NOWHERE) | !is_within(i, {line})"),
                _ if axes.contains(&MappedAxis::Open) => "p == NOWHERE".to_owned(),
                _ => "false".to_owned(),
            };
            emit!(self, "    return select(p + {place} * {axis}.stride, NOWHERE, {is_lost});\n}}");
        }
        emit!(self, "fn {name}_row(i1: u32) -> u32 {{\n    var p = params.{name}_start;");
        for number in 1..axes.len() {
            let (axis, next) = (format!("params.{name}_axis{number}"), number + 1);
            match next == axes.len() {
                true => emit!(self, "    let i{next} = 0u;"),
                false => emit!(self, "    let i{next} = quotient(i{number}, {axis});"),
            }
            emit!(self, "    p = {name}_step{number}(p, i{number} - i{next} * {axis}.size);");
        }
        let row = if axes.len() == 1 {
            "0u".to_owned()
        } else {
            format!("quotient(i, params.{name}_axis0)")
        };
        emit!(
            self,
            "    return p;
}}
fn {name}_place(i: u32) -> u32 {{
    let row = {row};
    return {name}_step0({name}_row(row), i - row * params.{name}_axis0.size);
}}
fn {name}_places(i: u32, n: u32) -> vec4<u32> {{
    let row = {row};
    let along = i - row * params.{name}_axis0.size + lanes(n);
    if along.w < params.{name}_axis0.size {{
        let p = {name}_row(row);
        return vec4({});
    }}
    return vec4({});
}}",
            four(|lane| format!("{name}_step0(p, along[{lane}])")),
            four(|lane| format!("{name}_place(i + lanes(n)[{lane}])"))
        );
    }

    /// Defines the elements at flat indices of a map: those of `source`, or else its mask.
    pub(super) fn mapped_input(&mut self, name: Name, source: Option<Name>, whole: bool) {
        let storage = source.map(|source| self.storage_of(source));
        let (scalar, quad) = self.types(storage.map_or(Lane::Bool, |x| Lane::of(x.dtype)));
        let value = |p: &str| match source {
            Some(source) => format!("{source}_read(select({p}, 0u, {p} == NOWHERE))"),
            None => format!("{p} != NOWHERE"),
        };
        emit!(self, "fn {name}_at(i: u32) -> {scalar} {{");
        emit!(self, "    let p = {name}_place(i);\n    return {};\n}}", value("p"));
        emit!(self, "fn {name}_at4(i: u32, n: u32) -> {quad} {{");
        if whole {
            emit!(self, "    let p = {name}_place(i);\n    if p == NOWHERE {{ return {quad}(); }}");
            let values = source.map_or(format!("{quad}(true)"), |x| format!("{x}_read4(p)"));
            emit!(self, "    return {values};\n}}");
            return;
        }
        emit!(self, "    let p = {name}_places(i, n);");
        if let Some(source) = source.filter(|_| storage.is_some_and(|storage| storage.quads)) {
            emit!(self, "    if all(p == vec4(NOWHERE)) {{ return {quad}(); }}");
            let aligned = "(p.x & ~3u) + vec4(0u, 1u, 2u, 3u)";
            emit!(
                self,
                "    if all(p == {aligned}) & (p.w != NOWHERE) {{ return {source}_read4(p.x); }}"
            );
        }
        emit!(self, "    return {quad}({});\n}}", four(|lane| value(&format!("p[{lane}]"))));
    }
}
