//! The least of an MCP client, for `runner serve`.

use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

use serde_json::{Value, json};

use super::{Process, Workspace};

pub(crate) struct Client {
    server: Process,
    replies: BufReader<ChildStdout>,
    pub notifications: Vec<Value>,
}

impl Client {
    pub(crate) fn of(workspace: &Workspace) -> Self {
        Self::start(workspace, &["-C", ".", "serve"])
    }

    pub(crate) fn start(workspace: &Workspace, arguments: &[&str]) -> Self {
        let mut server = workspace.spawn(arguments);
        let replies = BufReader::new(server.child().stdout.take().unwrap());
        let mut client = Self { server, replies, notifications: Vec::new() };
        client.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.child().stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(
            &json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params}),
        );
        loop {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            let mut message: Value = serde_json::from_str(&line)
                .unwrap_or_else(|_| panic!("not the protocol: {line:?}"));
            if message.get("id").is_some() {
                return message["result"].take();
            }
            self.notifications.push(message);
        }
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value, fails: bool) -> Value {
        let mut result = self.request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}}),
        );
        assert_eq!(result["isError"], fails, "{:#}", result["structuredContent"]);
        assert_eq!(result["content"][0]["text"], result["structuredContent"].to_string());
        result["structuredContent"].take()
    }

    #[track_caller]
    pub(crate) fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments, false)
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub(crate) fn fails(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments, true);
        assert_eq!(result["success"], false);
        result["error"].as_str().unwrap().to_owned()
    }

    /// Close stdin, as a client that quits does.
    pub(crate) fn quit(mut self) {
        drop(self.server.child().stdin.take());
        assert!(self.server.child().wait().unwrap().success());
    }
}
