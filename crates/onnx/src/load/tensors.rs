//! Stored tensors and their dtypes.

use std::collections::BTreeMap;
use std::io::{Cursor, SeekFrom};

use situ::{DType, IntoOptions, Options, Result, Tensor};

use super::external::PASSES;
use super::{External, Holder, Source, io_error, proto};
use crate::within;

/// Reads one serialised `TensorProto`, such as the `.pb` files that come with ONNX's tests and with
/// many models.
///
/// ```
/// # use situ::prelude::*;
/// let bytes = [0x08, 2, 0x10, 2, 0x4a, 2, 7, 9];
/// assert_eq!(situ_onnx::tensor_from_bytes(&bytes, "cpu")?.to_vec::<u8>()?, [7, 9]);
/// # Ok::<(), Error>(())
/// ```
pub fn tensor_from_bytes(bytes: &[u8], options: impl IntoOptions) -> Result<Tensor> {
    let (options, source) = (options.into_options()?, &mut Cursor::new(bytes));
    super::decode(Holder::Tensor, source)
        .and_then(|stored| {
            Store::new(source, External::Given(BTreeMap::new()))?.tensor(&stored, &options)
        })
        .map_err(|error| within("cannot read the tensor", &error))
}

/// The dtype that ONNX knows by this number.
pub fn dtype(code: i64) -> Result<DType> {
    let name = match code {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        16 => return Ok(DType::BF16),
        4 => "uint16",
        5 => "int16",
        8 => "string",
        13 => "uint64",
        14 => "complex64",
        15 => "complex128",
        17..=20 | 24 => "float8",
        21 => "uint4",
        22 => "int4",
        23 => "float4",
        25 => "uint2",
        26 => "int2",
        27 | 28 => "float6",
        _ => bail!(Unsupported, "the dtype numbered {code}"),
    };
    bail!(Unsupported, "the dtype {name}")
}

/// The number of elements. Nothing is allocated for them until the file is seen to have them.
pub fn count(stored: &proto::Tensor) -> Result<usize> {
    let times = |count: usize, &size: &i64| count.checked_mul(size.try_into().ok()?);
    match stored.dims.iter().try_fold(1, times) {
        Some(count) if count <= isize::MAX as usize / 8 && stored.dims.len() <= 32 => Ok(count),
        _ => bail!(Format, "its shape is impossible"),
    }
}

/// Where the elements of a model's tensors are.
pub struct Store<'a> {
    source: &'a mut dyn Source,
    external: External,
    /// How much more may be read of `source`. Each call of a function reads its constants again.
    allowance: u64,
}

impl<'a> Store<'a> {
    pub fn new(source: &'a mut dyn Source, external: External) -> Result<Store<'a>> {
        let size = source.seek(SeekFrom::End(0)).map_err(io_error)?;
        Ok(Store { source, external, allowance: size.saturating_mul(PASSES).max(64 << 20) })
    }

    pub fn tensor(&mut self, stored: &proto::Tensor, options: &Options) -> Result<Tensor> {
        let (dtype, shape) = (dtype(stored.dtype.into())?, &stored.dims);
        let length = count(stored)? * dtype.size();
        let check = |found: u64| {
            let fits = found == length as u64;
            ensure!(fits, Format, "it has {found} bytes, but {dtype}{shape:?} needs {length}");
            Ok(())
        };
        if stored.is_external {
            let given = match &mut self.external {
                External::Folder(folder) => {
                    let file = folder.open(&stored.external, length)?;
                    return Tensor::from_reader(file, dtype, shape, options);
                }
                External::Given(given) => given.remove(&stored.name),
            };
            let Some(given) = given else {
                bail!(Argument, "its data is in another file; load the model from its path")
            };
            let fits = given.shape().iter().map(|&size| size as i64).eq(shape.iter().copied());
            let (found, sizes) = (given.dtype(), given.shape());
            ensure!(fits && found == dtype, Shape, "it is {dtype}{shape:?}, not {found}{sizes:?}");
            return match options.device {
                Some(_) => given.detach().to(options),
                None => Tensor::from_bytes(&given.to_bytes()?, dtype, shape, options),
            };
        }
        let suits = |it: &&proto::Extent| it.length > 0 && (!it.are_floats || dtype == DType::F32);
        let Some(extent) = stored.extent.as_ref().filter(suits) else {
            let bytes = listed(stored, dtype);
            check(bytes.len() as u64)?;
            return Tensor::from_bytes(&bytes, dtype, shape, options);
        };
        check(extent.length)?;
        ensure!(extent.length <= self.allowance, Format, "its functions expand to too much data");
        self.allowance -= extent.length;
        self.source.seek(SeekFrom::Start(extent.start)).map_err(io_error)?;
        Tensor::from_reader(&mut *self.source, dtype, shape, options)
    }
}

/// The bytes of elements that are stored as a list of numbers.
fn listed(stored: &proto::Tensor, dtype: DType) -> Vec<u8> {
    match dtype {
        DType::F32 => stored.floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::F64 => stored.doubles.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::I64 => stored.int64s.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::U32 => stored.uint64s.iter().flat_map(|&x| (x as u32).to_le_bytes()).collect(),
        _ => stored
            .int32s
            .iter()
            .flat_map(|x| x.to_le_bytes().into_iter().take(dtype.size()))
            .collect(),
    }
}
