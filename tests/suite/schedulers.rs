//! The back ends, against stand-ins for `crontab`, `launchctl` and `schtasks`.

use crate::support::*;

pub(crate) const DAILY: &str = "schedule = '0 9 * * *'\nreport = '{{ task.id }}'\n";
#[cfg(unix)]
pub(crate) const AWKWARD_ID: &str = "-팀/it's 100% $HOME %PATH% & ^p";

#[test]
fn render_writes_a_file_for_each_task_on_any_os() {
    let workspace = Workspace::new();
    workspace
        .configure(r"program = 'C:\Program Files\runner\runner.exe'")
        .task("news", DAILY)
        .task("manual", "report = 'x'");
    for (scheduler, files) in [
        ("cron", "news.cron tick.cron"),
        ("schtasks", "news.xml tick.xml"),
        ("launchd", "runner.test.news.plist runner.test.tick.plist"),
        (
            "systemd",
            "runner.test.news.service runner.test.news.timer runner.test.tick.service runner.test.tick.timer",
        ),
    ] {
        let written = workspace.ok(&format!("render --scheduler {scheduler} --out out"));
        assert_eq!(written.lines().map(|path| &path[4..]).collect::<Vec<_>>().join(" "), files);
    }
    assert_has(workspace.read("out/runner.test.news.timer"), "OnCalendar=*-*-* 09:00:00 UTC\n");
    let xml = std::fs::read(workspace.root.join("out/news.xml")).unwrap();
    assert_has(
        encoding_rs::UTF_16LE.decode(&xml).0,
        r"<Command>C:\Program Files\runner\runnerw.exe</Command>",
    );
    assert!(xml.starts_with(b"\xff\xfe") && !workspace.state().exists());
}

#[test]
fn the_windowless_launcher_passes_arguments_and_the_exit_code_on() {
    let workspace = Workspace::new();
    workspace.task("a b", DAILY).ok("apply");
    let launch = |id| {
        Process::start(workspace.program(env!("CARGO_BIN_EXE_runnerw")).args(["exec", id])).wait()
    };
    launch("a b").exits(0);
    launch("other").exits(3);
    assert_eq!(workspace.statuses(), ["Succeeded"]);
}

#[cfg(unix)]
mod with_stand_ins {
    use super::*;

    const KINDS: [&str; 3] = ["cron", "launchd", "schtasks"];

    /// Everything that the stand-ins hold.
    fn installed(workspace: &Workspace) -> String {
        let files = ["launchd", "schtasks"]
            .into_iter()
            .flat_map(|folder| workspace.home.join(folder).read_dir().into_iter().flatten());
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect::<String>()
            + &workspace.read("../crontab")
    }

    fn writes(workspace: &Workspace) -> usize {
        workspace
            .read("../calls")
            .lines()
            .filter(|call| !["-l", "list", "/Query /XML"].iter().any(|read| call.ends_with(read)))
            .count()
    }

    #[test]
    fn every_back_end_installs_converges_starts_overdue_tasks_and_cleans_up() {
        for kind in KINDS {
            let workspace = Workspace::on(kind);
            workspace.env("RUNNER_DATA_DIR", workspace.home.join("내 data 50%"));
            workspace.task(AWKWARD_ID, DAILY).task("tick", "schedule = '*/7 1-20 1,15 * fri'\ntimezone = 'Asia/Kathmandu'\ncatch_up = false\nreport = 'x'");
            workspace.at("2027-03-02T08:00:00").ok("apply");
            let before = writes(&workspace);
            workspace.ok("plan --exit-code");
            workspace.ok("apply");
            assert_eq!(writes(&workspace), before, "{kind}");

            assert_has(
                workspace.at("2027-03-02T12:00:00").run("doctor --no-probe").exits(1).stdout,
                "is overdue since Tue 2027-03-02 09:00",
            );
            workspace.ok("tick");
            eventually("the task has run", || workspace.statuses() == ["Succeeded"]);
            assert_eq!(workspace.last()["result_summary"], AWKWARD_ID);
            workspace.ok("destroy");
            assert_eq!(installed(&workspace), "", "{kind}");
        }
    }

    #[test]
    fn drift_is_shown_and_mended() {
        for (kind, file, from, to) in [
            ("cron", "../crontab", "0 9 * * *", "0 8 * * *"),
            ("cron", "../crontab", "0 9 * * *", "# 0 9 * * *"),
            ("launchd", "../Library/LaunchAgents/runner.test.t.plist", "<integer>9", "<integer>8"),
            ("schtasks", "../schtasks/runner+test+t", "T09:00", "T08:00"),
            (
                "schtasks",
                "../schtasks/runner+test+t",
                "<Settings>",
                "<Settings><Enabled>false</Enabled>",
            ),
            (
                "schtasks",
                "../schtasks/runner+test+t",
                "<DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>",
                "",
            ),
            ("schtasks", "../schtasks/runner+test+t", "exec t", "exec u"),
        ] {
            let workspace = Workspace::on(kind);
            workspace.task("t", DAILY).ok("apply");
            assert_has(
                workspace.edit(file, from, to).run("plan --exit-code").exits(2).stdout,
                "! t\n    drift",
            );
            assert_has(workspace.run("doctor --no-probe").exits(1).stdout, "task `t`: drift");
            workspace.ok("apply");
            workspace.ok("plan --exit-code");
        }
    }

    #[test]
    fn changing_the_scheduler_moves_the_entries() {
        let workspace = Workspace::on("cron");
        workspace.task("t", DAILY).ok("apply");
        for [from, to] in [["cron", "launchd"], ["launchd", "schtasks"], ["schtasks", "builtin"]] {
            assert_has(
                workspace.edit("runner.toml", from, to).ok("apply"),
                &format!("the entries move from {from} to {to}"),
            );
            assert_eq!(
                installed(&workspace).matches("--scheduled").count(),
                usize::from(to != "builtin")
            );
        }
    }

    #[test]
    fn a_finished_schedule_once_loses_its_entry() {
        for kind in KINDS {
            let workspace = Workspace::on(kind);
            workspace
                .task("t", "schedule_once = 2027-03-01T09:00:00\nreport = 'x'")
                .at("2027-03-01T08:00:00")
                .ok("apply");
            assert_has(installed(&workspace), "--scheduled");
            workspace.at("2027-03-01T09:00:00").ok("exec t --scheduled");
            assert_lacks(installed(&workspace), "--scheduled");
            workspace.ok("plan --exit-code");
        }
    }

    #[test]
    fn the_probe_goes_through_the_scheduler_and_leaves_no_entry() {
        for kind in ["launchd", "schtasks"] {
            let workspace = Workspace::on(kind);
            workspace.task("t", DAILY).ok("apply");
            assert_has(workspace.ok("doctor"), "started by the scheduler");
            assert_lacks(installed(&workspace), "--probe");
        }
    }

    #[test]
    fn a_running_launchd_job_is_reloaded_only_after_it_ends() {
        let workspace = Workspace::on("launchd");
        workspace.task("t", DAILY).ok("apply");
        workspace.write("../running-runner.test.t", "").edit("tasks/t.toml", "0 9", "0 7");
        assert_has(workspace.ok("apply"), "`t` is running");
        workspace.ok("tick");
        workspace
            .remove("../running-runner.test.t")
            .write("../disabled-runner.test.t", "")
            .ok("tick");
        assert_has(installed(&workspace), "<integer>7</integer>");
    }

    #[test]
    fn the_crontab_s_other_lines_keep_every_byte() {
        let workspace = Workspace::on("cron");
        let theirs = b"MAILTO=me\n\n# caf\xe9\r\n0 1 * * * backup # runner:test-2:t\n";
        workspace.write("../crontab", theirs).task("t", DAILY).ok("apply");
        let table = std::fs::read(workspace.home.join("crontab")).unwrap();
        assert!(table.starts_with(theirs));
        assert_has(
            String::from_utf8_lossy(&table),
            " exec t --scheduled >/dev/null # runner:test:t\n",
        );
        workspace.ok("destroy");
        assert_eq!(std::fs::read(workspace.home.join("crontab")).unwrap(), theirs);
    }

    #[test]
    fn a_crontab_that_cannot_be_read_or_does_not_keep_a_write_stops_the_apply() {
        for (fault, cause) in
            [("denied", "cannot read the crontab"), ("forgetful", "does not read back")]
        {
            let workspace = Workspace::on("cron");
            workspace
                .write("../crontab", "0 1 * * * backup\n")
                .write(&format!("../crontab-{fault}"), "")
                .task("t", DAILY);
            assert_has(workspace.fails("apply"), cause);
            assert_eq!(
                (workspace.read("../crontab").as_str(), &workspace.json("list")["total_count"]),
                ("0 1 * * * backup\n", &json!(0))
            );
        }
    }

    #[test]
    fn a_secret_that_the_scheduler_cannot_see_stops_the_apply() {
        let workspace = Workspace::on("cron");
        workspace
            .model("m", "claude", "http://127.0.0.1:1", "")
            .env("KEY", KEY)
            .task("t", "schedule = '@daily'\nprompt = 'Go.'");
        assert_has(workspace.fails("apply"), "only in this shell's environment");
        assert_eq!(installed(&workspace), "");
        workspace.ok(&format!("config set-credential KEY {KEY}"));
        workspace.ok("apply");
        assert_lacks(installed(&workspace) + &workspace.stored(), KEY);
    }

    #[test]
    fn entries_of_another_data_folder_are_not_taken_over_in_silence() {
        let workspace = Workspace::on("cron");
        workspace.task("t", DAILY).ok("apply");
        assert_has(
            workspace.env("RUNNER_DATA_DIR", workspace.home.join("other")).fails("apply"),
            "--adopt",
        );
    }

    #[test]
    fn entries_use_the_link_on_the_path_or_the_setting() {
        let workspace = Workspace::on("cron");
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_runner"), workspace.home.join("bin/runner"))
            .unwrap();
        workspace.task("t", DAILY).ok("apply");
        assert_has(installed(&workspace), "/bin/runner --state");
        assert_has(
            workspace.configure("program = '~/my-runner'").fails("apply"),
            "there is no program at",
        );
        assert_has(workspace.write("../my-runner", "").ok("apply"), "the entries now start");
        assert_has(workspace.remove("../my-runner").run("doctor").exits(1).stdout, "which is gone");
    }
}
