use std::fs::File;

use crate::support::*;

fn using(servers: &str, more: &str) -> String {
    format!("prompt = 'Go.'\nmcp_servers = {servers}\n{more}")
}

#[test]
fn allowed_tools_decide_what_is_offered() {
    for (allowed, expected) in [
        ("", "echo big fail image structured env die hang meet kit_finish run_command"),
        ("allowed_tools = []", ""),
        ("allowed_tools = ['kit.e*', 'meet']", "echo env meet"),
    ] {
        let model = Model::says([text("Hi")]);
        Workspace::with_model(&model).exec(&using("'kit'", allowed)).exits(0);
        assert_eq!(
            model.offered().join(" "),
            format!("get_environment run_javascript finish {expected}").trim()
        );
    }
}

#[test]
fn a_tool_that_is_not_allowed_is_refused_when_it_is_called() {
    let model = Model::says([call("big", json!({"bytes": 3})), text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace.exec(&using("'kit'", "allowed_tools = ['echo']")).exits(0);
    assert_has(&model.results()[0], "not available");
    assert_eq!(workspace.read("server-calls"), "");
}

#[test]
fn an_entry_that_matches_nothing_fails_before_the_first_token() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace.exec(&using("'kit'", "allowed_tools = ['kit.ecko']")).exits(1);
    assert_has(workspace.ended("Failed", "unknown_tool"), "did you mean `kit.echo`?");
    assert!(model.requests().is_empty());
}

#[test]
fn servers_of_both_generations_start_together_and_clashing_names_are_prefixed() {
    let model = Model::says([
        Say::Calls(vec![("old_echo", json!({"text": "a"})), ("new_structured", json!({}))]),
        text("Hi"),
    ]);
    let workspace = Workspace::with_model(&model);
    workspace.server("old", &["meet=a,b"]).server("new", &["meet=b,a", "new-only"]);
    workspace.exec(&using("['old', 'new']", "")).exits(0);
    assert_eq!(model.results(), ["echo: a", r#"{"degrees":17}"#]);
}

#[test]
fn a_server_that_fails_to_start_ends_the_run_with_its_stderr() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .server("crashing", &["crash"])
        .configure("env.TOKEN = { secret = 'TOKEN' }")
        .env("TOKEN", "t0ps3cret");
    workspace.server("mute", &["mute"]).configure("[servers.absent]\ncommand = 'no-such-program'");
    workspace.configure(&format!("[servers.down]\nurl = '{}/s3cr3t/mcp'", closed_address()));
    for (server, cause) in [
        ("crashing", "its stderr ends:\ncannot log in with [redacted]"),
        ("mute", "did not answer in 3 seconds; its stderr ends:\nwaiting for a browser"),
        ("absent", "`no-such-program` is not on the PATH"),
        ("down", "error sending request"),
    ] {
        workspace.exec(&using(&format!("['kit', '{server}']"), "timeout_seconds = 3")).exits(1);
        let message = workspace.ended("Failed", "server_failed");
        assert_has(&message, cause);
        assert_lacks(&message, "s3cr3t");
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_server_gets_what_it_declares_and_no_secret_gets_out() {
    let model = Model::says([call("env", json!({})), text(&format!("The key is {KEY}"))]);
    let workspace = Workspace::with_model(&model);
    workspace
        .configure("env = { MODE = 'quiet', TOKEN = { file = 'token.txt' } }")
        .write("token.txt", "t0ps3cret\r\n")
        .env("STRAY", "x");
    workspace.env("LANG", "ko_KR.UTF-8").task("t", &using("'kit'", "")).ok("apply");
    let printed = workspace.env("LANG", "C").env("RUNNER_LOG", "trace").run("exec t").exits(0);
    let seen = &model.results()[0];
    assert_has(seen, "MODE=quiet\n");
    assert_has(seen, "TOKEN=[redacted]\n");
    if cfg!(unix) {
        assert_has(seen, "LANG=ko_KR.UTF-8\n");
    }
    for name in ["KEY=", "STRAY=", "RUNNER_"] {
        assert_lacks(seen, name);
    }
    assert_eq!(printed.stdout, "The key is [redacted]\n");
    for secret in [KEY, "t0ps3cret"] {
        assert_lacks(workspace.stored() + &printed.stderr + &model.requests()[1].text, secret);
    }
}

#[test]
fn an_http_server_gets_its_headers_and_one_that_stays_away_fails_the_run() {
    let server = HttpServer::start(|request| {
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": [{"name": "lookup", "inputSchema": {"type": "object"}}]})
            }
            Some("tools/call") if request.body["params"]["arguments"]["down"] == true => {
                return Answer::new(502, "gateway");
            }
            Some("tools/call") => {
                json!({"content": [{"type": "text", "text": request.headers["authorization"]}]})
            }
            _ => return Answer::new(202, ""),
        };
        Answer::new(200, json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}))
    });
    let (up, down) = (|| call("lookup", json!({})), || call("lookup", json!({"down": true})));
    let model = Model::says([down(), up(), text("Found"), down(), text("Made up")]);
    let workspace = Workspace::with_model(&model);
    workspace.configure(&format!(
        "[servers.remote]\nurl = '{}/mcp'\nheaders.Authorization = {{ secret = 'AUTH' }}",
        server.url
    ));
    workspace.env("AUTH", "Bearer abcdefgh").exec(&using("'remote'", "")).exits(0);
    assert_eq!(model.results()[1], "[redacted]");
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.headers["authorization"] == "Bearer abcdefgh")
    );
    workspace.run("exec t").exits(1);
    workspace.ended("Failed", "server_failed");
}

#[test]
fn no_child_outlives_its_run_even_if_runner_is_killed() {
    for killed in [false, true] {
        let model = Model::says([if killed { Say::Raw(Answer::Never) } else { text("Hi") }]);
        let workspace = Workspace::with_model(&model);
        workspace.server("stubborn", &["stubborn"]).task("t", &using("'stubborn'", "")).ok("apply");
        let run = workspace.spawn(&["exec", "t"]);
        eventually("the model is asked", || !model.requests().is_empty());
        let is_dead = || File::open(workspace.root.join("child.lock")).unwrap().try_lock().is_ok();
        if killed {
            assert!(!is_dead());
            drop(run);
        } else {
            run.wait().exits(0);
        }
        eventually("the server's child is dead", is_dead);
    }
}

#[cfg(windows)]
#[test]
fn a_cmd_shim_is_found_by_its_bare_name() {
    let model = Model::says([call("echo", json!({"text": "a"})), text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .write("../bin/npx.cmd", format!("@\"{}\" %*\r\n", stand_in().display()))
        .configure("[servers.shim]\ncommand = 'npx'");
    workspace.exec(&using("'shim'", "")).exits(0);
    assert_eq!(model.results(), ["echo: a"]);
}
