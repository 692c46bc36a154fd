//! Stored tensors and their dtypes.

use prost::bytes::Bytes;
use situ::{DType, IntoOptions, Options, Result, Tensor};

use super::{Folder, Holder, proto};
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
    let options = options.into_options()?;
    super::decode(Holder::Tensor, Bytes::copy_from_slice(bytes))
        .and_then(|stored| tensor(&stored, None, &options))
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

pub fn tensor(
    stored: &proto::Tensor,
    folder: Option<&mut Folder>,
    options: &Options,
) -> Result<Tensor> {
    let (dtype, shape) = (dtype(stored.dtype.into())?, &stored.dims);
    let length = count(stored)? * dtype.size();
    let bytes: Bytes = match folder {
        Some(folder) if stored.is_external => folder.read(&stored.external, length)?.into(),
        None if stored.is_external => {
            bail!(Argument, "its data is in another file; load the model from its path")
        }
        _ if stored.raw.is_empty() => listed(stored, dtype).into(),
        _ => stored.raw.clone(),
    };
    let found = bytes.len();
    ensure!(found == length, Format, "it has {found} bytes, but {dtype}{shape:?} needs {length}");
    Tensor::from_bytes(&bytes, dtype, shape, options)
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
