use rusqlite::Connection;

use crate::support::*;

const PROMPT: &str = "Fill in {{name}} and {% x %} {#1}.\r\nThen say \"done\".";

/// The caller keeps the connection, so that the latest rows are still only in the write-ahead log.
fn old_runner(workspace: &Workspace, config: &Value, columns: &str) -> Connection {
    workspace.write("../old/runner.json", format!("\u{feff}{config:#}"));
    let db = Connection::open(workspace.home.join("old/runner.db")).unwrap();
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE Tasks (Id, Name, Description, Prompt, Schedule, IsEnabled, MaxRounds, TimeoutSeconds, AllowedTools, McpServers,
            OutputChannel, CreatedAt, UpdatedAt, {columns});
         CREATE TABLE TaskExecutions (Id, TaskId, Status, StartedAt, CompletedAt, RoundsExecuted, ResultSummary, ErrorMessage,
            NotificationStatus, LogPath, CreatedAt);
         INSERT INTO TaskExecutions (Id, TaskId, Status, StartedAt, CompletedAt, RoundsExecuted, ResultSummary, ErrorMessage, NotificationStatus) VALUES
            ('E2', 'G1', 'TimedOut', '2026-04-08T06:30:00.1234567+00:00', NULL, 1, NULL, 'too slow', 'skipped'),
            ('E1', 'G1', 'Succeeded', '2026-04-07T06:30:00.1234567+00:00', '2026-04-07T06:30:02.1234567+00:00', 2, 'Old news', NULL, 'sent'),
            ('E3', 'G1', 'Running', '2026-04-09T06:30:00.1234567+00:00', NULL, 0, NULL, NULL, NULL);"
    ))
    .unwrap();
    let servers = json!([{"id": "s1", "name": "My Kit", "transportType": 0, "command": "kit", "arguments": ["-v"], "environmentVariableKeys": ["TOKEN"]}]);
    let insert = "INSERT INTO Tasks (Id, Name, Prompt, Schedule, IsEnabled, MaxRounds, TimeoutSeconds, AllowedTools, McpServers, OutputChannel, CreatedAt)
        VALUES ('G1', 'Daily news', ?, '0 9 * * 1-5', 1, 10, 300, '[\"echo\"]', ?, 'slack_team', 1),
               ('G2', 'Daily News', 'Second', 'every day', 0, 20, 60, NULL, '[]', 'kakaotalk_1', 2)";
    db.execute(insert, (PROMPT, servers.to_string())).unwrap();
    db
}

#[test]
fn version_1_becomes_a_workspace_with_its_history_and_the_source_is_untouched() {
    let workspace = Workspace::bare();
    let config = json!({"defaultPresetName": "Fast", "presets": {"Fast": {"providerType": "Claude", "modelId": "c-1", "temperature": 0.7}}, "retry": {}});
    let _db = old_runner(&workspace, &config, "PresetName");
    let source = || {
        ["runner.json", "runner.db", "runner.db-wal"]
            .map(|name| workspace.read(&format!("../old/{name}")))
    };
    let before = source();
    let said = workspace.ok("import ../old");
    for part in [
        "2 tasks and 3 runs",
        "/TN AssistStudio_Runner_G1 /F",
        "`retry`",
        "schedule `every day`",
        "`kakaotalk_1`",
        "SLACK_TEAM_WEBHOOK",
    ] {
        assert_has(&said, part);
    }
    assert_eq!(source(), before);
    assert_eq!(workspace.run("check").exits(0).stderr, "");
    assert_has(
        workspace.read("runner.toml"),
        "[servers.my-kit]\ncommand = \"kit\"\nargs = [\"-v\"]\nenv.TOKEN = { secret = \"McpEnv_s1_TOKEN\" }\n",
    );
    assert_eq!(
        workspace.read("tasks/daily-news-2.toml"),
        "#:schema ../.schema/task.json\nname = \"Daily News\"\nenabled = false\ntimeout_seconds = 60\nprompt = \"Second\"\n"
    );
    assert_eq!(workspace.statuses(), ["Succeeded", "TimedOut", "Interrupted"]);
    let first = &workspace.json("history daily-news")["executions"][2];
    assert_eq!(
        (&first["result_summary"], &first["duration_seconds"], &first["notification_status"]),
        (&json!("Old news"), &json!(2.0), &json!("sent"))
    );

    workspace.edit(
        "tasks/daily-news.toml",
        "mcp_servers = [\"my-kit\"]\nallowed_tools = [\"echo\"]",
        "",
    );
    assert_eq!(workspace.json("run daily-news --dry-run")["prompt"], PROMPT.replace('\r', ""));
    assert_has(workspace.fails("import ../old"), "a workspace already");
}

#[test]
fn version_2_keeps_one_time_schedules_models_and_default_servers_but_no_secret_in_the_files() {
    let workspace = Workspace::bare();
    let config = json!({
        "defaultModelName": "Local",
        "models": {"Local": {"providerType": "Ollama", "modelId": "gemma4", "baseUrl": "http://localhost:11434"}, "Big one": {"providerType": "OpenAI", "modelId": "g-1"}},
        "defaultMcpServers": [{"name": "web", "url": format!("https://example.com/mcp?k={KEY}")}, {"name": "essentials", "command": "dnx", "args": ["Essentials", format!("--api-key={KEY}"), "--token", KEY, format!("postgres://me:{KEY}@db/x")], "env": {"API_KEY": KEY, "MODE": "fast"}}],
    });
    let db = old_runner(&workspace, &config, "ModelName, ScheduleOnce, ExcludeDefaultServers");
    db.execute_batch("UPDATE Tasks SET Schedule = NULL, ScheduleOnce = '2099-01-01T09:00:00.0000000+09:00', ModelName = 'openai', ExcludeDefaultServers = 1 WHERE Id = 'G2'").unwrap();
    workspace.ok("import ../old/runner.json -C made");
    workspace.ok("check -C made");
    assert_has(
        workspace.read("made/tasks/daily-news.toml"),
        "mcp_servers = [\"my-kit\", \"web\", \"essentials\"]",
    );
    assert_has(
        workspace.read("made/tasks/daily-news-2.toml"),
        "schedule_once = \"2099-01-01T00:00:00+00:00\"\nmodel = \"Big one\"\ntimeout",
    );
    assert_has(workspace.read("made/runner.toml"), "env.MODE = \"fast\"");
    assert_lacks(workspace.read("made/runner.toml"), KEY);
    assert_has(workspace.ok("config get-credential McpEnv_builtin_essentials_API_KEY"), "cdef");
}

#[test]
fn a_source_that_is_missing_or_not_a_database_writes_nothing() {
    let workspace = Workspace::bare();
    assert_has(workspace.fails("import ../old"), "no runner.db");
    assert_has(
        workspace.write("../old/runner.db", "junk ".repeat(100)).fails("import ../old"),
        "not a database of AssistStudio Runner",
    );
    assert_eq!(workspace.root.read_dir().unwrap().count(), 0);
}
