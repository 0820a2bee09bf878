// Wine has no git.
#![cfg(unix)]

use crate::alerts::{listen, subjects};
use crate::support::*;

#[track_caller]
pub(crate) fn git(workspace: &Workspace, arguments: &str) -> String {
    let mut command = workspace.program("git");
    command
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
        .args(arguments.split(' '));
    Process::start(&mut command).wait().exits(0).stdout.trim_end().into()
}

pub(crate) fn commit(workspace: &Workspace) -> String {
    git(workspace, "add --all");
    git(workspace, "commit --quiet --message change");
    git(workspace, "rev-parse HEAD")
}

fn push(workspace: &Workspace) -> String {
    let commit = commit(workspace);
    git(workspace, "push --quiet");
    commit
}

/// A person's clone with a bare repository, and the clones of the hosts `alpha` and `beta`, applied.
fn fleet() -> (Workspace, [Workspace; 2], HttpServer) {
    let author = Workspace::new();
    let hook = listen(&author);
    author.configure(
        "[git]\npull = '5m'\n[channels.log]\ntype = 'file'\npath = 'reports/{{ task.id }}.md'",
    );
    author
        .task("t", "report = 'one'\nschedule = '@daily'\nhosts = 'alpha'\noutput_channel = 'log'")
        .write("README.md", "");
    git(&author, "init --quiet --bare --initial-branch main ../origin");
    git(&author, "init --quiet --initial-branch main");
    commit(&author);
    git(&author, "remote add origin ../origin");
    git(&author, "push --quiet --set-upstream origin main");
    let hosts = ["alpha", "beta"].map(|name| {
        let host = Workspace::bare();
        git(&host, &format!("clone --quiet {} .", author.home.join("origin").display()));
        host.env("RUNNER_HOST", name).ok("apply");
        host
    });
    (author, hosts, hook)
}

fn scheduled(host: &Workspace) -> Vec<Value> {
    let tasks = host.json("list")["tasks"].as_array().unwrap().clone();
    tasks
        .into_iter()
        .filter(|task| task["is_scheduled_here"] == true)
        .map(|task| task["id"].clone())
        .collect()
}

#[test]
fn a_push_reaches_the_right_host_a_broken_one_is_held_and_a_revert_restores_the_task() {
    let (author, [alpha, beta], hook) = fleet();
    alpha.ok("exec t");
    let good = push(author.task("u", "report = 'u'\nschedule = '@daily'\nhosts = 'beta'"));
    for host in [&alpha, &beta] {
        assert_eq!(host.ok("tick"), format!("Deployed {good:.8}.\n"));
    }
    assert_eq!((scheduled(&alpha), scheduled(&beta)), (vec![json!("t")], vec![json!("u")]));

    let bad = push(author.edit("tasks/t.toml", "report", "reprot"));
    alpha.ok("tick");
    alpha.ok("tick");
    assert_eq!(subjects(&hook), [format!("Revision {bad:.8} is not deployed")]);
    assert_has(&hook.requests()[0].body["message"], "tasks/t.toml:1: unknown key `reprot`");
    assert_eq!((git(&alpha, "rev-parse HEAD"), alpha.ok("exec t")), (good.clone(), "one\n".into()));
    assert_eq!(
        (&alpha.last()["git_commit"], &alpha.last()["git_dirty"]),
        (&json!(good), &json!(false))
    );

    push(author.remove("tasks/t.toml"));
    alpha.ok("tick");
    assert!(scheduled(&alpha).is_empty());
    git(&author, "revert --no-edit HEAD HEAD~");
    git(&author, "push --quiet");
    alpha.ok("tick");
    assert_eq!(
        (scheduled(&alpha), alpha.json("history t")["total_count"].clone()),
        (vec![json!("t")], json!(2))
    );
    assert_eq!(subjects(&hook)[1..], ["Deployment works again"]);
}

#[test]
fn a_dirty_tree_and_a_diverged_branch_are_held_and_runner_s_own_files_are_not() {
    let (author, [alpha, beta], hook) = fleet();
    alpha.ok("exec t");
    alpha.write("runner.lock", "[packages]\n").write("notes.txt", "stray");
    push(author.write("reports/t.md", "theirs").write("runner.lock", "# theirs\n[packages]\n"));
    assert_has(alpha.ok("tick"), "Deployed");
    alpha.ok("exec t");
    push(author.edit("tasks/t.toml", "one", "two"));
    assert_has(alpha.ok("tick"), "Deployed");
    assert_eq!(
        (alpha.ok("exec t"), alpha.root.join("reports").read_dir().unwrap().count()),
        ("two\n".into(), 2)
    );

    let before = git(&beta, "rev-parse HEAD");
    assert_has(
        beta.write("README.md", "draft").run("tick").exits(0).stderr,
        "uncommitted changes, to `README.md`",
    );
    assert_eq!((git(&beta, "rev-parse HEAD"), beta.ok("exec t")), (before, "one\n".into()));
    commit(&beta);
    assert_has(beta.run("tick").exits(0).stderr, "commits that its upstream lacks");
    assert_eq!(subjects(&hook).len(), 1);
}

#[test]
fn a_forced_push_back_is_told_and_the_host_s_name_stays_as_it_was_applied() {
    let (author, [alpha, _], hook) = fleet();
    push(author.write("README.md", "new"));
    assert_has(alpha.unset("RUNNER_HOST").ok("tick"), "Deployed");
    assert_eq!(scheduled(&alpha), ["t"]);
    git(&author, "push --quiet --force origin HEAD~:main");
    alpha.ok("tick");
    assert_has(&hook.requests()[0].text, "set back by a forced push");
}

#[test]
fn a_remote_that_wants_a_password_gets_no_prompt_and_its_token_stays_secret() {
    let (_author, [alpha, _], hook) = fleet();
    let remote = HttpServer::start(|_| {
        Answer::new(401, "").header("www-authenticate", "Basic realm=\"git\"")
    });
    git(
        &alpha,
        &format!("remote set-url origin {}/r.git", remote.url.replace("://", "://dummytoken@")),
    );
    let printed = alpha.env("GIT_ASKPASS", stand_in()).run("tick").exits(0);
    assert_has(&hook.requests()[0].text, "terminal prompts disabled");
    assert_lacks(alpha.stored() + &printed.stderr, "dummytoken");
}

#[test]
fn an_edit_is_a_commit_of_its_file_alone_also_in_a_sub_folder() {
    let workspace = Workspace::with_tools("");
    git(&workspace, "init --quiet ..");
    workspace.write("../.gitignore", "data\nbin").configure("[git]\ncommit = true");
    commit(&workspace);
    workspace.write("../other.txt", "staged").ok("apply");
    git(&workspace, "add ../other.txt");
    let mut client = Client::of(&workspace);
    client.ok("create_task", json!({"name": "New", "prompt": "Go."}));
    client.ok("update_task", json!({"task_id": "new", "max_rounds": 3}));
    workspace.fails("exec new");
    assert_eq!(
        (&workspace.last()["git_commit"], &workspace.last()["git_dirty"]),
        (&json!(git(&workspace, "rev-parse HEAD")), &json!(false))
    );
    client.ok("delete_task", json!({"task_id": "new"}));
    let log = ["Delete", "Update", "Add"]
        .map(|verb| format!("{verb} tasks/new.toml\n\nworkspace/tasks/new.toml"))
        .join("\n");
    assert_eq!(git(&workspace, "log -3 --format=%s --name-only"), log);
    assert_eq!(git(&workspace, "status --porcelain"), "A  other.txt");
}

#[test]
fn logs_shows_the_very_files_of_a_run() {
    let workspace = Workspace::new();
    git(&workspace, "init --quiet");
    let first =
        commit(workspace.configure(
            "[channels.c]\ntype = 'slack'\nurl = 'https://a.example/plain-hook-address'",
        ));
    workspace.exec("report = 'old'").exits(0);
    let second = commit(&workspace);
    workspace.ok("apply");
    workspace.ok("exec t");
    workspace.exec("report = 'new'").exits(0);
    let runs = workspace.runs();
    let shown = workspace.ok(&format!("logs {} --files", runs[0]["id"].as_str().unwrap()));
    assert_has(&shown, &format!("From commit {first:.12}, with uncommitted changes."));
    assert_has(&shown, "==> tasks/t.toml <==\nreport = 'old'");
    assert_lacks(&shown, "plain-hook");
    assert_eq!((&runs[1]["git_commit"], &runs[1]["git_dirty"]), (&json!(second), &json!(false)));
}

#[test]
fn plan_against_a_base_shows_what_a_branch_changes_and_touches_no_state() {
    let workspace = Workspace::with_tools(
        "allowed_tools = ['@kit', 'delegate_task']\nspecialists = 's'\nschedule = '0 9 * * *'",
    );
    git(&workspace, "init --quiet --initial-branch main ..");
    workspace
        .write("toolsets/kit.toml", "tools = []")
        .write("specialists/s.toml", "description = 'S'")
        .task("old", "report = 'x'");
    commit(&workspace);
    git(&workspace, "branch work");
    commit(workspace.task("later", "report = 'on main only'"));
    git(&workspace, "switch --quiet work");
    assert_has(workspace.unset("KEY").ok("plan --base main --exit-code"), "No changes");
    workspace
        .write("toolsets/kit.toml", "tools = ['web_fetch']")
        .write("specialists/s.toml", "description = 'S'\nallowed_tools = 'run_command'")
        .edit("tasks/t.toml", "Go.", "@all ```")
        .edit("tasks/t.toml", "0 9", "0 *")
        .configure("[defaults]\ncost_budget = 9\n[serve]\ndeny = []");
    git(&workspace, "mv tasks/old.toml tasks/moved.toml");
    let plan = workspace.run("plan --base main --exit-code").exits(2).stdout;
    for line in [
        "~ serve.deny: [run_command, http_request] -> []",
        "> moved\n    was `old`",
        "cost_budget: 2 -> 9",
        "schedule: 0 9 * * * -> 0 * * * *",
        "    prompt:\n      -Go.\n      +@all ```\n",
        "gains tool web_fetch\n",
        "gains tool run_command, through s",
        "about 730 runs a month",
    ] {
        assert_has(&plan, line);
    }
    let comment = workspace.ok("plan --base main --format markdown");
    assert_has(&comment, "**Changes** `t`\n\n````diff\n");
    assert_has(&comment, "\n+   @all ```\n");
    assert!(!workspace.home.join("data").exists());
    assert_has(workspace.fails("plan --base=--help"), "git knows no commit");

    let annotations =
        workspace.task("a,b", "\nreprot = '100%'").run("check --format github").exits(1).stdout;
    assert_eq!(
        annotations,
        "::error file=workspace/tasks/a%2Cb.toml,line=2::unknown key `reprot`; did you mean `report`?\n"
    );
}
