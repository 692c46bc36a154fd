//! How a model's embeddings are meant to be compared.

use serde::Deserialize;
use situ::{Result, Tensor};
use situ_models::bert;

/// The `similarity_fn_name` of sentence-transformers. A larger score always means more alike.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Similarity {
    #[default]
    Cosine,
    #[serde(alias = "dot_product")]
    Dot,
    Euclidean,
    Manhattan,
}

impl Similarity {
    /// A table's title, and a column's.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Similarity::Cosine => ("Cosine similarity", "cosine"),
            Similarity::Dot => ("Dot product", "dot"),
            Similarity::Euclidean => ("Negative Euclidean distance", "-euclidean"),
            Similarity::Manhattan => ("Negative Manhattan distance", "-manhattan"),
        }
    }

    /// What [`Similarity::scores`] takes for these rows.
    pub fn prepare(self, embeddings: Tensor) -> Result<Tensor> {
        match self {
            Similarity::Cosine => bert::normalize(&embeddings),
            _ => Ok(embeddings),
        }
    }

    /// The score of each of `rows` against each of `all`.
    pub fn scores(self, rows: &Tensor, all: &Tensor) -> Result<Vec<f32>> {
        let distances = || (rows.unsqueeze(1)? - all)?.abs();
        match self {
            Similarity::Cosine | Similarity::Dot => rows.linear(all, None),
            Similarity::Euclidean => distances()?.pow(2.0)?.sum(-1)?.sqrt()?.neg(),
            Similarity::Manhattan => distances()?.sum(-1)?.neg(),
        }?
        .to_vec()
    }
}
