use crate::support::*;

fn names(workspace: &Workspace) -> String {
    workspace.json("tools t").as_array().unwrap()[3..]
        .iter()
        .map(|tool| format!("{}:{} ", tool["name"], tool["why"]).replace('"', ""))
        .collect()
}

#[test]
fn a_toolset_grants_what_it_lists_less_what_it_denies() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .write("tools/mine.toml", "description = 'd'\ncommand = ['x']")
        .write("toolsets/inner.toml", "tools = ['@web', 'kit.e*', 'mine']\ndeny = 'read_feed'");
    workspace.write("toolsets/outer.toml", "tools = '@inner'\ndeny = ['kit.env', 'mine']");
    workspace
        .exec("prompt = 'Go.'\nmcp_servers = 'kit'\nallowed_tools = ['@outer', 'big']")
        .exits(0);
    assert_eq!(model.offered()[3..], ["web_fetch", "echo", "big"]);
    assert_eq!(names(&workspace), "web_fetch:@outer kit.echo:@outer kit.big:big ");

    let plan = workspace.edit("toolsets/outer.toml", ", 'mine'", "").ok("plan");
    assert_has(&plan, "gains tool mine (runs `x`)");
    assert_has(&plan, "note: it joins private data, untrusted content and a way out");
}

#[test]
fn each_mistake_in_a_list_names_its_cause() {
    for (settings, cause) in [
        ("allowed_tools = '@wbe'", "did you mean `@web`?"),
        ("allowed_tools = '@files'", "name a folder"),
        ("allowed_tools = 'web_search'", "[web.search]"),
        ("allowed_tools = 'web_fecth'", "did you mean `web_fetch`?"),
        ("require_tools = 'web_fetch'", "add it to `allowed_tools`"),
        ("confirm_tools = 'run_command'", "add it to `allowed_tools`"),
        (
            "allowed_tools = '@web'\nconfirm_tools = { tool = 'web_fetch', when = 'url == 1' }",
            "sees only `args`",
        ),
        ("folders = 'notes'", "[folders.notes]"),
    ] {
        let errors = Workspace::with_tools(settings).fails("check");
        assert_has(&errors, cause);
        assert_has(&errors, "1 error in");
    }
    assert_has(
        Workspace::new()
            .write("toolsets/a.toml", "tools = '@b'")
            .write("toolsets/b.toml", "tools = '@a'")
            .fails("check"),
        "includes itself",
    );
}

#[test]
fn toolsets_are_edited_over_mcp_within_the_same_ceiling() {
    let workspace = Workspace::with_tools("");
    workspace.ok("apply");
    let mut client = Client::of(&workspace);
    client.ok("save_toolset", json!({"name": "research", "tools": ["@web"]}));
    client.ok("save_toolset", json!({"name": "careful", "tools": ["web_fetch"]}));
    client.ok(
        "update_task",
        json!({"task_id": "t", "allowed_tools": ["@research"], "confirm_tools": ["@careful"]}),
    );
    assert_has(
        &client.ok("save_toolset", json!({"name": "@research", "deny": ["read_feed"]}))["warnings"],
        "also changes `t`",
    );
    assert_eq!(
        (workspace.read("toolsets/research.toml").as_str(), names(&workspace).as_str()),
        ("tools = [\"@web\"]\ndeny = [\"read_feed\"]\n", "web_fetch:@research ")
    );

    for (tool, arguments, cause) in [
        (
            "save_toolset",
            json!({"name": "research", "tools": ["@web", "run_command"]}),
            "[serve] deny",
        ),
        ("save_toolset", json!({"name": "spare", "tools": ["http_request"]}), "[serve] deny"),
        ("save_toolset", json!({"name": "careful", "tools": []}), "`tools` is missing"),
        ("save_toolset", json!({"name": "careful", "deny": ["web_*"]}), "weaken `confirm_tools`"),
        ("save_toolset", json!({"name": "../tools/x", "tools": ["@web"]}), "will not do"),
        (
            "update_task",
            json!({"task_id": "t", "confirm_tools": "__remove__"}),
            "weaken `confirm_tools`",
        ),
        (
            "create_task",
            json!({"name": "x", "prompt": "Go.", "allowed_tools": ["run_command"]}),
            "[serve] deny",
        ),
        ("save_toolset", json!({"name": "spare", "tools": ["@web"], "description": KEY}), "secret"),
        ("delete_toolset", json!({"name": "research"}), "is used by `t`"),
    ] {
        assert_has(client.fails(tool, arguments), cause);
    }
    client.ok("save_toolset", json!({"name": "spare", "tools": ["@memory"]}));
    assert_eq!(client.ok("list_options", json!({}))["toolsets"][2]["name"], "@spare");
    client.ok("delete_toolset", json!({"name": "spare"}));
    workspace.ok("plan --exit-code");
}
