use crate::support::*;

fn reports(workspace: &Workspace, task: &str) -> Vec<Value> {
    workspace
        .runs()
        .iter()
        .filter(|run| run["task_id"] == task)
        .map(|run| run["result_summary"].clone())
        .collect()
}

#[test]
fn only_a_real_report_starts_followers_and_each_sees_the_very_runs_before_it() {
    let workspace = Workspace::new();
    workspace
        .task("a", "report = '{{ vars.n }}'\nvars.n = 'one'")
        .task("b", "after = 'a'\nreport = '{{ upstream.a.report }} b'")
        .task("c", "after = 'b'\nreport = '{{ upstream.a.report }}, {{ upstream.b.report }}'")
        .task("d", "after = 'a'\nreport = 'd'\nenabled = false")
        .ok("apply");
    workspace.fails("exec b");
    workspace.ended("Failed", "no_upstream");
    workspace.ok("run a");
    workspace.ok("exec a --var n=");
    assert_eq!(workspace.ok("exec a"), "one\n");
    workspace.ok("tick");
    assert_eq!(
        (reports(&workspace, "c"), reports(&workspace, "d")),
        (vec![json!("one, one b")], vec![])
    );
    let drawn: Vec<String> = workspace
        .ok("list")
        .lines()
        .skip(1)
        .map(|line| line.chars().take(8).collect::<String>().trim_end().into())
        .collect();
    assert_eq!(drawn, ["a", "├─ b", "│  └─ c", "└─ d"]);
}

#[test]
fn a_follower_starts_exactly_once_after_its_leader_is_killed() {
    let silent = HttpServer::start(|_| Answer::Never);
    let workspace = Workspace::new();
    workspace.configure(&format!("[channels.out]\ntype = 'webhook'\nurl = '{}'", silent.url));
    workspace
        .task("a", "report = 'a'\noutput_channel = 'out'")
        .task("b", "after = 'a'\nreport = 'b'")
        .ok("apply");
    let leader = workspace.spawn(&["exec", "a"]);
    eventually("it delivers", || silent.requests().len() == 1);
    drop(leader);
    assert!(reports(&workspace, "b").is_empty());
    workspace
        .edit("runner.toml", &format!("'webhook'\nurl = '{}'", silent.url), "'file'\npath = 'out'")
        .ok("apply");
    let wakers: Vec<_> = (0..6)
        .map(|n| {
            workspace.spawn(if n % 2 == 0 { &["tick"] } else { &["exec", "b", "--scheduled"] })
        })
        .collect();
    wakers.into_iter().for_each(|waker| drop(waker.wait()));
    assert_eq!(reports(&workspace, "b"), ["b"]);
}

#[test]
fn a_follower_of_many_takes_every_turn() {
    let workspace = Workspace::new();
    workspace
        .task("a", "report = '{{ task.id }}'\n[each.x]\n[each.y]\n[each.z]")
        .task("b", "after = 'a'\nreport = '{{ upstream.a.report }}'")
        .ok("apply");
    let leaders = ["a/x", "a/y", "a/z"].map(|id| workspace.spawn(&["exec", id]));
    leaders.into_iter().for_each(|leader| drop(leader.wait().exits(0)));
    let mut seen = reports(&workspace, "b");
    seen.sort_by_key(Value::to_string);
    assert_eq!(seen, ["a/x", "a/y", "a/z"]);
}

#[test]
fn circles_and_unknown_leaders_are_errors_in_files_and_in_edits() {
    let workspace = Workspace::new();
    workspace.task("a", "report = 'x'").task("b", "after = 'a'\nreport = 'x'").ok("apply");
    let mut client = Client::of(&workspace);
    assert_has(
        client.fails("update_task", json!({"task_id": "a", "after": "b"})),
        "a follows b follows a",
    );
    assert_has(client.fails("update_task", json!({"task_id": "b", "after": "aa"})), "no task `aa`");
    for (task, expected) in [
        ("after = 'b'\nreport = 'x'", "a follows b follows a"),
        ("after = 'nope'\nreport = 'x'", "no task `nope`"),
        ("after = 'z'\nschedule = '@daily'\nreport = 'x'", "both `after` and a schedule"),
        ("after = 'z'\nreport = '{{ upstream.b.report }}'", "this task follows `z`"),
    ] {
        assert_has(workspace.task("z", "report = 'x'").task("a", task).fails("check"), expected);
    }
}

#[test]
fn the_model_may_mend_an_answer_that_misses_the_schema_twice() {
    let model =
        Model::says([text("Sure!"), text(r#"{"n": "1"}"#), text(r#"{"n": 1}"#), text("{}")]);
    let workspace = Workspace::with_model(&model);
    let task = "prompt = 'Go.'\nreport = '{{ output.n + 1 }}'\noutput_schema = { type = 'object', required = ['n'], properties.n.type = 'integer' }";
    assert_eq!(workspace.exec(task).exits(0).stdout, "2\n");
    assert_eq!(workspace.last()["output"], json!({"n": 1}));
    assert_has(&model.requests()[0].body["messages"][0], "JSON Schema");
    assert_has(&model.requests()[2].body["messages"][5], "at `/n`");
    workspace.fails("exec t");
    assert_has(workspace.ended("Failed", "invalid_output"), "\"n\" is a required property");
    assert_eq!(model.requests().len(), 6);
    for schema in ["{ type = 'objekt' }", "{ '$ref' = 'file:///etc/passwd' }"] {
        assert_has(
            workspace
                .task("t", &format!("prompt = 'Go.'\noutput_schema = {schema}"))
                .fails("check"),
            "not a valid JSON Schema",
        );
    }
}

#[test]
fn an_edit_cannot_steer_a_denied_tool_through_a_follower() {
    let workspace = Workspace::with_tools("");
    workspace
        .task("u", "after = 't'\nreport = 'x'")
        .task("v", "after = 'u'\nprompt = 'Go.'\nallowed_tools = 'run_command'")
        .ok("apply");
    assert_has(
        Client::of(&workspace).fails("update_task", json!({"task_id": "t", "prompt": "Other."})),
        "task `v` follows it",
    );
}

#[test]
fn an_edit_may_not_take_a_task_away_from_the_upstream_that_it_or_its_followers_use() {
    let workspace = Workspace::with_tools("");
    workspace.task("one", "report = '1'").task("two", "report = '2'");
    workspace.task("middle", "after = 'one'\nreport = 'm'");
    workspace.task("last", "after = 'middle'\nreport = '{{ upstream.one.report }}'").ok("apply");
    let mut client = Client::of(&workspace);
    let undefined = "in task `last`, `upstream.one` is undefined";
    for id in ["last", "middle"] {
        assert_has(client.fails("update_task", json!({"task_id": id, "after": "two"})), undefined);
    }
    let new = json!({"name": "new", "after": "two", "prompt": "{{ upstream.one.report }}"});
    assert_has(client.fails("create_task", new), "in task `new`, `upstream.one` is undefined");
    client.ok("update_task", json!({"task_id": "last", "after": "one"}));
    client.ok("update_task", json!({"task_id": "middle", "after": "two"}));
    workspace.ok("plan --exit-code");
}
