//! Every op that a model may use. `Constant` and `Identity` are resolved at load.

use super::*;

const ANY: usize = usize::MAX;

const fn values(name: &'static str, inputs: usize, run: fn(&Call<'_>) -> Result<Vec<Value>>) -> Op {
    Op::new(name, inputs, Run::Values(run))
}

const fn control(name: &'static str, kind: Control) -> Op {
    Op::new(name, ANY, Run::Control(kind))
}

const fn reduction(name: &'static str, run: fn(&Call<'_>) -> Result<Tensor>) -> Op {
    one(name, 2, run).with("axes:ints keepdims noop_with_empty_axes").reads(&[1]).wide()
}

/// The attributes of an op that slides a window, and these others.
macro_rules! window {
    ($others:literal) => {
        concat!(
            "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations:ints kernel_shape:ints ",
            "pads:ints strides:ints ",
            $others
        )
    };
}

/// The attributes of a recurrent op, and these others.
macro_rules! recurrent {
    ($others:literal) => {
        concat!(
            "activations=Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|",
            "HardSigmoid|Elu|Softsign|Softplus ",
            "activation_alpha:floats activation_beta:floats clip:float hidden_size layout ",
            "direction=forward|reverse|bidirectional ",
            $others
        )
    };
}

// These two matter only for float8.
const CAST: &str = "to:dtype saturate:unused round_mode:unused";
const ARG: &str = "axis keepdims select_last_index";
const BLOCKS: &str = "blocksize mode=DCR|CRD";
const GELU_FORM: &str = "approximate=none|tanh";
const LOSS: &str = "ignore_index reduction=none|sum|mean";
const NORM: &str = "axis epsilon:float stash_type=1";
const NORMAL: &str = "dtype:dtype mean:float scale:float seed:unused shape:ints";
const UNIFORM: &str = "dtype:dtype high:float low:float seed:unused shape:ints";
const SCATTER: &str = "axis reduction=none|add|mul|max|min|mean";
const TAPER: &str = "output_datatype:dtype periodic";

pub const STANDARD: &[Op] = &[
    // One operand.
    one("Abs", 1, |c| c.x()?.abs()),
    one("Acos", 1, |c| c.x()?.acos()),
    one("Acosh", 1, |c| c.x()?.acosh()),
    one("Asin", 1, |c| c.x()?.asin()),
    one("Asinh", 1, |c| c.x()?.asinh()),
    one("Atan", 1, |c| c.x()?.atan()),
    one("Atanh", 1, |c| c.x()?.atanh()),
    one("BitCast", 1, elementwise::bit_cast).with("to:dtype"),
    one("BitwiseNot", 1, |c| c.x()?.bitwise_not()),
    one("Cast", 1, elementwise::cast).with(CAST),
    one("CastLike", 2, |c| c.x()?.to(c.input(1)?.dtype())).with(CAST),
    one("Ceil", 1, |c| c.x()?.ceil()),
    one("Clip", 3, elementwise::clip).with("max:float min:float"),
    one("Cos", 1, |c| c.x()?.cos()),
    one("Cosh", 1, |c| c.x()?.cosh()),
    one("Erf", 1, |c| c.x()?.erf()?.to(c.x()?.dtype())),
    one("Exp", 1, |c| c.x()?.exp()),
    one("Expm1", 1, |c| c.x()?.expm1()),
    one("Floor", 1, |c| c.x()?.floor()),
    one("IsInf", 1, elementwise::is_inf).with("detect_negative detect_positive"),
    one("IsNaN", 1, |c| c.x()?.isnan()),
    one("Log", 1, |c| c.x()?.log()),
    one("Log1p", 1, |c| c.x()?.log1p()),
    one("Neg", 1, |c| c.x()?.neg()),
    one("Not", 1, |c| c.x()?.logical_not()),
    one("Reciprocal", 1, |c| c.x()?.reciprocal()),
    one("Round", 1, |c| c.x()?.round()),
    one("Sign", 1, |c| c.x()?.sign()),
    one("Sin", 1, |c| c.x()?.sin()),
    one("Sinh", 1, |c| c.x()?.sinh()),
    one("Sqrt", 1, |c| c.x()?.sqrt()),
    one("Tan", 1, |c| c.x()?.tan()),
    // Activations.
    one("Celu", 1, |c| c.x()?.celu(c.float_or("alpha", 1.0))).with("alpha:float"),
    one("Elu", 1, |c| c.x()?.elu(c.float_or("alpha", 1.0))).with("alpha:float"),
    one("GeGLU", 2, |c| elementwise::gelu(c)? * c.input(1)?).with(GELU_FORM).wide(),
    one("Gelu", 1, elementwise::gelu).with(GELU_FORM),
    one("HardSigmoid", 1, elementwise::hard_sigmoid).with("alpha:float beta:float").wide(),
    one("HardSwish", 1, |c| c.x()?.hardswish()),
    one("LeakyRelu", 1, |c| c.x()?.leaky_relu(c.float_or("alpha", 0.01))).with("alpha:float"),
    one("Mish", 1, |c| c.x()?.mish()),
    one("PRelu", 2, |c| c.x()?.lt(0)?.where_cond(c.x()? * c.input(1)?, c.x()?)).since(7),
    one("Relu", 1, |c| c.x()?.relu()),
    one("Selu", 1, elementwise::selu).with("alpha:float gamma:float").since(6).wide(),
    one("Shrink", 1, elementwise::shrink).with("bias:float lambd:float").wide(),
    one("Sigmoid", 1, |c| c.x()?.sigmoid()),
    one("Softplus", 1, |c| c.x()?.softplus()),
    one("Softsign", 1, |c| c.x()?.softsign()),
    one("SwiGLU", 2, |c| elementwise::swish(c, 1.0)? * c.input(1)?).with("alpha:float").wide(),
    one("Swish", 1, |c| elementwise::swish(c, 1.0)).with("alpha:float").wide(),
    one("Tanh", 1, |c| c.x()?.tanh()),
    one("ThresholdedRelu", 1, |c| c.x()?.threshold(c.float_or("alpha", 1.0), 0.0))
        .with("alpha:float"),
    // Several operands.
    one("Add", 2, |c| c.x()? + c.input(1)?),
    one("And", 2, |c| c.x()?.logical_and(c.input(1)?)),
    one("BitShift", 2, elementwise::shift).with("direction=LEFT|RIGHT"),
    one("BitwiseAnd", 2, |c| c.x()? & c.input(1)?),
    one("BitwiseOr", 2, |c| c.x()? | c.input(1)?),
    one("BitwiseXor", 2, |c| c.x()? ^ c.input(1)?),
    one("Div", 2, |c| elementwise::quotient(c.x()?, c.input(1)?)),
    one("Equal", 2, |c| c.x()?.eq(c.input(1)?)),
    one("Greater", 2, |c| c.x()?.gt(c.input(1)?)),
    one("GreaterOrEqual", 2, |c| c.x()?.ge(c.input(1)?)),
    one("Less", 2, |c| c.x()?.lt(c.input(1)?)),
    one("LessOrEqual", 2, |c| c.x()?.le(c.input(1)?)),
    one("Max", ANY, |c| elementwise::fold(c, |a, b| a.maximum(b))),
    one("Mean", ANY, |c| elementwise::fold(c, |a, b| a + b)? / c.values.len() as f64).wide(),
    one("Min", ANY, |c| elementwise::fold(c, |a, b| a.minimum(b))),
    one("Mod", 2, elementwise::modulo).with("fmod=0|1"),
    one("Mul", 2, |c| c.x()? * c.input(1)?),
    one("Or", 2, |c| c.x()?.logical_or(c.input(1)?)),
    one("Pow", 2, elementwise::pow),
    one("Sub", 2, |c| c.x()? - c.input(1)?),
    one("Sum", ANY, |c| elementwise::fold(c, |a, b| a + b)).wide(),
    one("Where", 3, |c| c.x()?.where_cond(c.input(1)?, c.input(2)?)),
    one("Xor", 2, |c| c.x()?.logical_xor(c.input(1)?)),
    // New tensors.
    one("Bernoulli", 1, make::bernoulli).with("dtype:dtype seed:unused").random(),
    one("ConstantOfShape", 1, make::constant_of_shape).with("value:tensor").reads(&[0]),
    many("Dropout", 3, make::dropout)
        .with("ratio:float seed:unused")
        .reads(&[1, 2])
        .since(7)
        .random(),
    one("EyeLike", 1, make::eye_like).with("dtype:dtype k"),
    one("Multinomial", 1, make::multinomial).with("dtype:dtype sample_size seed:unused").random(),
    one("OneHot", 3, make::one_hot).with("axis").reads(&[1]),
    one("RandomNormal", 0, make::normal).with(NORMAL).random(),
    one("RandomNormalLike", 1, make::normal).with(NORMAL).random(),
    one("RandomUniform", 0, make::uniform).with(UNIFORM).random(),
    one("RandomUniformLike", 1, make::uniform).with(UNIFORM).random(),
    one("Range", 3, make::range).with("stash_type=1").reads(&[0, 1, 2]).wide(),
    one("Shape", 1, make::shape).with("end start"),
    one("Size", 1, |c| Tensor::from_vec(vec![c.x()?.numel() as i64], ())),
    // The same elements in other places.
    one("CenterCropPad", 2, arrange::center_crop_pad).with("axes:ints").reads(&[1]),
    one("Concat", ANY, |c| Tensor::cat(c.all()?, c.int_or("axis", 1))).with("axis"),
    one("DepthToSpace", 1, arrange::depth_to_space).with(BLOCKS),
    one("Expand", 2, arrange::expand).reads(&[1]),
    one("Flatten", 1, |c| arrange::matrix(c.x()?, c.int_or("axis", 1))).with("axis"),
    one("Pad", 4, arrange::pad)
        .with("mode=constant|reflect|edge|wrap pads:ints value:float")
        .reads(&[1, 2, 3]),
    one("Reshape", 2, arrange::reshape).with("allowzero").reads(&[1]),
    one("Slice", 5, arrange::slice).with("axes:ints ends:ints starts:ints").reads(&[1, 2, 3, 4]),
    one("SpaceToDepth", 1, arrange::space_to_depth).with(BLOCKS),
    many("Split", 2, arrange::split).with("axis num_outputs split:ints").reads(&[1]),
    one("Squeeze", 2, arrange::squeeze).with("axes:ints").reads(&[1]),
    one("Tile", 2, |c| c.x()?.repeat(c.integers(1)?)).reads(&[1]).since(6),
    one("Transpose", 1, arrange::transpose).with("perm:ints"),
    one("Trilu", 2, arrange::trilu).with("upper").reads(&[1]),
    one("Unsqueeze", 2, arrange::unsqueeze).with("axes:ints").reads(&[1]),
    // Lookups and scatters.
    one("Compress", 2, index::compress).with("axis").reads(&[1]),
    one("Gather", 2, index::gather).with("axis"),
    one("GatherElements", 2, index::gather_elements).with("axis"),
    one("GatherND", 2, index::gather_nd).with("batch_dims"),
    Op::new("NonZero", 1, Run::Waiting(index::non_zero)),
    one("ReverseSequence", 2, index::reverse_sequence).with("batch_axis=0|1 time_axis=0|1"),
    one("Scatter", 3, index::scatter_elements).with("axis"),
    one("ScatterElements", 3, index::scatter_elements).with(SCATTER),
    one("ScatterND", 3, index::scatter_nd).with(SCATTER),
    one("TensorScatter", 3, index::tensor_scatter).with("axis mode=linear|circular"),
    many("TopK", 2, index::top_k).with("axis k largest sorted").reads(&[1]),
    Op::new("Unique", 1, Run::Waiting(index::unique)).with("axis sorted"),
    // Reductions and running totals.
    one("ArgMax", 1, |c| reduce::position(c, |x, axis| x.argmax_keepdim(axis))).with(ARG),
    one("ArgMin", 1, |c| reduce::position(c, |x, axis| x.argmin_keepdim(axis))).with(ARG),
    one("CumProd", 2, |c| reduce::running(c, 1, |x, axis| x.cumprod(axis)))
        .with("exclusive reverse")
        .reads(&[1]),
    one("CumSum", 2, |c| reduce::running(c, 0, |x, axis| x.cumsum(axis)))
        .with("exclusive reverse")
        .reads(&[1]),
    one("LogCumSumExp", 1, |c| c.x()?.logcumsumexp(c.int_or("axis", 0))).with("axis"),
    reduction("ReduceL1", |c| reduce::over(c, |x, axes| x.abs()?.sum_keepdim(axes))),
    reduction("ReduceL2", |c| reduce::over(c, |x, axes| x.square()?.sum_keepdim(axes)?.sqrt())),
    reduction("ReduceLogSum", |c| reduce::over(c, |x, axes| x.sum_keepdim(axes)?.log())),
    reduction("ReduceLogSumExp", |c| reduce::over(c, |x, axes| x.logsumexp_keepdim(axes))),
    reduction("ReduceMax", |c| reduce::over(c, reduce::max)),
    reduction("ReduceMean", |c| reduce::over(c, reduce::mean)),
    reduction("ReduceMin", |c| reduce::over(c, reduce::min)),
    reduction("ReduceProd", |c| reduce::over(c, |x, axes| x.prod_keepdim(axes))),
    reduction("ReduceSum", |c| reduce::over(c, |x, axes| x.sum_keepdim(axes))),
    reduction("ReduceSumSquare", |c| reduce::over(c, |x, axes| x.square()?.sum_keepdim(axes))),
    // Products.
    one("Det", 1, |c| situ::linalg::det(c.x()?)).wide(),
    one("Einsum", ANY, linear::einsum).with("equation:text"),
    one("Gemm", 3, linear::gemm)
        .with("alpha:float beta:float transA transB")
        .arranges(&[1], linear::by_rows),
    one("GroupedMatMul", 4, linear::grouped).with("transB").wide(),
    one("MatMul", 2, |c| c.x()?.matmul(c.input(1)?)).arranges(&[1], linear::by_rows),
    // Softmax, norms and losses.
    many("BatchNormalization", 5, norm::batch)
        .with("epsilon:float momentum:float spatial training_mode")
        .since(7)
        .limit(norm::batch_limit),
    one("GroupNormalization", 3, norm::group).with("epsilon:float num_groups stash_type=1").wide(),
    one("Hardmax", 1, |c| norm::over_axis(c, norm::hardmax)).with("axis"),
    one("InstanceNormalization", 3, norm::instance).with("epsilon:float"),
    many("LayerNormalization", 3, norm::layer).with(NORM),
    one("LogSoftmax", 1, |c| norm::over_axis(c, norm::log_softmax)).with("axis"),
    one("LpNormalization", 1, norm::lp).with("axis p=1|2").wide(),
    one("LRN", 1, norm::local_response).with("alpha:float beta:float bias:float size").wide(),
    one("MeanVarianceNormalization", 1, norm::mean_variance).with("axes:ints epsilon:float").wide(),
    one("NegativeLogLikelihoodLoss", 3, |c| loss::likelihood(c, c.x()?)).with(LOSS).wide(),
    one("RMSNormalization", 2, norm::rms).with(NORM),
    // ONNX Runtime's name for it, which its tools put in this domain.
    one("SimplifiedLayerNormalization", 2, norm::rms).with(NORM).limit(microsoft::no_statistics),
    one("Softmax", 1, norm::softmax).with("axis"),
    many("SoftmaxCrossEntropyLoss", 3, loss::cross_entropy).with(LOSS).wide(),
    // Convolution and pooling.
    one("AveragePool", 1, pool::average)
        .with(window!("ceil_mode count_include_pad"))
        .limit(pool::average_limit)
        .wide(),
    many("CausalConvWithState", 4, conv::causal).with("activation=none|silu|swish dilation").wide(),
    one("Col2Im", 3, conv::col2im).with("dilations:ints pads:ints strides:ints").reads(&[1, 2]),
    one("Conv", 3, conv::conv)
        .with(window!("group"))
        .limit(conv::limit)
        .arranges(&[1], conv::arrange),
    one("ConvTranspose", 3, deconv::transposed)
        .with(window!("group output_padding:ints output_shape:ints"))
        .limit(conv::limit)
        .arranges(&[1], deconv::arrange_phases),
    one("GlobalAveragePool", 1, |c| pool::global(c, reduce::mean)),
    one("GlobalLpPool", 1, |c| pool::global(c, |x, axes| x.norm_keepdim(pool::power(c), axes)))
        .with("p"),
    one("GlobalMaxPool", 1, |c| pool::global(c, reduce::max)),
    one("LpPool", 1, pool::lp).with(window!("ceil_mode p")),
    many("MaxPool", 1, pool::max).with(window!("ceil_mode storage_order=0|1")),
    one("MaxUnpool", 3, pool::unpool).with("kernel_shape:ints pads:ints strides:ints").reads(&[2]),
    // Resampling and detection.
    one("AffineGrid", 2, |c| c.x()?.affine_grid(c.integers(1)?, c.flag("align_corners")))
        .with("align_corners")
        .reads(&[1]),
    one("DeformConv", 5, detection::deform_conv)
        .with(window!("group offset_group"))
        .limit(detection::deform_limit)
        .wide(),
    one("GridSample", 2, resize::grid_sample).with(resize::GRID_ATTRIBUTES),
    one("NonMaxSuppression", 5, detection::suppress)
        .with("center_point_box=0|1")
        .reads(&[0, 1, 2, 3, 4]),
    one("Resize", 4, resize::resize).with(resize::ATTRIBUTES).reads(&[1, 2, 3]).wide(),
    one("RoiAlign", 3, detection::roi_align).with(detection::ROI_ATTRIBUTES).reads(&[1, 2]).wide(),
    one("Upsample", 2, resize::resize)
        .with("mode=nearest|linear scales:floats")
        .reads(&[1])
        .since(7)
        .wide(),
    // Attention and recurrence.
    many("Attention", 7, attention::attention).with(attention::ATTRIBUTES),
    many("GRU", 6, recurrent::gru).with(recurrent!("linear_before_reset")).since(7).wide(),
    many("LinearAttention", 6, attention::linear).with(attention::LINEAR_ATTRIBUTES),
    many("LSTM", 8, recurrent::lstm).with(recurrent!("input_forget")).since(7).wide(),
    many("RNN", 6, recurrent::rnn).with(recurrent!("")).since(7).wide(),
    one("RotaryEmbedding", 4, attention::rotary)
        .with("interleaved num_heads rotary_embedding_dim")
        .wide(),
    // Signals.
    one("BlackmanWindow", 1, |c| signal::taper(c, [0.42, 0.5, 0.08])).with(TAPER).reads(&[0]),
    one("DFT", 3, signal::dft).with("axis inverse onesided").reads(&[1, 2]).wide(),
    one("HammingWindow", 1, signal::hamming)
        .with("alpha:float beta:float output_datatype:dtype periodic")
        .reads(&[0]),
    one("HannWindow", 1, |c| signal::taper(c, [0.5, 0.5, 0.0])).with(TAPER).reads(&[0]),
    one("MelWeightMatrix", 5, signal::mel_weights)
        .with("output_datatype:dtype")
        .reads(&[0, 1, 2, 3, 4]),
    one("STFT", 4, signal::stft).with("onesided").reads(&[1, 3]).wide(),
    // Quantised values.
    one("ConvInteger", 4, |c| integer::conv(c, integer::PLAIN))
        .with(window!("group"))
        .limit(conv::limit)
        .arranges(&[1, 3], |c| integer::arrange_filters(c, integer::PLAIN)),
    one("DequantizeLinear", 3, quantised::dequantize).with("axis block_size output_dtype:dtype"),
    many("DynamicQuantizeLinear", 1, quantised::dynamic),
    one("MatMulInteger", 4, |c| integer::matmul(c, integer::PLAIN))
        .arranges(&[1, 3], |c| integer::arrange_matrix(c, integer::PLAIN)),
    one("QLinearConv", 9, quantised::linear_conv)
        .with(window!("group"))
        .limit(conv::limit)
        .arranges(&[3, 5], |c| integer::arrange_filters(c, integer::SCALED)),
    one("QLinearMatMul", 8, quantised::linear_matmul)
        .arranges(&[3, 5], |c| integer::arrange_matrix(c, integer::SCALED)),
    one("QuantizeLinear", 3, quantised::quantize)
        .with("axis block_size output_dtype:dtype precision:dtype saturate:unused"),
    // Control flow.
    control("If", Control::If).with("then_branch:graph else_branch:graph").reads(&[0]),
    control("Loop", Control::Loop).with("body:graph").reads(&[0, 1]),
    control("Scan", Control::Scan).with(sequence::SCAN_ATTRIBUTES).limit(sequence::scan_limit),
    control("SequenceMap", Control::SequenceMap).with("body:graph"),
    // Sequences and optional values.
    one("ConcatFromSequence", 1, sequence::concat).with("axis new_axis"),
    values("Optional", 1, |c| Ok(vec![c.value(0).clone()])).with("type:unused"),
    values("OptionalGetElement", 1, sequence::present),
    one("OptionalHasElement", 1, |c| Tensor::from_vec(vec![!c.value(0).is_absent()], ())),
    one("SequenceAt", 2, sequence::at).reads(&[1]),
    values("SequenceConstruct", ANY, sequence::construct),
    values("SequenceEmpty", 0, sequence::construct).with("dtype:dtype"),
    values("SequenceErase", 2, sequence::erase).reads(&[1]),
    values("SequenceInsert", 3, sequence::insert).reads(&[2]),
    one("SequenceLength", 1, sequence::length),
    values("SplitToSequence", 2, sequence::split).with("axis keepdims").reads(&[1]),
];

pub const MICROSOFT: &[Op] = &[
    one("Attention", 6, microsoft::projected)
        .with(
            "do_rotary=0 mask_filter_value:float num_heads qkv_hidden_sizes:ints \
            scale:float unidirectional",
        )
        .limit(microsoft::projected_limit)
        .arranges(&[1], linear::by_rows),
    one("BiasGelu", 2, |c| (c.x()? + c.input(1)?)?.gelu()).wide(),
    many("EmbedLayerNormalization", 9, microsoft::embed)
        .with("epsilon:float mask_index_type:unused")
        .wide(),
    one("FastGelu", 2, |c| plus(c.x()?.clone(), c.optional(1))?.gelu_tanh()).wide(),
    one("Gelu", 1, |c| c.x()?.gelu()),
    many("GroupQueryAttention", 11, microsoft::group_query)
        .with(microsoft::GROUP_QUERY_ATTRIBUTES)
        .reads(&[6])
        .limit(microsoft::group_query_limit),
    // `accuracy_level` allows a less exact product, and asks for none.
    one("MatMulNBits", 6, blocks::matmul)
        .with("K N accuracy_level:unused bits=2|4|8 block_size")
        .limit(blocks::limit)
        .arranges(&[1, 2, 3], blocks::arrange),
    many("MultiHeadAttention", 8, microsoft::multi_head)
        .with("mask_filter_value:float num_heads scale:float unidirectional")
        .limit(microsoft::multi_head_limit),
    one("QGemm", 9, qlinear::gemm)
        .with("alpha:float transA=0 transB")
        .arranges(&[3, 5], |c| integer::arrange_matrix(c, integer::SCALED)),
    one("QLinearAdd", 8, |c| qlinear::binary(c, |a, b| a + b)),
    one("QLinearAveragePool", 5, |c| qlinear::unary(c, pool::average))
        .with(window!("ceil_mode channels_last=0 count_include_pad"))
        .limit(pool::average_limit),
    one("QLinearConcat", ANY, qlinear::concat).with("axis"),
    one("QLinearGlobalAveragePool", 5, |c| qlinear::unary(c, |c| pool::global(c, reduce::mean)))
        .with("channels_last=0"),
    one("QLinearLeakyRelu", 5, |c| {
        qlinear::unary(c, |c| c.x()?.leaky_relu(c.float_or("alpha", 0.01)))
    })
    .with("alpha:float"),
    one("QLinearMul", 8, |c| qlinear::binary(c, |a, b| a * b)),
    one("QLinearSigmoid", 5, |c| qlinear::unary(c, |c| c.x()?.sigmoid())),
    one("QLinearSoftmax", 5, |c| qlinear::unary(c, qlinear::softmax)).with("axis opset"),
    one("QuickGelu", 1, |c| elementwise::swish(c, 1.702)).with("alpha:float").wide(),
    one("RotaryEmbedding", 4, microsoft::rotary)
        .with("interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale:float")
        .limit(microsoft::rotary_limit)
        .wide(),
    values("SkipLayerNormalization", 5, microsoft::skip_layer_norm)
        .with("epsilon:float")
        .limit(microsoft::no_statistics)
        .wide(),
    values("SkipSimplifiedLayerNormalization", 4, microsoft::skip_rms_norm)
        .with("epsilon:float")
        .limit(microsoft::no_statistics)
        .wide(),
];
