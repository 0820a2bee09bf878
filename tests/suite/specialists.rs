use crate::support::*;

const TASK: &str = "prompt = 'Parent.'\nspecialists = ['helper', 'judgment_specialist']\n";

fn delegate(prompt: &str) -> (&'static str, Value) {
    ("delegate_task", json!({"specialist": "Helper", "prompt": prompt}))
}

/// The specialist `helper` has the model `small`.
fn with_helper(parent: &Model, helper: &HttpServer, settings: &str) -> Workspace {
    let workspace = Workspace::with_model(parent);
    let file = format!(
        "description = 'Helps.'\nrouting = 'Ask it often.'\nicon = '+'\nmodel = 'small'\nsystem_prompt = 'Help with {{{{ query }}}}'\n{settings}"
    );
    workspace
        .model("small", "openai-compatible", &helper.url, "")
        .write("specialists/helper.toml", file);
    workspace
}

fn result(parent: &Model) -> Value {
    serde_json::from_str(parent.results().pop().unwrap().trim_start_matches("Error: ")).unwrap()
}

#[test]
fn a_specialist_has_its_own_prompt_model_and_tools_and_cannot_delegate() {
    let calls = vec![
        ("delegate_task", json!({"specialist": "nobody", "prompt": "x"})),
        delegate("{{ 1 + 1 }}"),
    ];
    let parent = Model::says([Say::Calls(calls), text("Done.")]);
    let helper = Model::says([
        Say::Calls(vec![delegate("again"), ("echo", json!({"text": "hi"}))]),
        text("Helped."),
    ]);
    let workspace = with_helper(&parent, &helper, "mcp_servers = 'kit'\nallowed_tools = 'echo'");
    assert_has(workspace.task("t", TASK).ok("plan"), "gains tools echo, through helper");
    workspace.exec(TASK).exits(0);
    assert_has(
        &parent.requests()[0].body["messages"][0],
        "Specialist helper, through delegate_task: Ask it often.",
    );
    assert_eq!(
        (parent.offered()[3..].to_vec(), helper.offered()[3..].to_vec()),
        (vec!["delegate_task".into()], vec!["echo".into()])
    );
    assert_eq!(
        helper.requests()[0].body["messages"],
        json!([{"role": "system", "content": "Help with {{ 1 + 1 }}"}, {"role": "user", "content": "{{ 1 + 1 }}"}])
    );
    assert_has(&helper.results()[0], "not available");
    assert_has(&parent.results()[0], "use one of `helper`, `judgment_specialist`");
    assert_eq!(
        (&result(&parent)["status"], &result(&parent)["report"]),
        (&json!("completed"), &json!("Helped."))
    );
    assert_eq!(workspace.last()["output_tokens"], 40);
    assert_has(workspace.ok("logs t"), "    + helper #1 │   -> kit.echo");
}

#[test]
fn each_way_of_falling_short_has_its_status_and_keeps_what_there_is() {
    let talking = json!({"choices": [{"finish_reason": "tool_calls", "message": {"content": "So far.", "tool_calls": [{"id": "1", "function": {"name": "get_environment", "arguments": "{}"}}]}}]});
    let talking = || Say::Raw(Answer::new(200, &talking));
    for (script, status, report) in [
        (vec![Say::CutOff("half")], "truncated", "half"),
        (vec![talking(), Say::Raw(Answer::Never)], "timed_out", "So far."),
        (vec![talking()], "max_rounds_reached", "So far."),
        (vec![Say::Raw(Answer::new(401, "no"))], "failed", ""),
    ] {
        let (parent, helper) =
            (Model::says([Say::Calls(vec![delegate("x")]), text("Done.")]), Model::says(script));
        let limit = if status == "timed_out" { "timeout_seconds = 2" } else { "max_rounds = 2" };
        let workspace = with_helper(&parent, &helper, limit);
        workspace.exec(&format!("{TASK}require_tools = 'delegate_task'")).exits(1);
        assert_eq!(
            (&result(&parent)["status"], &result(&parent)["report"]),
            (&json!(status), &json!(report))
        );
    }
}

#[test]
fn four_run_at_once_within_the_run_s_deadline_and_budget() {
    let (parent, helper) =
        (Model::says([Say::Calls(vec![delegate("x"); 6])]), Model::says([Say::Raw(Answer::Never)]));
    with_helper(&parent, &helper, "").exec(&format!("{TASK}timeout_seconds = 3")).exits(2);
    assert_eq!(helper.requests().len(), 4);

    let helper = Model::says([call("get_environment", json!({}))]);
    let workspace = with_helper(&parent, &helper, "");
    workspace.exec(&format!("{TASK}token_budget = 5000")).exits(1);
    workspace.ended("Failed", "token_budget");
    assert!(workspace.last()["input_tokens"].as_u64().unwrap() <= 5000);
}

#[test]
fn the_task_s_rules_of_approval_cover_its_specialists() {
    let (parent, helper) = (
        Model::says([Say::Calls(vec![delegate("x")]), text("Done.")]),
        Model::says([call("echo", json!({"text": "hi"})), text("It waits.")]),
    );
    let workspace = with_helper(&parent, &helper, "mcp_servers = 'kit'");
    workspace.exec(&format!("{TASK}confirm_tools = 'kit.echo'")).exits(0);
    assert_eq!(workspace.read("server-calls"), "");
    assert_has(
        workspace.ok(&format!("approve {}", workspace.json("approve")[0]["id"].as_str().unwrap())),
        "echo: hi",
    );
}

#[test]
fn specialists_are_edited_over_mcp_within_the_ceiling_and_a_shipped_one_can_be_replaced() {
    let model = Model::says([
        call("delegate_task", json!({"specialist": "judgment_specialist", "prompt": "x"})),
        text("Hi"),
    ]);
    let workspace = Workspace::with_model(&model);
    workspace.ok("apply");
    let mut client = Client::of(&workspace);
    assert_has(
        &client.ok("get_specialist", json!({"name": "web_search_specialist"}))["file"],
        "@web",
    );
    assert_has(
        client.fails(
            "save_specialist",
            json!({"name": "x", "description": "X", "allowed_tools": ["run_command"]}),
        ),
        "[serve] deny",
    );
    client.ok("save_specialist", json!({"name": "mine", "description": "Mine."}));
    client.ok(
        "create_task",
        json!({"name": "t", "prompt": "Go.", "specialists": ["mine", "judgment_specialist"]}),
    );
    assert_has(client.fails("delete_specialist", json!({"name": "mine"})), "is used by `t`");
    client
        .ok("save_specialist", json!({"name": "judgment_specialist", "system_prompt": "Be kind."}));
    assert_has(
        workspace.read("specialists/judgment_specialist.toml"),
        "display_name = \"Judgment\"",
    );
    assert_has(workspace.ok("plan"), "No changes");
    workspace.ok("exec t");
    assert_eq!(model.requests()[1].body["messages"][0]["content"], "Be kind.");

    workspace
        .write("specialists/mine.toml", "description = 'Mine.'\nallowed_tools = 'run_command'")
        .ok("apply");
    assert_has(
        client.fails("create_task", json!({"name": "u", "prompt": "Go.", "specialists": ["mine"]})),
        "[serve] deny",
    );
}
