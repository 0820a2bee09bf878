//! A scripted MCP server on stdio. It notes each call in `server-calls`, in the folder where it starts.
//!
//! `outbox` has `send_message` for its only tool; `new-only` speaks just the 2026 revision; `crash` and `mute` fail to start; `meet=A,B` makes the
//! file A and waits for B; `stubborn` starts a child that outlives a closed stdin and holds `child.lock`.
//! `nonsense` and `flood-…` write what is not the protocol.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Barrier;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{append, fail};

const TOOLS: [&str; 11] = [
    "echo",
    "big",
    "fail",
    "image",
    "structured",
    "env",
    "die",
    "hang",
    "meet",
    "finish",
    "run_command",
];
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
/// `meet` returns only once three calls to it are under way.
static MEETING: Barrier = Barrier::new(3);

pub(crate) fn main(arguments: &[&str]) {
    for argument in arguments {
        match *argument {
            "crash" => fail(
                3,
                &format!("cannot log in with {}", std::env::var("TOKEN").unwrap_or_default()),
            ),
            "mute" => {
                eprintln!("waiting for a browser");
                linger();
            }
            "child" => {
                let lock = File::create("child.lock").unwrap();
                lock.lock().unwrap();
                File::create("child.ready").unwrap();
                linger();
            }
            "stubborn" => start_child(),
            "nonsense" => println!("Starting up…\n{{\"jsonrpc\": 1}}\n\u{0}["),
            "flood-stderr" => drop(std::thread::spawn(|| flood(std::io::stderr(), "noise\n"))),
            "flood-stdout" => flood(std::io::stdout(), "x"),
            "flood-lines" => flood(std::io::stdout(), "noise\n"),
            other => other
                .strip_prefix("meet=")
                .and_then(|files| files.split_once(','))
                .into_iter()
                .for_each(|(mine, theirs)| {
                    File::create(mine).unwrap();
                    wait_for(theirs);
                }),
        }
    }
    let new_only = arguments.contains(&"new-only");
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if request.get("id").is_some() {
            std::thread::spawn(move || answer(&request, new_only));
        }
    }
    if arguments.contains(&"stubborn") {
        linger();
    }
}

#[expect(clippy::zombie_processes, reason = "runner is to end it")]
fn start_child() {
    let program = std::env::current_exe().unwrap();
    let mut command =
        std::process::Command::new(if cfg!(unix) { Path::new("/bin/sh") } else { &program });
    if cfg!(unix) {
        command.args(["-c", r#"trap '' TERM HUP INT; exec "$0" "$1""#]).arg(&program);
    }
    command.arg("child").spawn().unwrap();
    wait_for("child.ready");
}

fn flood(mut stream: impl std::io::Write, text: &str) {
    while stream.write_all(text.repeat(1000).as_bytes()).is_ok() {}
}

fn wait_for(file: &str) {
    while !Path::new(file).exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn linger() {
    std::thread::sleep(Duration::from_secs(120));
}

fn answer(request: &Value, new_only: bool) {
    let params = &request["params"];
    let mut result = match (request["method"].as_str().unwrap(), new_only) {
        ("initialize", false) => {
            json!({"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}})
        }
        // An old server may say nothing at all to a method that it does not know.
        ("server/discover", false) => return,
        ("server/discover", true) => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        }
        ("tools/list", _) => {
            let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let schema =
                json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"});
            let is_outbox = std::env::args().any(|argument| argument == "outbox");
            let page = if is_outbox { &["send_message"][..] } else { &TOOLS }
                .iter()
                .skip(start)
                .take(4)
                .map(|name| json!({"name": name, "description": name, "inputSchema": schema}));
            json!({"tools": page.collect::<Value>(), "nextCursor": (start + 4 < TOOLS.len()).then(|| (start + 4).to_string())})
        }
        ("tools/call", _) => call(params["name"].as_str().unwrap(), &params["arguments"]),
        _ => {
            return println!(
                "{}",
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no such method"}})
            );
        }
    };
    if new_only {
        assert_eq!(params["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
        result["resultType"] = "complete".into();
        result["ttlMs"] = 0.into();
        result["cacheScope"] = "private".into();
    }
    println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
}

fn call(tool: &str, arguments: &Value) -> Value {
    append(Path::new("server-calls"), &format!("{tool} {arguments}"));
    let text = match tool {
        "big" => "가".repeat(arguments["bytes"].as_u64().unwrap() as usize / 3),
        "fail" => {
            return json!({"content": [{"type": "text", "text": "it broke"}], "isError": true});
        }
        "image" => {
            return json!({"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL}]});
        }
        "send_message" => {
            json!({"success": arguments["channel"] == "known", "error": "no such channel"})
                .to_string()
        }
        "structured" => return json!({"content": [], "structuredContent": {"degrees": 17}}),
        "env" => std::env::vars().map(|(name, value)| format!("{name}={value}\n")).collect(),
        "die" => fail(9, "out of memory"),
        "hang" => {
            linger();
            "late".into()
        }
        "meet" => {
            MEETING.wait();
            "met".into()
        }
        _ => format!("{tool}: {}", arguments["text"].as_str().unwrap_or_default()),
    };
    json!({"content": [{"type": "text", "text": text}]})
}
