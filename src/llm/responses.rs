//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Call, CallIds, Llm, Output, Reply, Request, Stop, Tokens, Turn, items, number, text};
use crate::workspace::Model;

/// The API refuses a lower limit on output.
const LEAST_OUTPUT_TOKENS: u32 = 16;

pub(super) struct Responses;

impl Llm for Responses {
    fn path(&self, _: &Model) -> String {
        "responses".into()
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn settings(&self, request: &Request) -> Value {
        let tools = request.tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false})
        });
        json!({
            "model": request.model.id,
            "instructions": request.system,
            "max_output_tokens": request.limits.max_tokens.max(LEAST_OUTPUT_TOKENS),
            "temperature": request.model.temperature,
            "tools": tools.collect::<Value>(),
            "tool_choice": (!request.limits.may_call_tools).then_some("none"),
            // Nothing is kept at OpenAI, so reasoning has to come back to be replayed.
            "store": false,
            "include": request.has_reasoning.then_some(["reasoning.encrypted_content"]),
        })
    }

    fn encode(&self, turn: &Turn) -> Vec<Value> {
        match turn {
            Turn::User(text) => vec![json!({"role": "user", "content": text})],
            Turn::Assistant { text, calls } => {
                let text =
                    (!text.is_empty()).then(|| json!({"role": "assistant", "content": text}));
                let calls = calls.iter().map(|call| {
                    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments_or_empty().to_string()})
                });
                text.into_iter().chain(calls).collect()
            }
            Turn::Results(results) => results.iter().map(result).collect(),
        }
    }

    fn decode(&self, body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let mut output = body["output"].as_array()?.clone();
        let mut calls = Vec::new();
        for item in output.iter_mut().filter(|item| item["type"] == "function_call") {
            let call =
                Call::new(ids.given_or_new(&item["call_id"]), &item["name"], &item["arguments"]);
            if call.arguments.is_err() {
                item["arguments"] = "{}".into();
            }
            calls.push(call);
        }
        // Commentary is what the model says on the way, not its answer.
        let answers = output.iter().filter(|item| {
            item["type"] == "message" && (item["phase"] != "commentary" || !calls.is_empty())
        });
        let parts = || answers.clone().flat_map(|item| items(&item["content"]));
        let refusal = parts().find_map(|part| part["refusal"].as_str());
        let usage = &body["usage"];
        let reply = Reply {
            text: parts().map(|part| text(&part["text"])).collect(),
            stop: match (
                text(&body["status"]),
                text(&body["incomplete_details"]["reason"]),
                refusal,
            ) {
                (_, _, Some(why)) | (_, why @ "content_filter", _) => Stop::Refused(why.into()),
                (_, "max_output_tokens", _) => Stop::Truncated,
                ("completed", ..) => Stop::Complete,
                ("failed", ..) => Stop::Garbled(text(&body["error"]["message"]).into()),
                (status, reason, _) => Stop::Other(format!("{status} {reason}")),
            },
            tokens: Tokens {
                input: number(&usage["input_tokens"]),
                cache_read: number(&usage["input_tokens_details"]["cached_tokens"]),
                cache_written: number(&usage["input_tokens_details"]["cache_write_tokens"]),
                output: number(&usage["output_tokens"]),
            },
            calls,
        };
        Some((reply, output))
    }
}

fn result((call, output): &(Call, Output)) -> Value {
    let images = output
        .images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
    let content: Value = match output.images.is_empty() {
        true => output.flagged_text().into(),
        false => [json!({"type": "input_text", "text": output.flagged_text()})]
            .into_iter()
            .chain(images)
            .collect(),
    };
    json!({"type": "function_call_output", "call_id": call.id, "output": content})
}
