//! Tests beside real components. Each module runs inside its wrapper in `tests/real`; see `.ci/run`.
#![cfg(target_os = "linux")]

mod conformance;
mod conversation;
mod cron;
mod email;
mod keyring;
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
