"""Hard texts for tokenizers, and small vocabularies that are trained on them."""

import io
import json
from pathlib import Path

import gguf
import sentencepiece
import tokenizers
from to_gguf import save

TEXTS = [
    "",
    " ",
    "The ferry left the harbour an hour before dawn.",
    " one  two   three    four \t five\t\tsix       ",
    "\n\nfirst line \n  second line\r\n\r\n\t\n   \n last\n",
    "She'd say THEY'RE late, but we've 'ad it; I'Ll go, it's O'Neill's 'tis.",
    "1 12 123 1234 12345 1234567 3.14159 1,000,000 ٣٤٥٦ ½² x86_64",
    "🙂🙂 👩\u200d🔬👨🏿\u200d🌾 🇳🇿 ❤\ufe0f!🦀",
    "猫が窓の外を見ている。我们明天去图书馆、好吗 고양이가 잔다",
    "Café cafe\u0301 Straße ÉCOLE naïve Привет мир שלום नमस्ते สวัสดี",
    "no\u00a0break\u3000wide\u2003 em\u2028line\u0085next\x0b\x0c\x1f\x7f end",
    'fn main() {\n    let x = vec![1_000; 3];\n\tprintln!("{x:?}"); // a/b\n}\n',
    "def f(xs):\n        return {k: v**2 for k, v in xs if k != '$'}  # ==> ~|^\n\n\n",
    "parseHTTPResponse XMLHttp iPhone snake_case a/b/c.txt?x=1&y=2 ...!!!\n/\n/ ---- ````",
    "<think>a</think> <think> b<thin k><0x41>▁marker",
    "<|im_start|>user\nhi<|im_end|> <|im_end|><|endoftext|> <|im_end| <s> a</s>b <unk>",
    "a" * 70 + " " * 41 + "ab" * 20,
]
CONTROLS = ["<|im_start|>", "<|im_end|>"]
WHOLE_WORDS = ["<think>", "</think>"]
# Without the control tokens' spellings, as a real corpus is.
CORPUS = [text for text in TEXTS if "<s>" not in text]


def sentence_piece(corpus: list[str], size: int, **options: object) -> bytes:
    """Train a model of Llama 2's kind."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def write_byte_level(out: Path) -> None:
    """Its merges run across words, so a word that is cut in another place gets other tokens."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    added = ["<|endoftext|>", *CONTROLS, *WHOLE_WORDS]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1100,
        initial_alphabet=byte_level.alphabet(),
        special_tokens=added,
        max_token_length=6,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    # No merge leads to this one, so only the tokenizers that first look a word up find it.
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġharbour"]
    kinds = [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.USER_DEFINED] * 2

    writer = gguf.GGUFWriter(out, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds)))
    writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    save(writer)
