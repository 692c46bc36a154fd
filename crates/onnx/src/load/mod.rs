//! From a file to a [`Graph`].

mod attributes;
mod builder;
mod census;
mod external;
mod proto;
mod tensors;

use std::collections::HashSet;
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;
use situ::{Device, Error, ErrorKind, Result};

use census::Holder;
pub use external::Folder;
pub use tensors::tensor_from_bytes;

use crate::Port;
use crate::graph::{Constants, Graph, Slot};

pub struct Loaded {
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub constants: Constants,
    /// Of each slot.
    pub names: Vec<String>,
    /// The constants that the file calls initializers.
    initializers: Vec<Slot>,
}

impl Loaded {
    /// Has the float weights require gradients. Scalars, statistics and what decides a shape are
    /// no weights.
    pub fn make_trainable(&mut self, device: &Device) -> Result<()> {
        let mut settings = HashSet::new();
        self.graph.each_node(&mut |node| {
            let statistics: &[_] = if node.op.name == "BatchNormalization" { &[3, 4] } else { &[] };
            let indices = node.op.reads.iter().chain(statistics);
            settings.extend(indices.filter_map(|&index| node.input_slot(index)));
        });
        for &slot in self.initializers.iter().filter(|slot| !settings.contains(slot)) {
            if let Some(tensor) = &mut self.constants[slot]
                && tensor.dtype().is_float()
                && tensor.rank() > 0
            {
                *tensor = tensor.to((device, "grad"))?;
            }
        }
        Ok(())
    }
}

pub fn model(bytes: Bytes, folder: Option<Folder>, device: &Device) -> Result<Loaded> {
    builder::build(&decode(Holder::Model, bytes)?, folder, device)
}

pub fn read(path: &Path) -> Result<Bytes> {
    // A device or a pipe may never end.
    ensure!(path.metadata().map_err(io_error)?.is_file(), Io, "it is not a file");
    Ok(std::fs::read(path).map_err(io_error)?.into())
}

fn decode<M: Message + Default>(holder: Holder, bytes: Bytes) -> Result<M> {
    census::check(holder, &bytes)?;
    M::decode(bytes).or_else(|error| {
        // The decoder's message starts with the whole path to the field.
        let message = error.to_string();
        let cause = message.rsplit(": ").next().unwrap_or_default();
        bail!(Format, "it is damaged or not an ONNX file ({cause})")
    })
}

fn io_error(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}
