//! Ordinary jobs that no model of the standard workloads has.

use situ::prelude::*;
use situ::{AttentionOptions, BatchNormOptions, ConvOptions, Interpolation, PadMode, PoolOptions};

use super::Workload;
use super::recorded::Kind::{Bytes, Cast, Indices, Leaf, Plain, Small};
use super::recorded::{Line, workloads};

#[rustfmt::skip]
pub(super) const JOBS: &[Line] = &[
    ("gemv_bf16", &[(Cast(DType::BF16), &[1, 2048]), (Cast(DType::BF16), &[8192, 2048])], |x| x[0].linear(&x[1], None)),
    ("rows8", &[(Plain, &[8, 2048]), (Plain, &[4096, 2048])], |x| x[0].linear(&x[1], None)),
    ("matmul_f64", &[(Cast(DType::F64), &[512, 512])], |x| x[0].matmul(&x[0])),
    ("tiny_bmm", &[(Plain, &[100_000, 4, 4]), (Plain, &[100_000, 4, 1])], |x| x[0].matmul(&x[1])),
    ("einsum3", &[(Plain, &[256, 256]), (Plain, &[256, 256]), (Plain, &[256, 8])], |x| Tensor::einsum("ij,jk,kl->il", x)),
    ("attention_causal", &[(Plain, &[1, 8, 1024, 64])], |x| causal(&x[0], &x[0])),
    ("attention_decode", &[(Plain, &[1, 32, 1, 128]), (Plain, &[1, 8, 2048, 128])], |x| x[0].attention(&x[1], &x[1], ())),
    ("attention_backward", &[(Leaf, &[1, 8, 1024, 64]), (Leaf, &[1, 8, 1024, 64])], |x| slopes(causal(&x[0], &x[1])?, x)),
    ("rope", &[(Plain, &[1, 32, 512, 128]), (Plain, &[512, 128]), (Plain, &[512, 128])], rope),
    ("conv_stem", &[(Plain, &[1, 3, 512, 512]), (Plain, &[32, 3, 3, 3])], |x| conv(x, padded(1).stride(2))),
    ("conv_depthwise", &[(Plain, &[4, 96, 56, 56]), (Plain, &[96, 1, 7, 7])], |x| conv(x, padded(3).groups(96))),
    ("conv_transpose", &[(Plain, &[1, 128, 64, 64]), (Plain, &[128, 64, 4, 4])], |x| x[0].conv_transpose2d(&x[1], None, padded(1).stride(2))),
    ("conv1d_audio", &[(Plain, &[1, 64, 16000]), (Plain, &[64, 64, 7])], |x| x[0].conv1d(&x[1], None, padded(9).dilation(3))),
    ("conv_backward", &[(Leaf, &[16, 32, 32, 32]), (Leaf, &[64, 32, 3, 3])], |x| slopes(conv(x, padded(1))?, x)),
    ("conv_stride_backward", &[(Leaf, &[16, 32, 32, 32]), (Leaf, &[64, 32, 3, 3])], |x| slopes(conv(x, padded(1).stride(2))?, x)),
    ("blur", &[(Plain, &[3, 1, 1080, 1920]), (Plain, &[1, 1, 5, 5])], |x| conv(x, padded(2))),
    ("max_pool", &[(Plain, &[8, 64, 112, 112])], |x| x[0].max_pool2d(3, PoolOptions::new().stride(2).padding(1))),
    ("max_pool_backward", &[(Leaf, &[32, 64, 32, 32])], |x| slopes(x[0].max_pool2d(2, ())?, x)),
    ("batch_norm_backward", &[(Leaf, &[32, 64, 32, 32]), (Leaf, &[64])], batch_norm_backward),
    ("group_norm", &[(Plain, &[2, 320, 64, 64]), (Plain, &[320])], |x| x[0].group_norm(32, Some(&x[1]), Some(&x[1]), 1e-5)?.silu()),
    ("resize", &[(Plain, &[1, 3, 1080, 1920])], |x| x[0].interpolate([720, 1280], Interpolation::Bilinear)),
    ("upsample", &[(Plain, &[1, 128, 128, 128])], |x| x[0].interpolate([256, 256], Interpolation::Nearest)),
    ("pad_reflect", &[(Plain, &[1, 32, 512, 512])], |x| x[0].pad([2, 2, 2, 2], PadMode::Reflect)),
    ("image_to_planes", &[(Bytes, &[1080, 1920, 3])], |x| (x[0].permute([2, 0, 1])?.to("f32")? / 255.0)?.contiguous()),
    ("laplacian_roll", &[(Plain, &[2048, 2048])], |x| laplacian(&x[0])),
    ("distances", &[(Plain, &[4096, 1, 3]), (Plain, &[1, 1024, 3])], |x| (&x[0] - &x[1])?.pow(2)?.sum(-1)?.min(-1)),
    ("nbody", &[(Plain, &[2048, 3])], |x| nbody(&x[0])),
    ("cat_channels", &[(Plain, &[8, 64, 64, 64])], |x| Tensor::cat([&x[0]; 4], 1)?.relu()),
    ("stack_last", &[(Plain, &[1 << 20])], |x| Tensor::stack([&x[0]; 3], -1)),
    ("sort", &[(Plain, &[1 << 20])], |x| Ok(x[0].sort(0, false)?.0)),
    ("topk_vocab", &[(Plain, &[8, 128_000])], |x| Ok(x[0].topk(50, -1, true)?.0)),
    ("argmax_rows", &[(Plain, &[4096, 1000])], |x| x[0].argmax(-1)),
    ("cumsum", &[(Plain, &[1 << 22])], |x| x[0].cumsum(0)),
    ("var_rows", &[(Plain, &[4096, 1024])], |x| x[0].var(-1)),
    ("embedding", &[(Indices(30000), &[8192]), (Plain, &[30000, 512])], |x| x[0].embedding(&x[1])),
    ("embedding_backward", &[(Indices(30000), &[8192]), (Leaf, &[30000, 256])], |x| slopes(x[0].embedding(&x[1])?, &x[1..])),
    ("histogram", &[(Indices(256), &[1 << 21]), (Plain, &[256]), (Plain, &[1 << 21])], |x| x[1].scatter_add(0, &x[0], &x[2])),
    ("masked_select", &[(Plain, &[1 << 22])], |x| x[0].masked_select(&x[0].gt(0.5)?)),
    ("cross_entropy_backward", &[(Leaf, &[512, 32000]), (Indices(32000), &[512])], |x| x[0].cross_entropy(&x[1], ())?.backward()?.get(&x[0])),
    ("randn", &[(Plain, &[1 << 22])], |x| Tensor::randn(x[0].shape(), &x[0])),
    ("pow_sin", &[(Plain, &[1 << 22])], |x| x[0].abs()?.pow(2.2)? + x[0].sin()),
    ("rnn200", &[(Plain, &[200, 1, 128]), (Small, &[128, 128])], rnn),
];

pub fn all() -> Vec<Workload> {
    workloads(JOBS, include_str!("everyday.txt"))
}

/// The mean sizes of the gradients of `y`'s sum of squares, added up.
fn slopes(y: Tensor, leaves: &[Tensor]) -> Result<Tensor> {
    let gradients = (&y * &y)?.sum(..)?.backward()?;
    let size = |leaf| gradients.get(leaf)?.abs()?.mean(..);
    leaves[1..].iter().try_fold(size(&leaves[0])?, |total, leaf| total + size(leaf))
}

fn causal(queries: &Tensor, keys: &Tensor) -> Result<Tensor> {
    queries.attention(keys, keys, AttentionOptions::new().causal(true))
}

fn padded(padding: usize) -> ConvOptions {
    ConvOptions::new().padding(padding)
}

fn conv(x: &[Tensor], options: ConvOptions) -> Result<Tensor> {
    x[0].conv2d(&x[1], None, options)
}

fn batch_norm_backward(x: &[Tensor]) -> Result<Tensor> {
    slopes(x[0].batch_norm(BatchNormOptions::new().weight(&x[1]).training(true))?.relu()?, x)
}

fn rope(x: &[Tensor]) -> Result<Tensor> {
    let turned = Tensor::cat([x[0].slice(-1, 64..)?.neg()?, x[0].slice(-1, ..64)?], -1)?;
    (&x[0] * &x[1])? + turned * &x[2]
}

fn laplacian(x: &Tensor) -> Result<Tensor> {
    (((x.roll(1, 0)? + x.roll(-1, 0))? + x.roll(1, 1))? + x.roll(-1, 1))? - x * 4.0
}

fn nbody(places: &Tensor) -> Result<Tensor> {
    let gaps = (places.unsqueeze(0)? - places.unsqueeze(1))?;
    (&gaps * ((&gaps * &gaps)?.sum_keepdim(-1)? + 0.01)?.pow(-1.5))?.sum(1)
}

fn rnn(x: &[Tensor]) -> Result<Tensor> {
    (0..200).try_fold(x[0].i(0)?, |state, t| (state.matmul(&x[1])? + x[0].i(t))?.tanh())
}
