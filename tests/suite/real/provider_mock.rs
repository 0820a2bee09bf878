use crate::providers::PROVIDERS;
use crate::support::*;

#[test]
#[ignore = "needs with-provider-mock.sh, with MOCK_FIXTURES=tests/real/mock-fixtures.json"]
fn aimock_holds_a_two_round_tool_call_in_every_format() {
    for provider in PROVIDERS {
        let workspace = Workspace::with_provider(provider, &super::given("MOCK_URL"), "");
        let printed = workspace
            .exec("prompt = 'What is the weather?'\nmcp_servers = 'kit'\nrequire_tools = 'echo'")
            .exits(0);
        assert_eq!(
            (printed.stdout.as_str(), &workspace.last()["rounds_executed"]),
            ("It is 17 degrees.\n", &json!(2)),
            "{provider}"
        );
        assert_eq!(workspace.read("server-calls"), "echo {\"text\":\"Paris\"}\n");
    }
}
