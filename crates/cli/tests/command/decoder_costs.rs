//! What a new token of a quantised model costs on the GPU.

use situ::nn::Sampler;
use situ::prelude::*;
use situ_models::decoder::Decoder;

use crate::support::*;

const MOST_DISPATCHES_A_LAYER: u64 = 8;
const PROMPT: [u32; 20] = [7; 20];

fn models() -> Folder {
    let folder = Folder::new();
    run_python("seeded_gguf.py", &["small", folder.path()]);
    folder
}

fn dispatches_of_a_token(path: &str, gpu: &Device) -> Result<u64> {
    let decoder = Decoder::open(path, gpu)?;
    let mut cache = decoder.cache(1, 64)?;
    let mut tokens = decoder.generate(&mut cache, &PROMPT, Sampler::new())?;
    tokens.nth(1).unwrap()?;
    let before = gpu.stats().dispatches;
    tokens.next().unwrap()?;
    Ok(gpu.stats().dispatches - before)
}

#[test]
fn a_new_token_takes_few_dispatches_a_layer() -> Result<()> {
    let (folder, (_turn, [_, gpu])) = (models(), devices());
    for (name, layers) in [("llama", 1), ("smollm3", 4), ("qwen2", 1), ("qwen3", 1), ("gemma3", 6)]
    {
        let [shallow, deep] = [layers, 2 * layers].map(|layers| {
            dispatches_of_a_token(&folder.join(&format!("{name}-{layers}.gguf")), &gpu)
        });
        let count = (deep? - shallow?).div_ceil(layers);
        // Gemma also normalises what each of its two branches gives, which no product takes in.
        let most = MOST_DISPATCHES_A_LAYER + if name == "gemma3" { 2 } else { 0 };
        assert!((1..=most).contains(&count), "{name} takes {count}");
    }
    Ok(())
}

#[test]
fn a_new_token_allocates_and_compiles_nothing_and_reads_back_only_itself() -> Result<()> {
    let (folder, (_turn, [_, gpu])) = (models(), devices());
    let sampler = Sampler::new().temperature(0.8).top_k(40).top_p(0.95).repetition_penalty(1.1);
    for (model, sampler, count) in [("llama-2", sampler, 300), ("gemma3-6", Sampler::new(), 24)] {
        let decoder = Decoder::open(folder.join(&format!("{model}.gguf")), &gpu)?;
        let mut cache = decoder.cache(1, 512)?;
        let mut tokens = decoder.generate(&mut cache, &PROMPT[..4], sampler)?;
        tokens.nth(3).unwrap()?;
        for step in 0..count {
            let before = gpu.stats();
            tokens.next().unwrap()?;
            let after = gpu.stats();
            let [allocations, pipelines, bytes] = [
                after.allocations - before.allocations,
                after.pipelines - before.pipelines,
                after.bytes_out - before.bytes_out,
            ];
            assert_eq!((allocations, pipelines), (0, 0), "{model}, step {step}");
            assert!(bytes <= 64, "{model}, step {step}: {bytes} bytes came back");
        }
    }
    Ok(())
}

#[test]
fn a_batch_takes_no_more_dispatches_and_keeps_its_sequences_apart() -> Result<()> {
    let (folder, (_turn, [_, gpu])) = (models(), devices());
    let decoder = Decoder::open(folder.join("llama-2.gguf"), &gpu)?;
    let step = |rows: &[[u32; 2]]| -> Result<(Vec<f32>, u64)> {
        let (mut cache, tokens) = (decoder.cache(rows.len(), 8)?, batch_of(rows, &gpu)?);
        decoder.forward(&tokens.narrow(1, 0, 1)?, &mut cache)?.block_until_ready()?;
        let before = gpu.stats().dispatches;
        let logits = decoder.forward(&tokens.narrow(1, 1, 1)?, &mut cache)?.to_vec()?;
        Ok((logits, gpu.stats().dispatches - before))
    };
    let rows = [[1, 2], [3, 2], [999, 0], [1, 500]];
    let (together, dispatches) = step(&rows)?;
    for (row, got) in rows.iter().zip(together.chunks(decoder.vocabulary())) {
        let (alone, own_dispatches) = step(&[*row])?;
        assert_within(1e-3, got, &alone, row);
        assert!(dispatches <= own_dispatches, "{dispatches} against {own_dispatches}");
    }
    Ok(())
}
