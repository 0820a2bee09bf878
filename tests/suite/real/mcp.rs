use super::given;
use crate::support::*;

/// With the official servers `files`, `time`, `everything`, `git` and `remote`.
pub(super) fn add_official_servers(workspace: &Workspace) {
    workspace.inherit(&["PATH"]).write("notes/a.txt", "the answer is 42").configure(&format!(
        "[servers.files]\ncommand = 'mcp-server-filesystem'\nargs = ['notes']\n[servers.time]\ncommand = 'mcp-server-time'\n\
         [servers.everything]\ncommand = 'mcp-server-everything'\n[servers.git]\ncommand = 'mcp-server-git'\n[servers.remote]\nurl = '{}'",
        given("MCP_HTTP_URL")
    ));
}

#[test]
#[ignore = "needs with-mcp.sh"]
fn the_official_servers_answer_a_task() {
    let calls = vec![
        ("read_text_file", json!({"path": "a.txt"})),
        (
            "convert_time",
            json!({"source_timezone": "UTC", "time": "00:00", "target_timezone": "Asia/Seoul"}),
        ),
        ("everything_get-sum", json!({"a": 2, "b": 3})),
        ("remote_get-structured-content", json!({"location": "Chicago"})),
        ("everything_get-tiny-image", json!({})),
        ("everything_get-env", json!({})),
        ("read_text_file", json!({"path": "/etc/hostname"})),
    ];
    let model = Model::says([Say::Calls(calls), text("Done")]);
    let workspace = Workspace::with_model(&model);
    add_official_servers(&workspace);
    workspace.exec("prompt = 'Go.'\nmcp_servers = ['files', 'time', 'everything', 'remote']\nrequire_tools = ['files.*', 'time.*', 'remote.*']").exits(0);
    let results = model.results();
    assert_eq!(results[0], "the answer is 42");
    for (result, part) in results[1..].iter().zip([
        "T09:00:00+09:00",
        "is 5",
        "temperature",
        "[image]",
        "PATH",
        "Error: Access denied",
    ]) {
        assert_has(result, part);
    }
    assert_eq!(results[3].matches("temperature").count(), 1);
    assert_lacks(&results[5], "KEY");
    assert_has(&model.requests()[1].text, "data:image/png;base64,");
}
