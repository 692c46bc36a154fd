//! Checks a node's attributes against those that its op lists.

use situ::Result;

use super::builder::Builder;
use super::proto::{self, kind};
use crate::graph::Attribute;
use crate::ops::Op;

/// What `op` says after the name of this attribute. See [`Op::attributes`].
pub fn form(op: &Op, name: &str) -> Result<&'static str> {
    let split = |word: &'static str| word.split_at(word.find([':', '=']).unwrap_or(word.len()));
    match op.attributes.split_whitespace().map(split).find(|(own, _)| *own == name) {
        Some((_, form)) => Ok(form),
        None => bail!(Unsupported, "the attribute `{name}` of {}", op.name),
    }
}

impl Builder<'_> {
    /// The value of an attribute that is no graph, unless it has no effect.
    pub fn attribute(
        &mut self,
        op: &Op,
        name: &str,
        stored: &proto::Attribute,
    ) -> Result<Option<Attribute>> {
        let form = form(op, name)?;
        // A choice is stored as the table spells it.
        let text = |bytes: &Vec<u8>| {
            let text = String::from_utf8_lossy(bytes);
            let Some(choices) = form.strip_prefix('=') else { return Ok(text.into_owned()) };
            match choices.split('|').find(|choice| choice.eq_ignore_ascii_case(&text)) {
                Some(choice) => Ok(choice.to_owned()),
                None => bail!(Unsupported, "{} with {name}={text}", op.name),
            }
        };
        let is_choice = form.starts_with('=');
        Ok(Some(match (form, stored.kind, &stored.tensor) {
            (":unused", ..) => return Ok(None),
            ("", kind::INT, _) => Attribute::Int(stored.int),
            (":float", kind::FLOAT, _) => Attribute::Float(stored.float.into()),
            (":ints", kind::INTS, _) => Attribute::Ints(stored.ints.clone()),
            (":floats", kind::FLOATS, _) => {
                Attribute::Floats(stored.floats.iter().map(|&x| x.into()).collect())
            }
            (":dtype", kind::INT, _) if stored.int == 0 && name != "to" => return Ok(None),
            (":dtype", kind::INT, _) => Attribute::DType(self.dtype(stored.int)?),
            (":tensor", kind::TENSOR, Some(tensor)) => Attribute::Tensor(self.tensor(tensor)?),
            (_, kind::TEXT, _) if is_choice || form == ":text" => {
                Attribute::Texts(vec![text(&stored.text)?])
            }
            (_, kind::TEXTS, _) if is_choice => {
                Attribute::Texts(stored.texts.iter().map(text).collect::<Result<_>>()?)
            }
            (_, kind::INT, _) if is_choice => {
                text(&stored.int.to_string().into_bytes())?;
                Attribute::Int(stored.int)
            }
            _ => bail!(Format, "its attribute `{name}` has the wrong type"),
        }))
    }
}
