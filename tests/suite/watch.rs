use std::fs;

use crate::support::*;

/// What it says goes to `../said`.
fn watch(workspace: &Workspace) -> Process {
    let said = fs::File::create(workspace.home.join("said")).unwrap();
    let watch =
        Process::start(workspace.program(env!("CARGO_BIN_EXE_runner")).arg("watch").stderr(said));
    says(workspace, "watching");
    watch
}

#[track_caller]
fn says(workspace: &Workspace, text: &str) {
    eventually(text, || workspace.read("../said").contains(text));
}

#[track_caller]
fn applies(workspace: &Workspace, id: &str, report: &str) {
    eventually(report, || workspace.run(&format!("exec {id}")).stdout.trim_end() == report);
}

#[test]
fn saves_of_every_kind_are_applied_and_a_mistake_is_told_once() {
    let workspace = Workspace::new();
    let _watch = watch(&workspace);
    applies(workspace.task("t", "report = 'new folder'"), "t", "new folder");
    assert_has(workspace.fails("watch"), "another `runner watch`");

    let tasks = workspace.root.join("tasks");
    workspace
        .write("tasks/.t.toml.swp", [0, 159])
        .write("tasks/4913", "")
        .write("tasks/t.tmp", "report = 'atomic'");
    fs::rename(tasks.join("t.toml"), tasks.join("t.toml~")).unwrap();
    fs::rename(tasks.join("t.tmp"), tasks.join("t.toml")).unwrap();
    applies(&workspace, "t", "atomic");
    applies(workspace.task("a/b/c", "report = 'deep'"), "a/b/c", "deep");

    says(workspace.task("t", "reprot = 'x'"), "unknown key `reprot`");
    applies(workspace.task("a/b/c", "report = 'waits'"), "t", "atomic");
    applies(workspace.task("t", "report = 'mended'"), "a/b/c", "waits");
    assert_eq!(workspace.read("../said").matches("not applied").count(), 1);
    assert_lacks(workspace.read("../said"), "removed");
}

#[test]
fn a_change_that_would_need_prune_is_held() {
    let workspace = Workspace::new();
    for number in 0..6 {
        workspace.task(&format!("t{number}"), "report = 'x'");
    }
    let _watch = watch(&workspace);
    applies(&workspace, "t0", "x");
    fs::rename(workspace.root.join("tasks"), workspace.root.join("away")).unwrap();
    says(&workspace, "--prune");
    assert_eq!(workspace.json("list")["total_count"], 6);
    fs::rename(workspace.root.join("away"), workspace.root.join("tasks")).unwrap();
    applies(workspace.task("t0", "report = 'back'"), "t0", "back");
}

#[cfg(unix)]
#[test]
fn a_change_that_raises_no_event_is_found_and_another_scheduler_gets_its_entry() {
    let workspace = Workspace::on("cron");
    workspace.task("other", "report = 'x'").write("../elsewhere", "report = 'one'");
    std::os::unix::fs::symlink(
        workspace.home.join("elsewhere"),
        workspace.root.join("tasks/t.toml"),
    )
    .unwrap();
    let watch = watch(&workspace);
    applies(&workspace, "t", "one");
    applies(workspace.write("../elsewhere", "report = 'two'\nschedule = '@daily'"), "t", "two");
    watch.terminate().exits(0);
    workspace.ok("plan --exit-code");
}

#[cfg(unix)]
#[test]
fn it_holds_on_another_branch_and_during_a_merge_and_takes_a_thousand_files_at_once() {
    use crate::git::{commit, git};
    let workspace = Workspace::new();
    git(&workspace, "init --quiet --initial-branch main");
    commit(workspace.task("t", "report = 'main'"));
    git(&workspace, "switch --quiet --create many");
    for number in 0..1000 {
        workspace.task(&format!("many/{number}"), "report = 'x'");
    }
    commit(workspace.task("t", "report = 'branch'"));
    git(&workspace, "switch --quiet main");
    let _watch = watch(&workspace);
    applies(&workspace, "t", "main");

    git(&workspace, "switch --quiet many");
    says(&workspace, "the checkout is on `many`, and `main` was applied");
    git(&workspace, "switch --quiet main");
    git(&workspace, "merge --quiet --no-ff --no-commit many");
    says(&workspace, "in the middle of a merge");
    assert_eq!(workspace.ok("exec t"), "main\n");
    git(&workspace, "commit --quiet --no-edit");
    says(&workspace, "Applied: 1000 added, 1 changed.");
}
