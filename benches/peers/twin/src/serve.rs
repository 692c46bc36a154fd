//! A peer's side of the protocol that `benches/src/peer.rs` describes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::Array;

const KNOWN: &str = "f32 matmul matmul_nt matmul_tn gelu_chain add_transposed sum sum_columns \
    softmax layernorm transpose conv2d attention tiny1000 upload64 download64 minilm distilgpt2 \
    resnet18 train_step";

pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Does a workload once.
pub type Job = Box<dyn FnMut() -> Result<Output>>;

/// A workload's result.
pub enum Output {
    /// It may still be pending. The function keeps it alive, and reads it.
    Device(Box<dyn FnOnce() -> Result<Vec<f32>>>),
    /// Reading it was part of the work.
    Host(Vec<f32>),
}

/// A workload that the runner asks for.
pub struct Request {
    pub twin: String,
    /// How many times a model's batch, or a chain, is repeated.
    pub copies: usize,
    pub inputs: Vec<Array>,
}

/// An engine on one device.
pub trait Peer {
    /// Its name in the table, its version, and its hardware.
    fn describe(&self) -> [String; 3];

    /// Puts the inputs on the device, and returns the part to time.
    fn prepare(&self, request: Request) -> Result<Job>;

    /// Starts the pending work, and waits for it if this was a sample's last run.
    fn end_run(&self, _is_last: bool) -> Result<()> {
        Ok(())
    }
}

/// Answers the request that follows the device in the arguments, or else each line of input.
pub fn serve(peer: &dyn Peer) -> Result<()> {
    let mut job = None;
    let words: Vec<String> = std::env::args().skip(2).collect();
    if !words.is_empty() {
        println!("{}", answer(peer, &words.join(" "), &mut job)?);
        return Ok(());
    }
    println!("{}\t{KNOWN}", peer.describe().join("\t"));
    for line in std::io::stdin().lines() {
        let line = line?;
        match catch_unwind(AssertUnwindSafe(|| answer(peer, &line, &mut job))) {
            Ok(Ok(text)) => println!("{text}"),
            Ok(Err(error)) => println!("error {}", error.to_string().replace('\n', " ")),
            Err(_) => println!("error it panicked"),
        }
    }
    Ok(())
}

fn answer(peer: &dyn Peer, line: &str, job: &mut Option<Job>) -> Result<String> {
    if let Ok(runs) = line.parse() {
        return Ok(seconds(peer, job.as_mut().ok_or("nothing is prepared")?, runs)?.to_string());
    }
    // Frees the last workload's memory.
    *job = None;
    let values = match job.insert(peer.prepare(parse(line)?)?)()? {
        Output::Device(read) => read()?,
        Output::Host(values) => values,
    };
    let probe = |i: usize| values[values.len() - 1 - i * 2_654_435_761 % values.len()];
    Ok((0..64).map(|i| format!("{} ", probe(i))).collect())
}

fn parse(line: &str) -> Result<Request> {
    let words: Vec<&str> = line.split(' ').collect();
    let [twin, "f32", copies, shapes @ ..] = &words[..] else {
        return Err(format!("{line:?} is not a request such as `matmul f32 1 4x8 8x2`").into());
    };
    let input = |(name, shape): (&str, &&str)| -> Result<Array> {
        let shape: Vec<usize> = shape.split('x').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Array::input(name, &shape))
    };
    let inputs = ["a", "b", "c"].into_iter().zip(shapes).map(input).collect::<Result<_>>()?;
    Ok(Request { twin: twin.to_string(), copies: copies.parse()?, inputs })
}

fn seconds(peer: &dyn Peer, job: &mut Job, runs: usize) -> Result<f64> {
    let start = Instant::now();
    for left in (0..runs).rev() {
        // A lazy engine skips work whose result is gone, so it lives until the run has ended.
        if let Output::Device(_alive) = job()? {
            peer.end_run(left == 0)?;
        }
    }
    Ok(start.elapsed().as_secs_f64())
}
