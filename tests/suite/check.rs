use crate::support::*;

#[test]
fn every_error_is_reported_at_once_with_its_place_and_remedy() {
    let workspace = Workspace::new();
    workspace.configure("[models.a]\nprovider = \"claud\"\nmodel = \"x\"");
    workspace.task("one", "promt = \"hi\"\nmax_rounds = \"3\"\nschedule = \"0 25 * * *\"\n");
    workspace.task("two", "prompt = \"\"\"\nHello\n{{ task.nmae }}\"\"\"\ntimezone = \"Seoul\"\nmcp_servers = [\"git\"]\n");
    assert_eq!(
        workspace.fails("check"),
        r#"error: unknown provider `claud`
 --> runner.toml:4:12
  |
4 | provider = "claud"
  |            ^^^^^^^
  |
  = help: did you mean `claude`?

error: unknown key `promt`
 --> tasks/one.toml:1:1
  |
1 | promt = "hi"
  | ^^^^^
  |
  = help: did you mean `prompt`?

error: `max_rounds` cannot be string "3"
 --> tasks/one.toml:2:14
  |
2 | max_rounds = "3"
  |              ^^^
  |
  = help: write a whole number above 0, without quotes

error: `25` is not a valid hour
 --> tasks/one.toml:3:12
  |
3 | schedule = "0 25 * * *"
  |            ^^^^^^^^^^^^
  |
  = help: use 0 to 23, in lists (`1,3`), rising ranges (`1-5`) and steps (`*/2`)

error: `task.nmae` is undefined
 --> tasks/two.toml:3:4
  |
3 | {{ task.nmae }}"""
  |    ^^^^^^^^^^^^
  |
  = help: did you mean `name`?

error: unknown time zone `Seoul`
 --> tasks/two.toml:4:12
  |
4 | timezone = "Seoul"
  |            ^^^^^^^
  |
  = help: did you mean `Asia/Seoul`?

error: unknown server `git`
 --> tasks/two.toml:5:17
  |
5 | mcp_servers = ["git"]
  |                 ^^^
  |
  = help: add a [servers.git] table to runner.toml

7 errors in the workspace
"#
    );
}

#[test]
fn each_mistake_in_a_task_names_its_cause() {
    let workspace = Workspace::with_provider("ollama", "http://127.0.0.1:1", "");
    workspace
        .write("prompts/loop.j2", "{% include 'loop.j2' %}")
        .write("prompts/bad.j2", "fine\n{{ now | dat }}");
    for (text, cause) in [
        ("", "nothing to do"),
        ("prompt = “hi”", "curly quotes"),
        ("prompt = hi", "text in quotes"),
        ("```toml\nprompt = 'a'\n```", "belong to Markdown"),
        ("prompt = 'a'\rname = 'b'\r", "line ends"),
        ("prompt = ' '", "prompt is empty"),
        ("prompt = 'a'\nprompt = 'b'", "keep only one"),
        ("prompt = 'a'\nschedule = '0 0 9 * * *'", "remove the seconds"),
        ("prompt = 'a'\nschedule = '0 0 30 2 *'", "can never fire"),
        ("prompt = 'a'\nschedule = '0 0 L * *'", "not crontab syntax"),
        ("prompt = 'a'\nschedule = '@reboot'", "names no time"),
        ("prompt = 'a'\nschedule = '@daily'\nschedule_once = 2030-01-01", "cannot have both"),
        ("prompt = 'a'\nschedule_once = '01/02/2030'", "not an ISO 8601 time"),
        ("prompt = 'a'\ncatch_up = 'soon'", "not a length of time"),
        ("prompt = 'a'\ncost_budget = nan", "out of range"),
        ("prompt = 'a'\ntimeout_seconds = 0", "above 0"),
        ("prompt = 'a'\nhosts = []", "any machine or none"),
        ("prompt = 'a'\nmodel = 'mian'", "did you mean `main`?"),
        ("prompt = 'a'\nallowed_tools = ['kit.echo']", "add \"kit\" to `mcp_servers`"),
        ("prompt = 'a'\nallowed_tools = ['nothing']", "matches no tool"),
        ("prompt = '{{ nwo }}'", "did you mean `now`?"),
        ("prompt = '{% if %}'", "syntax error"),
        ("prompt = '{% include task.id %}'", "one quoted path"),
        ("prompt = '{% include \"../runner.toml\" %}'", "no file `../runner.toml` in prompts/"),
        ("prompt = '{% include \"bad.j2\" %}'", "prompts/bad.j2:2"),
        ("prompt = '{% include \"loop.j2\" %}'", "recursion"),
        (
            "prompt = '{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}'",
            "steps",
        ),
        ("report = '{{ output }}'", "`output` is undefined"),
    ] {
        let errors = workspace.task("t", text).fails("check");
        assert_has(&errors, cause);
        assert_has(&errors, "1 error in");
    }
}

#[test]
fn each_mistake_in_the_config_names_its_cause() {
    for (text, cause) in [
        ("default_model = 'x'", "add a [models.x] table"),
        ("[models.a]\nprovider = 'openai-compatible'\nmodel = 'x'", "`base_url` is missing"),
        (
            "[models.a]\nprovider = 'groq'\nmodel = 'x'\nbase_url = 'localhost:80'",
            "start it with http://",
        ),
        ("[models.a]\nprovider = 'groq'\nmodel = 'x'\nfallback = 'a'", "its own fallback"),
        (
            "[models.a]\nprovider = 'groq'\nmodel = 'x'\nprice = { input = 1 }",
            "`output` is missing",
        ),
        (
            "[models.a]\nprovider = 'groq'\nmodel = 'x'\napi_key = { env = 'A' }",
            "{ secret = \"NAME\" }",
        ),
        ("[servers.a]\nargs = []", "exactly one of"),
        ("[servers.a]\ncomand = 'x'", "did you mean `command`?"),
        ("[servers.a]\ncommand = \"C:\\temp\\node\"", "single quotes"),
        ("[servers.a]\ncommand = \"C:\\Users\\me\"", "single quotes"),
        ("[servers.a]\ncommand = 'x'\nheaders.A = 'b'", "only goes with `url`"),
        ("[defaults]\nmax_round = 1", "did you mean `max_rounds`?"),
    ] {
        let errors = Workspace::new().configure(text).fails("check");
        assert_has(&errors, cause);
        assert_has(&errors, "1 error in");
    }
    assert_has(
        Workspace::new().write("runner.toml", "name = '../x'").fails("apply"),
        "folder's name",
    );
    assert_has(Workspace::new().write("runner.toml", "").fails("list"), "`name` is missing");
}

#[test]
fn an_error_about_a_line_with_a_key_does_not_show_the_key() {
    for line in
        [format!("apikey = \"{KEY}\""), format!("api_key = \"{KEY}"), format!("api_key = {KEY}")]
    {
        let workspace = Workspace::new();
        let errors = workspace
            .configure(&format!("[models.a]\nprovider = 'groq'\nmodel = 'x'\n{line}"))
            .fails("check");
        assert_has(&errors, "runner.toml:6");
        assert_lacks(errors + &workspace.run("check --json").stdout, KEY);
    }
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let clean = "schedule = \"0 9 * * mon-fri\"\ntimezone = \"Asia/Seoul\"\nreport = \"\"\"\n안녕\nworld\"\"\"\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("t.toml", clean.into()),
        ("t.toml", format!("\u{feff}{clean}").replace('\n', "\r\n").into_bytes()),
        ("t.toml", utf16),
        (
            "t.TOML",
            clean
                .replace("mon-fri", "MON-Friday ")
                .replace("Asia/Seoul", "asia/seoul")
                .into_bytes(),
        ),
    ] {
        let workspace = Workspace::new();
        workspace
            .write(&format!("tasks/{name}"), bytes)
            .write("tasks/.t.toml.swp", [0xff])
            .write("tasks/t.toml~", "?");
        assert_eq!(workspace.ok("run t"), "안녕\nworld\n");
        assert_eq!(
            workspace.json("next t --from 2027-01-02T00:00Z -n 1"),
            json!(["2027-01-04T09:00:00+09:00"])
        );
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    assert_has(
        Workspace::new().write("tasks/t.toml", b"\nreport = '\xb0\xa1'").fails("check"),
        "line 2 is not UTF-8",
    );
    assert_has(
        Workspace::new().write("tasks/t.toml", "#".repeat(2 << 20)).fails("check"),
        "limit of 1 MiB",
    );
}

#[test]
fn using_previous_without_a_guard_is_a_warning() {
    let workspace = Workspace::new();
    assert_has(
        workspace.task("t", "report = '{{ previous.report }}'").run("check").exits(0).stderr,
        "on the first run",
    );
}

#[test]
fn next_reads_times_in_the_task_s_zone() {
    let workspace = Workspace::new();
    workspace.task("gap", "report = 'x'\ntimezone = 'America/New_York'\nschedule = '30 2 * * *'");
    assert_eq!(
        workspace.ok("next gap --from 2027-03-13 -n 3"),
        "gap runs at 02:30 every day\nSat 2027-03-13 02:30 -05:00 America/New_York\n\
         Sun 2027-03-14 03:00 -04:00 America/New_York\nMon 2027-03-15 02:30 -04:00 America/New_York\n"
    );
    for written in ["2030-05-01T09:00:00", "2030-05-01 09:00", "'2030-05-01T00:00:00Z'"] {
        workspace.task(
            "once",
            &format!("report = 'x'\ntimezone = 'Asia/Seoul'\nschedule_once = {written}"),
        );
        assert_eq!(
            workspace.json("next once --from 2027-01-01"),
            json!(["2030-05-01T09:00:00+09:00"])
        );
    }
}
