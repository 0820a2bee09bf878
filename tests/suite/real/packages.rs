use crate::support::*;

#[test]
#[ignore = "needs npm, Python, their registries, and root for a network namespace"]
fn npm_and_pypi_packages_install_pin_and_then_run_offline() {
    let workspace = Workspace::with_tools("mcp_servers = ['files', 'time']");
    // The installers need this machine's own registry settings.
    let settings: Vec<String> = std::env::vars()
        .map(|(name, _)| name)
        .filter(|name| {
            ["npm_config_", "pip_", "pyenv_"]
                .iter()
                .any(|start| name.to_lowercase().starts_with(start))
        })
        .collect();
    workspace.inherit(&settings.iter().map(String::as_str).collect::<Vec<_>>()).inherit(&[
        "PATH",
        "HOME",
        "NODE_EXTRA_CA_CERTS",
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
    ]);
    workspace.configure("[servers.files]\npackage = 'npm:@modelcontextprotocol/server-filesystem'\nargs = '.'\n[servers.time]\npackage = 'pypi:mcp-server-time'");
    workspace.write(
        "runner.lock",
        "[packages]\n'npm:@modelcontextprotocol/server-filesystem' = '2026.1.14'\n",
    );
    assert_has(workspace.ok("plan"), "pypi:mcp-server-time will be installed");
    workspace.ok("apply");
    let lock: toml::Table = workspace.read("runner.lock").parse().unwrap();
    assert_eq!(
        lock["packages"]["npm:@modelcontextprotocol/server-filesystem"].as_str(),
        Some("2026.1.14")
    );
    assert_has(&lock["packages"]["pypi:mcp-server-time"], "20");

    let offline = |arguments: &str| {
        Process::start(
            workspace
                .program("unshare")
                .args(["--net", env!("CARGO_BIN_EXE_runner")])
                .args(arguments.split(' ')),
        )
        .wait()
        .exits(0)
        .stdout
    };
    assert_has(offline("apply"), "No changes");
    assert_has(
        offline(r#"tools t --call get_current_time --args {"timezone":"Asia/Seoul"}"#),
        "+09:00",
    );
    assert_has(
        offline(r#"tools t --call read_text_file --args {"path":"runner.lock"}"#),
        "[packages]",
    );
    assert_has(workspace.ok("server update files"), "runner.lock has changed");
    assert_has(workspace.ok("plan"), "server-filesystem: 2026.1.14 -> ");
    assert_has(
        workspace.configure("[servers.bad]\npackage = 'npm:--global'").fails("check"),
        "not a package",
    );
}
