use crate::support::*;

#[test]
fn javascript_computes_and_is_bounded() {
    let workspace = Workspace::with_tools("");
    let run = |code: &str| {
        workspace.call(
            "run_javascript",
            json!({"code": code, "variables": {"n": 6}, "timeout_seconds": 2}),
        )
    };
    for (code, expected) in [
        ("console.log('a', {b: 1}); n * 7", "a {\"b\":1}\n42"),
        ("new Map([[1, new Set([2])]])", "[[1,[2]]]"),
        ("const x = 2n ** 64n; return x", "18446744073709551616"),
        (
            "Promise.resolve([typeof require, typeof fetch, typeof std, typeof os])",
            r#"["undefined","undefined","undefined","undefined"]"#,
        ),
        ("console.log('so far'); null.x", "Error: so far\nTypeError"),
        ("import('os')", "Error: "),
        ("while (true) { try { for (;;); } catch {} }", "Error: it timed out after 2 seconds"),
        ("new ArrayBuffer(1e9)", "out of memory"),
        ("const f = () => f() + 1; f()", "stack"),
    ] {
        assert_has(run(code), expected);
    }
}

#[test]
fn run_command_has_no_secret_and_reports_failure() {
    let workspace = Workspace::with_tools("allowed_tools = 'run_command'");
    let command = if cfg!(windows) { "set & exit 3" } else { "env; exit 3" };
    let result =
        workspace.call("run_command", json!({"command": command, "environment": {"MINE": "1"}}));
    assert_has(&result, "Error: {\"exit_code\":3,");
    assert_has(&result, "MINE=1");
    assert_lacks(&result, "KEY=");
}

#[cfg(unix)]
#[test]
fn run_command_ends_the_whole_tree_and_survives_a_flood() {
    let workspace = Workspace::with_tools("allowed_tools = 'run_command'");
    let is_dead =
        || std::fs::File::open(workspace.root.join("child.lock")).unwrap().try_lock().is_ok();
    for (rest, timed_out) in
        [("while [ ! -e child.ready ]; do sleep 0.1; done", false), ("yes", true)]
    {
        let command = format!("{} child & {rest}", stand_in().display());
        assert_has(
            workspace.call("run_command", json!({"command": command, "timeout_seconds": 2})),
            &format!("\"timed_out\":{timed_out}"),
        );
        eventually("its child is dead", is_dead);
    }
}

#[test]
fn memory_is_per_task_and_kept_only_when_a_real_run_succeeds() {
    let remember = |key| call("remember", json!({"key": key, "value": "v"}));
    let forget = call("forget", json!({"query": "KEP"}));
    let model = Model::says([
        remember("kept"),
        text("ok"),
        remember("failed"),
        text(""),
        remember("rehearsed"),
        text("ok"),
        forget,
        text("ok"),
    ]);
    let workspace = Workspace::with_model(&model);
    let task = "prompt = 'Go.'\nallowed_tools = '@memory'";
    workspace.task("other", &format!("{task}\n# another")).exec(task).exits(0);
    workspace.fails("exec t");
    workspace.ok("run t");
    assert_eq!(
        workspace.call("list_memories", json!({})),
        r#"{"memories":[{"key":"kept","value":"v"}],"total":1}"#
    );
    assert_has(workspace.ok("tools other --call list_memories"), "\"total\":0");
    workspace.ok("exec t");
    assert_has(workspace.call("list_memories", json!({})), "\"total\":0");
    assert_has(
        workspace.call("remember", json!({"key": "k", "value": "x".repeat(10_000)})),
        "Error: a task may keep",
    );
}

#[test]
fn a_built_in_keeps_its_name_and_permission_is_judged_on_the_original_one() {
    let model = Model::says([call("kit_run_command", json!({"text": "a"})), text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace.exec("prompt = 'Go.'\nmcp_servers = 'kit'\nallowed_tools = ['run_command']").exits(0);
    assert_eq!(
        (&model.offered()[3..], model.results()),
        (&["run_command".to_owned(), "kit_run_command".into()][..], vec!["run_command: a".into()])
    );
    let tools = workspace.task("t", "prompt = 'Go.'\nallowed_tools = '*'").ok("tools t");
    assert_has(&tools, "web_fetch");
    ["run_command", "http_request", "read_file", "web_search"]
        .iter()
        .for_each(|tool| assert_lacks(&tools, tool));
    assert_eq!(workspace.json("tools").as_array().unwrap().len(), 19);
}
