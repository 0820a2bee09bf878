//! Ollama's own API, the only one in which the context's size can be set.

use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Call, CallIds, Llm, Output, Reply, Request, Stop, Tokens, Turn, chat, items, number, take, text,
};
use crate::error::{Context, Result};
use crate::http;
use crate::workspace::Model;

pub(super) struct OllamaChat;

impl Llm for OllamaChat {
    fn path(&self, _: &Model) -> String {
        "chat".into()
    }

    fn opening(&self, system: &str) -> Vec<Value> {
        chat::system_message(system)
    }

    fn settings(&self, request: &Request) -> Value {
        let mut options = json!({"num_ctx": request.model.context_tokens, "num_predict": request.limits.max_tokens});
        request.model.temperature.inspect(|value| options["temperature"] = json!(value));
        json!({
            "model": request.model.id,
            "stream": false,
            "options": options,
            // There is no `tool_choice`.
            "tools": request.limits.may_call_tools.then(|| chat::functions(request.tools)),
        })
    }

    fn encode(&self, turn: &Turn) -> Vec<Value> {
        match turn {
            Turn::User(text) => vec![json!({"role": "user", "content": text})],
            Turn::Assistant { text, calls } => {
                let calls = calls.iter().map(|call| json!({"function": {"name": call.name, "arguments": call.arguments_or_empty()}}));
                vec![
                    json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Value>()}),
                ]
            }
            Turn::Results(results) => results.iter().map(result).collect(),
        }
    }

    fn decode(&self, mut body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let message = take(&mut body, "/message").filter(Value::is_object)?;
        let call = |call: &Value| {
            Call::new(
                ids.given_or_new(&call["id"]),
                &call["function"]["name"],
                &call["function"]["arguments"],
            )
        };
        let reply = Reply {
            text: text(&message["content"]).into(),
            calls: items(&message["tool_calls"]).iter().map(call).collect(),
            stop: match text(&body["done_reason"]) {
                _ if body["done"] == false => Stop::Garbled("it is marked as not done".into()),
                "" | "stop" => Stop::Complete,
                "tool_calls" => Stop::Calling,
                "length" => Stop::Truncated,
                other => Stop::Other(other.into()),
            },
            tokens: Tokens {
                input: number(&body["prompt_eval_count"]),
                output: number(&body["eval_count"]),
                ..Tokens::default()
            },
        };
        Some((reply, vec![message]))
    }
}

fn result((call, output): &(Call, Output)) -> Value {
    let mut message =
        json!({"role": "tool", "tool_name": call.name, "content": output.flagged_text()});
    if !output.images.is_empty() {
        message["images"] = output.images.iter().map(|image| image.base64.as_str()).collect();
    }
    message
}

#[derive(Deserialize, Serialize)]
pub(crate) struct InstalledModel {
    pub name: String,
    /// Bytes on disk.
    #[serde(default)]
    pub size: u64,
}

/// What the Ollama server at `address` has, most recently changed first.
pub(crate) async fn installed_models(address: &Url) -> Result<Vec<InstalledModel>> {
    #[derive(Deserialize)]
    struct Tags {
        models: Vec<InstalledModel>,
    }
    let mut url = address.clone();
    url.set_path(&format!(
        "{}/api/tags",
        address.path().trim_end_matches('/').trim_end_matches("/api")
    ));
    let request = http::client(&url)?.get(url).timeout(Duration::from_secs(2));
    let body = http::read_body(request.send().await.map_err(http::transport_error)?).await?;
    Ok(serde_json::from_slice::<Tags>(&body)
        .context(|| "that is not Ollama's list of models")?
        .models)
}
