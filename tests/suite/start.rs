//! The first commands of a new user.

use crate::support::*;

/// Lists two models, and then answers as one.
fn ollama() -> HttpServer {
    HttpServer::start(|request| match request.path.as_str() {
        "/api/tags" => Answer::new(
            200,
            json!({"models": [{"name": "nomic-embed-text", "size": 1}, {"name": "huge:1t", "size": 1u64 << 50}]}),
        ),
        _ => Answer::new(
            200,
            json!({"message": {"role": "assistant", "content": "Good morning."}, "done": true}),
        ),
    })
}

#[test]
fn init_without_a_key_gives_a_workspace_that_runs() {
    let workspace = Workspace::bare();
    assert_has(workspace.ok("init"), "No API key");
    assert_has(workspace.ok("run hello"), "Hello! It is");
    for (file, kind) in [("runner.toml", "runner"), ("tasks/hello.toml", "task")] {
        let text = workspace.read(file);
        let schema = text.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
        assert_eq!(
            workspace.read(&format!("{}{schema}", if kind == "task" { "tasks/" } else { "" })),
            workspace.ok(&format!("schema {kind}"))
        );
    }
    assert_has(workspace.fails("init"), "a workspace already");
}

#[test]
fn init_writes_a_model_for_each_key_and_for_ollama_but_never_the_key() {
    let (workspace, ollama) = (Workspace::bare(), ollama());
    workspace
        .env("ANTHROPIC_API_KEY", KEY)
        .env("GROQ_API_KEY", "gsk-dummy")
        .env("OLLAMA_HOST", &ollama.url);
    assert_has(workspace.ok("init one"), "runner config set-credential GROQ_API_KEY");
    let config = workspace.read("one/runner.toml");
    for part in ["default_model = \"claude\"", "[models.groq]", "model = \"huge:1t\""] {
        assert_has(&config, part);
    }
    assert_lacks(&config, KEY);
    workspace.ok("init two --store-keys --model-name ollama");
    assert_eq!(workspace.ok("-C two run hello"), "Good morning.\n");
    workspace.unset("GROQ_API_KEY").ok("config get-credential GROQ_API_KEY");
}

#[cfg(unix)]
#[test]
fn the_workspace_is_the_named_the_nearest_or_the_default_one() {
    let workspace = Workspace::bare();
    assert_has(workspace.fails("check"), "runner init");
    workspace.ok("config init");
    assert_eq!(workspace.json("plan")["workspace"], "default");
    workspace
        .write("../runner.toml", "name = 'above'")
        .write("a/runner.toml", "name = 'a'")
        .write("b/runner.toml", "name = 'b'");
    assert_eq!(workspace.json("plan")["workspace"], "above");
    assert_eq!(workspace.env("RUNNER_WORKSPACE", "a").json("plan")["workspace"], "a");
    assert_eq!(workspace.json("plan -C b")["workspace"], "b");
}

#[test]
fn the_demo_needs_no_model_uses_one_that_it_finds_and_leaves_nothing() {
    let (workspace, ollama) = (Workspace::bare(), ollama());
    let shown = workspace.ok("demo");
    for part in ["+ heartbeat", "Alive on", "Succeeded", "No model was found"] {
        assert_has(&shown, part);
    }
    assert_has(workspace.env("OLLAMA_HOST", &ollama.url).ok("demo"), "Good morning.");
    assert!(!workspace.home.join("data").exists() && workspace.read("../calls").is_empty());
}

#[test]
fn doctor_says_which_local_models_fit() {
    let (workspace, ollama) = (Workspace::new(), ollama());
    let report: Value = serde_json::from_str(
        &workspace.env("OLLAMA_HOST", &ollama.url).run("doctor --json").exits(1).stdout,
    )
    .unwrap();
    assert_eq!(
        report["hardware"]["ollama_models"][1],
        json!({"name": "huge:1t", "size": 1u64 << 50, "fit": "no"})
    );
    assert!(report["hardware"]["cores"].as_u64().unwrap() > 0);
    assert_has(&report["findings"], "nothing is applied");
}
