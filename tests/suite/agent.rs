use crate::support::*;

const WITH_KIT: &str = "prompt = 'Go.'\nmcp_servers = ['kit']\n";

#[test]
fn a_round_s_calls_run_together_and_answer_in_order() {
    let meet = || ("meet", json!({}));
    let model = Model::says([
        Say::Calls(vec![meet(), ("echo", json!({"text": "a"})), meet(), meet()]),
        text("Done"),
    ]);
    Workspace::with_model(&model).exec(WITH_KIT).exits(0);
    assert_eq!(model.results(), ["met", "echo: a", "met", "met"]);
}

#[test]
fn a_bad_call_goes_back_to_the_model_and_the_run_can_still_succeed() {
    let calls = vec![
        ("fail", json!({})),
        ("ecko", json!({})),
        ("echo", json!("{not json")),
        ("finish", json!({"outcome": "fine"})),
    ];
    let model = Model::says([Say::Calls(calls), text("Recovered")]);
    Workspace::with_model(&model).exec(WITH_KIT).exits(0);
    assert_eq!(
        model.results(),
        [
            "Error: it broke",
            "Error: the tool `ecko` is not available in this task; did you mean `echo`?",
            "Error: the arguments are not a valid JSON object: {not json",
            "Error: invalid arguments: unknown variant `fine`, expected `nothing_new` or `failed`",
        ]
    );
    assert_eq!(
        model.requests()[1].body["messages"][2]["tool_calls"][2]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn a_large_result_is_cut_with_a_marker_and_the_rest_can_be_read() {
    let read_on =
        call("run_javascript", json!({"code": "[result(1).length, result(1).slice(999998)]"}));
    let model = Model::says([call("big", json!({"bytes": 3_000_000})), read_on, text("Done")]);
    Workspace::with_model(&model).exec(WITH_KIT).exits(0);
    let marker = "[truncated: the result was cut to the first 30000 of 3000000 bytes. \
        The whole text is result(1) in run_javascript: read on with result(1).slice(10000, 20000)]";
    assert_eq!(
        model.results(),
        [format!("{}\n{marker}", "가".repeat(10_000)), r#"[1000000,"가가"]"#.into()]
    );
}

#[test]
fn near_the_context_limit_the_model_is_asked_to_conclude_and_the_run_says_so() {
    let model = Model::says([call("big", json!({"bytes": 90_000})), text("So far")]);
    let workspace =
        Workspace::with_provider("openai-compatible", &model.url, "context_tokens = 4000");
    assert_eq!(workspace.exec(WITH_KIT).exits(0).stdout, "So far\n");
    assert_has(workspace.ended("Succeeded", "context_limit"), "conclude");
    let last = model.requests().pop().unwrap();
    assert_eq!(last.body["tool_choice"], "none");
    assert_has(&last.body["messages"][4], "Conclude now");
    assert!(last.text.len() < 16_000);
}

#[test]
fn a_prompt_that_cannot_fit_is_not_sent() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_provider("ollama", &model.url, "context_tokens = 1000");
    workspace.exec(&format!("prompt = '{}'", "word ".repeat(2000))).exits(1);
    workspace.ended("Failed", "context_overflow");
    assert!(model.requests().is_empty());
}

#[test]
fn get_environment_tells_the_task_s_time_and_no_variable() {
    let model = Model::says([call("get_environment", json!({})), text("Done")]);
    Workspace::with_model(&model)
        .at("2027-03-01T00:00:00")
        .exec("prompt = 'Go.'\ntimezone = 'Asia/Seoul'")
        .exits(0);
    let facts: Value = serde_json::from_str(&model.results()[0]).unwrap();
    assert_has(&facts["local_time"], "2027-03-01T09:00");
    assert_eq!(
        facts.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["local_time", "weekday", "utc_time", "timezone", "os"]
    );
}

#[test]
fn templates_see_includes_the_time_and_the_last_real_report() {
    let model = Model::says([text("one {{ 7*7 }}"), text("rehearsed"), text("two")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .write("prompts/system.j2", "You do {{ task.name }}.")
        .write("prompts/parts/day.j2", "{{ now | date }}")
        .at("2027-03-01T20:00:00");
    let task = "name = 'News'\ntimezone = 'Asia/Seoul'\nreport = '# {{ output }}'\n\
        prompt = '{% include \"parts/day.j2\" %}{% if previous %} {{ previous.report }} / {{ previous.output }}{% endif %}'";
    assert_eq!(workspace.exec(task).exits(0).stdout, "# one {{ 7*7 }}\n");
    workspace.ok("run t");
    workspace.ok("exec t");
    let sent = |index: usize| model.requests()[index].body["messages"].clone();
    assert_eq!(
        sent(0),
        json!([{"role": "system", "content": "You do News."}, {"role": "user", "content": "2027-03-02"}])
    );
    assert_eq!(sent(2)[1]["content"], "2027-03-02 # one {{ 7*7 }} / one {{ 7*7 }}");
}

#[test]
fn run_uses_the_files_shows_progress_and_ignores_other_tasks_mistakes() {
    let model = Model::says([call("echo", json!({"text": "\u{1b}[2Jhi"})), text("Done")]);
    let workspace = Workspace::with_model(&model);
    let printed = workspace.task("t", WITH_KIT).task("broken", "?").run("run t").exits(0);
    assert_eq!(printed.stdout, "Done\n");
    for step in ["round 1", "-> kit.echo", "<- kit.echo ok", "round 2", "Succeeded"] {
        assert_has(&printed.stderr, step);
    }
    assert_lacks(&printed.stderr, "\u{1b}");
    assert_eq!(workspace.last()["trigger"], "rehearsal");
}

#[test]
fn a_dry_run_shows_prompts_and_tools_and_calls_nothing() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    let preview = workspace
        .unset("KEY")
        .task("t", &format!("{WITH_KIT}allowed_tools = 'echo'"))
        .json("run t --dry-run");
    assert_eq!(
        (&preview["prompt"], &preview["tools"]),
        (&json!("Go."), &json!(["get_environment", "run_javascript", "finish", "kit.echo"]))
    );
    assert!(model.requests().is_empty() && !workspace.state().exists());
}

#[test]
fn diagnostics_go_to_stderr_as_text_or_json() {
    let workspace = Workspace::new();
    workspace.task("t", "report = 'x'").ok("apply");
    assert_has(workspace.run("exec t -v").exits(0).stderr, "INFO run ended: Succeeded");
    let stderr =
        workspace.env("RUNNER_LOG", "info").run("exec t --log-format json").exits(0).stderr;
    let first: Value = serde_json::from_str(stderr.lines().next().unwrap()).unwrap();
    assert_eq!((&first["message"], &first["task"]), (&json!("run started"), &json!("t")));
}
