//! A simulation stepped with tensors and drawn from them.

fn main() {}
