//! Rearranging.
