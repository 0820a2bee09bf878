//! A failed model call, named by its cause.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{ToolSpec, items};
use crate::error::{Error, Kind};
use crate::record::{Ending, Reason};
use crate::secrets::{Secret, redact};
use crate::workspace::{Model, Provider};
use crate::{calendar, http};

const OVERFLOW_SIGNS: [&str; 9] = [
    "context_length_exceeded",
    "prompt is too long",
    "prompt too long",
    "context limit",
    "context length",
    "context size",
    "context window",
    "input token count",
    "reduce the length",
];

pub(crate) struct Failure {
    pub ending: Ending,
    /// The same request may work on another try.
    pub retry: bool,
    /// How long the provider asked to be left alone.
    pub wait: Option<Duration>,
}

impl Failure {
    fn new(model: &Model, reason: Reason, error: Error) -> Self {
        let retry = error.kind == Kind::Passing;
        Self {
            ending: Ending::failed(reason, error.during(format!("model `{}`", model.name))),
            retry,
            wait: None,
        }
    }

    pub(super) fn transport(model: &Model, error: Error) -> Self {
        let origin = http::origin(&model.api_root);
        if error.kind != Kind::Passing {
            return Self::new(model, Reason::ModelError, error);
        }
        let error = match (model.provider, error.hint.clone()) {
            (Provider::Ollama, None) => error
                .during(format!("Ollama is not running at {origin}"))
                .hint("start it with `ollama serve`"),
            (_, hint) => error
                .during(format!("cannot reach {origin}"))
                .hint(hint.unwrap_or("check the network and `base_url`".into())),
        };
        Self::new(model, Reason::ModelUnreachable, error)
    }

    /// A 200 that is not a reply in the model's format.
    pub(super) fn garbage(model: &Model, body: &[u8]) -> Self {
        // A gateway such as OpenRouter has sent its 200 before the provider fails.
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let code = json["error"]["code"].as_u64().filter(|code| (400..600).contains(code));
        if let Some(Ok(status)) = code.map(|code| StatusCode::from_u16(code as u16)) {
            return Self::status(model, status, &HeaderMap::new(), body);
        }
        let error = Error::new(format!(
            "the answer is not in the `{}` format: {}",
            model.provider,
            said(body)
        ));
        Self::new(model, Reason::ModelError, error.hint("check `provider` and `base_url`"))
    }

    pub(super) fn status(
        model: &Model,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Self {
        let whole = String::from_utf8_lossy(body).to_lowercase();
        let mentions = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
        let key_hint = || match model.api_key.first() {
            Some(Secret::Named { secret }) => {
                format!("store a valid key with `runner config set-credential {secret}`")
            }
            Some(_) => "check its `api_key`".into(),
            None => "set its `api_key`; a model with its own `base_url` gets no key by default"
                .to_owned(),
        };
        let code = status.as_u16();
        let (reason, cause, hint, passing) = match code {
            401 | 403 => (Reason::ModelAuth, "the key was refused".into(), Some(key_hint()), false),
            400 if mentions(&["api_key_invalid", "api key not valid"]) => {
                (Reason::ModelAuth, "the key was refused".into(), Some(key_hint()), false)
            }
            400 | 402 | 429
                if code == 402 || mentions(&["insufficient_quota", "credit balance"]) =>
            {
                (Reason::ModelAuth, "the account has no credit left".into(), None, false)
            }
            400 | 404 if code == 404 || mentions(&["model_not_found", "model_decommissioned"]) => {
                let hint = match model.provider {
                    Provider::Ollama => format!("install it with `ollama pull {}`", model.id),
                    _ => "check `model` and `base_url`".into(),
                };
                (
                    Reason::ModelNotFound,
                    format!("the model `{}` was not found", model.id),
                    Some(hint),
                    false,
                )
            }
            413 if mentions(&["rate_limit_exceeded"]) => (
                Reason::ModelRateLimit,
                "the request is more than the plan allows in a minute".into(),
                Some("lower its `max_tokens`, or give the task less to read".into()),
                false,
            ),
            429 => (Reason::ModelRateLimit, "the rate limit was reached".into(), None, true),
            _ if code == 413 || mentions(&OVERFLOW_SIGNS) => {
                let hint =
                    "set its `context_tokens` to the real size, or give the task less to read";
                (
                    Reason::ContextOverflow,
                    "the conversation does not fit its context".into(),
                    Some(hint.into()),
                    false,
                )
            }
            300..400 => (
                Reason::ModelError,
                "the request was redirected".into(),
                Some("set `base_url` to the final address".into()),
                false,
            ),
            408 | 409 | 500.. => (Reason::ModelError, "the provider failed".into(), None, true),
            _ => (Reason::ModelError, "the request was refused".into(), None, false),
        };
        let error = Error { hint, ..Error::new(format!("{cause} (HTTP {code}): {}", said(body))) };
        let mut failure = Self::new(model, reason, error.passing_if(passing));
        // Groq checks the model's tool calls itself, and the next sample is usually good.
        failure.retry |= mentions(&["tool_use_failed"]);
        headers.get("x-should-retry").inspect(|advice| failure.retry = *advice == "true");
        failure.wait = http::retry_after(headers, calendar::now()).or_else(|| gemini_delay(body));
        failure
    }

    /// Providers point at a tool whose schema they refuse by its number, as in `tools[3]` or `tools.3`.
    pub(super) fn naming(mut self, tools: &[ToolSpec]) -> Self {
        if let Some(message) = &mut self.ending.message {
            let after =
                |start| message.split_once(start)?.1.split(|c: char| !c.is_ascii_digit()).next();
            let number = ["function_declarations[", "tools[", "tools."].into_iter().find_map(after);
            if let Some(tool) = number.and_then(|number| tools.get(number.parse::<usize>().ok()?)) {
                *message += &format!(
                    "; that is the tool `{}`, which `allowed_tools` can leave out",
                    tool.name
                );
            }
        }
        self
    }
}

/// The provider's own words, briefly.
fn said(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = [&json["error"]["message"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    let text = message.map_or_else(|| String::from_utf8_lossy(body), Into::into);
    // Redacted before it is cut, since half a key would no longer be recognised.
    redact(&text)
        .split_whitespace()
        .flat_map(|word| word.chars().chain([' ']))
        .take(400)
        .collect::<String>()
        .trim()
        .to_owned()
}

fn gemini_delay(body: &[u8]) -> Option<Duration> {
    let json: Value = serde_json::from_slice(body).ok()?;
    let delay =
        items(&json["error"]["details"]).iter().find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}
