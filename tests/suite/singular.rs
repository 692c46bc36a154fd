//! Gradients at zeros, ties, bounds and infinities.
