use crate::support::*;

const PARAMETERS: &str = "\
    [parameters.text]\ndescription = 'd'\n\
    [parameters.days]\ntype = 'integer'\ndescription = 'd'\ndefault = 1\nmaximum = 7\n\
    [parameters.more]\ntype = 'array'\ndescription = 'd'\nrequired = false\n";

fn declare(definition: &str) -> Workspace {
    let workspace = Workspace::with_tools("allowed_tools = 'mine'");
    workspace
        .write("tools/mine.toml", format!("description = 'Mine.'\n{definition}\n{PARAMETERS}"));
    workspace
}

fn printing(words: &str) -> String {
    format!("command = [{}, 'print', {words}]", quoted(stand_in()))
}

#[test]
fn a_value_stays_one_argument_and_cannot_become_an_option() {
    let workspace = declare(&printing(
        "'--since={{ days }} days', '{% if days > 1 %}--all{% endif %}', '{{ text }}', '{{ more }}'",
    ));
    for (arguments, expected) in [
        (json!({"text": "a b; $(x) {{ days }}"}), r#"["--since=1 days", "a b; $(x) {{ days }}"]"#),
        (
            json!({"text": "", "days": 2.0, "more": ["x", "y z"]}),
            r#"["--since=2 days", "--all", "", "x", "y z"]"#,
        ),
        (
            json!({"text": "--output=x"}),
            "Error: `--output=x` would be read as an option, so it is refused",
        ),
        (
            json!({"text": "a", "more": ["ok", "-f"]}),
            "Error: `-f` would be read as an option, so it is refused",
        ),
        (json!({}), "Error: the parameter `text` is missing"),
        (json!({"text": "a", "days": "2"}), "Error: `days` must be an integer"),
        (json!({"text": "a", "days": 8}), "Error: `days` must be at most 7"),
        (json!({"txet": "a"}), "Error: unknown parameter `txet`; did you mean `text`?"),
    ] {
        assert_eq!(workspace.call("mine", arguments).trim(), expected);
    }
    assert_eq!(
        declare(&printing("'--', '{{ text }}'")).call("mine", json!({"text": "-f"})).trim(),
        r#"["--", "-f"]"#
    );
    assert_has(
        declare(&printing("'{{ more }}{{ text }}.txt'")).call("mine", json!({"text": "-f"})),
        "an option",
    );
    assert_has(
        declare(&printing("'-{{ text }}'")).call("mine", json!({"text": "-output=x"})),
        "an option",
    );
    assert_has(declare(&printing("'-{{ days }}'")).call("mine", json!({"text": ""})), "[\"-1\"]");
    assert_has(declare(&printing("'{{ text }}-x'")).call("mine", json!({"text": ""})), "an option");
}

#[test]
fn a_command_s_failure_timeout_and_limit_of_calls_go_back_to_the_model() {
    let program = quoted(stand_in());
    let crashing =
        declare(&format!("command = [{program}, 'crash']\nenv.TOKEN = {{ secret = 'KEY' }}"));
    assert_eq!(
        crashing.call("mine", json!({"text": ""})).trim(),
        "Error: it failed with exit code 3\ncannot log in with [redacted]"
    );
    assert_has(
        declare(&format!("command = [{program}, 'mute']\ntimeout_seconds = 1"))
            .call("mine", json!({"text": ""})),
        "timed out after 1 seconds",
    );

    let model =
        Model::says([Say::Calls(vec![("mine", json!({})), ("mine", json!({}))]), text("Done")]);
    let workspace = Workspace::with_model(&model);
    workspace
        .write(
            "tools/mine.toml",
            format!("description = 'd'\nmax_calls = 1\n{}", printing("'applied'")),
        )
        .task("t", "prompt = 'Go.'\nallowed_tools = 'mine'")
        .ok("apply");
    workspace.edit("tools/mine.toml", "applied", "draft").ok("exec t");
    assert_eq!(
        model.results(),
        ["[\"applied\"]\n", "Error: this tool may be called 1 times in a run, and has been"]
    );
}

#[test]
fn an_http_tool_encodes_each_value_for_its_place() {
    let api = HttpServer::start(|request| Answer::new(200, &request.headers["authorization"]));
    let call = |body: &str, arguments| {
        let http = format!(
            "[http]\nurl = '{}/items/{{{{ text }}}}'\nquery = {{ q = '{{{{ text }}}}', more = '{{{{ more }}}}' }}\n\
             headers = {{ Authorization = {{ secret = 'KEY' }}, X-Text = '{{{{ text }}}}' }}\nbody = {body}",
            api.url
        );
        declare(&http).call("mine", arguments)
    };
    let hostile = json!({"text": "../a?b=\"c\"&d#"});
    assert_eq!(
        call(
            "{ title = 'Re: {{ text }}', days = '{{ days }}', more = '{{ more }}', key = { secret = 'KEY' } }",
            hostile.clone()
        ),
        "[redacted]"
    );
    call(r#"'{"title": "{{ text }}"}'"#, hostile.clone());
    let requests = api.requests();
    assert_eq!(
        (requests[0].method.as_str(), requests[0].path.as_str()),
        ("POST", "/items/..%2Fa%3Fb%3D%22c%22%26d%23?q=..%2Fa%3Fb%3D%22c%22%26d%23")
    );
    assert_eq!(requests[0].body, json!({"title": "Re: ../a?b=\"c\"&d#", "days": 1, "key": KEY}));
    assert_eq!(requests[1].body, json!({"title": hostile["text"]}));
    assert_has(call("''", json!({"text": "a\r\nX-Admin: 1"})), "cannot hold a line break");
    assert_has(call("''", json!({"text": ".."})), "cannot be part of the address");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_sql_tool_binds_its_parameters() {
    let workspace = declare(
        "[sql]\ndatabase = 'shop.db'\nquery = 'SELECT item FROM sales WHERE item = :text AND n >= :days'",
    );
    rusqlite::Connection::open(workspace.root.join("shop.db"))
        .unwrap()
        .execute_batch("CREATE TABLE sales (item, n); INSERT INTO sales VALUES ('tea', 2)")
        .unwrap();
    assert_has(workspace.call("mine", json!({"text": "tea"})), r#""rows":[["tea"]]"#);
    assert_has(workspace.call("mine", json!({"text": "' OR 1 = 1 --"})), r#""rows":[]"#);
}

#[test]
fn each_mistake_in_a_tool_names_its_cause() {
    for (definition, cause) in [
        ("", "exactly one of"),
        ("command = ['{{ text }}']", "cannot be a template"),
        ("command = ['x', '{{ txet }}']", "did you mean `text`?"),
        ("command = ['/bin/bash', '-ec', 'echo {{ text }}']", "pass it after the script"),
        ("command = 'git log'", "write a list"),
        ("[http]\nurl = 'https://{{ text }}.example.com/'", "cannot choose the host"),
        ("[http]\nurl = 'https://example.com{{ text }}'", "cannot choose the host"),
        ("[sql]\ndatabase = 'a'\nquery = 'SELECT {{ text }}'", "write `:name`"),
        (
            "command = ['x']\n[parameters.n]\ntype = 'integer'\ndescription = 'd'\ndefault = 'one'",
            "must be an integer",
        ),
    ] {
        let errors = declare(definition).fails("check");
        assert_has(&errors, cause);
        assert_has(&errors, "1 error in");
    }
    assert_has(
        Workspace::new()
            .write("tools/finish.toml", "description = 'd'\ncommand = ['x']")
            .fails("check"),
        "built-in tool's name",
    );
}
