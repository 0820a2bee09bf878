use crate::support::*;

/// Left out: elicitation, scope step-up during a call, the client-credentials and cross-app extensions,
/// and `2025-03-26-oauth-metadata-backcompat`, whose metadata names another issuer than its address and is refused.
const SCENARIOS: &str = "initialize tools_call sse-retry auth/metadata-default auth/metadata-var1 auth/metadata-var2 auth/metadata-var3 auth/basic-cimd \
    auth/scope-from-www-authenticate auth/scope-from-scopes-supported auth/scope-omitted-when-undefined auth/scope-retry-limit \
    auth/token-endpoint-auth-basic auth/token-endpoint-auth-post auth/token-endpoint-auth-none auth/pre-registration \
    auth/2025-03-26-oauth-endpoint-fallback auth/resource-mismatch \
    auth/offline-access-scope auth/offline-access-not-supported";

#[test]
#[ignore = "needs with-mcp.sh"]
fn the_official_client_scenarios_pass() {
    super::given("MCP_HTTP_URL");
    let workspace = Workspace::bare();
    let client = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/real/conformance-client.sh ",
        env!("CARGO_BIN_EXE_runner")
    );
    let failure = |scenario: &str| {
        let outcome = Process::start(workspace.inherit(&["PATH"]).program("conformance").args([
            "client",
            "--command",
            client,
            "--scenario",
            scenario,
        ]))
        .wait();
        (outcome.code != Some(0))
            .then(|| format!("=== {scenario}\n{}{}", outcome.stdout, outcome.stderr))
    };
    let failures: Vec<String> = SCENARIOS.split_whitespace().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.concat());
}
