//! Internal to Situ: the threaded SIMD back end.
