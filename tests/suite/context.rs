use crate::support::*;

const READ: &str =
    "folders = 'data'\n[context.list]\ntool = 'read_file'\nargs.path = 'data/list.json'\n";

fn with_data(model: &Model) -> Workspace {
    let workspace = Workspace::with_model(model);
    workspace.configure("[folders.data]\npath = 'data'");
    workspace
}

#[test]
fn only_a_real_run_that_succeeds_uses_items_up_and_only_those_that_it_was_given() {
    let model = Model::says([
        text("rehearsed"),
        Say::CutOff("half"),
        call("finish", json!({"outcome": "nothing_new"})),
        text("Hi"),
    ]);
    let workspace = with_data(&model);
    workspace.write("data/list.json", r#"[{"id": 1}, {"id": 1}, {"id": 2}, {"id": 3}]"#);
    let prompt = "prompt = '<{{ context.list.new | map(attribute=\"id\") | join }} {{ context.list.changed }}>'";
    workspace
        .task("t", &format!("when = 'context.list.new'\n{prompt}\n{READ}limit = 2"))
        .ok("apply");
    workspace.ok("run t");
    workspace.fails("exec t");
    for _ in 0..3 {
        workspace.ok("exec t");
    }
    let prompts: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.body["messages"][1]["content"].clone())
        .collect();
    assert_eq!(prompts, ["<12 True>", "<12 True>", "<12 True>", "<3 True>"]);
    assert_eq!(workspace.last()["reason"], "when_false");
}

#[test]
fn steps_run_together_unless_one_needs_another_and_keep_their_values_types() {
    let workspace = Workspace::new();
    let meet = |name| format!("[context.{name}]\ntool = 'kit.meet'\n");
    let task = format!(
        "report = '{{{{ context.a_last.text }}}}'\nvars.n = 6\n{}{}{}[context.a_last]\ntool = 'kit.echo'\n\
         args = {{ text = '{{{{ context.x.text }}}} {{{{ \"{{{{ vars.n }}}}\" }}}}', n = '{{{{ vars.n + 1 }}}}' }}",
        meet("x"),
        meet("y"),
        meet("z")
    );
    assert_eq!(
        workspace.server("kit", &[]).exec(&task).exits(0).stdout,
        "echo: met {{ vars.n }}\n"
    );
    assert_has(workspace.read("server-calls"), r#""n":7"#);
}

#[test]
fn a_skipped_run_starts_no_server_that_only_the_model_needs_and_the_model_lacks_the_step_s_tool() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    let task = "prompt = 'Go.'\nwhen = 'vars.go'\nvars.go = false\nmcp_servers = 'broken'\n[context.a]\ntool = 'kit.echo'";
    workspace.server("broken", &["crash"]).exec(task).exits(0);
    assert_eq!((workspace.statuses(), model.requests().len()), (vec!["Skipped".into()], 0));
    workspace.fails("exec t --var go=true");
    workspace.ended("Failed", "server_failed");
    assert_has(
        workspace.edit("tasks/t.toml", "mcp_servers = 'broken'", "").ok("run t --dry-run"),
        "a: kit.echo {}",
    );
    workspace.ok("run t --var go=true");
    assert_eq!(model.offered(), ["get_environment", "run_javascript", "finish"]);
}

#[test]
fn a_step_that_fails_ends_the_run_unless_it_is_optional() {
    let workspace = Workspace::new();
    workspace.server("kit", &[]).server("broken", &["crash"]);
    let steps = "report = '{{ context.a.error }} / {{ context.b.error[:15] }} {{ context.a.changed }}'\n\
        [context.b]\ntool = 'broken.echo'\noptional = true\n[context.a]\ntool = 'kit.fail'\n";
    workspace.exec(steps).exits(1);
    assert_eq!(workspace.ended("Failed", "context_failed"), "step `a`: it broke");
    assert_eq!(
        workspace.exec(&format!("{steps}optional = true")).exits(0).stdout,
        "it broke / server `broken` False\n"
    );
}

#[test]
fn a_step_counts_toward_the_reach() {
    let workspace = Workspace::new();
    workspace.task("t", "report = '{{ context.a.text }}'\n[context.a]\ntool = 'run_command'\nargs.command = 'echo hi'");
    assert_has(workspace.ok("apply"), "gains tool run_command, in a step");
    assert_eq!(workspace.ok("exec t").trim(), "hi");
    assert_has(
        Client::of(&workspace).fails("update_task", json!({"task_id": "t", "schedule": "@daily"})),
        "[serve] deny",
    );
    workspace.exec("report = 'x'\nconfirm_tools = 'run_command'\n[context.a]\ntool = 'run_command'\nargs.command = 'echo hi'").exits(1);
    assert_has(
        workspace.ok(&format!("approve {}", workspace.json("approve")[0]["id"].as_str().unwrap())),
        "hi",
    );
}

#[test]
fn each_makes_a_task_of_every_table_and_follows_the_file_s_changes() {
    let workspace = Workspace::new();
    let task = "name = 'Greet'\nreport = '{{ task.name }}: {{ vars.word }} {{ vars.n + 1 }}'\nvars = { word = 'hi', n = 1 }\n[each.a]\n[each.b]\nword = 'ho'\n";
    workspace.task("g", task).ok("apply");
    assert_eq!(
        (workspace.ok("exec g/a"), workspace.ok("run g/b --var n=5")),
        ("Greet (a): hi 2\n".into(), "Greet (b): ho 6\n".into())
    );
    assert_has(workspace.fails("exec g/a --var n=many"), "write a value like 1");
    assert_has(workspace.fails("run g/a --var wrd=x"), "did you mean `word`");
    let plan = workspace.task("g", &task.replace("each.b", "each.c")).ok("apply g");
    assert_has(plan, "1 added, 1 removed, 1 unchanged");
    assert_has(
        workspace.remove("tasks/g.toml").task("h", &task.replace("each.b", "each.c")).ok("apply"),
        "2 moved",
    );
    assert_eq!(workspace.json("history h/a")["total_count"], 1);
    let mut client = Client::of(&workspace);
    assert_has(client.fails("delete_task", json!({"task_id": "h/a"})), "one of several");
    client.ok("update_task", json!({"task_id": "h", "is_enabled": false}));
    assert_eq!(workspace.ok("list").matches("disabled").count(), 2);
}

#[test]
fn mistakes_are_found_by_check() {
    for (task, expected) in [
        ("when = 'context.fed.new'\n[context.feed]\ntool = 'read_feed'", "did you mean `feed`?"),
        ("when = '{{ true }}'", "without braces"),
        ("[context.a]\ntool = 'read_fed'", "did you mean `read_feed`?"),
        ("[context.a]\ntool = 'read_file'", "name a folder"),
        ("[context.my-feed]\ntool = 'read_feed'", "name the step with letters"),
        (
            "[context.a]\ntool = 'read_feed'\nargs.url = '{{ context.a.text }}'",
            "wait for each other",
        ),
        (
            "[context.a]\ntool = 'read_feed'\nargs.url = '{{ vars.ulr }}'\n[vars]\nurl = 1",
            "did you mean `url`?",
        ),
        ("when = 'vars.x'\n[each.a]\nx = 1\n[each.b]", "`vars.x` is undefined here"),
        ("[each.'a/b']", "will not do"),
    ] {
        assert_has(
            Workspace::new().task("t", &format!("report = 'x'\n{task}")).fails("check"),
            expected,
        );
    }
}

#[test]
fn a_step_that_may_have_acted_is_not_repeated_and_one_that_only_read_is() {
    for (step, tries) in
        [("tool = 'run_command'\nargs.command = 'echo hi'", 1), ("tool = 'get_environment'", 2)]
    {
        let model = Model::says([Say::Raw(Answer::new(503, "").header("x-should-retry", "false"))]);
        let workspace = Workspace::with_model(&model);
        workspace
            .task("t", &format!("prompt = 'Go.'\nschedule = '0 9 * * *'\n[context.a]\n{step}"))
            .at("2027-03-01T08:00:00")
            .ok("apply");
        for time in ["09:00", "09:05"] {
            drop(workspace.at(&format!("2027-03-01T{time}:00")).run("exec t --scheduled"));
        }
        assert_eq!(model.requests().len(), tries);
    }
}

#[test]
fn a_misspelt_rule_of_approval_or_a_result_that_was_cut_fails_the_step() {
    let workspace = with_data(&Model::says([text("")]));
    workspace
        .exec("report = 'x'\nconfirm_tools = 'kit.ehco'\n[context.a]\ntool = 'kit.echo'")
        .exits(1);
    assert_has(workspace.ended("Failed", "unknown_tool"), "did you mean `kit.echo`");
    assert_eq!(workspace.read("server-calls"), "");
    let query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 10001) SELECT i FROM n";
    workspace.write("data/db", "").exec(&format!("report = 'x'\nfolders = 'data'\ncontext.a = {{ tool = 'execute_sql', args = {{ database = 'data/db', query = '{query}' }} }}")).exits(1);
    assert_has(workspace.ended("Failed", "context_failed"), "past the tool's limit");
}
