//! A scripted model that answers in the format of the endpoint that is called.

use serde_json::{Value, json};

use super::{Answer, HttpServer};

#[derive(Clone)]
pub(crate) enum Say {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
    CutOff(&'static str),
    Refusal,
    Raw(Answer),
}

pub(crate) fn text(text: &str) -> Say {
    Say::Text(text.into())
}

pub(crate) fn call(tool: &'static str, arguments: Value) -> Say {
    Say::Calls(vec![(tool, arguments)])
}

pub(crate) struct Model(HttpServer);

impl std::ops::Deref for Model {
    type Target = HttpServer;

    fn deref(&self) -> &HttpServer {
        &self.0
    }
}

impl Model {
    /// Says each thing in turn, and then repeats the last. It counts four bytes of input as a token,
    /// 40 of them as cached, and 10 tokens of output.
    pub(crate) fn says(script: impl IntoIterator<Item = Say>) -> Self {
        let script: Vec<Say> = script.into_iter().collect();
        let mut turn = 0;
        Self(HttpServer::start(move |request| {
            let say = &script[turn.min(script.len() - 1)];
            turn += 1;
            let (text, calls, stop) = match say {
                Say::Raw(answer) => return answer.clone(),
                Say::Text(text) => (text.as_str(), &[][..], 0),
                Say::Calls(calls) => ("", &calls[..], 1),
                Say::CutOff(text) => (*text, &[][..], 2),
                Say::Refusal => ("", &[][..], 3),
            };
            let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
                (format!("call_{turn}_{index}"), *name, arguments)
            });
            Answer::new(
                200,
                Turn { text, calls: calls.collect(), stop, input: request.text.len() / 4 }
                    .in_format(&request.path),
            )
        }))
    }

    /// The tool results in the latest request, in the Chat Completions format.
    pub(crate) fn results(&self) -> Vec<String> {
        let request = self.requests().pop().unwrap();
        let results = request.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }

    /// The tools in the first request, in the Chat Completions format.
    pub(crate) fn offered(&self) -> Vec<String> {
        let request = &self.requests()[0];
        request.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["function"]["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

struct Turn<'a> {
    text: &'a str,
    calls: Vec<(String, &'a str, &'a Value)>,
    /// Complete, calling, cut off or refusing.
    stop: usize,
    input: usize,
}

impl Turn<'_> {
    /// Each format's reasoning carries the mark `c2lnbmVk`, which must come back.
    fn in_format(&self, path: &str) -> Value {
        let Self { text, calls, stop, input } = self;
        let as_text = |arguments: &Value| {
            arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
        };
        let with_text = |first: Value, said: Value, calls: Vec<Value>| -> Value {
            [first].into_iter().chain((!text.is_empty()).then_some(said)).chain(calls).collect()
        };
        if path.ends_with("/messages") {
            let calls = calls.iter().map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            json!({
                "content": with_text(json!({"type": "thinking", "thinking": "hm", "signature": "c2lnbmVk"}), json!({"type": "text", "text": text}), calls.collect()),
                "stop_reason": (["end_turn", "tool_use", "max_tokens", "refusal"][*stop]),
                "usage": {"input_tokens": input - 40, "cache_read_input_tokens": 40, "output_tokens": 10},
            })
        } else if path.ends_with("/responses") {
            let calls = calls.iter().map(|(id, name, arguments)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": as_text(arguments)}));
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let message = json!({"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content});
            json!({
                "output": with_text(json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "c2lnbmVk"}), message, calls.collect()),
                "status": if *stop < 2 { "completed" } else { "incomplete" },
                "incomplete_details": {"reason": ([None, None, Some("max_output_tokens"), Some("content_filter")][*stop])},
                "usage": {"input_tokens": input, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 10},
            })
        } else if path.ends_with(":generateContent") {
            let calls = calls.iter().map(|(_, name, args)| json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2lnbmVk"}));
            let parts = with_text(
                json!({"text": "hm", "thought": true}),
                json!({"text": text}),
                calls.collect(),
            );
            json!({
                "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": (["STOP", "STOP", "MAX_TOKENS", "SAFETY"][*stop])}],
                "usageMetadata": {"promptTokenCount": input, "cachedContentTokenCount": 40, "candidatesTokenCount": 7, "thoughtsTokenCount": 3},
            })
        } else if path.ends_with("/api/chat") {
            let calls = calls.iter().map(
                |(_, name, arguments)| json!({"function": {"name": name, "arguments": arguments}}),
            );
            json!({
                "message": {"role": "assistant", "content": text, "thinking": "c2lnbmVk", "tool_calls": calls.collect::<Value>()},
                "done": true,
                "done_reason": if *stop == 2 { "length" } else { "stop" },
                "prompt_eval_count": input,
                "eval_count": 10,
            })
        } else {
            let calls = calls.iter().map(|(id, name, arguments)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}));
            let message = json!({"role": "assistant", "content": text, "refusal": null, "annotations": [], "tool_calls": calls.collect::<Value>()});
            json!({
                "choices": [{"message": message, "finish_reason": (["stop", "tool_calls", "length", "content_filter"][*stop])}],
                "usage": {"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens": 10},
            })
        }
    }
}
