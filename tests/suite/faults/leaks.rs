use super::*;

/// Every secret has this in it.
const MARK: &str = "s3cr3t";

#[test]
fn no_secret_shows_in_any_output_state_entry_request_or_other_child() {
    // It refuses whatever it gets, and quotes all of that back.
    let tattler = HttpServer::start(|request| {
        Answer::new(
            400,
            json!({"error": format!("{} {:?} {}", request.path, request.headers.values(), request.text)}),
        )
    });
    let listener = HttpServer::start(|_| Answer::new(200, "{}"));
    let calls = vec![
        ("env", json!({})),
        (
            "run_command",
            json!({"command": if cfg!(windows) { "set & type notes\\all.txt" } else { "env; cat notes/all.txt" }}),
        ),
        ("read_file", json!({"path": "notes/all.txt"})),
        ("search_files", json!({"directory": "notes", "content_pattern": "all"})),
        ("search_documents", json!({"query": "all"})),
        ("own", json!({})),
        ("run_javascript", json!({"code": "typeof process"})),
    ];
    let secrets: BTreeMap<&str, String> =
        ["MODEL", "SERVER", "HEADER", "BOT", "SMTP", "KAKAO", "TOOL", "SEARCH", "FILE"]
            .into_iter()
            .map(|name| (name, format!("{name}-{MARK}/+\"0123456789")))
            .chain(
                ["HOOK", "BEAT"]
                    .map(|name| (name, format!("{}/{name}-{MARK}-0123456789", tattler.url))),
            )
            .collect();
    let everything = secrets.values().map(|value| format!("all {value}\n")).collect::<String>();
    let model = Model::says([Say::Calls(calls), text(&everything)]);

    let (workspace, url) =
        (Workspace::on(if cfg!(unix) { "cron" } else { "builtin" }), &tattler.url);
    workspace
        .write("notes/all.txt", &everything)
        .write("../key", format!("{}\r\n", secrets["FILE"]));
    workspace.write(
        "tools/own.toml",
        format!("description = 'x'\n[http]\nurl = '{url}'\nheaders.X-Key = {{ secret = 'TOOL' }}"),
    );
    workspace.configure(&format!(
        "default_model = 'good'\nfallback_channel = 'listener'\nheartbeat_url = {{ secret = 'BEAT' }}
        models.good = {{ provider = 'openai-compatible', model = 'm', base_url = '{}', api_key = {{ secret = 'MODEL' }} }}
        models.bad = {{ provider = 'gemini', model = 'm', base_url = '{url}', api_key = {{ file = '../key' }} }}
        servers.kit.command = {stand_in}
        servers.crash = {{ command = {stand_in}, args = ['crash'], env.TOKEN = {{ secret = 'SERVER' }} }}
        servers.remote = {{ url = {{ secret = 'HOOK' }}, headers.Authorization = {{ secret = 'HEADER' }} }}
        channels.listener = {{ type = 'webhook', url = '{}' }}
        channels.slack = {{ type = 'slack', url = {{ secret = 'HOOK' }} }}
        channels.telegram = {{ type = 'telegram', token = {{ secret = 'BOT' }}, chat_id = 1, base_url = '{url}' }}
        channels.kakao = {{ type = 'kakaotalk', client_id = {{ secret = 'KAKAO' }}, refresh_token = {{ secret = 'SMTP' }}, base_url = '{url}' }}
        web.search = {{ provider = 'tavily', base_url = '{url}', api_key = {{ secret = 'SEARCH' }} }}
        folders.notes.path = 'notes'\nknowledge.notes.paths = 'notes'",
        model.url,
        listener.url,
        stand_in = quoted(stand_in()),
    ));
    for (index, (name, value)) in
        secrets.iter().enumerate().filter(|(_, (name, _))| **name != "FILE")
    {
        workspace.spawn(&["config", "set-credential", name, value]).wait().exits(0);
        if index % 2 == 0 {
            workspace.env(name, value);
        }
    }
    let reach = "mcp_servers = 'kit'\nfolders = 'notes'\nknowledge = 'notes'\nallowed_tools = ['env', 'run_command', '@files', 'search_documents', 'own']";
    workspace
        .task("good", &format!("prompt = 'Go.'\nschedule = '@daily'\n{reach}\noutput_channel = ['listener', 'slack', 'telegram', 'kakao']"))
        .task("model", "prompt = 'Go.'\nmodel = 'bad'")
        .task("crash", "prompt = 'Go.'\nmcp_servers = 'crash'")
        .task("remote", "prompt = 'Go.'\nmcp_servers = 'remote'")
        .task("step", "report = '{{ context.a.error }}'\ncontext.a = { tool = 'web_search', args.query = 'x', optional = true }");

    let runs = ["good", "model", "crash", "remote", "step"].into_iter().flat_map(|id| {
        ["exec", "run", "logs", "logs --files", "tools", "run --dry-run"]
            .map(|command| format!("{command} {id}"))
    });
    let first = ["check", "plan", "apply"].map(String::from);
    let last = [
        "tick",
        "list",
        "history",
        "channel list",
        "channel test",
        "server list",
        "server test crash",
        "server test remote",
        "doctor --no-probe",
        "knowledge search all",
        "config get-credential MODEL",
        "render --scheduler systemd --out ../out",
        "render --scheduler launchd --out ../out",
    ];
    workspace.env("RUNNER_LOG", "trace");
    for command in first.into_iter().chain(runs).chain(last.map(String::from)) {
        let forms = if command.starts_with("exec") || command.starts_with("run") {
            &[""][..]
        } else {
            &["", " --json"]
        };
        for form in forms {
            let Outcome { stdout, stderr, .. } = workspace.run(&format!("{command}{form}"));
            let leak = stdout.lines().chain(stderr.lines()).find(|line| line.contains(MARK));
            assert_eq!(leak, None, "in `{command}{form}`");
        }
    }
    let mut client = Client::of(workspace.unset("RUNNER_LOG"));
    let over_mcp = [
        ("list_options", json!({})),
        ("get_task_history", json!({"task_id": "good"})),
        ("get_execution_log", json!({"execution_id": "good"})),
    ];
    over_mcp
        .into_iter()
        .for_each(|(tool, arguments)| assert_lacks(client.ok(tool, arguments), MARK));

    let rendered = workspace
        .home
        .join("out")
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert_lacks(
        rendered.chain([workspace.read("../crontab"), workspace.stored()]).collect::<String>(),
        MARK,
    );
    assert_has(&model.requests()[1].text, "all [redacted]");
    assert_lacks(
        model
            .requests()
            .iter()
            .chain(&listener.requests())
            .map(|request| &*request.text)
            .collect::<String>(),
        MARK,
    );
    // Redaction would hide a secret that a child was given, but not its name.
    let environments = model.requests()[1].text.clone();
    assert!(
        environments.contains("PATH=")
            && secrets.keys().all(|name| !environments.contains(&format!("{name}=")))
    );
}
