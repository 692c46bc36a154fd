//! CTC.
