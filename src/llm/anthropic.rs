//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Call, CallIds, Llm, Output, Reply, Request, Stop, Tokens, Turn, number, text};
use crate::workspace::Model;

const VERSION: &str = "2026-10-21";

pub(super) struct Messages;

impl Llm for Messages {
    fn path(&self, _: &Model) -> String {
        "messages".into()
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter().chain([("anthropic-version", VERSION.to_owned())]).collect()
    }

    fn settings(&self, request: &Request) -> Value {
        let tools = request.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}));
        json!({
            "model": request.model.id,
            "max_tokens": request.limits.max_tokens,
            "system": Some(request.system).filter(|system| !system.trim().is_empty()),
            "tools": tools.collect::<Value>(),
            "tool_choice": (!request.limits.may_call_tools).then(|| json!({"type": "none"})),
            // At the top level the marker follows the end of the history, which stays untouched.
            "cache_control": {"type": "ephemeral"},
        })
    }

    fn encode(&self, turn: &Turn) -> Vec<Value> {
        vec![match turn {
            Turn::User(text) => json!({"role": "user", "content": text}),
            Turn::Assistant { text, calls } => {
                let text = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
                let calls = calls.iter().map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_or_empty()}));
                json!({"role": "assistant", "content": text.into_iter().chain(calls).collect::<Value>()})
            }
            Turn::Results(results) => {
                json!({"role": "user", "content": results.iter().map(result).collect::<Value>()})
            }
        }]
    }

    fn decode(&self, body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let blocks = body["content"].as_array()?;
        let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        let usage = &body["usage"];
        let (cache_read, cache_written) = (
            number(&usage["cache_read_input_tokens"]),
            number(&usage["cache_creation_input_tokens"]),
        );
        let reply = Reply {
            text: of_type("text").map(|block| text(&block["text"])).collect(),
            calls: of_type("tool_use")
                .map(|block| {
                    Call::new(ids.given_or_new(&block["id"]), &block["name"], &block["input"])
                })
                .collect(),
            stop: match text(&body["stop_reason"]) {
                "end_turn" | "stop_sequence" => Stop::Complete,
                "tool_use" => Stop::Calling,
                "max_tokens" => Stop::Truncated,
                "refusal" => Stop::Refused(
                    body["stop_details"]["explanation"].as_str().unwrap_or("refusal").into(),
                ),
                "model_context_window_exceeded" => Stop::ContextFull,
                reason @ "schema_enforcement_failed" => Stop::Garbled(reason.into()),
                other => Stop::Other(other.into()),
            },
            tokens: Tokens {
                input: number(&usage["input_tokens"]) + cache_read + cache_written,
                cache_read,
                cache_written,
                output: number(&usage["output_tokens"]),
            },
        };
        Some((reply, vec![json!({"role": "assistant", "content": blocks})]))
    }
}

fn result((call, output): &(Call, Output)) -> Value {
    let images = output.images.iter().map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
    });
    let content: Value =
        [json!({"type": "text", "text": output.text})].into_iter().chain(images).collect();
    json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": output.is_error})
}
