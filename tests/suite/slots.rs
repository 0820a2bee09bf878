//! A slot does its work at most once, and is never dropped in silence.

use crate::support::*;

const DAILY: &str = "schedule = '0 9 * * *'\nreport = '{{ scheduled_at }}'\n";

fn applied(task: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.at("2027-03-01T08:00:00").task("t", task).ok("apply");
    workspace
}

/// What a scheduler's wake-up at that time prints.
#[track_caller]
fn wake(workspace: &Workspace, time: &str) -> String {
    workspace.at(time).ok("exec t --scheduled").trim().to_owned()
}

#[test]
fn a_slot_runs_once_and_other_wake_ups_record_nothing() {
    let workspace = applied(DAILY);
    assert_eq!(wake(&workspace, "2027-03-01T08:59:00"), "");
    workspace.ok("exec t");
    assert_eq!(wake(&workspace, "2027-03-01T09:09:00"), "2027-03-01T09:00:00+00:00");
    assert_eq!(wake(&workspace, "2027-03-01T09:09:30"), "");
    assert_eq!(workspace.statuses(), ["Succeeded", "Succeeded"]);
    assert_has(workspace.read("../data/test/logs/runner.log"), "run ended: Succeeded");
}

#[test]
fn a_wake_up_a_little_early_waits_for_the_slot() {
    let workspace = applied("schedule = '0 9 * * *'\nreport = '{{ now | date(\"%R\") }}'");
    assert_eq!(wake(&workspace, "2027-03-01T08:59:58.5"), "09:00");
}

#[test]
fn many_wake_ups_at_once_make_one_run() {
    let workspace = applied(DAILY);
    let all: Vec<_> = (0..20)
        .map(|_| workspace.at("2027-03-01T09:00:00").spawn(&["exec", "t", "--scheduled"]))
        .collect();
    for outcome in all.into_iter().map(Process::wait) {
        assert!(matches!(outcome.code, Some(0 | 4)), "{outcome:?}");
    }
    assert_eq!(workspace.statuses(), ["Succeeded"]);
}

#[test]
fn after_a_sleep_the_latest_slot_runs_and_the_rest_are_one_missed_record() {
    let workspace = applied(DAILY);
    assert_eq!(wake(&workspace, "2027-03-04T15:00:00"), "2027-03-04T09:00:00+00:00");
    assert_eq!(workspace.statuses(), ["Missed", "Succeeded"]);
    assert_has(
        &workspace.runs()[0]["error_message"],
        "3 slots from Mon 2027-03-01 09:00 +00:00 UTC to Wed 2027-03-03 09:00",
    );
}

#[test]
fn catch_up_bounds_how_late_a_slot_may_run() {
    for (catch_up, last_chance, too_late) in
        [("false", "09:09:00", "09:11:00"), ("'2h'", "10:59:00", "11:01:00")]
    {
        let workspace = applied(&format!("{DAILY}catch_up = {catch_up}"));
        assert_ne!(wake(&workspace, &format!("2027-03-01T{last_chance}")), "");
        assert_eq!(wake(&workspace, &format!("2027-03-02T{too_late}")), "");
        workspace.ok("tick");
        assert_eq!(workspace.statuses(), ["Succeeded", "Missed"]);
    }
}

#[test]
fn slots_from_before_a_schedule_was_applied_or_enabled_are_not_due() {
    let workspace = applied(&format!("{DAILY}enabled = false"));
    assert_eq!(wake(&workspace, "2027-03-01T09:00:00"), "");
    workspace.at("2027-03-02T09:01:00").task("t", DAILY).ok("apply");
    assert_eq!(wake(&workspace, "2027-03-02T09:02:00"), "");
    assert!(workspace.runs().is_empty());
}

#[test]
fn an_edit_keeps_a_slot_that_is_owed_or_records_it() {
    let workspace = applied(DAILY);
    workspace.at("2027-03-01T09:30:00").edit("tasks/t.toml", "{{", "new {{").ok("apply");
    assert_eq!(wake(&workspace, "2027-03-01T09:31:00"), "new 2027-03-01T09:00:00+00:00");
    workspace.at("2027-03-02T09:30:00").edit("tasks/t.toml", "0 9", "0 8").ok("apply");
    workspace.ended("Missed", "schedule_changed");
    assert_eq!(wake(&workspace, "2027-03-02T09:31:00"), "");
}

#[test]
fn a_time_that_is_already_past_is_missed_once() {
    let workspace = applied("schedule_once = 2027-02-28T09:00:00\nreport = 'x'");
    workspace.ok("tick");
    workspace.edit("tasks/t.toml", "'x'", "'y'").ok("apply");
    assert_eq!(wake(&workspace, "2027-03-01T09:00:00"), "");
    workspace.ended("Missed", "already_past");
    assert_eq!(workspace.runs().len(), 1);
}

#[test]
fn a_clock_that_was_ahead_suppresses_nothing() {
    let workspace = applied(DAILY);
    wake(&workspace, "2027-03-03T09:00:00");
    for day in ["01", "02", "03", "04"] {
        assert_has(
            wake(&workspace, &format!("2027-03-{day}T09:00:01")),
            &format!("03-{day}T09:00"),
        );
    }
    let workspace = Workspace::new();
    workspace.at("2037-01-01T00:00:00").task("t", DAILY).ok("apply");
    workspace.at("2027-03-01T08:00:00").ok("tick");
    assert_has(wake(&workspace, "2027-03-01T09:30:00"), "2027-03-01");
}

#[test]
fn a_clock_that_was_behind_repeats_nothing() {
    let workspace = applied(DAILY);
    wake(&workspace, "2027-03-01T09:00:00");
    for wrong in ["2001-01-01T00:00:00", "2027-02-01T08:00:00"] {
        workspace.at(wrong).ok("tick");
        assert_eq!(wake(&workspace, "2027-03-01T09:05:00"), "");
    }
    assert_eq!(workspace.statuses(), ["Succeeded"]);
}

fn with_flaky_model(script: impl IntoIterator<Item = Say>) -> (Model, Workspace) {
    let model = Model::says(script);
    let workspace = Workspace::with_model(&model);
    workspace
        .at("2027-03-01T08:00:00")
        .task("t", "schedule = '0 9 * * *'\ncatch_up = false\nprompt = 'Go.'")
        .ok("apply");
    (model, workspace)
}

fn outage() -> Say {
    Say::Raw(Answer::new(503, "down").header("x-should-retry", "false"))
}

#[test]
fn a_passing_fault_gives_the_slot_back_and_tick_tries_it_again() {
    let (_model, workspace) = with_flaky_model([outage(), text("Back")]);
    assert_has(
        workspace.at("2027-03-01T09:00:00").fails("exec t --scheduled"),
        "will be tried again",
    );
    assert_eq!(workspace.at("2027-03-01T09:30:00").ok("tick"), "Started t.\n");
    eventually("the second try is done", || workspace.statuses() == ["Failed", "Succeeded"]);
    assert_eq!(wake(&workspace, "2027-03-01T09:35:00"), "");
}

#[test]
fn the_tries_end_after_an_hour_or_once_the_model_has_answered() {
    let (_model, workspace) = with_flaky_model([outage()]);
    workspace.edit("tasks/t.toml", "false", "'1d'").ok("apply");
    for (time, again) in [("09:00:00", true), ("09:55:00", true), ("10:05:00", false)] {
        assert_eq!(
            workspace
                .at(&format!("2027-03-01T{time}"))
                .fails("exec t --scheduled")
                .contains("tried again"),
            again
        );
    }
    assert_eq!(wake(&workspace, "2027-03-01T10:10:00"), "");

    let (_model, workspace) = with_flaky_model([call("get_environment", json!({})), outage()]);
    assert_lacks(workspace.at("2027-03-01T09:00:00").fails("exec t --scheduled"), "tried again");
    assert_eq!(wake(&workspace, "2027-03-01T09:05:00"), "");
}

#[test]
fn a_slot_whose_run_was_killed_is_not_repeated() {
    let (model, workspace) = with_flaky_model([Say::Raw(Answer::Never)]);
    let run = workspace.at("2027-03-01T09:00:00").spawn(&["exec", "t", "--scheduled"]);
    eventually("the model is asked", || !model.requests().is_empty());
    drop(run);
    assert_eq!(workspace.at("2027-03-01T09:05:00").ok("tick"), "");
    assert_eq!(workspace.statuses(), ["Interrupted"]);
}

#[test]
fn runs_beyond_the_limit_wait_their_turn() {
    let model = Model::says([Say::Raw(Answer::Never), text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .configure("[limits]\nmax_parallel_runs = 1")
        .task("a", "prompt = 'a'")
        .task("b", "prompt = 'b'")
        .ok("apply");
    let _first = workspace.spawn(&["exec", "a"]);
    eventually("the first has its seat", || !model.requests().is_empty());
    let second = workspace.spawn(&["exec", "b"]);
    eventually("the second is queued", || workspace.run("logs b").stdout.contains("queued"));
    assert_eq!(model.requests().len(), 1);
    workspace.ok("cancel a");
    assert_eq!(second.wait().exits(0).stdout, "Hi\n");
}

#[test]
fn watch_fires_builtin_schedules_and_doctor_s_probe() {
    let workspace = Workspace::new();
    workspace
        .server("broken", &["crash"])
        .model("m", "ollama", "http://127.0.0.1:1", "")
        .env("KEY", KEY);
    workspace
        .task("later", "schedule = '0 0 1 1 *'\nprompt = 'Go.'\nmcp_servers = 'broken'")
        .ok("apply");
    assert_has(workspace.run("doctor").exits(1).stdout, "start `runner watch`");
    let watch = workspace.spawn(&["watch"]);
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
    workspace.task("t", &format!("schedule_once = {soon:.0}\nreport = 'fired'")).ok("apply");
    eventually("it has fired", || workspace.statuses() == ["Succeeded"]);
    assert_eq!(workspace.last()["scheduled_at"], format!("{soon:.0}"));
    assert_has(workspace.fails("watch"), "another `runner watch`");
    assert_has(
        workspace.run("doctor").exits(1).stdout,
        "task `later`: server `broken` failed to start",
    );
    #[cfg(unix)]
    watch.terminate().exits(0);
    #[cfg(windows)]
    drop(watch);
}
