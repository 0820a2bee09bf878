use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

/// An MCP server with its own OAuth service. The first token lasts a second, and a refresh token works once.
fn service(revoked: Arc<AtomicBool>) -> HttpServer {
    let mut issued = 0;
    HttpServer::start(move |request| {
        let origin = format!("http://{}", request.headers["host"]);
        let signed_in = request.headers.get("authorization")
            == Some(&format!("Bearer access-token-{issued}"))
            && !revoked.load(Ordering::SeqCst);
        let reply =
            |result: Value| json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
        let body = match (request.path.as_str(), request.body["method"].as_str()) {
            ("/.well-known/oauth-protected-resource/mcp", _) => {
                json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})
            }
            ("/.well-known/oauth-authorization-server", _) => json!({
                "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"), "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
            }),
            ("/register", _) => {
                json!({"client_id": "me", "redirect_uris": request.body["redirect_uris"]})
            }
            ("/token", _)
                if !revoked.load(Ordering::SeqCst)
                    && (request.text.contains("code=c0de")
                        || request.text.contains(&format!("refresh-token-{issued}"))) =>
            {
                issued += 1;
                let lifetime = if issued == 1 { 1 } else { 3600 };
                json!({"access_token": format!("access-token-{issued}"), "refresh_token": format!("refresh-token-{issued}"), "token_type": "Bearer", "expires_in": lifetime})
            }
            ("/token", _) => return Answer::new(400, json!({"error": "invalid_grant"})),
            ("/mcp", _) if !signed_in => {
                return Answer::new(401, "").header("www-authenticate", "Bearer");
            }
            ("/mcp", Some("initialize")) => reply(
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
            ),
            ("/mcp", Some("tools/list")) => {
                reply(json!({"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]}))
            }
            ("/mcp", Some("tools/call")) => reply(
                json!({"content": [{"type": "text", "text": request.headers["authorization"]}]}),
            ),
            ("/mcp", Some(_)) => return Answer::new(202, ""),
            _ => return Answer::new(404, ""),
        };
        Answer::new(200, body)
    })
}

#[test]
fn after_one_login_tokens_refresh_unattended_and_one_process_at_a_time() {
    let revoked = Arc::new(AtomicBool::new(false));
    let (service, model) = (service(Arc::clone(&revoked)), Model::says([text("Hi")]));
    let workspace = Workspace::with_model(&model);
    workspace
        .configure(&format!("[servers.remote]\nurl = '{}/mcp'", service.url))
        .exec("prompt = 'Go.'\nmcp_servers = 'remote'")
        .exits(1);
    assert_has(workspace.ended("Failed", "needs_login"), "runner server login remote");

    workspace.env("BROWSER", format!("{} browse", stand_in().display())).ok("server login remote");
    std::thread::sleep(std::time::Duration::from_secs(2));
    let all: Vec<_> = (0..4).map(|_| workspace.spawn(&["server", "test", "remote"])).collect();
    all.into_iter().for_each(|test| assert_has(test.wait().exits(0).stdout, "remote.whoami"));
    assert_eq!(service.requests().iter().filter(|request| request.path == "/token").count(), 2);
    workspace.ok("exec t");
    assert_eq!(workspace.call("whoami", json!({})), "Bearer [redacted]");

    revoked.store(true, Ordering::SeqCst);
    workspace.fails("exec t");
    workspace.ended("Failed", "needs_login");
    assert_lacks(workspace.stored(), "-token-");
}
