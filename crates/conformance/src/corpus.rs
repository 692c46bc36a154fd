//! Families of cases: the built-in ones, and others in the same format.

use situ::Result;
use situ::files::Reader;

use crate::{Case, malformed};

/// Cases, and the tensors that they name.
pub struct Family {
    /// The cases, in the order of their file.
    pub cases: Vec<Case>,
    pub(crate) tensors: Reader<'static>,
}

macro_rules! built_in {
    ($($name:literal)*) => {
        [$((
            include_str!(concat!("../cases/", $name, ".jsonl")),
            include_bytes!(concat!("../cases/", $name, ".safetensors")) as &[u8],
        )),*]
    };
}

impl Family {
    /// The corpus that ships with Situ.
    pub fn built_in() -> Result<Vec<Family>> {
        let basic = built_in!("creation" "unary" "binary" "reduction" "shape" "indexing" "linalg" "nn" "singular");
        // The lean build lacks their ops.
        let further: &[_] = match cfg!(situ_lean) {
            true => &[],
            false => &built_in!("arrays" "layers" "complex" "fourier" "algebra"),
        };
        let read = |&(lines, tensors): &(&str, &'static [u8])| {
            Family::new(lines, Reader::from_bytes(tensors)?)
        };
        basic.iter().chain(further).map(read).collect()
    }

    /// Parses the text of a `.jsonl` file. Blank lines are passed over.
    pub fn new(lines: &str, tensors: Reader<'static>) -> Result<Family> {
        let parse = |(number, line): (usize, &str)| {
            let refusal = |why: &str| malformed(format!("line {} {why}", number + 1));
            let case: Case = serde_json::from_str(line.trim()).map_err(|error| {
                let cause = error.to_string().replace(" line 1 column", " column");
                refusal(&format!("is not a case, as one JSON object: {cause}"))
            })?;
            let lack = match case.second {
                None => "needs `cotangents` for each output and `grads` for each input, or neither",
                _ => "has `second`, so it needs whole `cotangents`, `directions` and both `grads`",
            };
            case.has_whole_gradients().then_some(case).ok_or_else(|| refusal(lack))
        };
        let filled = lines.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        Ok(Family { cases: filled.map(parse).collect::<Result<_>>()?, tensors })
    }
}
