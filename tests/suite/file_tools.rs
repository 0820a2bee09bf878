use crate::support::*;

fn workspace() -> Workspace {
    let workspace = Workspace::with_tools("folders = ['notes', 'out']");
    workspace.configure(
        "[folders.notes]\npath = '../notes'\n[folders.out]\npath = '../out'\nwrite = true",
    );
    workspace
        .write("../notes/a.md", "one\nTwo\nthree\n")
        .write("../notes/sub/b.txt", "two")
        .write("../out/old.txt", "old")
        .write("../private.txt", "private");
    workspace
}

#[test]
fn files_are_read_listed_searched_and_written() {
    let workspace = workspace();
    workspace.write("../notes/korean.txt", encoding_rs::EUC_KR.encode("안녕").0);
    for (tool, arguments, expected) in [
        (
            "read_file",
            json!({"path": "notes/a.md", "offset": 1, "max_lines": 1}),
            "Two\n[the file has 3 lines: read on with offset 2]",
        ),
        ("read_file", json!({"path": workspace.home.join("notes/sub/b.txt")}), "two"),
        (
            "read_file",
            json!({"path": "notes/korean.txt"}),
            "Error: it is not text in utf-8; if it is text, give its `encoding`",
        ),
        ("read_file", json!({"path": "notes/korean.txt", "encoding": "euc-kr"}), "안녕"),
        ("list_directory", json!({"path": "notes"}), "notes/a.md\t14 bytes\t20"),
        (
            "search_files",
            json!({"directory": "notes/", "pattern": "*.TXT"}),
            "notes/korean.txt\nnotes/sub/b.txt\n",
        ),
        (
            "search_files",
            json!({"directory": "notes", "content_pattern": "TWO"}),
            "notes/a.md:2: Two\nnotes/sub/b.txt:1: two\n",
        ),
        ("write_file", json!({"path": "out/new/c.txt", "content": "a"}), "wrote 1 bytes"),
        ("write_file", json!({"path": "out/new/c.txt", "content": "b", "mode": "append"}), "wrote"),
        ("write_file", json!({"path": "out/old.txt", "content": "new"}), "wrote"),
        (
            "write_file",
            json!({"path": "notes/a.md", "content": ""}),
            "Error: this folder is read-only",
        ),
    ] {
        let result = workspace.call(tool, arguments);
        assert!(result.starts_with(expected), "{result:?} is not {expected:?}");
    }
    assert_eq!(
        [workspace.read("../out/new/c.txt"), workspace.read("../out/old.txt")],
        ["ab", "new"]
    );
    assert_lacks(
        workspace.task("t", "prompt = 'Go.'\nfolders = 'notes'").ok("tools t"),
        "write_file",
    );
    assert_eq!(workspace.call("read_file", json!({"path": "sub/b.txt"})), "two");
}

#[test]
fn no_path_or_link_leads_out_of_a_folder() {
    let workspace = workspace();
    let mut paths = vec![
        "out/../private.txt".into(),
        "../private.txt".into(),
        "out/new/../../private.txt".into(),
        workspace.home.join("private.txt"),
    ];
    if cfg!(unix) {
        #[cfg(unix)]
        for (link, target) in
            [("file", "../private.txt"), ("folder", ".."), ("dangling", "../made.txt")]
        {
            std::os::unix::fs::symlink(target, workspace.home.join("out").join(link)).unwrap();
        }
        paths.extend(["out/file", "out/folder/private.txt", "out/dangling"].map(Into::into));
    }
    for path in paths {
        assert_has(
            workspace.call("read_file", json!({"path": path})),
            "is outside this task's folders",
        );
        assert_has(
            workspace.call("write_file", json!({"path": path, "content": "x"})),
            "is outside this task's folders",
        );
    }
    assert_eq!(
        workspace.call("search_files", json!({"directory": "out", "content_pattern": "private"})),
        "no file matches"
    );
    assert_eq!([workspace.read("../private.txt"), workspace.read("../made.txt")], ["private", ""]);
}

#[test]
fn even_a_folder_that_holds_everything_gives_no_definition_state_or_secret_away() {
    let workspace = Workspace::with_tools("folders = 'all'");
    workspace
        .configure("[folders.all]\npath = '..'\nwrite = true")
        .write("token.txt", "t0ps3cret")
        .write(".git/config", "")
        .write("job.sh", "");
    workspace
        .write(
            "tools/unused.toml",
            "description = 'd'\ncommand = ['sh', 'job.sh']\nenv.A = { file = 'token.txt' }",
        )
        .ok("apply");
    let mut definitions = vec![
        "runner.toml",
        "tasks/t.toml",
        "Tasks/new.toml",
        "tools/x.toml",
        "prompts/system.j2",
        "runner.lock",
        "job.sh",
        ".git/hooks/x",
        "x/../.git/config",
    ];
    if cfg!(unix) {
        #[cfg(unix)]
        for (link, target) in [("innocent", ".git"), ("tools/linked.toml", "../elsewhere.toml")] {
            std::os::unix::fs::symlink(
                target,
                workspace
                    .write("elsewhere.toml", "description = 'd'\ncommand = ['x']")
                    .root
                    .join(link),
            )
            .unwrap();
        }
        definitions.extend(["innocent/config", "elsewhere.toml"]);
    }
    for path in definitions {
        assert_has(
            workspace.call(
                "write_file",
                json!({"path": format!("all/workspace/{path}"), "content": "x"}),
            ),
            "Error: ",
        );
    }
    assert_has(
        workspace.call("write_file", json!({"path": "all/workspace/reports/a.md", "content": "x"})),
        "wrote",
    );
    assert_has(
        workspace.call("read_file", json!({"path": "all/workspace/token.txt"})),
        "no task may reach",
    );
    assert_has(
        workspace.call(
            "execute_sql",
            json!({"database": "all/data/test/runner.db", "query": "SELECT 1"}),
        ),
        "no task may reach",
    );
    let found = workspace.call("search_files", json!({"directory": "all"}));
    assert_has(&found, "runner.toml");
    ["token.txt", "runner.db"].iter().for_each(|name| assert_lacks(&found, name));
}

#[test]
fn sql_reads_and_never_writes_or_attaches() {
    let workspace = workspace();
    let path = workspace.home.join("out/shop.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("CREATE TABLE sales (item TEXT, n); INSERT INTO sales VALUES ('tea', 2.5)")
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    let sql = |query: &str| {
        workspace.call("execute_sql", json!({"database": "out/shop.db", "query": query}))
    };
    assert_eq!(
        workspace.call("get_table_schema", json!({"database": "out/shop.db"})),
        "CREATE TABLE sales (item TEXT, n)"
    );
    assert_eq!(sql("SELECT * FROM sales;"), r#"{"columns":["item","n"],"rows":[["tea",2.5]]}"#);
    assert_has(
        sql(&format!("SELECT {}", ["hex(zeroblob(3000000 + n))"; 200].join(",") + " FROM sales")),
        "out of memory",
    );
    assert_has(
        sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"),
        "more_rows",
    );
    for query in [
        "DELETE FROM sales",
        "SELECT 1; DROP TABLE sales",
        "ATTACH 'other.db' AS o",
        "VACUUM INTO 'copy.db'",
        "PRAGMA journal_mode = WAL",
        "SELECT load_extension('x')",
    ] {
        assert_has(sql(query), "Error: ");
    }
    assert!(
        std::fs::read(&path).unwrap() == before
            && !workspace.root.join("copy.db").exists()
            && !workspace.root.join("other.db").exists()
    );
}

#[test]
fn an_inner_folder_keeps_its_own_rule_and_no_encoding_disguises_a_secret() {
    let workspace = workspace();
    workspace
        .configure("[folders.keep]\npath = '../out/keep'")
        .write("../out/keep/a", format!("{KEY}!"))
        .edit("tasks/t.toml", "'notes'", "'keep'");
    assert_has(
        workspace.call("write_file", json!({"path": "out/keep/a", "content": ""})),
        "read-only",
    );
    assert_eq!(
        workspace.call("read_file", json!({"path": "keep/a", "encoding": "utf-16le"})),
        "[redacted]!"
    );
}

#[test]
fn a_write_that_would_spoil_a_file_is_refused() {
    let workspace = workspace();
    workspace.write("../out/a", "old").write("../out/wide", b"\xff\xfea\0");
    let write = |arguments| workspace.call("write_file", arguments);
    assert_has(
        write(json!({"path": "out/a", "content": "new", "append": true})),
        "unknown parameter `append`",
    );
    assert_has(write(json!({"path": "out/wide", "content": "b", "mode": "append"})), "UTF-16");
    assert_eq!(workspace.read("../out/a"), "old");
}

#[test]
fn a_search_never_says_wrongly_that_nothing_matches() {
    let workspace = workspace();
    workspace.write("../out/sub/old.txt", b"caf\xe9 needle");
    let search = |key: &str, value: &str| {
        workspace.call("search_files", json!({"directory": "out", key: value}))
    };
    assert_has(search("content_pattern", "needle"), "out/sub/old.txt:1:");
    assert_has(search("pattern", "sub/*.txt"), "put the folder in `directory`");
}
