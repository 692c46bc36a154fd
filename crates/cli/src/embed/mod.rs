//! `situ embed`: sentence embeddings, and how similar they are.

mod model;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use situ::{Device, Tensor};
use situ_models::bert;

use self::model::SentenceModel;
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
    let embeddings = SentenceModel::load(&Source::new(&args.model)?, &device)?.embed(&texts)?;
    if args.json {
        terminal::print_json(&Output { embeddings })
    } else if texts.len() <= MAX_MATRIX {
        print_all_pairs(&texts, &unit_rows(&embeddings, &device)?)
    } else {
        print_nearest(&texts, &unit_rows(&embeddings, &device)?)
    }
}

fn unit_rows(embeddings: &[Vec<f32>], device: &Device) -> situ::Result<Tensor> {
    bert::normalize(&Tensor::from_vec(embeddings.concat(), (embeddings.len(), -1))?.to(device)?)
}

fn print_all_pairs(texts: &[String], unit: &Tensor) -> Result<()> {
    let cosines = unit.linear(unit, None)?.to_vec::<f32>()?;
    let numbers = (1..=texts.len()).map(|number| format!("{number:5}"));
    let mut rows = vec![[String::new(), String::new()].into_iter().chain(numbers).collect()];
    for (index, (text, cosines)) in texts.iter().zip(cosines.chunks(texts.len())).enumerate() {
        let mut row = vec![format!("{:2}", index + 1), excerpt(text, 40)];
        row.extend(cosines.iter().map(|cosine| format!("{cosine:5.2}")));
        rows.push(row);
    }
    say!("Cosine similarity")?;
    terminal::print_table(&rows)
}

fn print_nearest(texts: &[String], unit: &Tensor) -> Result<()> {
    // The whole matrix of a long file would not fit in memory.
    const ROWS_AT_ONCE: usize = 256;

    let count = texts.len();
    let mut rows = vec![["", "text", "cosine", "", "most similar text"].map(String::from).to_vec()];
    for start in (0..count).step_by(ROWS_AT_ONCE) {
        let block = unit.narrow(0, start, ROWS_AT_ONCE.min(count - start))?;
        let cosines = block.linear(unit, None)?.to_vec::<f32>()?;
        for (index, cosines) in (start..).zip(cosines.chunks(count)) {
            let others = (0..count).filter(|&other| other != index);
            let best = others.max_by(|&a, &b| cosines[a].total_cmp(&cosines[b])).unwrap_or(index);
            rows.push(vec![
                (index + 1).to_string(),
                excerpt(&texts[index], 40),
                format!("{:6.2}", cosines[best]),
                (best + 1).to_string(),
                excerpt(&texts[best], 40),
            ]);
        }
    }
    terminal::print_table(&rows)
}
