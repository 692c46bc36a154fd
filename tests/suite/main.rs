//! Tests of the public API on every device. They are one binary, so that they link once.

mod corpus;
mod costs;
mod placement;
mod waiting;
