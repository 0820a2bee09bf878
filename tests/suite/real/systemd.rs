use crate::schedulers::{AWKWARD_ID, DAILY};
use crate::support::*;

#[test]
#[ignore = "needs with-systemd-user.sh"]
fn a_real_user_manager_fires_a_task_and_tick_starts_an_overdue_one_that_outlives_it() {
    assert!(
        super::given("HOME").contains("runner-real"),
        "run this test inside tests/real/with-systemd-user.sh"
    );
    let model = Model::says([Say::Raw(Answer::Never)]);
    let workspace = Workspace::with_model(&model);
    workspace
        .edit("runner.toml", "builtin", "auto")
        .inherit(&["XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"])
        .ok(&format!("config set-credential KEY {KEY}"));
    let systemctl = |arguments: &str| {
        Process::start(workspace.program("systemctl").arg("--user").args(arguments.split(' ')))
            .wait()
            .stdout
    };
    let program = workspace.home.join("my \"bin\" $50%");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_runner"), &program).unwrap();
    workspace.write(
        "runner.toml",
        format!("program = {}\n{}", quoted(&program), workspace.read("runner.toml")),
    );

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(5);
    workspace
        .task(AWKWARD_ID, &format!("schedule_once = {soon:.0}\nreport = 'fired'"))
        .task("daily", DAILY)
        .task("then $HOME", &format!("after = {}\nreport = 'x'", quoted(AWKWARD_ID)));
    let applied = workspace.ok("apply");
    assert_has(&applied, "scheduler systemd (chosen by auto)");
    assert_has(&applied, "lingering is off");
    systemctl("stop runner.test.tick.timer");
    eventually("the timer has fired", || workspace.statuses() == ["Succeeded"; 2]);
    eventually("its entry is gone", || !systemctl("list-unit-files runner.*").contains("path"));
    let verify = "systemd-analyze --user verify --recursive-errors=no \"$XDG_CONFIG_HOME\"/systemd/user/runner.*";
    assert_eq!(
        Process::start(workspace.program("sh").args(["-c", verify])).wait().exits(0).stderr,
        ""
    );

    systemctl("disable runner.test.daily.timer");
    assert_has(workspace.ok("apply"), "! daily");
    assert_has(workspace.ok("doctor"), "started by the scheduler");

    // Applied as if before its time, which has passed for systemd, so only `tick` can start it.
    workspace
        .task("overdue", "schedule_once = 2026-01-01T00:00:00\ncatch_up = '9999d'\nprompt = 'Go.'");
    workspace.at("2025-12-31T00:00:00").ok("apply overdue");
    workspace.unset("RUNNER_NOW");
    systemctl("start runner.test.tick.service");
    eventually("the overdue task asks the model", || !model.requests().is_empty());
    eventually("the task has outlived tick", || {
        systemctl("is-active runner.test.tick.service runner.test.overdue.service")
            == "inactive\nactive\n"
    });
    workspace.ok("destroy");
    assert_eq!(workspace.last()["status"], "Running");
    workspace.ok("cancel overdue");
    assert_lacks(systemctl("list-unit-files runner.*"), "runner.test");
}

#[test]
#[ignore = "needs with-systemd-user.sh, for itself alone"]
fn a_thousand_tasks_take_a_handful_of_calls() {
    assert!(
        super::given("HOME").contains("runner-real"),
        "run this test inside tests/real/with-systemd-user.sh"
    );
    super::apply_a_thousand(
        Workspace::on("systemd").inherit(&["XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"]),
        "systemctl",
    );
}
