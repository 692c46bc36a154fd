//! SmolLM2-135M-Instruct, against PyTorch and llama.cpp.

use std::fs::File;
use std::path::PathBuf;

use serde_json::json;
use situ::nn::Sampler;
use situ::prelude::*;
use situ_models::{Chat, Ending, LanguageModel, hub};

use crate::support::*;
use crate::tokenizers::assert_tokens_of_llama_cpp;

const TOLERANCE: f32 = 2e-3;

fn published() -> PathBuf {
    fetch(SMOLLM2, "model.safetensors");
    hub::fetch(SMOLLM2, |_| {}).unwrap()
}

/// The model as a GGUF file, which lasts as long as the folder.
fn converted(format: &str) -> (Folder, String) {
    let folder = Folder::new();
    let file = folder.join("model.gguf");
    run_python("to_gguf.py", &[published().to_str().unwrap(), &file, format]);
    (folder, file)
}

fn check_logits_and_greedy_tokens(model: &LanguageModel) -> Result<()> {
    let (want, decoder) = (reference("smollm2"), &model.decoder);
    let prompt = model.tokenizer.encode(want["prompt"].as_str().unwrap())?;
    assert_eq!(json!(prompt), want["prompt_ids"]);
    let (mut cache, mut unread) = (decoder.cache(1, 32)?, prompt);
    for (step, id) in parse::<Vec<u32>>(&want["greedy_ids"]).into_iter().enumerate() {
        let logits = decoder.read(&unread, &mut cache)?;
        assert_eq!(Sampler::new().sample(&logits, None)?.item::<i64>()?, i64::from(id));
        let (logits, ids) =
            (logits.to_vec::<f32>()?, parse::<Vec<usize>>(&want["top20_ids"][step]));
        let got: Vec<f32> = ids.iter().map(|&id| logits[id]).collect();
        let context = (decoder.device(), step);
        assert_within(TOLERANCE, &got, &parse::<Vec<f32>>(&want["top20_logits"][step]), context);
        unread = vec![id];
    }
    Ok(())
}

#[test]
fn its_safetensors_give_pytorchs_logits_and_replies() -> Result<()> {
    let (folder, (_turn, [cpu, _])) = (published(), devices());
    let model = LanguageModel::open(folder, &cpu)?;
    check_logits_and_greedy_tokens(&model)?;

    let (mut chat, mut read) = (Chat::new(model, 256)?, 0);
    chat.sampler = Sampler::new();
    for turn in reference("smollm2")["turns"].as_array().unwrap() {
        let mut reply = chat.reply(turn["question"].as_str().unwrap())?;
        assert_eq!(reply.by_ref().collect::<Result<String>>()?, turn["reply"]);
        assert_eq!((reply.ending(), reply.reused()), (Some(Ending::Finished), read));
        // The token that ends the turn has not been read yet.
        read = ["prompt_ids", "reply_ids"].iter().flat_map(|x| turn[x].as_array().unwrap()).count()
            - 1;
    }
    Ok(())
}

#[test]
fn it_is_the_default_model_of_chat() {
    published();
    let (folder, turn) = (Folder::new(), &reference("smollm2")["turns"][0]);
    let input = File::open(folder.write("input", turn["question"].as_str().unwrap())).unwrap();
    let text = situ(&["chat", "--temperature", "0"]).stdin(input).text();
    assert_eq!(text.trim_end(), turn["reply"]);
}

#[test]
fn its_f16_gguf_gives_pytorchs_logits_and_llama_cpps_tokens() -> Result<()> {
    let ((_folder, file), (_turn, [cpu, gpu])) = (converted("F16"), devices());
    let mut model = LanguageModel::open(file, &cpu)?;
    assert_tokens_of_llama_cpp(&model.tokenizer, "smollm2")?;
    check_logits_and_greedy_tokens(&model)?;
    model.decoder.move_to(&gpu)?;
    check_logits_and_greedy_tokens(&model)
}

/// As `llama-perplexity` has it: of the second half of each chunk of `context` tokens.
fn perplexity(model: &LanguageModel, text: &str, context: usize) -> Result<f64> {
    let (decoder, tokens) = (&model.decoder, model.tokenizer.encode(text)?);
    let mut losses: Vec<f32> = Vec::new();
    for chunk in tokens.chunks_exact(context) {
        let ids = batch_of(&[chunk], decoder.device())?;
        let hidden = decoder.hidden(&ids, &mut decoder.cache(1, context)?)?;
        let logits = decoder.logits(&hidden.slice(1, context / 2..context - 1)?)?;
        let next = ids.slice(1, context / 2 + 1..)?.unsqueeze(2)?;
        losses.extend(logits.log_softmax(2)?.gather(2, &next)?.neg()?.to_vec::<f32>()?);
    }
    Ok((losses.iter().map(|&x| f64::from(x)).sum::<f64>() / losses.len() as f64).exp())
}

#[test]
fn quantised_its_perplexity_is_within_a_percent_of_llama_cpps() -> Result<()> {
    let want = reference("smollm2");
    let text = want["text"].as_str().unwrap().repeat(parse(&want["repeats"]));
    for (format, theirs) in want["perplexity"].as_object().unwrap() {
        let ((_folder, file), (_turn, [cpu, _])) = (converted(format), devices());
        let model = LanguageModel::open(file, &cpu)?;
        let ours = perplexity(&model, &text, parse(&want["context"]))?;
        assert!(
            (ours / parse::<f64>(theirs) - 1.0).abs() < 0.01,
            "{format}: {ours} against {theirs}"
        );
    }
    Ok(())
}
