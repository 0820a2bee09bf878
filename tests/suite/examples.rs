//! The jobs in `tasks.example/`, from their own files, with only the addresses changed.

use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::delivery::{HOOK, slack};
use crate::support::*;

/// The example workspace with just these tasks, its model, and its Slack.
fn example(tasks: &[&str], model: &Model) -> (Workspace, HttpServer) {
    let (workspace, slack) = (Workspace::bare(), slack(|_| None));
    let tasks = tasks.iter().map(|id| format!("tasks/{id}.toml"));
    for path in tasks.chain(["runner.toml".into(), "specialists/figure_checker.toml".into()]) {
        let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("tasks.example").join(&path);
        workspace.write(&path, std::fs::read_to_string(original).unwrap().replace("\r\n", "\n"));
    }
    workspace
        .edit(
            "runner.toml",
            "provider = \"claude\"",
            &format!("provider = \"claude\"\nbase_url = '{}'", model.url),
        )
        .edit("runner.toml", "package = \"pypi:mcp-server-time\"", "command = 'unused'")
        .edit("runner.toml", "~/shop", "shop")
        .configure("[web]\nallow_hosts = '127.0.0.1'")
        .env("SLACK_WEBHOOK", format!("{}{HOOK}", slack.url));
    (workspace, slack)
}

fn posted(slack: &HttpServer) -> Vec<String> {
    slack.requests().iter().map(|request| request.body["text"].as_str().unwrap().into()).collect()
}

/// A site whose page the test can change.
fn site(content_type: &'static str) -> (HttpServer, Arc<Mutex<String>>) {
    let page = Arc::<Mutex<String>>::default();
    let shown = page.clone();
    (
        HttpServer::start(move |_| {
            Answer::new(200, shown.lock().unwrap()).header("content-type", content_type)
        }),
        page,
    )
}

#[test]
fn a_feed_that_changes_in_5_of_100_slots_costs_5_model_runs() {
    let (model, (feed, page)) = (Model::says([text("News!")]), site("application/rss+xml"));
    let (workspace, slack) = example(&["news"], &model);
    workspace
        .edit("tasks/news.toml", "https://blog.rust-lang.org", &feed.url)
        .at("2027-02-28T23:30:00")
        .ok("apply");
    for slot in 0..100 {
        let items: String = (0..=slot / 20)
            .rev()
            .map(|n| {
                format!("<item><title>Post {n}</title><link>https://a.example/{n}</link></item>")
            })
            .collect();
        *page.lock().unwrap() = format!(
            "<rss version=\"2.0\"><channel><title>At {slot}</title>{items}</channel></rss>"
        );
        workspace
            .at(&format!("2027-03-{:02}T{:02}:00:00", 1 + slot / 24, slot % 24))
            .ok("exec news --scheduled");
    }
    let skipped = workspace.statuses().iter().filter(|status| *status == "Skipped").count();
    assert_eq!((model.requests().len(), posted(&slack).len(), skipped), (5, 5, 95));
    assert_has(&model.requests()[4].text, "- Post 4 https://a.example/4");
    assert_lacks(&model.requests()[4].text, "Post 3");
}

#[test]
fn triage_labels_freely_and_closes_only_with_approval() {
    let github = HttpServer::start(|request| {
        let schema = json!({"type": "object", "properties": {"state": {"type": "string"}}});
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": (["list_issues", "issue_write"].map(|name| json!({"name": name, "inputSchema": schema})))})
            }
            Some("tools/call") => {
                json!({"content": [{"type": "text", "text": json!({"issues": [{"number": 1}, {"number": 2}], "totalCount": 2}).to_string()}]})
            }
            _ => return Answer::new(if request.method == "POST" { 202 } else { 405 }, ""),
        };
        Answer::new(200, json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}))
    });
    let (label, close) = (
        json!({"issue_number": 1, "labels": ["bug"]}),
        json!({"issue_number": 2, "state": "closed"}),
    );
    let model = Model::says([
        Say::Calls(vec![("issue_write", label.clone()), ("issue_write", close.clone())]),
        text("Done."),
    ]);
    let (workspace, slack) = example(&["triage"], &model);
    workspace
        .edit("runner.toml", "https://api.githubcopilot.com", &github.url)
        .env("GITHUB_AUTH", "Bearer dummy-token")
        .ok("apply");
    workspace.ok("exec triage");
    let written = || -> Vec<Value> {
        let calls = github
            .requests()
            .into_iter()
            .filter(|request| request.body["params"]["name"] == "issue_write");
        calls.map(|request| request.body["params"]["arguments"].clone()).collect()
    };
    assert_eq!(written(), std::slice::from_ref(&label));
    assert_lacks(&model.requests()[0].body["tools"], "list_issues");
    let request = workspace.json("approve")[0]["id"].as_str().unwrap().to_owned();
    assert_has(&posted(&slack)[0], &format!("runner approve {request}"));
    workspace.ok(&format!("approve {request}"));
    workspace.ok("exec triage");
    assert_eq!(
        (written(), workspace.statuses()),
        (vec![label, close], vec!["Succeeded".into(), "Skipped".into()])
    );
}

#[test]
fn the_weekly_summary_is_reviewed_and_saved_under_its_date() {
    let model = Model::says([
        call("delegate_task", json!({"specialist": "figure_checker", "prompt": "Tea made 13."})),
        call(
            "execute_sql",
            json!({"database": "shop/sales.db", "query": "SELECT sum(amount) FROM orders WHERE day > '2027-02-21'"}),
        ),
        text("It is 12."),
        text("Tea made 12."),
    ]);
    let (workspace, _slack) = example(&["weekly-sales"], &model);
    let rows = "CREATE TABLE orders (day, product, amount); INSERT INTO orders VALUES ('2027-02-01', 'tea', 90), ('2027-02-22', 'tea', 5), ('2027-02-28', 'tea', 7)";
    rusqlite::Connection::open(workspace.write("shop/sales.db", "").root.join("shop/sales.db"))
        .unwrap()
        .execute_batch(rows)
        .unwrap();
    workspace.at("2027-02-28T12:00:00").ok("apply");
    workspace.at("2027-03-02T12:00:00").ok("exec weekly-sales --scheduled");
    let requests = model.requests();
    assert_has(requests[0].text.replace(['\\', ' '], ""), r#""revenue":12"#);
    assert_has(requests[2].text.replace('\\', ""), r#""rows":[[12]]"#);
    assert_eq!(workspace.read("reports/weekly-sales-2027-03-01.md"), "Tea made 12.\n");
}

#[test]
fn three_stages_pass_json_on() {
    let model = Model::says([
        text(r#"{"topics": [{"title": "Cron", "score": 2}, {"title": "Budgets", "score": 5}]}"#),
        text("```json\n{\"headline\": \"On budgets\", \"body\": \"Set one.\"}\n```"),
    ]);
    let (workspace, _slack) = example(&["blog/ideas", "blog/draft", "blog/publish"], &model);
    workspace.at("2027-03-03T05:00:00").ok("apply");
    workspace.at("2027-03-03T06:00:00").ok("exec blog/ideas --scheduled");
    assert_has(&model.requests()[1].text, r#"on \"Budgets\""#);
    assert_eq!(
        workspace.read("reports/blog/publish-2027-03-03.md"),
        "# On budgets\n\nSet one.\n\nConsidered: Cron, Budgets\n"
    );
}

#[test]
fn one_monitor_watches_many_sites_each_by_itself() {
    let (model, (one, first), (two, second)) =
        (Model::says([text("Seen.")]), site("text/html"), site("text/html"));
    let (workspace, slack) = example(&["monitor"], &model);
    workspace
        .edit("tasks/monitor.toml", "https://www.rust-lang.org", &one.url)
        .edit("tasks/monitor.toml", "https://sqlite.org", &two.url)
        .ok("apply");
    *first.lock().unwrap() = "<p>Version 1</p>".into();
    for version in ["3.50", "3.51"] {
        *second.lock().unwrap() = format!("<p>Release {version}</p>");
        workspace.ok("exec monitor/rust");
        workspace.ok("exec monitor/sqlite");
    }
    assert_eq!(workspace.statuses(), ["Succeeded", "Succeeded", "Skipped", "Succeeded"]);
    assert_has(&model.requests()[2].text, r"Before: Release 3.50\nNow: Release 3.51");
    assert_eq!(posted(&slack).len(), 3);
}
