use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

pub(crate) const HOOK: &str = "/services/T000/B000/hooksecret123";

/// A webhook that refuses what Slack refuses, and gives `trouble`'s answer whenever there is one.
pub(crate) fn slack(
    mut trouble: impl FnMut(&str) -> Option<Answer> + Send + 'static,
) -> HttpServer {
    HttpServer::start(move |request| match request.body["text"].as_str() {
        _ if request.path != HOOK => Answer::new(404, "no_service"),
        None | Some("") => Answer::new(400, "no_text"),
        Some(text) if text.encode_utf16().count() > 4000 => Answer::new(400, "msg_too_long"),
        Some(text) => trouble(text).unwrap_or(Answer::new(200, "ok")),
    })
}

pub(crate) fn add_channel(workspace: &Workspace, slack: &HttpServer) {
    workspace
        .configure("[channels.team]\ntype = 'slack'\nurl = { secret = 'HOOK' }")
        .ok(&format!("config set-credential HOOK {}{HOOK}", slack.url));
}

const TASK: &str = "prompt = 'Go.'\noutput_channel = 'team'\n";

#[test]
fn only_the_report_of_a_real_run_that_succeeded_is_sent() {
    let slack = slack(|_| None);
    let model = Model::says([
        text("**Hi** <!channel>"),
        text("rehearsed"),
        Say::CutOff("half"),
        call("finish", json!({"outcome": "nothing_new"})),
    ]);
    let workspace = Workspace::with_model(&model);
    add_channel(&workspace, &slack);
    workspace.exec(TASK).exits(0);
    workspace.ok("run t");
    workspace
        .edit("runner.toml", "name =", "fallback_channel = 'log'\nname =")
        .configure("[channels.log]\ntype = 'file'\npath = 'log'")
        .ok("apply");
    workspace.fails("exec t");
    workspace.ok("exec t");
    let sent: Vec<Value> = slack.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(
        sent,
        [
            json!({"text": "*Hi* &lt;!channel&gt;", "unfurl_links": false, "unfurl_media": false, "link_names": false})
        ]
    );
    assert_eq!(
        workspace.runs().iter().map(|run| run["notification_status"].clone()).collect::<Vec<_>>(),
        ["sent", "skipped", "skipped", "skipped"]
    );
    assert_has(&model.requests()[0].text, "delivered to team automatically");
}

#[test]
fn a_channel_that_is_down_for_a_day_gets_each_part_once_with_no_second_model_call() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = Arc::clone(&down);
    let slack = slack(move |text| {
        (text.starts_with('b') && is_down.load(Ordering::SeqCst))
            .then(|| Answer::new(429, "rate_limited").header("retry-after", "600"))
    });
    let model =
        Model::says([text(&["a", "b", "c"].map(|letter| letter.repeat(3000)).join("\n\n"))]);
    let workspace = Workspace::with_model(&model);
    add_channel(&workspace, &slack);
    let printed = workspace.at("2027-03-01T09:00:00").exec(TASK).exits(0);
    assert_has(&printed.stderr, "`tick` will send it again");
    assert_eq!(workspace.last()["notification_status"], "failed");
    assert_has(workspace.ok("history"), "NOT DELIVERED");
    assert_has(workspace.run("doctor --no-probe").exits(1).stdout, "1 message waiting");

    workspace.at("2027-03-01T09:05:00").ok("tick");
    workspace.at("2027-03-01T15:00:00").ok("tick");
    down.store(false, Ordering::SeqCst);
    workspace.at("2027-03-02T09:00:00").ok("tick");
    workspace.at("2027-03-02T09:05:00").ok("tick");
    assert_eq!(
        slack
            .requests()
            .iter()
            .map(|request| &request.body["text"].as_str().unwrap()[..1])
            .collect::<String>(),
        "abbbc"
    );
    assert_eq!(
        (&workspace.last()["notification_status"], model.requests().len()),
        (&json!("sent"), 1)
    );
    assert_lacks(workspace.stored() + &printed.stderr, "hooksecret");
}

#[test]
fn a_bot_s_ok_false_is_a_failure_and_mending_the_channel_heals_it() {
    let api = HttpServer::start(|request| {
        let known = request.path == "/api/chat.postMessage"
            && request.headers["authorization"] == "Bearer xoxb-dummy"
            && request.body["channel"] == "#news";
        Answer::new(200, json!({"ok": known, "error": "channel_not_found"}))
    });
    let workspace = Workspace::new();
    workspace.configure(&format!(
        "[channels.team]\ntype = 'slack'\ntoken = 'xoxb-dummy'\nchannel = '#nwes'\nbase_url = '{}'",
        api.url
    ));
    workspace.at("2027-03-01T09:00:00").exec("report = 'x'\noutput_channel = ['team']").exits(0);
    assert_has(&workspace.last()["notification_error"], "channel_not_found");
    workspace.edit("runner.toml", "#nwes", "#news").ok("apply");
    workspace.at("2027-03-01T09:05:00").ok("tick");
    assert_eq!(
        (&workspace.last()["notification_status"], api.requests().len()),
        (&json!("sent"), 2)
    );
}

#[test]
fn a_channel_without_its_secret_fails_the_run_before_the_first_token() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .configure("[channels.team]\ntype = 'slack'\nurl = { secret = 'HOOK' }")
        .exec(TASK)
        .exits(1);
    assert_has(workspace.ended("Failed", "missing_secret"), "channel `team`");
    assert!(model.requests().is_empty());
}
