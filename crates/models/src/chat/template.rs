//! A model's chat template, run as transformers runs it.

use minijinja::{Environment, ErrorKind, context};
use situ::Result;
use situ::files::Reader;

use super::Message;
use crate::error;

/// The steps that a template may take for each message, and once more. Real ones take hundreds.
const FUEL: u64 = 100_000;

/// Writes a conversation the way that a model was tuned on.
#[derive(Clone, Debug)]
pub struct Template {
    source: String,
    /// The spellings of the start and end tokens.
    tokens: [String; 2],
}

impl Template {
    /// A Jinja `source`, which knows these two as `bos_token` and `eos_token`.
    pub fn new(source: &str, bos_token: &str, eos_token: &str) -> Template {
        // Python's Jinja writes every line's end as `\n`, whichever system saved the file.
        let mut source = source.replace("\r\n", "\n").replace('\r', "\n");
        // transformers has these tags to mark a reply for training.
        for (tag, plain) in [("endgeneration", "endif"), ("generation", "if true")] {
            for open in ["{%", "{%-"] {
                source = source.replace(&format!("{open} {tag} "), &format!("{open} {plain} "));
            }
        }
        Template { source, tokens: [bos_token.into(), eos_token.into()] }
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn open(folder: &std::path::Path) -> Result<Option<Template>> {
        use serde_json::Value;

        use crate::decoder::folder::{Settings, read};

        let settings = Settings::open(folder, "tokenizer_config.json")?;
        let source =
            match (read(&folder.join("chat_template.jinja"))?, settings.get("chat_template")?) {
                (Some(source), _) | (_, Some(Value::String(source))) => Some(source),
                (_, Some(Value::Array(named))) => {
                    let default = named.iter().find(|template| template["name"] == "default");
                    default.and_then(|template| template["template"].as_str()).map(str::to_owned)
                }
                _ => None,
            };
        let [start, end]: [Value; 2] =
            [settings.get("bos_token")?, settings.get("eos_token")?].map(Option::unwrap_or_default);
        let [start, end] =
            [&start, &end].map(|x| x.as_str().or(x["content"].as_str()).unwrap_or_default());
        Ok(source.map(|source| Template::new(&source, start, end)))
    }

    pub(crate) fn from_gguf(file: &Reader<'_>) -> Result<Option<Template>> {
        let Some(source) = file.metadata::<String>("tokenizer.chat_template")? else {
            return Ok(None);
        };
        let tokens: Vec<String> = file.metadata("tokenizer.ggml.tokens")?.unwrap_or_default();
        let spelling = |name| {
            let id = file.metadata::<i64>(&format!("tokenizer.ggml.{name}_token_id"))?;
            Ok::<_, situ::Error>(
                id.and_then(|id| tokens.get(id as usize)).map_or("", String::as_str),
            )
        };
        Ok(Some(Template::new(&source, spelling("bos")?, spelling("eos")?)))
    }

    /// Its Jinja source, and the values of `bos_token` and `eos_token`.
    pub fn parts(&self) -> [&str; 3] {
        [&self.source, &self.tokens[0], &self.tokens[1]]
    }

    /// The prompt for the reply to `messages`. Their texts go in as they are, so
    /// [guard](crate::Tokenizer::guarded) them first.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let refusal = |text: String| minijinja::Error::new(ErrorKind::InvalidOperation, text);
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_fuel(Some(FUEL * (messages.len() as u64 + 1)));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_test("iterable", |x: minijinja::Value| !x.is_none() && x.try_iter().is_ok());
        jinja.add_function("raise_exception", move |text: String| Err::<(), _>(refusal(text)));
        jinja.add_function("strftime_now", move |format: String| {
            let now = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC);
            jiff::fmt::strtime::format(format, &now).map_err(|cause| refusal(cause.to_string()))
        });
        let messages: Vec<_> =
            messages.iter().map(|x| context! { role => x.role, content => x.content }).collect();
        let [bos_token, eos_token] = &self.tokens;
        // Templates tell a `none` from what is undefined.
        let variables = context! { messages, bos_token, eos_token, add_generation_prompt => true, tools => (), documents => () };
        let rendered = jinja.render_str(&self.source, variables);
        rendered.map_err(|cause| {
            error!(Format, "the model's chat template failed: {:.300}", cause.to_string())
        })
    }
}
