//! A WebGPU-first tensor engine with JAX's placement rules and a fast CPU back end.
