//! Every address here is one of the test's own loopback servers.

use crate::support::*;

fn page(kind: &str, body: impl Into<Vec<u8>>) -> Answer {
    Answer::With { status: 200, headers: vec![("content-type", kind.into())], body: body.into() }
}

fn allowing(site: &HttpServer) -> Workspace {
    let workspace = Workspace::with_tools("allowed_tools = ['@web', 'http_request']");
    workspace
        .configure(&format!("[web]\nallow_hosts = '{}'", site.url.trim_start_matches("http://")));
    workspace
}

#[test]
fn a_page_comes_as_readable_markdown_in_any_charset() {
    let site = HttpServer::start(|request| match request.path.as_str() {
        "/article" => {
            let paragraphs = "<p>Prices fell again this week, as <a href='/more'>analysts</a> had long expected, and shoppers noticed it at once in every town.</p>".repeat(8);
            let article = format!(
                "<article><p>{}</p>{paragraphs}</article>",
                "A long opening sentence, with commas, goes on. ".repeat(20)
            );
            page(
                "text/html",
                format!(
                    "<title>Prices</title><nav><a href='/'>Menu item</a></nav>{article}<script>evil()</script>"
                ),
            )
        }
        "/header" => {
            page("text/html; charset=EUC-KR", encoding_rs::EUC_KR.encode("<h1>안녕</h1>").0)
        }
        "/meta" => page(
            "text/html",
            encoding_rs::SHIFT_JIS.encode("<meta charset=\"shift_jis\"><b>日本</b>").0,
        ),
        "/pdf" => page("application/pdf", "%PDF"),
        "/moved" => Answer::new(301, "").header("location", "/header"),
        _ => Answer::new(404, "gone"),
    });
    let workspace = allowing(&site);
    let fetch =
        |path: &str| workspace.call("web_fetch", json!({"url": format!("{}{path}", site.url)}));
    let article = fetch("/article");
    assert!(
        article.starts_with("# Prices\n")
            && !article.contains("Menu item")
            && !article.contains("evil"),
        "{article}"
    );
    assert_has(&article, &format!("[analysts]({}/more)", site.url));
    assert_eq!(
        [fetch("/moved"), fetch("/meta"), fetch("/none")],
        ["# 안녕", "**日本**", "Error: HTTP 404 Not Found: gone"]
    );
    assert_has(fetch("/pdf"), "not a page or text");
    assert_has(
        workspace
            .call("web_fetch", json!({"url": format!("{}/article", site.url), "max_length": 100})),
        "cut to the first 100 of",
    );
}

#[test]
fn feeds_of_three_kinds_give_the_same_items() {
    let site = HttpServer::start(|request| {
        page(
            "text/plain",
            match request.path.as_str() {
                "/rss" => {
                    "<rss version='2.0'><channel><title>News</title><item><guid isPermaLink='false'>1</guid><title>One</title><link>https://example.com/1</link>\
                <pubDate>Fri, 01 Jan 2027 00:00:00 GMT</pubDate><description>&lt;b&gt;Hi&lt;/b&gt;</description></item></channel></rss>"
                }
                "/atom" => {
                    "<feed xmlns='http://www.w3.org/2005/Atom'><title>News</title><entry><id>1</id><title>One</title><link href='https://example.com/1'/>\
                <updated>2027-01-01T00:00:00Z</updated><summary type='html'>&lt;b&gt;Hi&lt;/b&gt;</summary></entry></feed>"
                }
                _ => {
                    r#"{"version": "https://jsonfeed.org/version/1.1", "title": "News", "items": [{"id": "1", "title": "One", "url": "https://example.com/1",
                "date_published": "2027-01-01T00:00:00Z", "content_html": "<b>Hi</b>"}]}"#
                }
            },
        )
    });
    let item = json!({"id": "1", "title": "One", "link": "https://example.com/1", "published": "2027-01-01T00:00:00+00:00", "summary": "**Hi**"});
    for kind in ["rss", "atom", "json"] {
        let feed =
            allowing(&site).call("read_feed", json!({"url": format!("{}/{kind}", site.url)}));
        assert_eq!(feed, json!({"title": "News", "total": 1, "items": [item]}).to_string());
    }
}

#[test]
fn private_addresses_are_refused_by_name_by_number_and_after_a_redirect() {
    let inner = HttpServer::start(|_| page("text/plain", "private"));
    let target = inner.url.clone();
    let site = HttpServer::start(move |_| Answer::new(302, "").header("location", &target));
    let workspace = allowing(&site);
    let port = inner.url.rsplit(':').next().unwrap();
    let spellings = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
        .map(|host| format!("http://{host}:{port}/"));
    for url in spellings.iter().chain([&site.url]) {
        for tool in ["web_fetch", "read_feed", "http_request"] {
            assert_has(workspace.call(tool, json!({"url": url})), "which is refused");
        }
    }
    assert_has(
        workspace.call("web_fetch", json!({"url": "file:///etc/hostname"})),
        "not a web address",
    );
    assert!(inner.requests().is_empty());
}

#[test]
fn http_request_sends_what_it_is_given_and_keeps_headers_from_other_hosts() {
    let other = HttpServer::start(|_| Answer::new(418, "teapot"));
    let target = other.url.clone();
    let site = HttpServer::start(move |_| Answer::new(307, "").header("location", &target));
    let workspace = Workspace::with_tools("allowed_tools = 'http_request'");
    let result = workspace.configure("[web]\nallow_hosts = '127.0.0.1'").call(
        "http_request",
        json!({"url": site.url, "method": "put", "headers": {"X-Key": "k"}, "body": "b"}),
    );
    assert!(
        result.starts_with("Error: {\"status_code\":418,")
            && result.ends_with("\"body\":\"teapot\"}"),
        "{result}"
    );
    let seen = |server: &HttpServer| {
        server
            .requests()
            .iter()
            .map(|request| {
                format!("{} {} {:?}", request.method, request.text, request.headers.get("x-key"))
            })
            .collect::<String>()
    };
    assert_eq!([seen(&site), seen(&other)], ["PUT b Some(\"k\")", "PUT b None"]);
}

#[test]
fn each_search_service_is_asked_in_its_own_way() {
    let service = HttpServer::start(|request| {
        let hits = json!([{"title": "T", "url": "u", "description": "s", "content": "s"}, {"title": "too many"}]);
        let key = |name| request.headers.get(name).is_some_and(|value| value.ends_with(KEY));
        match request.path.as_str() {
            "/res/v1/web/search?q=a%26b&count=1&text_decorations=false"
                if key("x-subscription-token") =>
            {
                Answer::new(200, json!({"web": {"results": hits}}))
            }
            "/search"
                if key("authorization")
                    && request.body == json!({"query": "a&b", "max_results": 1}) =>
            {
                Answer::new(200, json!({"results": hits}))
            }
            "/search?q=a%26b&format=json" => Answer::new(200, json!({"results": hits})),
            _ => Answer::new(400, ""),
        }
    });
    for provider in ["brave", "tavily", "searxng"] {
        let workspace = Workspace::with_tools("allowed_tools = '@web'");
        assert_has(workspace.ok("plan"), "note: `@web` comes without `web_search`");
        workspace.configure(&format!("[web.search]\nprovider = '{provider}'\nbase_url = '{}'\napi_key = {{ secret = 'KEY' }}", service.url));
        assert_eq!(
            workspace.call("web_search", json!({"query": "a&b", "max_results": 1})),
            r#"[{"title":"T","url":"u","snippet":"s"}]"#
        );
    }
}

#[test]
fn an_odd_page_neither_crashes_nor_swells_nor_disguises_a_secret() {
    let site = HttpServer::start(|request| {
        page("text/html", match request.path.as_str() {
            "/deep" => "<span>".repeat(30_000) + "x",
            "/nearly" => "<div><blockquote>".repeat(120) + "<p>" + &"Words, words. ".repeat(99),
            "/table" => "<table><tr><th>A long heading<th>B</tr>\n<tr>\n<td>1</td>\n<td><b>2</b></td></tr></table>".into(),
            "/facts" => "<table><tr><th>Name<td rowspan=2>10<sup>2</sup><tr><th><del>Age</del></table>".into(),
            "/links" => "<base href='/docs/v2/'>See <a href='../b?x=1&amp;y=2'>this</a> too".into(),
            _ => "<p>sk_under_scored*key".into(),
        })
    });
    let workspace = allowing(&site);
    let fetch = |path: &str| {
        workspace
            .env("KEY", "sk_under_scored*key")
            .call("web_fetch", json!({"url": format!("{}{path}", site.url)}))
    };
    assert_has(fetch("/deep"), "nested over 256 deep");
    assert_has(fetch("/nearly"), "Words");
    assert_eq!(fetch("/table"), "| A long heading | B |\n| 1 | **2** |");
    assert_eq!(fetch("/facts"), "| Name | 10^2 (spans 2 rows) |\n| ~~Age~~ |");
    assert_eq!(fetch("/links"), format!("See [this]({}/docs/b?x=1&y=2) too", site.url));
    assert_has(fetch("/key"), "redacted");
}
