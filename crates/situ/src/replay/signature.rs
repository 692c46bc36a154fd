//! All that a step's code can see of its inputs and state, without reading a tensor.

use std::sync::Arc;

use situ_core::{DType, Layout, Result, is_recording};

use super::given;
use crate::place::Member;
use crate::site::Site;
use crate::{Device, Tensor, default_device, precision};

#[derive(PartialEq)]
pub(super) struct Signature {
    /// Its address, which a recording keeps taken. A device has another after it is reopened.
    engine: usize,
    default_device: Device,
    takes_gradients: bool,
    autocast: Option<DType>,
    tensors: Vec<Form>,
    /// For each of `tensors`, the first that is a view of the same elements.
    aliases: Vec<usize>,
}

/// A tensor without its values.
#[derive(PartialEq)]
struct Form {
    device: Device,
    dtype: DType,
    layout: Layout,
    storage_len: usize,
    committed: bool,
    requires_grad: bool,
    is_leaf: bool,
}

impl Signature {
    pub fn of(site: &Site, inputs: &[Tensor], members: &[Member]) -> Result<Signature> {
        let mut ids: Vec<_> = given(inputs, members).map(Tensor::storage_id).zip(0..).collect();
        ids.sort_unstable();
        let mut aliases = vec![0; ids.len()];
        for views in ids.chunk_by(|a, b| a.0 == b.0) {
            views.iter().for_each(|&(_, place)| aliases[place] = views[0].1);
        }
        let form = |tensor: &Tensor| Form {
            device: tensor.device.clone(),
            dtype: tensor.dtype(),
            layout: tensor.value.layout().clone(),
            storage_len: tensor.value.storage_len(),
            committed: tensor.committed,
            requires_grad: tensor.requires_grad(),
            is_leaf: tensor.leaf_key().is_some(),
        };
        Ok(Signature {
            engine: Arc::as_ptr(&site.engine).addr(),
            default_device: default_device()?,
            takes_gradients: is_recording(),
            autocast: precision::current(),
            tensors: given(inputs, members).map(form).collect(),
            aliases,
        })
    }
}
