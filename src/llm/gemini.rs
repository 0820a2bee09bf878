//! Gemini's generateContent.

use serde_json::{Value, json};

use super::{Call, CallIds, Llm, Output, Reply, Request, Stop, Tokens, Turn, items, number, text};
use crate::workspace::Model;

/// Google's documented stand-in for the signature of a call that another model made.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct GenerateContent;

impl Llm for GenerateContent {
    fn path(&self, model: &Model) -> String {
        format!("models/{}:generateContent", model.id.trim_start_matches("models/"))
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.to_owned())).into_iter().collect()
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn settings(&self, request: &Request) -> Value {
        let tools = request.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}));
        let mut generation = json!({"maxOutputTokens": request.limits.max_tokens});
        request.model.temperature.inspect(|value| generation["temperature"] = json!(value));
        json!({
            "systemInstruction": (!request.system.trim().is_empty()).then(|| json!({"parts": [{"text": request.system}]})),
            "tools": [{"functionDeclarations": tools.collect::<Value>()}],
            "toolConfig": (!request.limits.may_call_tools).then(|| json!({"functionCallingConfig": {"mode": "NONE"}})),
            "generationConfig": generation,
        })
    }

    fn encode(&self, turn: &Turn) -> Vec<Value> {
        vec![match turn {
            Turn::User(text) => json!({"role": "user", "parts": [{"text": text}]}),
            Turn::Assistant { text, calls } => {
                let text = (!text.is_empty()).then(|| json!({"text": text}));
                let calls = calls.iter().map(|call| {
                    json!({"functionCall": {"name": call.name, "args": call.arguments_or_empty()}, "thoughtSignature": FOREIGN_SIGNATURE})
                });
                json!({"role": "model", "parts": text.into_iter().chain(calls).collect::<Value>()})
            }
            Turn::Results(results) => {
                json!({"role": "user", "parts": results.iter().map(result).collect::<Value>()})
            }
        }]
    }

    fn decode(&self, body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let candidate = &body["candidates"][0];
        let blocked = body["promptFeedback"]["blockReason"].as_str();
        if !candidate.is_object() && blocked.is_none() {
            return None;
        }
        let parts = items(&candidate["content"]["parts"]);
        let calls = parts.iter().filter_map(|part| part.get("functionCall"));
        let usage = &body["usageMetadata"];
        let reply = Reply {
            text: parts
                .iter()
                .filter(|part| part["thought"] != true)
                .map(|part| text(&part["text"]))
                .collect(),
            calls: calls
                .map(|call| Call::new(ids.given_or_new(&call["id"]), &call["name"], &call["args"]))
                .collect(),
            stop: match (blocked, text(&candidate["finishReason"])) {
                (Some(why), _)
                | (
                    _,
                    why @ ("SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
                    | "MODEL_ARMOR"),
                ) => Stop::Refused(why.into()),
                (_, "STOP") => Stop::Complete,
                (_, "FUNCTION_CALL") => Stop::Calling,
                (_, "MAX_TOKENS" | "CONTINUATION") => Stop::Truncated,
                (
                    _,
                    why @ ("MALFORMED_FUNCTION_CALL"
                    | "MALFORMED_RESPONSE"
                    | "UNEXPECTED_TOOL_CALL"),
                ) => Stop::Garbled(why.into()),
                (_, other) => Stop::Other(other.into()),
            },
            tokens: Tokens {
                input: number(&usage["promptTokenCount"]),
                cache_read: number(&usage["cachedContentTokenCount"]),
                cache_written: 0,
                output: number(&usage["candidatesTokenCount"])
                    + number(&usage["thoughtsTokenCount"]),
            },
        };
        Some((reply, vec![json!({"role": "model", "parts": parts})]))
    }
}

fn result((call, output): &(Call, Output)) -> Value {
    let mut response = json!({"name": call.name, "response": {(if output.is_error { "error" } else { "output" }): output.text}});
    if !call.id.starts_with(CallIds::MADE_UP) {
        response["id"] = call.id.as_str().into();
    }
    if !output.images.is_empty() {
        let images = output.images.iter().map(
            |image| json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}}),
        );
        response["parts"] = images.collect();
    }
    json!({"functionResponse": response})
}
