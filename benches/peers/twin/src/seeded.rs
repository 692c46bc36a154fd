//! The models' weights and tokens, prepared as Situ prepares them when it loads a model.

use crate::Array;

/// A layer's weight of this shape, and a bias for each index of its first axis.
pub fn layer(name: &str, shape: &[usize]) -> [Array; 2] {
    let bias = Array::weight(&format!("{name}.bias"), &shape[..1]);
    [Array::weight(&format!("{name}.weight"), shape), bias]
}

/// The same for GPT-2, whose files hold each weight's transpose.
pub fn gpt2_layer(name: &str, [outputs, inputs]: [usize; 2]) -> [Array; 2] {
    let weight = Array::weight(&format!("{name}.weight"), &[inputs, outputs]);
    [weight.transposed(), Array::weight(&format!("{name}.bias"), &[outputs])]
}

/// BERT's query, key and value layers as one.
pub fn joined_qkv(name: &str, width: usize) -> [Array; 2] {
    let parts = ["query", "key", "value"].map(|part| layer(&format!("{name}.{part}"), &[width; 2]));
    [0, 1].map(|index| Array::joined(&parts.each_ref().map(|part| part[index].clone())))
}

/// BERT's embeddings of the first positions, with that of the first token type added.
pub fn bert_positions(length: usize, width: usize) -> Array {
    let mut positions = Array::weight("embeddings.position_embeddings.weight", &[length, width]);
    let first_type = Array::weight("embeddings.token_type_embeddings.weight", &[1, width]);
    positions.values.iter_mut().zip(first_type.values.iter().cycle()).for_each(|(x, y)| *x += y);
    positions
}

/// The filters and the bias of a convolution, with the batch norm after it folded in.
pub fn folded_conv(conv: &str, norm: &str, shape: [usize; 4]) -> [Array; 2] {
    let mut filters = Array::weight(&format!("{conv}.weight"), &shape);
    let [mean, variance, scale, mut bias] = ["running_mean", "running_var", "weight", "bias"]
        .map(|part| Array::weight(&format!("{norm}.{part}"), &shape[..1]));
    for (index, filter) in filters.values.chunks_mut(shape[1..].iter().product()).enumerate() {
        let factor = scale.values[index] / (variance.values[index] + 1e-5).sqrt();
        filter.iter_mut().for_each(|value| *value *= factor);
        bias.values[index] -= mean.values[index] * factor;
    }
    [filters, bias]
}

/// The convolutions of one of ResNet-18's eight blocks.
pub struct ResNetBlock {
    pub first: [Array; 2],
    pub second: [Array; 2],
    pub shortcut: Option<[Array; 2]>,
    /// That of the first and of the shortcut.
    pub stride: usize,
}

pub fn resnet_block(index: usize) -> ResNetBlock {
    let (name, width) = (format!("layer{}.{}", index / 2 + 1, index % 2), 64 << (index / 2));
    let stride = if matches!(index, 2 | 4 | 6) { 2 } else { 1 };
    let conv = |conv: &str, norm: &str, inputs: usize, size: usize| {
        let shape = [width, inputs, size, size];
        folded_conv(&format!("{name}.{conv}"), &format!("{name}.{norm}"), shape)
    };
    ResNetBlock {
        first: conv("conv1", "bn1", width / stride, 3),
        second: conv("conv2", "bn2", width, 3),
        shortcut: (stride > 1).then(|| conv("downsample.0", "downsample.1", width / stride, 1)),
        stride,
    }
}

/// The linear layers in a layer of `train_step`: into and out of attention, and then up and down.
pub fn training_layer(name: &str) -> [[Array; 2]; 4] {
    let qkv = |part: &str, shape| Array::weight(&format!("{name}.attention.in_proj_{part}"), shape);
    [
        [qkv("weight", &[768, 256][..]), qkv("bias", &[768][..])],
        layer(&format!("{name}.attention.out_proj"), &[256, 256]),
        layer(&format!("{name}.up"), &[1024, 256]),
        layer(&format!("{name}.down"), &[256, 1024]),
    ]
}

/// The tokens that `minilm` and `distilgpt2` read.
pub fn token_ids(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| (1000 + index * 7919) % 30000).collect()
}

/// The tokens of `train_step`, and those that follow them, for copies of its batch.
pub fn training_tokens(text: &Array, copies: usize) -> [Vec<u32>; 2] {
    let length = text.shape[1] - 1;
    [0, 1].map(|first| {
        let values = text.values.chunks(length + 1).flat_map(|row| &row[first..first + length]);
        values.map(|value| (value.abs() * 256.0) as u32 % 256).collect::<Vec<_>>().repeat(copies)
    })
}
