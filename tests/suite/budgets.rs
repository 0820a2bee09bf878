use crate::support::*;

/// A reply may cost ten cents, and the scripted one costs one.
const PRICED: &str = "price = { input = 0, output = 1000 }\nmax_tokens = 100";
const TASK: &str = "prompt = 'Go.'\n";

#[test]
fn the_daily_budget_holds_across_processes_and_starts_anew_at_local_midnight() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_provider("openai-compatible", &model.url, PRICED);
    workspace.configure("[defaults]\ntimezone = 'Asia/Seoul'\n[limits]\ndaily_cost_budget = 0.06\nmax_parallel_runs = 12");
    let ids: Vec<String> = (0..12).map(|number| format!("t{number}")).collect();
    for id in &ids {
        workspace.task(id, TASK);
    }
    workspace.at("2027-03-01T14:00:00").ok("apply");
    let runs: Vec<_> = ids.iter().map(|id| workspace.spawn(&["exec", id])).collect();
    let succeeded = runs.into_iter().map(Process::wait).filter(|run| run.code == Some(0)).count();
    // The last cent is too little for a reply.
    assert_eq!((succeeded, model.requests().len()), (5, 5));
    workspace.fails("run t0");
    assert_has(workspace.ended("Failed", "daily_cost_budget"), "the day's budget of $0.06");
    workspace.at("2027-03-01T15:00:00").ok("exec t0");
    let totals = workspace.json("history --totals");
    let sums = totals.as_array().unwrap().iter().filter(|total| total["task_id"].is_null());
    let sums: Vec<_> = sums
        .map(|sum| {
            format!("{} {} {:.2}", sum["day"], sum["runs"], sum["cost_usd"].as_f64().unwrap())
        })
        .collect();
    assert_eq!(sums, ["\"2027-03-02\" 1 0.01", "\"2027-03-01\" 13 0.05"]);
}

#[test]
fn a_call_that_was_cut_off_by_a_crash_counts_at_its_worst() {
    let model = Model::says([Say::Raw(Answer::Never), text("Hi")]);
    let workspace = Workspace::with_provider("openai-compatible", &model.url, PRICED);
    workspace
        .configure("[limits]\ndaily_cost_budget = 0.11")
        .task("t", TASK)
        .at("2027-03-01T09:00:00")
        .ok("apply");
    let killed = workspace.spawn(&["exec", "t"]);
    eventually("it asks", || model.requests().len() == 1);
    drop(killed);
    workspace.fails("exec t");
    workspace.ended("Failed", "daily_cost_budget");
    assert_has(workspace.ok("history --totals"), "up to $0.1000 for calls that were cut off");
}

#[test]
fn an_unknown_price_is_never_zero_and_its_tokens_have_a_daily_budget() {
    let model = Model::says([text("Hi")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .at("2027-03-01T09:00:00")
        .configure("[limits]\ndaily_token_budget = 3000")
        .task("t", TASK);
    assert_has(workspace.ok("apply"), "model `main` has no known price");
    while workspace.run("exec t").code == Some(0) {}
    workspace.ended("Failed", "daily_token_budget");
    assert!(workspace.runs()[0]["cost_usd"].is_null());
    assert!(
        (2000..=3000)
            .contains(&workspace.json("history")["totals"][0]["unpriced_tokens"].as_u64().unwrap())
    );
    assert_has(workspace.ok("history"), "unknown");
}

#[test]
fn a_listed_price_is_used_with_its_tiers_and_plan_tells_the_month_s_cost() {
    let reply = |input: u64| {
        let usage = json!({"promptTokenCount": input, "cachedContentTokenCount": 10_000, "candidatesTokenCount": 1000});
        let candidate = json!({"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"});
        Say::Raw(Answer::new(200, json!({"candidates": [candidate], "usageMetadata": usage})))
    };
    let model = Model::says([reply(110_000), reply(210_000)]);
    let workspace = Workspace::with_provider("gemini", &model.url, "");
    workspace
        .edit("runner.toml", "m-1", "gemini-2.5-pro")
        .task("t", "prompt = 'Go.'\nschedule = '0 9 * * 1-5'");
    assert_has(workspace.ok("apply"), "about 22 runs a month, at a cost not yet known");
    workspace.ok("exec t");
    workspace.ok("exec t");
    let costs: Vec<_> = workspace
        .runs()
        .iter()
        .map(|run| format!("{:.5}", run["cost_usd"].as_f64().unwrap()))
        .collect();
    // $1.25, $0.125 cached and $10 for a million; past 200,000 tokens, $2.50, $0.25 and $15.
    assert_eq!(costs, ["0.13625", "0.51750"]);
    assert_has(workspace.ok("plan"), "In all: about 22 runs a month, likely $7.");
    assert_has(workspace.ok("history t"), "20000   $0.653");
}

#[test]
fn runs_that_used_no_tokens_forecast_no_cost() {
    let model = Model::says([Say::Raw(Answer::new(401, "{}"))]);
    let workspace = Workspace::with_model(&model);
    workspace.exec("prompt = 'Go.'\nschedule = '@daily'").exits(1);
    assert_has(workspace.ok("plan"), "not yet known");
}
