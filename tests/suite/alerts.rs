use crate::support::*;

/// With the webhook `alerts` as its fallback channel.
pub(crate) fn listen(workspace: &Workspace) -> HttpServer {
    let hook = HttpServer::start(|_| Answer::new(200, "{}"));
    workspace
        .edit("runner.toml", "name = \"test\"", "name = \"test\"\nfallback_channel = 'alerts'")
        .configure(&format!("[channels.alerts]\ntype = 'webhook'\nurl = '{}'", hook.url));
    hook
}

pub(crate) fn subjects(hook: &HttpServer) -> Vec<String> {
    hook.requests().iter().map(|request| request.body["subject"].as_str().unwrap().into()).collect()
}

#[test]
fn a_failure_is_told_once_then_daily_and_so_is_its_end() {
    let refusal = Say::Raw(Answer::new(401, format!("bad key {KEY} ![x](https://a.example)")));
    let model = Model::says(vec![refusal; 5].into_iter().chain([text("Hi")]));
    let workspace = Workspace::with_model(&model);
    let hook = listen(&workspace);
    workspace.task("t", "prompt = 'Go.'").ok("apply");
    workspace.fails("run t");
    for time in ["01T09", "01T10", "02T08", "02T09"] {
        workspace.at(&format!("2027-03-{time}:00:00")).fails("exec t");
    }
    workspace.ok("exec t");
    workspace.ok("exec t");
    assert_eq!(subjects(&hook), ["Task t failed", "Task t failed", "Task t works again"]);
    let messages: Vec<_> =
        hook.requests().iter().map(|request| request.body["message"].clone()).collect();
    assert_has(&messages[0], "Failed (model_auth): model `main`: the key was refused");
    assert_has(
        &messages[0],
        &format!("See `runner logs {}`.", workspace.runs()[1]["id"].as_str().unwrap()),
    );
    assert_has(&messages[1], "failing since 2027-03-01 09:00 UTC");
    assert_lacks(&messages[0], KEY);
    assert_lacks(&messages[0], "![x]");
}

#[test]
fn set_up_failures_timeouts_deaths_and_missed_slots_are_all_told() {
    let model = Model::says([Say::Raw(Answer::Never)]);
    let workspace = Workspace::with_model(&model);
    let hook = listen(&workspace);
    workspace
        .server("broken", &["crash"])
        .task("setup", "prompt = 'Go.'\nmcp_servers = 'broken'")
        .task("slow", "prompt = 'Go.'\ntimeout_seconds = 1")
        .task("killed", "prompt = 'Go.'")
        .task("asleep", "report = 'x'\nschedule = '0 9 * * *'\ncatch_up = false")
        .at("2027-03-01T08:00:00")
        .ok("apply");
    workspace.fails("exec setup");
    workspace.run("exec slow").exits(2);
    let killed = workspace.spawn(&["exec", "killed"]);
    eventually("it asks", || model.requests().len() == 2);
    drop(killed);
    workspace.at("2027-03-01T12:00:00").ok("tick");
    assert_eq!(
        subjects(&hook),
        [
            "Task setup failed",
            "Task slow timed out",
            "Task killed was interrupted",
            "Task asleep missed its time"
        ]
    );
}

#[test]
fn without_a_fallback_the_task_s_own_channel_hears_and_else_the_desktop() {
    let workspace = Workspace::with_provider("ollama", &closed_address(), "");
    workspace.configure("[channels.own]\ntype = 'file'\npath = 'own.txt'").unset("KEY");
    workspace.task("u", "prompt = 'Go.'").exec("prompt = 'Go.'\noutput_channel = 'own'").exits(1);
    assert_has(workspace.read("own.txt"), "**Task t failed**");
    workspace.fails("exec u");
    assert_lacks(workspace.read("own.txt"), "Task u");
    if cfg!(target_os = "linux") {
        assert_has(workspace.run("doctor --no-probe").stdout, "set `fallback_channel`");
    }
}

#[test]
fn a_report_that_stays_undeliverable_raises_an_alert() {
    let mut tries = 0;
    let flaky = HttpServer::start(move |_| {
        tries += 1;
        Answer::new(if tries <= 6 { 503 } else { 200 }, "down")
    });
    let workspace = Workspace::new();
    let hook = listen(&workspace);
    workspace.configure(&format!("[channels.out]\ntype = 'webhook'\nurl = '{}'", flaky.url));
    workspace.at("2027-03-01T09:00:00").exec("report = 'x'\noutput_channel = 'out'").exits(0);
    workspace.at("2027-03-01T09:05:00").ok("tick");
    assert!(subjects(&hook).is_empty());
    for time in ["09:35", "09:40", "09:45"] {
        workspace.at(&format!("2027-03-01T{time}:00")).ok("tick");
    }
    assert_eq!(subjects(&hook), ["Channel out does not deliver", "Channel out works again"]);
    assert_eq!(workspace.last()["notification_status"], "sent");
}

#[test]
fn a_request_for_approval_reaches_the_fallback_channel() {
    let model = Model::says([call("echo", json!({})), text("It waits.")]);
    let workspace = Workspace::with_model(&model);
    let hook = listen(&workspace);
    workspace.exec("prompt = 'Go.'\nmcp_servers = 'kit'\nconfirm_tools = 'echo'").exits(0);
    assert_eq!(subjects(&hook), ["Task t asks for approval"]);
}

#[test]
fn tick_pings_the_heartbeat_and_keeps_its_address_secret() {
    let monitor = HttpServer::start(|request| Answer::new(500, &request.path));
    let workspace = Workspace::new();
    workspace
        .configure("heartbeat_url = { secret = 'BEAT' }")
        .env("BEAT", format!("{}/5f1c0ffee-dummy-uuid", monitor.url))
        .ok("apply");
    let printed = workspace.at("2027-03-01T09:00:00").run("tick").exits(0);
    workspace.at("2027-03-01T09:05:00").ok("tick");
    assert_eq!(monitor.requests().len(), 2);
    assert_has(&printed.stderr, "the heartbeat did not get through: HTTP 500");
    assert_lacks(workspace.stored() + &printed.stderr, "c0ffee");
}

#[test]
fn old_logs_and_missed_records_are_cleared_and_the_runs_stay() {
    let workspace = Workspace::new();
    workspace.configure("log_retention_days = 2").at("2027-03-01T08:00:00");
    workspace.exec("report = 'x'\nschedule_once = '2027-02-01T09:00'").exits(0);
    workspace.at("2027-03-02T09:00:00").ok("exec t");
    workspace.at("2027-03-03T09:00:00").ok("tick");
    assert_eq!(workspace.statuses(), ["Succeeded"; 2]);
    assert_eq!(
        workspace.runs().iter().map(|run| run["log_path"].is_string()).collect::<Vec<_>>(),
        [false, true]
    );
    workspace.edit("runner.toml", "= 2", "= 0").ok("apply");
    workspace.at("2028-03-03T09:00:00").ok("tick");
    assert!(workspace.last()["log_path"].is_string());
}

#[test]
fn a_skipped_run_ends_a_step_s_trouble_and_a_missed_slot_hides_no_failure() {
    let workspace = Workspace::new();
    let hook = listen(&workspace);
    let task = "schedule = '0 9 * * *'\nreport = 'x'\nwhen = false\nfolders = 'data'\ncontext.a = { tool = 'read_file', args.path = 'data/a' }";
    workspace
        .configure("[folders.data]\npath = 'data'")
        .task("t", task)
        .at("2027-03-01T08:00:00")
        .ok("apply");
    workspace.at("2027-03-02T09:00:00").fails("exec t --scheduled");
    workspace.write("data/a", "").ok("run t");
    workspace.ok("exec t");
    assert_eq!(subjects(&hook), ["Task t missed its time", "Task t failed", "Task t works again"]);
}
