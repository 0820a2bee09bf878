use crate::providers::{PROVIDERS, handed_over_to};
use crate::support::*;

#[test]
#[ignore = "needs with-mcp.sh, and the official SDKs at SDK_PYTHON"]
fn requests_with_the_official_servers_tools_pass_the_official_sdks_types() {
    for provider in PROVIDERS {
        let first = Say::Calls(vec![
            ("kit_echo", json!({"text": "ping"})),
            ("image", json!({})),
            ("fail", json!({})),
        ]);
        let model = Model::says([
            first,
            text("Done"),
            call("big", json!({"bytes": 90_000})),
            text("Concluded"),
        ]);
        let workspace = Workspace::with_provider(provider, &model.url, "temperature = 0.5");
        super::mcp::add_official_servers(&workspace);
        workspace
            .exec("prompt = 'Go.'\nmcp_servers = ['kit', 'files', 'time', 'everything', 'git']")
            .exits(0);
        workspace
            .edit("runner.toml", "temperature = 0.5", "context_tokens = 4000")
            .exec("prompt = 'Go.'\nmcp_servers = 'kit'")
            .exits(0);
        workspace.ended("Succeeded", "context_limit");

        let requests = [model.requests(), handed_over_to(provider).requests()].concat();
        let bodies: Value = requests.into_iter().map(|request| request.body).collect();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/check_requests.py");
        let check =
            Process::start(workspace.program(super::given("SDK_PYTHON")).args([script, provider]));
        assert_eq!(check.feed(bodies.to_string()).wait().exits(0).stdout, "5 valid\n");
    }
}
