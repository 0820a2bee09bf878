//! Stands in for other programs in the tests. The name under which it is called says which.

mod crontab;
mod launchctl;
mod mcp_server;
mod schtasks;

use std::io::Write;
use std::path::PathBuf;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let name = std::path::Path::new(arguments[0]).file_stem().unwrap().to_str().unwrap();
    if ["crontab", "launchctl", "schtasks"].contains(&name) {
        append(&home().join("calls"), &format!("{name} {}", arguments[1..].join(" ")));
    }
    match name {
        "crontab" => crontab::main(&arguments[1..]),
        "launchctl" => launchctl::main(&arguments[1..]),
        "schtasks" => schtasks::main(&arguments[1..]),
        _ if arguments.get(1) == Some(&"print") => println!("{:?}", &arguments[2..]),
        _ if arguments.get(1) == Some(&"browse") => browse(arguments[2]),
        _ => mcp_server::main(&arguments[1..]),
    }
}

fn home() -> PathBuf {
    std::env::var_os("HOME").unwrap().into()
}

fn append(path: &std::path::Path, line: &str) {
    let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn fail(code: i32, message: &str) -> ! {
    eprintln!("{message}");
    std::process::exit(code)
}

/// A browser whose user agrees at once: it goes straight back to the address that the login names.
fn browse(address: &str) {
    let address = reqwest::Url::parse(address).unwrap();
    let parameter =
        |name| address.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    let back = reqwest::Url::parse(&parameter("redirect_uri")).unwrap();
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
    stream
        .write_all(
            format!("GET {}?code=c0de&state={} HTTP/1.1\r\n\r\n", back.path(), parameter("state"))
                .as_bytes(),
        )
        .unwrap();
    std::io::read_to_string(stream).ok();
}
