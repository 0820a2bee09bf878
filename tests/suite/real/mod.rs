//! Tests beside real components. Each module runs inside its wrapper in `tests/real`; see `.ci/run`.
#![cfg(target_os = "linux")]

mod browser;
mod conformance;
mod conversation;
mod cron;
mod disk;
mod email;
mod https;
mod keyring;
mod kubernetes;
mod local_model;
mod mcp;
mod packages;
mod provider_mock;
mod sdk_types;
mod systemd;

/// A variable that the wrapper sets.
#[track_caller]
fn given(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this test inside its wrapper"))
}

/// These tests write a real crontab, so they insist on the wrapper's private spool.
fn require_private_crontabs() {
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
    assert!(
        mounts.contains("tmpfs /var/spool/cron/crontabs "),
        "run this test inside tests/real/with-cron.sh"
    );
}

/// Apply a thousand tasks, and then again. `program` must be called a handful of times, and the second time only to read.
fn apply_a_thousand(workspace: &crate::support::Workspace, program: &str) {
    let spy = format!("../spy/{program}");
    workspace.write(
        &spy,
        format!("#!/bin/sh\necho \"$1 $2\" >> \"$HOME/calls\"\nexec /usr/bin/{program} \"$@\"\n"),
    );
    std::fs::set_permissions(
        workspace.root.join(spy),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    workspace.env("PATH", format!("{}/spy:/usr/bin:/bin", workspace.home.display()));
    for number in 0..1000 {
        workspace.task(
            &format!("t{number}"),
            &format!("report = 'x'\nschedule = '{} 0 29 2 *'", number % 60),
        );
    }
    crate::support::assert_has(workspace.ok("apply"), "1000 added");
    assert!(workspace.read("../calls").lines().count() <= 15, "{}", workspace.read("../calls"));
    crate::support::assert_has(workspace.remove("../calls").ok("apply"), "No changes");
    let calls = workspace.read("../calls");
    assert!(
        calls
            .lines()
            .all(|call| ["-l", "list", "show", "is-"].iter().any(|reading| call.contains(reading))),
        "{calls}"
    );
    workspace.ok("destroy");
}
