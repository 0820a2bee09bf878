//! Every way in which a run can end: its status, reason and exit code.

use crate::support::*;

const ASK: &str = "prompt = 'Go.'\n";
const WITH_KIT: &str = "prompt = 'Go.'\nmcp_servers = ['kit']\n";

fn ending_of(
    script: impl IntoIterator<Item = Say>,
    task: &str,
    code: i32,
    status: &str,
    reason: &str,
) -> (String, Model, Workspace) {
    let model = Model::says(script);
    let workspace = Workspace::with_model(&model);
    assert_has(workspace.exec(task).exits(code).stderr, &format!("{status} ({reason})"));
    (workspace.ended(status, reason), model, workspace)
}

#[test]
fn a_final_reply_succeeds_and_is_all_that_is_printed() {
    let model = Model::says([text("  All quiet.\n")]);
    let workspace = Workspace::with_model(&model);
    let printed = workspace.exec(ASK).exits(0);
    assert_eq!((printed.stdout.as_str(), printed.stderr.as_str()), ("All quiet.\n", ""));
    let run = workspace.last();
    assert_eq!(
        (&run["status"], &run["result_summary"], &run["rounds_executed"]),
        (&json!("Succeeded"), &json!("All quiet."), &json!(1))
    );
    assert_eq!((&run["reason"], &run["cost_usd"]), (&Value::Null, &Value::Null));
}

#[test]
fn nothing_new_succeeds_without_a_report() {
    let finish = call("finish", json!({"outcome": "nothing_new", "reason": "same as before"}));
    let (note, _, workspace) = ending_of([finish], ASK, 0, "Succeeded", "nothing_new");
    assert_eq!(
        (note.as_str(), &workspace.last()["result_summary"]),
        ("same as before", &Value::Null)
    );
}

#[test]
fn the_model_can_say_that_it_failed() {
    let finish = call("finish", json!({"outcome": "failed", "reason": "the site is down"}));
    assert_eq!(ending_of([finish], ASK, 1, "Failed", "agent_failed").0, "the site is down");
}

#[test]
fn an_empty_reply_fails() {
    ending_of([text(" \n")], ASK, 1, "Failed", "empty_reply");
}

#[test]
fn a_cut_off_reply_fails_and_is_kept() {
    let (_, _, workspace) =
        ending_of([Say::CutOff("The first half")], ASK, 1, "Failed", "truncated");
    assert_eq!(workspace.last()["result_summary"], "The first half");
}

#[test]
fn the_last_round_s_calls_are_not_made() {
    let (_, model, workspace) = ending_of(
        [call("echo", json!({}))],
        &format!("{WITH_KIT}max_rounds = 3"),
        1,
        "Failed",
        "max_rounds",
    );
    assert_eq!((model.requests().len(), workspace.read("server-calls").lines().count()), (3, 2));
}

#[test]
fn a_required_tool_must_have_succeeded() {
    let task = format!("{WITH_KIT}require_tools = ['kit.fail', 'echo']");
    let (message, ..) = ending_of(
        [Say::Calls(vec![("fail", json!({})), ("echo", json!({}))]), text("Done!")],
        &task,
        1,
        "Failed",
        "required_tool",
    );
    assert_has(message, "`kit.fail`");
}

#[test]
fn a_timeout_keeps_the_log_and_what_was_spent() {
    let script = [call("echo", json!({"text": "first"})), call("hang", json!({}))];
    let (_, _, workspace) =
        ending_of(script, &format!("{WITH_KIT}timeout_seconds = 3"), 2, "TimedOut", "timeout");
    assert_has(workspace.ok("logs t"), "echo: first");
    assert_eq!(
        (&workspace.last()["rounds_executed"], &workspace.last()["output_tokens"]),
        (&json!(2), &json!(20))
    );
}

#[test]
fn the_token_budget_is_never_passed() {
    let (_, model, workspace) = ending_of(
        [call("get_environment", json!({}))],
        &format!("{ASK}token_budget = 2000"),
        1,
        "Failed",
        "token_budget",
    );
    let run = workspace.last();
    assert!(
        (1000..=2000).contains(
            &(run["input_tokens"].as_u64().unwrap() + run["output_tokens"].as_u64().unwrap())
        ),
        "{run}"
    );
    assert!(
        model.requests().iter().all(|request| request.body["max_tokens"].as_u64().unwrap() < 2000)
    );
}

#[test]
fn a_call_that_the_cost_budget_cannot_cover_is_not_made() {
    let model = Model::says([text("Hi")]);
    let workspace =
        Workspace::with_provider("claude", &model.url, "price = { input = 100, output = 100 }");
    workspace.exec(&format!("{ASK}cost_budget = 0.001")).exits(1);
    workspace.ended("Failed", "cost_budget");
    assert!(model.requests().is_empty());
}

#[test]
fn a_missing_secret_fails_before_any_request() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace.unset("KEY").exec(ASK).exits(1);
    assert_has(workspace.ended("Failed", "missing_secret"), "runner config set-credential KEY");
    assert!(model.requests().is_empty());
}

#[test]
fn a_prompt_that_cannot_be_rendered_fails() {
    ending_of([text("Hi")], "prompt = '{{ previous.report }}'", 1, "Failed", "template");
}

#[test]
fn a_report_that_cannot_be_rendered_gives_the_model_s_text() {
    let (_, _, workspace) = ending_of(
        [text("Paid for")],
        &format!("{ASK}report = '{{{{ output.title }}}}'"),
        0,
        "Succeeded",
        "report_template",
    );
    assert_eq!(workspace.last()["result_summary"], "Paid for");
}

#[test]
fn a_server_that_dies_in_a_call_fails_the_run() {
    let (message, model, _) =
        ending_of([call("die", json!({})), text("Done!")], WITH_KIT, 1, "Failed", "server_failed");
    assert_has(message, "out of memory");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn an_unknown_task_exits_3_and_a_usage_error_64() {
    let workspace = Workspace::new();
    workspace.task("daily", "report = 'x'").ok("apply");
    assert_has(workspace.run("exec dialy").exits(3).stderr, "did you mean `daily`?");
    assert_has(workspace.run("run dialy").exits(3).stderr, "did you mean `daily`?");
    workspace.fails("history dialy");
    workspace.run("exec").exits(64);
    workspace.run("exec daily --nope").exits(64);
}

fn hanging() -> (Model, Workspace, Process) {
    let model =
        Model::says([call("get_environment", json!({})), Say::Raw(Answer::Never), text("Again")]);
    let workspace = Workspace::with_model(&model);
    workspace.task("t", ASK).ok("apply");
    let run = workspace.spawn(&["exec", "t"]);
    eventually("the model is asked again", || model.requests().len() == 2);
    (model, workspace, run)
}

#[test]
fn a_running_task_exits_4_and_can_be_followed_and_cancelled() {
    let (_model, workspace, run) = hanging();
    workspace.run("exec t").exits(4);
    workspace.run("run t").exits(4);
    assert_eq!(workspace.statuses(), ["Running"]);
    let follower = workspace.spawn(&["logs", "t", "-f"]);
    assert_has(workspace.ok("cancel t"), "Cancelled");
    run.wait().exits(1);
    workspace.ended("Cancelled", "cancelled");
    assert_has(follower.wait().exits(0).stdout, "Cancelled (cancelled)");
    assert_has(workspace.fails("cancel t"), "nothing to cancel");
}

#[cfg(unix)]
#[test]
fn a_signal_cancels() {
    let (_model, workspace, run) = hanging();
    run.terminate().exits(1);
    workspace.ended("Cancelled", "signal");
}

#[test]
fn a_killed_run_is_interrupted_and_blocks_nothing() {
    let (_model, workspace, run) = hanging();
    drop(run);
    workspace.ended("Interrupted", "process_died");
    assert_eq!(workspace.last()["output_tokens"], 10);
    assert_has(workspace.ok("logs t"), "Interrupted");
    assert_eq!(workspace.ok("exec t"), "Again\n");
}

#[test]
fn a_report_that_renders_blank_is_nothing_new() {
    let task =
        format!("{ASK}report = '{{% if \"ALERT\" in output %}}{{{{ output }}}}{{% endif %}}'");
    assert_eq!(
        ending_of([text("All fine")], &task, 0, "Succeeded", "nothing_new").2.last()["result_summary"],
        Value::Null
    );
}

#[test]
fn thinking_alone_or_an_announced_call_that_is_missing_is_no_answer() {
    ending_of([text("<think>hm</think>")], ASK, 1, "Failed", "empty_reply");
    let lost = json!({"choices": [{"message": {"content": "Let me check."}, "finish_reason": "tool_calls"}]});
    ending_of([Say::Raw(Answer::new(200, lost))], ASK, 1, "Failed", "model_error");
}

#[test]
fn a_reply_that_breaks_off_is_paid_for_and_does_not_give_the_slot_back() {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let workspace = Workspace::with_provider(
        "groq",
        &format!("http://{}", listener.local_addr().unwrap()),
        "max_tokens = 1000",
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream
                .read_exact(&mut [0; 100])
                .and_then(|()| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"))
                .ok();
            stream
                .shutdown(std::net::Shutdown::Write)
                .and_then(|()| stream.read_to_end(&mut Vec::new()))
                .ok();
        }
    });
    workspace
        .at("2027-03-01T08:00:00")
        .task("t", &format!("{ASK}schedule = '0 9 * * *'"))
        .ok("apply");
    assert_lacks(workspace.at("2027-03-01T09:00:00").fails("exec t --scheduled"), "tried again");
    assert_eq!(workspace.last()["output_tokens"], 4000);
}

#[test]
fn a_rehearsal_does_not_hide_a_real_failure() {
    let (_, _model, workspace) =
        ending_of([text(""), text("Fine")], ASK, 1, "Failed", "empty_reply");
    workspace.ok("run t");
    assert_eq!(workspace.json("list")["tasks"][0]["last_execution_status"], "Failed");
}
