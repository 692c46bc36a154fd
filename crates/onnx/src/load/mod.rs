//! From a file to a [`Graph`].

mod attributes;
mod builder;
mod external;
mod order;
mod outline;
mod proto;
mod tensors;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use prost::Message;
use situ::quant::QuantizedWeight;
use situ::{Device, Error, ErrorKind, Result};

pub use external::{External, Folder};
use outline::Holder;
use tensors::Store;
pub use tensors::tensor_from_bytes;

use crate::Port;
use crate::graph::{Constants, Graph, Slot};

/// The bytes of a file.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub struct Loaded {
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub constants: Constants,
    pub quantized: Vec<(Slot, QuantizedWeight)>,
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

pub fn model(source: &mut dyn Source, external: External, device: &Device) -> Result<Loaded> {
    builder::build(&decode(Holder::Model, source)?, Store::new(source, external)?, device)
}

pub fn open(path: &Path) -> Result<impl Source> {
    // A device or a pipe may never end.
    ensure!(path.metadata().map_err(io_error)?.is_file(), Io, "it is not a file");
    File::open(path).map(BufReader::new).map_err(io_error)
}

fn decode<M: Message + Default>(holder: Holder, source: &mut dyn Source) -> Result<M> {
    M::decode(&outline::read(holder, source)?[..]).or_else(|error| {
        // The decoder's message starts with the whole path to the field.
        let message = error.to_string();
        let cause = message.rsplit(": ").next().unwrap_or_default();
        bail!(Format, "it is damaged or not an ONNX file ({cause})")
    })
}

fn io_error(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}
