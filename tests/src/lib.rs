//! Situ's cross-device test suites.
