use crate::support::*;

fn pdf(text: &str) -> String {
    let content = format!("BT /F1 12 Tf 72 720 Td ({text}) Tj ET");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>".into(),
        format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
    ];
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), String::new());
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    format!(
        "{file}xref\n0 6\n0000000000 65535 f \n{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
}

#[track_caller]
fn sources(workspace: &Workspace, query: &str) -> Vec<String> {
    let printed = workspace.spawn(&["knowledge", "search", "--json", "--", query]).wait().exits(0);
    let found: Value = serde_json::from_str(&printed.stdout).unwrap();
    found["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["source"].as_str().unwrap().into())
        .collect()
}

#[test]
fn every_format_is_found_also_in_korean_and_by_two_letters() {
    let workspace = Workspace::new();
    workspace
        .configure("[knowledge.handbook]\npaths = 'docs'\n[channels.c]\ntype = 'webhook'\nurl = { file = 'docs/key.txt' }")
        .write("docs/leave.md", "# 규정\n연차휴가는 15일입니다. 책을 삽니다.")
        .write("docs/mac.txt", "\u{1112}\u{116c}\u{110b}\u{1174} room")
        .write("docs/sub/AI.HTML", "<script>hidden()</script><p>Our <b>AI</b> policies &amp; more</p>")
        .write("docs/trip.pdf", pdf("Travel expenses are refunded"))
        .write("docs/broken.pdf", "%PDF-1.4 nonsense")
        .write("docs/old.txt", b"\xc8\xde\xb0\xa1")
        .write("docs/key.txt", "https://a.example/sesame")
        .write("docs/.draft.md", "sesame");
    let printed = workspace.run("knowledge index").exits(0);
    assert_eq!(printed.stdout, "handbook: 4 documents; 6 read, 0 removed.\n");
    assert_has(printed.stderr, "skipped docs/old.txt: it is not UTF-8 text");
    for (query, expected) in [
        ("휴가", &["docs/leave.md"][..]),
        ("휴가를 며칠", &["docs/leave.md"]),
        ("책", &["docs/leave.md"]),
        ("회의", &["docs/mac.txt"]),
        ("ai", &["docs/sub/AI.HTML"]),
        ("what is the policy?", &["docs/sub/AI.HTML"]),
        ("refund", &["docs/trip.pdf"]),
        ("hidden sesame", &[]),
        ("\"NEAR( * OR -x:", &[]),
    ] {
        assert_eq!(sources(&workspace, query), expected, "{query}");
    }
    workspace.write("docs/leave.md", "없음").remove("docs/trip.pdf");
    assert_has(workspace.ok("knowledge index"), "3 documents; 1 read, 1 removed");
    assert!(sources(&workspace, "휴가 refund").is_empty());
    std::fs::rename(workspace.root.join("docs"), workspace.root.join("away")).unwrap();
    assert_has(workspace.fails("knowledge index"), "cannot read `docs`");
    assert_eq!(workspace.json("knowledge list")[0]["documents"], 3);
}

#[test]
fn a_run_searches_what_is_there_now_and_only_the_bases_that_it_names() {
    let workspace = Workspace::with_tools("knowledge = ['a', 'b']");
    workspace
        .configure(
            "[knowledge.a]\npaths = 'a'\n[knowledge.b]\npaths = 'b'\n[knowledge.c]\npaths = 'b'",
        )
        .write("b/x.md", format!("pear {KEY}"));
    assert_has(workspace.call("search_documents", json!({"query": "pear"})), "`kb_id` is needed");
    assert_has(
        workspace.call("search_documents", json!({"query": "pear", "kb_id": "c"})),
        "use `a`, `b`",
    );
    assert_has(
        workspace.call("search_documents", json!({"query": "pear", "kb_id": "b"})),
        r#""source":"b/x.md""#,
    );
    let task = "knowledge = 'b'\nreport = '{{ context.k.items | map(attribute=\"content\") | join }}'\n[context.k]\ntool = 'search_documents'\nargs.query = 'pear'";
    assert_eq!(workspace.exec(task).exits(0).stdout, "pear [redacted]\n");
    assert_eq!(workspace.write("b/x.md", "pears").ok("exec t"), "pears\n");
    assert_lacks(workspace.stored(), KEY);
}

#[test]
fn meaning_and_keywords_are_fused_with_each_provider_and_embeddings_are_paid_for_once() {
    for provider in ["ollama", "openai", "gemini"] {
        let embedder = HttpServer::start(|request| {
            let texts =
                request.body["input"].as_array().or(request.body["requests"].as_array()).unwrap();
            let is_animal =
                |text: &Value| ["dog", "puppy"].iter().any(|word| text.to_string().contains(word));
            let vectors = texts
                .iter()
                .map(|text| if is_animal(text) { json!([3, 0]) } else { json!([0, 2]) });
            Answer::new(
                200,
                match request.path.as_str() {
                    "/api/embed" => json!({"embeddings": vectors.collect::<Value>()}),
                    "/v1/embeddings" => {
                        json!({"data": vectors.enumerate().rev().map(|(index, it)| json!({"index": index, "embedding": it})).collect::<Value>()})
                    }
                    "/v1beta/models/m-1:batchEmbedContents" => {
                        json!({"embeddings": vectors.map(|it| json!({"values": it})).collect::<Value>()})
                    }
                    other => panic!("{other}"),
                },
            )
        });
        let workspace = Workspace::with_provider(
            provider,
            &embedder.url,
            "price = { input = 1000, output = 0 }",
        );
        workspace.configure("[knowledge.k]\npaths = 'docs'\nembedding_model = 'main'");
        workspace
            .write("docs/a.md", "A dog barks.")
            .write("docs/b.md", "Tax is due.")
            .write("docs/c.md", "The dog's tax.");
        assert_has(workspace.ok("knowledge index"), "3 chunks embedded");
        assert_has(
            workspace.write("docs/b.md", "Tax is due.\n").ok("knowledge index"),
            "1 read, 0 removed, 0 chunks embedded",
        );
        assert_eq!(sources(&workspace, "puppy tax")[0], "docs/c.md");
        assert_eq!(sources(&workspace, "puppy").len(), 2);
        assert!(workspace.json("history --totals")[0]["cost_usd"].as_f64().unwrap() > 0.01);

        let before = embedder.requests().len();
        assert_has(
            workspace.configure("[limits]\ndaily_cost_budget = 0.01").fails("knowledge search tax"),
            "the day's budget",
        );
        assert_eq!(embedder.requests().len(), before);
    }
}
