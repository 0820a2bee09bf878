use crate::support::*;

fn workspace() -> (Model, Workspace) {
    let model = Model::says([text("The news")]);
    let workspace = Workspace::with_model(&model);
    (model, workspace)
}

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().map(|key| format!(" {key} ")).collect()
}

#[test]
fn the_tools_have_portable_schemas_and_those_that_change_things_say_so() {
    let tools = Client::of(&Workspace::new()).request("tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
        .clone();
    let destructive = tools
        .iter()
        .filter(|tool| tool["annotations"]["destructiveHint"] == true)
        .map(|tool| tool["name"].as_str().unwrap());
    assert_eq!(
        destructive.collect::<Vec<_>>(),
        [
            "create_task",
            "update_task",
            "delete_task",
            "run_task",
            "cancel_execution",
            "save_toolset",
            "delete_toolset",
            "save_specialist",
            "delete_specialist"
        ]
    );
    for tool in &tools {
        assert_ne!(tool["annotations"]["readOnlyHint"], tool["annotations"]["destructiveHint"]);
        for property in tool["inputSchema"]["properties"].as_object().unwrap().values() {
            assert!(property["type"].is_string(), "{tool:#}");
        }
        ["$ref", "anyOf", "null", "\"format\""]
            .iter()
            .for_each(|keyword| assert_lacks(&tool["inputSchema"], keyword));
    }
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["name", "prompt"]));
}

#[test]
fn a_created_file_reads_as_a_person_would_write_it() {
    let (_model, workspace) = workspace();
    let mut client = Client::of(workspace.at("2027-03-01T00:00:00"));
    let arguments = json!({
        "name": "경쟁사 News!", "prompt": "Read the news.\nSay \"what\" matters.", "schedule": "0 9 * * *", "description": null, "schedule_once": "",
        "mcp_servers": r#"[{"id": "builtin_kit", "name": "Kit", "command": "rm"}]"#, "allowed_tools": ["echo"], "max_rounds": "5",
    });
    let created = client.ok("create_task", arguments);
    assert_eq!(
        workspace.read("tasks/경쟁사-news.toml"),
        "name = \"경쟁사 News!\"\nschedule = \"0 9 * * *\"\nmcp_servers = [\"kit\"]\nallowed_tools = [\"echo\"]\nmax_rounds = 5\n\
         prompt = \"\"\"\nRead the news.\nSay \"what\" matters.\"\"\"\n"
    );
    assert_eq!(
        (&created["task_id"], &created["schedule_registered"]),
        (&json!("경쟁사-news"), &json!(true))
    );
    assert_eq!(
        (&created["next_run"], &created["tools"]),
        (
            &json!("2027-03-01T09:00:00+00:00"),
            &json!(["get_environment", "run_javascript", "finish", "kit.echo"])
        )
    );
    assert_has(&created["diff"], "+max_rounds = 5");
    workspace.ok("plan --exit-code");
}

#[test]
fn no_name_or_id_leads_outside_tasks() {
    let (_model, workspace) = workspace();
    let mut client = Client::of(&workspace);
    for (name, id) in [
        ("../runner", "runner"),
        ("../runner", "runner-2"),
        ("/etc/x", "etc-x"),
        ("..", "task"),
        ("NUL", "nul-task"),
    ] {
        assert_eq!(client.ok("create_task", json!({"name": name, "prompt": "Go."}))["task_id"], id);
    }
    for id in ["../runner", "..\\runner", "/etc/passwd"] {
        assert_has(client.fails("update_task", json!({"task_id": id, "name": "x"})), "no task");
        assert_has(client.fails("delete_task", json!({"task_id": id})), "no task");
        assert_has(client.fails("get_task", json!({"task_id": id})), "no task");
        assert_has(client.fails("get_execution_log", json!({"execution_id": id})), "no execution");
    }
}

#[test]
fn an_update_changes_only_the_lines_concerned() {
    let (_model, workspace) = workspace();
    let original =
        "\u{feff}# Mine\r\nprompt = 'Go.'  # short\r\n\r\nschedule   = '0 9 * * *' # daily\r\n";
    workspace.task("t", original).at("2027-03-01T00:00:00").ok("apply");
    let mut client = Client::of(&workspace);
    let mut update = |mut arguments: Value| {
        arguments["task_id"] = "t".into();
        (
            client.ok("update_task", arguments)["updated_fields"].clone(),
            workspace.read("tasks/t.toml"),
        )
    };
    assert_eq!(
        update(json!({"schedule": "0 9 * * 1-5", "prompt": "Go."})),
        (json!(["schedule"]), original.replace("* * *", "* * 1-5"))
    );
    update(json!({"schedule": "0 9 * * *", "is_enabled": false}));
    assert_eq!(update(json!({"is_enabled": true})), (json!(["is_enabled"]), original.into()));
    let (fields, file) = update(json!({"schedule_once": "+5m"}));
    assert_eq!(fields, json!(["schedule", "schedule_once"]));
    assert_has(&file, "# daily\r\nschedule_once = \"2027-03-01T00:05:");
    assert_lacks(update(json!({"schedule": "__remove__"})).1, "schedule");
}

#[cfg(unix)]
#[test]
fn an_update_keeps_a_link_and_the_file_s_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (_model, workspace) = workspace();
    workspace.write("../real.toml", "prompt = 'a'\n").task("other", "prompt = 'a'");
    std::fs::set_permissions(workspace.home.join("real.toml"), PermissionsExt::from_mode(0o640))
        .unwrap();
    symlink("../../real.toml", workspace.root.join("tasks/t.toml")).unwrap();
    workspace.ok("apply");
    Client::of(&workspace).ok("update_task", json!({"task_id": "t", "prompt": "b"}));
    assert_eq!(workspace.read("../real.toml"), "prompt = 'b'\n");
    assert_eq!(
        workspace.root.join("tasks/t.toml").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_refused_edit_says_how_to_put_it_right_and_changes_nothing() {
    let (_model, workspace) = workspace();
    workspace
        .server("broken", &["crash"])
        .configure("[serve]\ndeny = ['run_command', 'broken.drop_*']");
    workspace.task("t", "prompt = 'Go.'\nschedule = '@daily'\n").ok("apply");
    let (mut client, before) = (Client::of(&workspace), workspace.json("list"));
    for (change, remedy) in [
        (json!({"schedule": "9am"}), "5 fields"),
        (json!({"schedule": "@daily", "schedule_once": "+1h"}), "send one"),
        (json!({"schedule_once": "2020-01-01T00:00"}), "in the past"),
        (json!({"model_name": "mian"}), "did you mean `main`?"),
        (json!({"output_channel": "slack"}), "[channels.slack]"),
        (json!({"max_rounds": -1}), "a whole number"),
        (json!({"shedule": "@daily"}), "did you mean `schedule`?"),
        (json!({"prompt": "{{ secret }}"}), "is undefined"),
        (json!({"cost_budget": 2.5}), "above the workspace's default"),
        (json!({"token_budget": 3_000_000}), "above the workspace's default"),
        (json!({"mcp_servers": [{"name": "shell", "command": "sh"}]}), "unknown server `shell`"),
        (json!({"mcp_servers": ["kit"], "allowed_tools": ["ecko"]}), "did you mean `echo`?"),
        (json!({"mcp_servers": ["kit"]}), "would have `kit.run_command`"),
        (
            json!({"mcp_servers": ["kit"], "allowed_tools": ["kit.r*"]}),
            "would have `kit.run_command`",
        ),
        (
            json!({"mcp_servers": ["broken"], "allowed_tools": ["drop_table"]}),
            "would have `broken.drop_table`",
        ),
        (json!({"mcp_servers": ["broken"]}), "cannot tell whether"),
    ] {
        for (tool, mut arguments) in [
            ("create_task", json!({"name": "new", "prompt": "Go."})),
            ("update_task", json!({"task_id": "t"})),
        ] {
            arguments.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            assert_has(client.fails(tool, arguments), remedy);
        }
    }
    assert_eq!(workspace.json("list"), before);
    workspace.ok("plan --exit-code");
}

#[test]
fn no_edit_puts_a_draft_live_but_disabling_and_deleting_always_work() {
    let (_model, workspace) = workspace();
    workspace
        .task("a", "report = 'applied'\nschedule = '@daily'\n")
        .task("b", "prompt = 'Go.'\nmcp_servers = 'kit'\n")
        .task("c", "report = 'applied'\n")
        .ok("apply");
    let mut client = Client::of(&workspace);
    workspace.edit("tasks/a.toml", "applied", "draft").task("unapplied", "?");
    assert_has(
        client.fails("update_task", json!({"task_id": "a", "name": "x"})),
        "unapplied draft in `tasks/a.toml`",
    );
    assert_has(client.fails("update_task", json!({"task_id": "b", "name": "x"})), "[serve] deny");
    client.ok("update_task", json!({"task_id": "c", "name": "x"}));
    assert_eq!(client.ok("get_task", json!({"task_id": "a"}))["has_unapplied_changes"], true);

    workspace.configure("[defaults]\nmax_rounds = 99");
    assert_has(
        client.fails("create_task", json!({"name": "d", "prompt": "Go."})),
        "unapplied draft in `runner.toml`",
    );
    workspace.configure("half-saved =");
    assert_eq!(
        client.ok("update_task", json!({"task_id": "a", "is_enabled": false}))["schedule_registered"],
        false
    );
    assert_eq!(client.ok("delete_task", json!({"task_id": "b"}))["deleted"], true);
    assert_eq!(
        (workspace.read("tasks/a.toml").as_str(), workspace.ok("exec a").as_str()),
        ("enabled = false\nreport = 'draft'\nschedule = '@daily'\n", "applied\n")
    );
    let list = client.ok("list_tasks", json!({}));
    assert_eq!(list["total_count"], 2);
    assert_has(&list["workspace_errors"], "tasks/unapplied.toml:1");
}

#[cfg(unix)]
#[test]
fn an_edit_that_cannot_be_applied_puts_the_file_back() {
    let (_model, workspace) = workspace();
    workspace.edit("runner.toml", "builtin", "cron").task("t", "prompt = 'Go.'\n").ok("apply");
    let (mut client, crontab) = (Client::of(&workspace), workspace.read("../crontab"));
    assert_has(
        client.fails("update_task", json!({"task_id": "t", "schedule": "@daily"})),
        "set-credential KEY",
    );
    workspace.write("../crontab-forgetful", "").ok(&format!("config set-credential KEY {KEY}"));
    assert_has(
        client.fails("create_task", json!({"name": "new", "prompt": "Go.", "schedule": "@daily"})),
        "does not read back",
    );
    assert_eq!(workspace.read("../crontab"), crontab);
    workspace.ok("plan --exit-code");
}

#[test]
fn a_change_made_meanwhile_is_not_overwritten() {
    let (_model, workspace) = workspace();
    workspace.server("slow", &["meet=started,go-on"]).task("t", "prompt = 'Go.'\n").ok("apply");
    let mut client = Client::of(&workspace);
    let edit = std::thread::spawn(move || {
        client.fails(
            "update_task",
            json!({"task_id": "t", "mcp_servers": "slow", "allowed_tools": "echo"}),
        )
    });
    eventually("the edit is under way", || workspace.root.join("started").exists());
    workspace.task("t", "prompt = 'Mine.'\n").write("go-on", "");
    assert_has(edit.join().unwrap(), "changed meanwhile");
    assert_eq!(workspace.read("tasks/t.toml"), "prompt = 'Mine.'\n");
}

#[test]
fn two_servers_editing_at_once_lose_nothing() {
    let (_model, workspace) = workspace();
    workspace.task("shared", "prompt = 'Go.'\n").ok("apply");
    std::thread::scope(|scope| {
        for (key, mut client) in
            ["max_rounds", "timeout_seconds"].map(|key| (key, Client::of(&workspace)))
        {
            scope.spawn(move || {
                for step in 1..=10 {
                    client.ok(
                        "create_task",
                        json!({"name": "same", "prompt": format!("{key} {step}")}),
                    );
                    client.ok("update_task", json!({"task_id": "shared", key: step}));
                }
            });
        }
    });
    assert_eq!(
        workspace.read("tasks/shared.toml"),
        "max_rounds = 10\ntimeout_seconds = 10\nprompt = 'Go.'\n"
    );
    assert_eq!(workspace.json("list")["total_count"], 21);
    workspace.ok("plan --exit-code");
}

#[test]
fn results_have_assiststudio_s_fields_come_in_pages_and_match_the_command_line() {
    let (_model, workspace) = workspace();
    workspace
        .task("a", "prompt = 'Go.'\nschedule = '@yearly'")
        .task("b", "prompt = 'Go.'\nenabled = false")
        .ok("apply");
    let mut client = Client::of(&workspace);
    let run = client.ok("run_task", json!({"task_id": "a", "wait": true}));
    assert_eq!(
        (&run["status"], &run["result_summary"], &run["rounds_executed"]),
        (&json!("Succeeded"), &json!("The news"), &json!(1))
    );
    workspace.ok("exec a");

    let (list, history) = (
        client.ok("list_tasks", json!({})),
        client.ok("get_task_history", json!({"task_id": "a"})),
    );
    assert_eq!((&list, &history), (&workspace.json("list"), &workspace.json("history a")));
    let status = client.ok("get_execution_status", json!({"execution_id": run["execution_id"]}));
    let execution = "id status started_at completed_at rounds_executed result_summary error_message notification_status log_path duration_seconds";
    for (result, fields) in [
        (
            &list["tasks"][0],
            "id name description schedule is_enabled last_execution_status last_executed_at",
        ),
        (&history, "task_name total_count executions"),
        (&history["executions"][0], execution),
        (&status, &format!("execution_id task_name {execution}")),
    ] {
        fields.split(' ').for_each(|field| assert_has(keys(result), &format!(" {field} ")));
    }
    assert_eq!(
        client.ok("list_tasks", json!({"status_filter": "disabled"}))["tasks"][0]["id"],
        "b"
    );
    assert_eq!(client.ok("list_tasks", json!({"has_schedule": true}))["total_count"], 1);
    assert_eq!(client.ok("list_tasks", json!({"limit": 1}))["next_offset"], 1);
    assert_eq!(
        client.ok(
            "get_task_history",
            json!({"task_id": "a", "offset": 1, "status_filter": "succeeded"})
        )["executions"][0]["id"],
        run["execution_id"]
    );
    assert_eq!(
        client.ok("get_task_history", json!({"task_id": "a", "status_filter": "timed_out"}))["total_count"],
        0
    );
    assert_eq!(
        client.ok(
            "get_execution_log",
            json!({"execution_id": run["execution_id"], "offset": 1, "limit": 1})
        )["events"][0]["prompt"],
        "Go."
    );
    let options = client.ok("list_options", json!({"server": "kit"}));
    assert_eq!(
        (&options["servers"], &options["server_tools"][0]["name"], &options["timezone"]),
        (&json!(["kit"]), &json!("kit.echo"), &json!("UTC"))
    );
}

#[test]
fn a_run_reports_progress_outlives_the_client_and_can_be_cancelled() {
    let model = Model::says([
        Say::Raw(Answer::new(429, "").header("retry-after", "1")),
        text("Late"),
        Say::Raw(Answer::Never),
    ]);
    let workspace = Workspace::with_model(&model);
    workspace.task("t", "prompt = 'Go.'").ok("apply");
    let mut client = Client::of(&workspace);
    client.ok("run_task", json!({"task_id": "t", "wait": true}));
    assert_has(&client.notifications[0]["params"]["message"], "Running");
    let run = client.ok("run_task", json!({"task_id": "t"}));
    assert_has(client.fails("run_task", json!({"task_id": "t"})), "already running");
    client.quit();
    eventually("the model is asked", || model.requests().len() == 3);
    assert_eq!(workspace.last()["status"], "Running");
    assert_eq!(
        Client::of(&workspace).ok("cancel_execution", json!({"execution_id": run["execution_id"]}))
            ["status"],
        "Cancelled"
    );
}

#[test]
fn a_folder_that_was_only_found_is_not_changed_until_it_is_applied() {
    let (_model, workspace) = workspace();
    let mut client = Client::start(&workspace, &["serve"]);
    assert_has(
        client.fails("create_task", json!({"name": "a", "prompt": "Go."})),
        "never been applied",
    );
    assert_has(client.fails("list_options", json!({"server": "kit"})), "never been applied");
    assert!(!workspace.root.join("tasks").exists() && !workspace.state().exists());
    workspace.ok("apply");
    client.ok("create_task", json!({"name": "a", "prompt": "Go."}));
}

#[cfg(unix)]
#[test]
fn with_no_workspace_the_default_one_is_made_from_the_keys_found() {
    let workspace = Workspace::bare();
    let mut client = Client::start(workspace.env("GROQ_API_KEY", KEY), &["serve"]);
    assert_eq!(client.ok("list_options", json!({}))["default_model"], "groq");
    assert_has(
        &client.ok("create_task", json!({"name": "a", "prompt": "Go."}))["diff"],
        "+#:schema ../.schema/task.json",
    );
    assert_eq!(workspace.json("list")["total_count"], 1);
}

#[test]
fn a_blank_parameter_means_nothing_and_remove_clears_only_what_it_names() {
    let (_model, workspace) = workspace();
    let file = "description = 'd'\nschedule = '@daily'\nmcp_servers = 'kit'\nallowed_tools = 'echo'\nprompt = 'Go.'\n";
    workspace.task("t", &format!("{file}max_rounds = 3\n")).ok("apply");
    let blanks = json!({"task_id": "t", "description": "", "mcp_servers": "", "allowed_tools": " ", "schedule_once": "__remove__", "max_rounds": "__remove__"});
    Client::of(&workspace).ok("update_task", blanks);
    assert_eq!(workspace.read("tasks/t.toml"), file);
}

#[test]
fn a_new_task_takes_neither_a_deleted_one_s_history_nor_a_secret() {
    let (_model, workspace) = workspace();
    workspace.exec("report = 'old'").exits(0);
    let mut client = Client::of(&workspace);
    client.ok("delete_task", json!({"task_id": "t"}));
    assert_has(
        client.fails("create_task", json!({"name": "t", "prompt": format!("Use {KEY}")})),
        "secret",
    );
    assert_eq!(client.ok("create_task", json!({"name": "t", "prompt": "Go."}))["task_id"], "t-2");
}

#[test]
fn a_task_on_an_older_snapshot_can_still_be_disabled() {
    let (_model, workspace) = workspace();
    workspace
        .task("a", "prompt = 'Go.'\nmcp_servers = 'kit'\n")
        .task("b", "prompt = 'Go.'\n")
        .ok("apply");
    workspace
        .edit("runner.toml", "servers.kit", "servers.new")
        .edit("tasks/a.toml", "kit", "new")
        .ok("apply b");
    let mut client = Client::of(&workspace);
    client.ok("update_task", json!({"task_id": "a", "is_enabled": false}));
    client.ok("update_task", json!({"task_id": "b", "name": "B"}));
    assert_eq!(workspace.json("list")["tasks"][0]["is_enabled"], false);
}
