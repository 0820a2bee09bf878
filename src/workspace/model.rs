//! A `[models.NAME]` table, checked and completed with its provider's defaults.

use std::num::NonZeroU32;

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::amount;
use super::document::Document;
use super::files::ModelFile;
use super::price::Rates;
use crate::error::Error;
use crate::http;
use crate::secrets::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Provider {
    Claude,
    Openai,
    Gemini,
    Ollama,
    Groq,
    OpenaiCompatible,
}

pub(crate) struct ProviderDefaults {
    pub origin: &'static str,
    /// What stands between the origin and an endpoint.
    path: &'static str,
    /// The usual variable, then AssistStudio's name for the key.
    pub key_names: &'static [&'static str],
    context_tokens: u32,
    max_tokens: u32,
}

impl Provider {
    pub(crate) fn defaults(self) -> ProviderDefaults {
        let (origin, path, key_names, context_tokens, max_tokens): (_, _, &[_], _, _) = match self {
            Self::Claude => (
                "https://api.anthropic.com",
                "/v1",
                &["ANTHROPIC_API_KEY", "Claude"],
                200_000,
                16_384,
            ),
            Self::Openai => {
                ("https://api.openai.com", "/v1", &["OPENAI_API_KEY", "OpenAI"], 200_000, 16_384)
            }
            Self::Gemini => {
                let key_names = &["GEMINI_API_KEY", "GOOGLE_API_KEY", "Gemini"];
                (
                    "https://generativelanguage.googleapis.com",
                    "/v1beta",
                    key_names,
                    1_000_000,
                    16_384,
                )
            }
            Self::Ollama => ("http://127.0.0.1:11434", "/api", &[], 16_384, 4_096),
            Self::Groq => {
                ("https://api.groq.com", "/openai/v1", &["GROQ_API_KEY", "Groq"], 128_000, 8_192)
            }
            Self::OpenaiCompatible => ("", "/v1", &[], 128_000, 8_192),
        };
        ProviderDefaults { origin, path, key_names, context_tokens, max_tokens }
    }

    /// The address below which the endpoints lie. People write it with or without the version part.
    fn api_root(self, mut url: Url) -> Url {
        let (written, usual) = (url.path().trim_end_matches('/'), self.defaults().path);
        let path = match self {
            _ if written.is_empty() => usual.to_owned(),
            Self::Openai | Self::Groq | Self::OpenaiCompatible => written.to_owned(),
            _ => format!("{}{usual}", written.trim_end_matches(usual).trim_end_matches("/v1")),
        };
        url.set_path(&path);
        url
    }
}

impl std::fmt::Display for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(crate) struct Model {
    pub name: String,
    pub provider: Provider,
    pub id: String,
    /// The first that exists is used. Empty if the model needs no key.
    pub api_key: Vec<Secret>,
    pub api_root: Url,
    pub max_tokens: u32,
    pub temperature: Option<f64>,
    pub context_tokens: u32,
    /// Its `price`.
    pub rates: Option<Rates>,
    pub fallback: Option<String>,
}

impl Model {
    pub(super) fn check(name: &str, file: ModelFile, doc: &mut Document) -> Option<Self> {
        let key = |key| ["models", name, key];
        let provider = doc.require(&key("provider"), file.provider, "\"claude\"");
        let id = doc.require(&key("model"), file.model, "\"MODEL-ID\"");
        let rates = file.price.and_then(|price| price.check(name, doc));
        let temperature =
            file.temperature.and_then(|value| doc.accept(&key("temperature"), amount(value)));
        let provider = provider?;
        let defaults = provider.defaults();

        let usual_origin = Some(defaults.origin).filter(|origin| !origin.is_empty());
        let url = doc.require(
            &key("base_url"),
            file.base_url.as_deref().or(usual_origin),
            "\"http://HOST:PORT/v1\"",
        )?;
        let url = doc.accept(&key("base_url"), http::parse_url(url))?;
        if url.password().is_some() {
            doc.error(
                &["models", name],
                Error::new("`base_url` holds a password").hint("use `api_key` for it"),
            );
        }
        // The provider's key must never go to another host just because it is lying around.
        let usual_keys =
            if http::origin(&url) == defaults.origin { defaults.key_names } else { &[] };
        let usual_keys = usual_keys.iter().map(|name| Secret::Named { secret: (*name).into() });
        file.api_key
            .iter()
            .for_each(|secret| super::server::check_secret(&key("api_key"), secret, doc));

        if provider == Provider::Claude && temperature.is_some() {
            doc.warn(
                &key("temperature"),
                Error::new("Claude's API refuses `temperature`, so it is not sent")
                    .hint("remove it"),
            );
        }
        let context_tokens = file.context_tokens.map_or(defaults.context_tokens, NonZeroU32::get);
        let max_tokens = file
            .max_tokens
            .map_or(defaults.max_tokens.min(context_tokens.div_ceil(4)), NonZeroU32::get);
        Some(Self {
            name: name.to_owned(),
            provider,
            id: id?,
            api_key: file.api_key.map_or_else(|| usual_keys.collect(), |secret| vec![secret]),
            api_root: provider.api_root(url),
            max_tokens,
            temperature,
            context_tokens,
            rates,
            fallback: file.fallback,
        })
    }
}
