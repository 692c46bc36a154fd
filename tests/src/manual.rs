//! Runs the examples of the README and the docs as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}
pages! {
    readme: "README.md",
    accuracy: "docs/accuracy.md",
    array_api: "docs/array-api.md",
    coming_from: "docs/coming-from.md",
    cuda: "docs/cuda.md",
    derivatives: "docs/derivatives.md",
    evaluation: "docs/evaluation.md",
    existing_shaders: "docs/existing-shaders.md",
    faults: "docs/faults.md",
    files: "docs/files.md",
    fine_tuning: "docs/fine-tuning.md",
    gradients: "docs/gradients.md",
    interop: "docs/interop.md",
    kernel_functions: "docs/kernel-functions.md",
    kernels: "docs/kernels.md",
    language_models: "docs/language-models.md",
    layers: "docs/layers.md",
    linear_algebra: "docs/linear-algebra.md",
    onnx: "docs/onnx.md",
    placement: "docs/placement.md",
    profiling: "docs/profiling.md",
    quantised: "docs/quantised.md",
    replay: "docs/replay.md",
    signals: "docs/signals.md",
    tensors: "docs/tensors.md",
    training: "docs/training.md",
    tuning: "docs/tuning.md",
    tutorial: "docs/tutorial.md",
}
