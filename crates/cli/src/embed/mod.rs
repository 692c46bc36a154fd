//! `situ embed`: sentence embeddings, and how similar they are.

mod head;
mod model;
mod similarity;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use situ::Tensor;

use self::model::SentenceModel;
use self::similarity::Similarity;
use crate::arguments::DeviceArg;
use crate::source::Source;
use crate::terminal::{self, excerpt, say};
use crate::text;

/// The most texts whose every pair fits on a screen.
const MAX_MATRIX: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The texts to embed
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    /// Read one text a line from this file, or from standard input for `-`
    #[arg(long, value_name = "F")]
    file: Option<PathBuf>,
    /// A BERT sentence model: its name on the Hugging Face Hub, or its folder
    #[arg(long, value_name = "NAME_OR_FOLDER")]
    #[arg(default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Print {"embeddings": [[...], ...]} instead of a similarity table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Output {
    embeddings: Vec<Vec<f32>>,
}

pub fn run(args: &Args) -> Result<()> {
    let device = args.device.open()?;
    let mut texts = args.texts.clone();
    if let Some(path) = &args.file {
        texts = text::lines(&text::read(path)?).map(str::to_owned).collect();
        ensure!(!texts.is_empty(), "{} has no text; put one text on each line", path.display());
    }
    let model = SentenceModel::load(&Source::new(&args.model)?, &device)?;
    let embeddings = model.embed(&texts)?;
    if args.json {
        return terminal::print_json(&Output { embeddings });
    }
    let all = Tensor::from_vec(embeddings.concat(), (embeddings.len(), -1))?.to(&device)?;
    let print = if texts.len() <= MAX_MATRIX { print_all_pairs } else { print_nearest };
    print(&texts, &model.similarity.prepare(all)?, model.similarity)
}

fn print_all_pairs(texts: &[String], all: &Tensor, similarity: Similarity) -> Result<()> {
    let scores = similarity.scores(all, all)?;
    let numbers = (1..=texts.len()).map(|number| format!("{number:5}"));
    let mut rows = vec![[String::new(), String::new()].into_iter().chain(numbers).collect()];
    for (index, (text, scores)) in texts.iter().zip(scores.chunks(texts.len())).enumerate() {
        let mut row = vec![format!("{:2}", index + 1), excerpt(text, 40)];
        row.extend(scores.iter().map(|score| format!("{score:5.2}")));
        rows.push(row);
    }
    say!("{}", similarity.names().0)?;
    terminal::print_table(&rows)
}

fn print_nearest(texts: &[String], all: &Tensor, similarity: Similarity) -> Result<()> {
    // The whole matrix of a long file would not fit in memory.
    const ROWS_AT_ONCE: usize = 256;

    let count = texts.len();
    let mut rows = vec![
        ["", "text", similarity.names().1, "", "most similar text"].map(String::from).to_vec(),
    ];
    for start in (0..count).step_by(ROWS_AT_ONCE) {
        let block = all.narrow(0, start, ROWS_AT_ONCE.min(count - start))?;
        let scores = similarity.scores(&block, all)?;
        for (index, scores) in (start..).zip(scores.chunks(count)) {
            let others = (0..count).filter(|&other| other != index);
            let best = others.max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(index);
            rows.push(vec![
                (index + 1).to_string(),
                excerpt(&texts[index], 40),
                format!("{:6.2}", scores[best]),
                (best + 1).to_string(),
                excerpt(&texts[best], 40),
            ]);
        }
    }
    terminal::print_table(&rows)
}
