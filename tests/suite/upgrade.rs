//! The state of each release opens, whole, in this one.

use crate::delivery::{HOOK, slack};
use crate::support::*;

fn with_state(sql: &str) -> Workspace {
    let workspace = Workspace::new();
    std::fs::create_dir_all(workspace.state().join("logs")).unwrap();
    std::fs::write(workspace.state().join("workspace"), workspace.root.to_str().unwrap()).unwrap();
    let db = rusqlite::Connection::open(workspace.state().join("runner.db")).unwrap();
    db.execute_batch(sql).unwrap();
    workspace
}

#[test]
fn version_1_keeps_its_tasks_history_claims_and_unsent_parts() {
    let steps = [
        include_str!("../../src/store/schema_1.sql"),
        include_str!("../fixtures/state_1.sql"),
        "PRAGMA user_version = 1",
    ];
    let (workspace, slack) = (with_state(&steps.concat()), slack(|_| None));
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

#[test]
fn an_apply_that_an_invalid_file_stops_migrates_nothing() {
    let workspace = with_state(include_str!("../fixtures/state_4.sql"));
    workspace.task("broken", "prompt").fails("apply");
    let db = rusqlite::Connection::open(workspace.state().join("runner.db")).unwrap();
    assert_eq!(db.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(4));
}

#[test]
fn version_4_keeps_all_that_it_holds() {
    let (workspace, slack) = (with_state(include_str!("../fixtures/state_4.sql")), slack(|_| None));
    workspace.env("HOOK", format!("{}{HOOK}", slack.url)).at("2027-03-02T09:05:00").ok("tick");
    workspace.ok("exec t --scheduled");
    assert_eq!(workspace.statuses(), ["Missed", "Succeeded", "Succeeded"]);
    assert_eq!(workspace.runs()[1]["notification_status"], "sent");
    let sent: String = slack.requests().iter().map(|request| request.text.clone()).collect();
    assert_has(sent, "The report.");
    assert_eq!(workspace.json("history t")["totals"][0]["cost_usd"], 0.5);
    assert_has(workspace.ok("approve"), "forget");
    let db = rusqlite::Connection::open(workspace.state().join("runner.db")).unwrap();
    assert_eq!(
        db.query_row("SELECT value FROM memories", [], |row| row.get(0)),
        Ok("teal".to_owned())
    );
    assert_eq!(workspace.ok("exec then"), "[] after The report.\n");
}
