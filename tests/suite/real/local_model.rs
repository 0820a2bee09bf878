use super::given;
use crate::support::*;

/// Prints each wire format's outcome, and fails unless all succeed. Too slow and large for CI.
#[test]
#[ignore = "needs local-model.sh and with-cron.sh, MCP_TIME_SERVER, and LOCAL_PROVIDERS"]
fn real_cron_fires_a_real_model_that_calls_a_real_server() {
    super::require_private_crontabs();
    let mut failed = Vec::new();
    for provider in given("LOCAL_PROVIDERS").split(',') {
        let workspace = Workspace::on("cron");
        workspace.env("PATH", "/usr/bin:/bin").configure(&format!(
            "[models.local]\nprovider = '{provider}'\nmodel = '{}'\nbase_url = '{}'\ntemperature = 0\ncontext_tokens = 4096\nmax_tokens = 256\n\
             [servers.time]\ncommand = '{}'",
            given("LOCAL_MODEL_NAME"),
            given("LOCAL_MODEL_URL"),
            given("MCP_TIME_SERVER"),
        ));
        let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
        let task = format!(
            "schedule_once = {soon:.0}\nmcp_servers = 'time'\nallowed_tools = 'get_current_time'\nrequire_tools = 'time.get_current_time'\n\
             max_rounds = 4\nsystem_prompt = 'Call a tool once, then answer in one sentence.'\nprompt = 'What time is it in Asia/Seoul?'"
        );
        workspace.task("clock", &task).ok("apply");
        eventually("cron has fired", || !workspace.runs().is_empty());
        println!("=== {provider}\n{}{}", workspace.ok("logs clock -f"), workspace.ok("history"));
        failed.extend((workspace.statuses() != ["Succeeded"]).then(|| provider.to_owned()));
        workspace.ok("destroy");
    }
    assert_eq!(failed, [""; 0]);
}
