//! "Summarise competitor news every morning at 9 and send it to Slack", "run a test", "exclude
//! weekends", "what were yesterday's results?", through the official clients.

use super::given;
use crate::delivery::{add_channel, slack};
use crate::support::*;

const RUNNER: &str = env!("CARGO_BIN_EXE_runner");

/// `call` makes one tool call, and returns its structured result.
fn converse(call: impl Fn(&Workspace, &str, Value) -> Value) {
    let (slack, model) = (slack(|_| None), Model::says([text("**Acme** cut its prices.")]));
    let workspace = Workspace::with_model(&model);
    add_channel(&workspace, &slack);
    workspace.inherit(&["PATH"]).ok(&format!("config set-credential KEY {KEY}"));
    let git = |script: &str| {
        Process::start(workspace.program("sh").args(["-c", script])).wait().exits(0).stdout
    };
    git("git init -q");

    let channel = call(&workspace, "list_options", json!({}))["channels"][0]["name"].clone();
    let task = json!({"name": "Competitor news", "prompt": "Summarise the news.\nBe brief.", "schedule": "0 9 * * *", "output_channel": channel, "allowed_tools": []});
    let id = call(&workspace, "create_task", task)["task_id"].clone();
    git("git add . && git -c user.name=t -c user.email=t@example.com commit -qm news");

    let run = call(&workspace, "run_task", json!({"task_id": id, "wait": true}));
    assert_eq!(
        (&run["status"], &run["notification_status"]),
        (&json!("Succeeded"), &json!("sent")),
        "{run:#}"
    );
    assert_eq!(slack.requests()[0].body["text"], "*Acme* cut its prices.");

    assert_has(
        &call(&workspace, "update_task", json!({"task_id": id, "schedule": "0 9 * * 1-5"}))["summary"],
        "Monday to Friday",
    );
    assert_eq!(
        git("git status --short; git diff -U0 | tail -n 2"),
        " M tasks/competitor-news.toml\n-schedule = \"0 9 * * *\"\n+schedule = \"0 9 * * 1-5\"\n"
    );

    let history = call(&workspace, "get_task_history", json!({"task_id": id}));
    assert_eq!(history["executions"][0]["result_summary"], "**Acme** cut its prices.");
}

#[test]
#[ignore = "needs with-mcp.sh"]
fn the_python_client_holds_it_on_both_protocol_generations() {
    for version in ["2025-11-25", "2026-07-28"] {
        converse(|workspace, tool, arguments| {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/call_tool.py");
            let mut client = workspace.program(given("MCP_PYTHON"));
            client.args([
                script,
                version,
                tool,
                &arguments.to_string(),
                RUNNER,
                "-C",
                ".",
                "serve",
            ]);
            serde_json::from_str(&Process::start(&mut client).wait().exits(0).stdout).unwrap()
        });
    }
}

#[test]
#[ignore = "needs with-mcp.sh"]
fn the_inspector_holds_it_on_both_protocol_generations() {
    for era in ["legacy", "modern"] {
        converse(|workspace, tool, arguments| {
            let inspect = |action: &[&str]| {
                let data = format!("RUNNER_DATA_DIR={}", workspace.home.join("data").display());
                let mut client = workspace.program("mcp-inspector");
                client.args([
                    "--cli",
                    RUNNER,
                    "serve",
                    "-e",
                    &data,
                    "-e",
                    "RUNNER_WORKSPACE=.",
                    "-e",
                    "RUNNER_KEYRING=off",
                    "--protocol-era",
                    era,
                ]);
                serde_json::from_str::<Value>(
                    &Process::start(client.args(action)).wait().exits(0).stdout,
                )
                .unwrap()
            };
            if tool == "list_options" {
                assert_eq!(
                    inspect(&["--method", "tools/list", "--strict"])["tools"]
                        .as_array()
                        .unwrap()
                        .len(),
                    16
                );
            }
            inspect(&[
                "--method",
                "tools/call",
                "--tool-name",
                tool,
                "--tool-args-json",
                &arguments.to_string(),
            ])["structuredContent"]
                .take()
        });
    }
}
