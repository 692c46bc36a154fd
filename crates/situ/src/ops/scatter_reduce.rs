//! Scattering with a reduction.
