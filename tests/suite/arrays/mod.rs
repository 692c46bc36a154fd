//! The array API standard's further functions, beyond what the corpus's small cases show.

mod dtypes;
mod indices;
mod rules;
mod values;
