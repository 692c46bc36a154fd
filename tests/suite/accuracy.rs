//! Long sums keep their accuracy, and exact results are exact.
