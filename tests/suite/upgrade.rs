//! The state of each release opens, whole, in this one.

use crate::delivery::{HOOK, slack};
use crate::support::*;

#[test]
fn version_1_keeps_its_tasks_history_claims_and_unsent_parts() {
    let (workspace, slack) = (Workspace::new(), slack(|_| None));
    std::fs::create_dir_all(workspace.state()).unwrap();
    std::fs::write(workspace.state().join("workspace"), workspace.root.to_str().unwrap()).unwrap();
    let steps = [
        include_str!("../../src/store/schema_1.sql"),
        include_str!("../fixtures/state_1.sql"),
        "PRAGMA user_version = 1",
    ];
    rusqlite::Connection::open(workspace.state().join("runner.db"))
        .unwrap()
        .execute_batch(&steps.concat())
        .unwrap();

    workspace.env("HOOK", format!("{}{HOOK}", slack.url)).at("2027-03-02T09:05:00").ok("tick");
    workspace.ok("exec t --scheduled");
    assert_eq!(workspace.statuses(), ["Missed", "Succeeded"]);
    assert_eq!(workspace.last()["notification_status"], "sent");
    let sent: String = slack
        .requests()
        .iter()
        .map(|request| request.body["text"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(sent, format!("*Hi* {}", "ab".repeat(2000)));
    assert_eq!(workspace.json("history t")["totals"][0]["cost_usd"], 0.5);
    workspace.at("2027-03-03T09:00:00").ok("exec t --scheduled");
    assert_eq!(workspace.statuses().len(), 3);
}
