//! `apply` passes over the files that it has checked before. `plan` loads them all, so it is the oracle.

use crate::support::*;

const DAILY: &str = "schedule = '0 9 * * *'\nprompt = 'Go.'\n";

fn workspace() -> Workspace {
    let workspace = Workspace::with_provider("openai-compatible", &closed_address(), "");
    workspace.at("2027-03-01T00:00:00").env("RUNNER_HOST", "here");
    workspace
}

fn passed_over(stderr: &str) -> usize {
    let (before, _) = stderr.split_once(" task files are as they were").expect(stderr);
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_file_is_passed_over_only_while_its_content_and_the_shared_files_stay() {
    let workspace = workspace();
    workspace.task("a", DAILY).task("b", DAILY).ok("apply");
    let apply = || workspace.run("apply -vv").exits(0);
    assert_eq!(passed_over(&apply().stderr), 2);

    let file =
        std::fs::File::options().write(true).open(workspace.root.join("tasks/a.toml")).unwrap();
    let written = file.metadata().unwrap().modified().unwrap();
    workspace.edit("tasks/a.toml", "0 9", "0 8");
    file.set_modified(written).unwrap();
    let edited = apply();
    assert_eq!(passed_over(&edited.stderr), 1);
    assert_has(edited.stdout, "1 changed, 1 unchanged");

    workspace.write("prompts/system.j2", "Be brief.");
    assert_has(apply().stdout, "2 changed");
    workspace.write("prompts/system.j2", "{{ nothing }}");
    assert_has(workspace.fails("apply"), "`nothing` is undefined");
}

#[test]
fn another_build_checks_every_file_again() {
    let workspace = workspace();
    workspace.task("a", DAILY).ok("apply");
    let other = workspace.home.join(format!("other{}", std::env::consts::EXE_SUFFIX));
    std::fs::copy(env!("CARGO_BIN_EXE_runner"), &other).unwrap();
    // On Windows a copy keeps its time.
    let copy = std::fs::File::options().write(true).open(&other);
    copy.unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    // Another test's child may hold the new file open for a moment, which keeps it from starting.
    eventually("the copy starts", || workspace.program(&other).arg("--version").output().is_ok());
    let outcome = Process::start(workspace.program(other).args(["apply", "-vv"])).wait();
    assert_eq!(passed_over(&outcome.exits(0).stderr), 0);
}

#[test]
#[cfg(unix)]
fn the_entry_and_the_secret_of_a_file_that_is_passed_over_are_still_looked_at() {
    let workspace = workspace();
    workspace.edit("runner.toml", "builtin", "cron").task("a", DAILY);
    workspace
        .edit("runner.toml", "secret = \"KEY\"", "file = \"key\"")
        .write("key", KEY)
        .ok("apply");
    workspace.remove("../crontab");
    let (plan, apply) = (workspace.ok("plan --json"), workspace.run("apply --json -vv").exits(0));
    assert_eq!((passed_over(&apply.stderr), &apply.stdout), (1, &plan));
    assert_has(plan, "drift: its cron entry is missing");
    assert_has(workspace.remove("key").fails("apply"), "model `main` of task `a`: cannot read");
}

#[test]
fn after_any_edits_apply_reports_what_plan_does() {
    let texts = [
        DAILY,
        "schedule = '0 9 * * 1'\nreport = 'no model'",
        "schedule = '@daily'\nprompt = 'Go.'\nhosts = 'here'",
        "schedule_once = '2027-01-01T00:00'\nprompt = 'Too late.'",
        "prompt = 'By hand.'",
        "enabled = false\nschedule = '@hourly'\nprompt = 'Off.'",
        "schedule = '@weekly'\nprompt = '{% include \"part.j2\" %}'",
        "schedule = '@weekly'\nprompt = '{{ previous.report }}'",
        "schedule = '@weekly'\nprompt = '{{ vars.n }}'\neach.x.n = 1\neach.y.n = 2",
        "after = 't0'\nprompt = '{{ upstream.t0.report }}'",
    ];
    let (workspace, mut random) = (workspace(), fastrand::Rng::with_seed(9));
    let id = |random: &mut fastrand::Rng| format!("t{}", random.usize(1..8));
    workspace.write("prompts/part.j2", "Go.").task("t0", DAILY).ok("apply");
    let (mut passed, mut refused) = (0, 0);
    for step in 0..80 {
        let (one, text) = (id(&mut random), random.choice(texts).unwrap());
        let path = workspace.root.join(format!("tasks/{one}.toml"));
        match random.u8(..16) {
            0 => workspace
                .write("prompts/part.j2", random.choice(["Go.", "{{ previous.report }}"]).unwrap()),
            1 => workspace.env("RUNNER_HOST", random.choice(["here", "there"]).unwrap()),
            2 => workspace.env("TZ", random.choice(["UTC", "Asia/Seoul"]).unwrap()),
            3 => workspace.unset("KEY"),
            4 => workspace.env("KEY", KEY),
            5 if path.exists() => workspace.remove(&format!("tasks/{one}.toml")),
            6 if path.exists() => {
                let to = path.with_file_name(format!("{}.toml", id(&mut random)));
                std::fs::rename(path, to).map(|()| &workspace).unwrap()
            }
            // Applied alone, and then put back as it was.
            7 if path.exists() => {
                let before = std::fs::read_to_string(path).unwrap();
                drop(workspace.task(&one, text).run(&format!("apply {one} --prune")));
                workspace.task(&one, &before)
            }
            8 => workspace.task("t0", random.choice([DAILY, texts[1], "broken"]).unwrap()),
            _ => workspace.task(&one, text),
        };
        let (plan, apply) =
            (workspace.run("plan --json"), workspace.run("apply --json --prune -vv"));
        passed += passed_over(&apply.stderr);
        let (_, problems) = apply.stderr.split_once('\n').unwrap();
        assert!(
            problems.starts_with(&plan.stderr) || plan.code != Some(0),
            "{step}: {plan:?}\n{apply:?}"
        );
        assert_eq!((&plan.stdout, plan.code), (&apply.stdout, apply.code), "step {step}");
        if apply.code != Some(0) {
            refused += 1;
            workspace.task("t0", DAILY);
        }
    }
    assert!(passed > 100 && refused > 0, "{passed} passed over, {refused} refused");
}
