//! A loopback server that records requests and answers by a script.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: String,
    pub path: String,
    /// With lower-case names.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub text: String,
}

#[derive(Clone)]
pub(crate) enum Answer {
    With { status: u16, headers: Vec<(&'static str, String)>, body: Vec<u8> },
    Never,
}

impl Answer {
    pub(crate) fn new(status: u16, body: impl ToString) -> Self {
        Self::With {
            status,
            headers: vec![("content-type", "application/json".into())],
            body: body.to_string().into(),
        }
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::With { headers, .. } = &mut self {
            headers.retain(|(other, _)| *other != name);
            headers.push((name, value.into()));
        }
        self
    }
}

pub(crate) struct HttpServer {
    pub url: String,
    server: Arc<tiny_http::Server>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    pub(crate) fn start(mut script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let this = Self {
            url: format!("http://{}", server.server_addr()),
            server: server.clone(),
            requests: Arc::default(),
        };
        let requests = this.requests.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut incoming in server.incoming_requests() {
                let text = std::io::read_to_string(incoming.as_reader()).unwrap_or_default();
                let headers = incoming.headers().iter().map(|header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                });
                let request = Request {
                    method: incoming.method().to_string(),
                    path: incoming.url().into(),
                    headers: headers.collect(),
                    body: serde_json::from_str(&text).unwrap_or_default(),
                    text,
                };
                let answer = script(&request);
                requests.lock().unwrap().push(request);
                let Answer::With { status, headers, body } = answer else {
                    unanswered.push(incoming);
                    continue;
                };
                let mut response = tiny_http::Response::from_data(body).with_status_code(status);
                headers.into_iter().for_each(|(name, value)| {
                    response.add_header(tiny_http::Header::from_bytes(name, value).unwrap())
                });
                incoming.respond(response).ok();
            }
        });
        this
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// A loopback address at which nothing listens. Its host is not the one that the other tests use.
pub(crate) fn closed_address() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.2:0")
        .or_else(|_| std::net::TcpListener::bind("127.0.0.1:0"));
    format!("http://{}", listener.unwrap().local_addr().unwrap())
}

/// The body of a loopback page.
pub(crate) fn browse(url: &str) -> String {
    use std::io::Write;
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = std::net::TcpStream::connect(host).unwrap();
    stream.write_all(format!("GET /{path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.to_owned()
}
