use crate::schedulers::AWKWARD_ID;
use crate::support::*;

#[test]
#[ignore = "needs with-keyring.sh and with-cron.sh"]
fn real_cron_fires_an_agent_whose_key_is_in_the_keyring_and_starts_the_probe() {
    super::require_private_crontabs();
    let model = Model::says([call("echo", json!({"text": "ping"})), text("Fired")]);
    let workspace = Workspace::with_model(&model);
    super::keyring::connect(&workspace);
    workspace.edit("runner.toml", "builtin", "auto").env("PATH", "/usr/bin:/bin").unset("KEY");
    workspace.env("RUNNER_DATA_DIR", workspace.home.join(r"da\ta \% 한"));
    workspace.ok(&format!("config set-credential KEY {KEY}"));
    workspace.task(AWKWARD_ID, "schedule = '* * * * *'\nprompt = 'Go.'\nmcp_servers = 'kit'");
    assert_has(workspace.ok("apply"), "scheduler cron (chosen by auto)");
    workspace.ok("plan --exit-code");
    // Without `tick`, only the task's own line can have started it.
    Process::start(
        workspace.program("sh").args(["-c", "crontab -l | grep -v ':tick$' | crontab -"]),
    )
    .wait()
    .exits(0);

    assert_has(
        workspace.run("doctor").exits(1).stdout,
        "started by the scheduler, and found the secrets and servers of 1",
    );
    eventually("cron has fired", || {
        workspace.statuses().first().is_some_and(|status| status != "Running")
    });
    let run = workspace.runs().remove(0);
    assert_eq!(
        (&run["status"], &run["trigger"], &run["task_id"]),
        (&json!("Succeeded"), &json!("schedule"), &json!(AWKWARD_ID)),
        "{run:#}"
    );
    assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {KEY}"));
    workspace.ok("destroy");
    assert_eq!(Process::start(workspace.program("crontab").arg("-l")).wait().exits(0).stdout, "");
}

#[test]
#[ignore = "needs with-cron.sh, for itself alone"]
fn a_thousand_tasks_take_a_handful_of_calls() {
    super::require_private_crontabs();
    super::apply_a_thousand(&Workspace::on("cron"), "crontab");
}
