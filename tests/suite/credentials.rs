use crate::support::*;

#[test]
fn a_stored_credential_is_shown_masked_and_used_by_runs() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .unset("KEY")
        .spawn(&["config", "set-credential", "KEY"])
        .feed(format!("\u{feff}{KEY}\r\n"))
        .wait()
        .exits(0);
    assert_eq!(
        workspace.ok("config get-credential KEY"),
        "KEY = ********cdef (from the owner-only credentials file)\n"
    );
    workspace.exec("prompt = 'Go.'").exits(0);
    workspace.env("KEY", "from-the-shell").ok("exec t");
    let keys: Vec<String> =
        model.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(keys, [format!("Bearer {KEY}"), "Bearer from-the-shell".into()]);
}

#[test]
fn credentials_need_no_workspace_and_a_damaged_file_is_not_overwritten() {
    let workspace = Workspace::bare();
    assert_has(workspace.fails("config get-credential A"), "set-credential A");
    assert_has(workspace.fails("config set-credential A"), "empty");
    workspace.ok("config set-credential A short");
    assert_has(workspace.ok("config get-credential A"), "A = ******** (");
    workspace.write("../data/.credentials.json", "{\"A\": \"sho");
    assert_has(workspace.fails("config set-credential B value"), "damaged");
    assert_eq!(workspace.read("../data/.credentials.json"), "{\"A\": \"sho");
}

#[cfg(unix)]
#[test]
fn all_state_is_for_its_owner_only() {
    use std::os::unix::fs::PermissionsExt;
    let workspace = Workspace::new();
    workspace.ok("config set-credential A value");
    workspace.exec("report = 'x'").exits(0);
    for entry in walkdir::WalkDir::new(workspace.home.join("data")) {
        let entry = entry.unwrap();
        assert_eq!(
            entry.path().metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{}",
            entry.path().display()
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_keyring_that_never_answers_does_not_hang_a_look_up() {
    let workspace = Workspace::bare();
    let socket = tempfile::tempdir().unwrap();
    let _silent = std::os::unix::net::UnixListener::bind(socket.path().join("bus")).unwrap();
    workspace
        .unset("RUNNER_KEYRING")
        .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", socket.path().display()));
    assert_has(workspace.fails("config get-credential A"), "did not answer");
}

#[cfg(windows)]
#[test]
#[ignore = "writes to Credential Manager: run it in a scratch Wine prefix or on a throw-away machine"]
fn credential_manager_holds_runner_s_secrets_and_gives_assiststudio_s() {
    let workspace = Workspace::bare();
    let name = format!("Test{}", std::process::id());
    let store: std::sync::Arc<keyring_core::CredentialStore> =
        windows_native_keyring_store::Store::new().unwrap();
    let entry = |owner: &str| {
        let target = format!("{owner}/{name}");
        keyring_core::Entry::new_in_store_with_modifiers(
            &store,
            "test",
            &name,
            &[("target", target.as_str())].into(),
        )
        .unwrap()
    };
    entry("FieldCure.AssistStudio").set_password("assiststudio-key-ending-in-1111").unwrap();
    assert_has(
        workspace.unset("RUNNER_KEYRING").ok(&format!("config get-credential {name}")),
        "1111 (from the OS keyring)",
    );
    assert_has(workspace.ok(&format!("config set-credential {name} {KEY}")), "the OS keyring");
    assert_has(
        workspace.ok(&format!("config get-credential {name}")),
        "cdef (from the OS keyring)",
    );
    entry("FieldCure.AssistStudio").delete_credential().unwrap();
    entry("runner").delete_credential().unwrap();
}

#[cfg(windows)]
#[test]
fn data_lives_under_local_app_data() {
    let workspace = Workspace::new();
    workspace
        .unset("RUNNER_DATA_DIR")
        .task("t", "schedule = '@daily'\nreport = 'x'")
        .ok("render --scheduler cron --out out");
    assert_has(workspace.read("out/t.cron").replace("''", ""), r"\AppData\Local\runner\test");
}
