use crate::delivery::{add_channel, slack};
use crate::support::*;

const TASK: &str = "prompt = 'Go.'\ntimeout_seconds = 30\nmcp_servers = 'kit'\nconfirm_tools = [{ tool = 'echo', when = \"args.state == 'closed'\" }, 'big']\n";

fn asking() -> (Model, Workspace) {
    let calls = Say::Calls(vec![
        ("echo", json!({"text": "label"})),
        ("echo", json!({"text": "close", "state": "closed"})),
    ]);
    let model = Model::says([calls.clone(), text("Done"), calls, text("Done")]);
    let workspace = Workspace::with_model(&model);
    (model, workspace)
}

fn only_request(workspace: &Workspace) -> String {
    let waiting = workspace.json("approve");
    assert_eq!(waiting.as_array().unwrap().len(), 1, "{waiting}");
    waiting[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn an_unattended_call_is_stored_announced_and_made_exactly_once() {
    let ((model, workspace), slack) = (asking(), slack(|_| None));
    add_channel(&workspace, &slack);
    workspace.exec(&format!("{TASK}output_channel = 'team'")).exits(0);
    workspace.ok("exec t");
    let id = only_request(&workspace);
    assert_has(&model.results()[1], &format!("stored as request {id}"));
    assert_eq!(
        slack
            .requests()
            .iter()
            .filter(|request| request.text.contains(&format!("runner approve {id}")))
            .count(),
        1
    );
    assert_lacks(workspace.read("server-calls"), "close");

    let both = [workspace.spawn(&["approve", &id]), workspace.spawn(&["approve", &id])]
        .map(|process| process.wait().stdout);
    assert_eq!(both.concat(), "echo: close\n");
    assert_eq!(
        workspace.read("server-calls").matches(r#"echo {"text":"close","state":"closed"}"#).count(),
        1
    );
    assert_has(workspace.fails(&format!("deny {id}")), "already approved");
    assert_has(
        workspace.ok(&format!("logs {}", workspace.runs()[0]["id"].as_str().unwrap())),
        "was approved, and gave: echo: close",
    );
}

#[test]
fn a_request_can_be_denied_and_lapses_with_time_or_a_change() {
    for way in ["denied", "time", "change"] {
        let (_model, workspace) = asking();
        workspace.at("2027-03-01T09:00:00").exec(TASK).exits(0);
        let id = only_request(&workspace);
        match way {
            "denied" => workspace.ok(&format!("deny {id}")),
            "time" => workspace.at("2027-03-08T09:01:00").ok("check"),
            _ => workspace.edit("tasks/t.toml", "Go.", "Stop.").ok("apply"),
        };
        assert_has(
            workspace.fails(&format!("approve {id}")),
            if way == "denied" { "already denied" } else { "lapsed" },
        );
        assert_lacks(workspace.read("server-calls"), "close");
    }
}

#[test]
fn a_rehearsal_without_a_terminal_neither_calls_nor_stores() {
    let (model, workspace) = asking();
    workspace.task("t", TASK).ok("run t");
    assert_has(&model.results()[1], "nobody is at the terminal");
    assert_eq!(
        (workspace.json("approve"), workspace.read("server-calls").lines().count()),
        (json!([]), 1)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn at_a_terminal_run_asks_and_passes_on_the_answer() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    for (answer, expected) in [
        ("y just this once", "adds: just this once]\necho: close"),
        ("n too soon", "refused this call. too soon"),
        ("", "refused"),
    ] {
        let (model, workspace) = asking();
        let keyboard =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(
            ptsname(&keyboard, Vec::new()).unwrap(),
            flags,
            rustix::fs::Mode::empty(),
        )
        .unwrap();
        rustix::io::write(&keyboard, format!("{answer}\n").as_bytes()).unwrap();
        let run = Process::start(
            workspace
                .task("t", TASK)
                .program(env!("CARGO_BIN_EXE_runner"))
                .args(["run", "t"])
                .stdin(terminal),
        );
        assert_has(run.wait().exits(0).stderr, "The model asks to call kit.echo");
        assert_has(&model.results()[1], expected);
    }
}

#[test]
fn another_spelling_does_not_slip_past_a_condition_and_waiting_calls_count() {
    let write = |path| ("write_file", json!({"path": path, "content": "x"}));
    let calls = vec![
        write("./a/../p.md"),
        write("free.md"),
        ("mine", json!({"n": 1})),
        ("mine", json!({"n": 2})),
    ];
    let model = Model::says([Say::Calls(calls), text("Done")]);
    let workspace = Workspace::with_model(&model);
    workspace.configure("[folders.notes]\npath = 'notes'\nwrite = true").write("notes/a/b", "");
    workspace.write("tools/mine.toml", "description = 'd'\ncommand = ['x']\nmax_calls = 1\nparameters.n = { type = 'integer', description = 'd' }");
    let rules =
        "confirm_tools = ['mine', { tool = 'write_file', when = \"args.path == 'notes/p.md'\" }]";
    workspace
        .exec(&format!(
            "prompt = 'Go.'\nfolders = 'notes'\nallowed_tools = ['@files', 'mine']\n{rules}"
        ))
        .exits(0);
    assert_eq!([workspace.read("notes/p.md"), workspace.read("notes/free.md")], ["", "x"]);
    assert_eq!(workspace.json("approve").as_array().unwrap().len(), 2);
}

#[test]
fn a_misspelt_condition_or_denial_does_not_let_a_call_through() {
    let write = ("write_file", json!({"path": "p.md", "content": "x"}));
    let model = Model::says([Say::Calls(vec![write]), text("Done")]);
    let workspace = Workspace::with_model(&model);
    workspace.configure("[folders.notes]\npath = 'notes'\nwrite = true").write("notes/a", "");
    let task = "prompt = 'Go.'\nfolders = 'notes'\n";
    let rule = "confirm_tools = [{ tool = 'write_file', when = \"args.pth == 'notes/p.md'\" }]";
    workspace.exec(&format!("{task}{rule}")).exits(0);
    assert_eq!(workspace.json("approve").as_array().unwrap().len(), 1);

    workspace.write("toolsets/look.toml", "tools = ['@files']\ndeny = ['write_fil']");
    workspace.exec(&format!("{task}allowed_tools = '@look'")).exits(1);
    assert_has(workspace.json("history").to_string(), "did you mean `write_file`");
    assert_eq!(workspace.read("notes/p.md"), "");
}
