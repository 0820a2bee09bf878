//! OpenSSL's server, on loopback, with certificates from authorities that the test makes.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// A word of its status page.
const SERVED: &str = "s_server";

struct Site {
    workspace: Workspace,
    address: String,
    _server: Process,
}

impl Site {
    /// Its certificate is for `name`, and signed by `ours.pem`. Nothing is signed by `other.pem`.
    fn start(name: &str, options: &str) -> Self {
        let workspace = Workspace::with_tools("allowed_tools = ['web_fetch']");
        let openssl =
            |words: String| Process::start(workspace.program("openssl").args(words.split(' ')));
        let signed = format!(
            " -CA ours.pem -CAkey ours.key -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
        );
        for (file, more) in [("ours", ""), ("other", ""), ("site", &signed)] {
            let key =
                format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {file}.key");
            openssl(format!("req -x509 {key} -subj /CN={file} -out {file}.pem{more}"))
                .wait()
                .exits(0);
        }
        let mut server = openssl(format!(
            "s_server -www -accept 127.0.0.1:0 -cert site.pem -key site.key {options}"
        ));
        let mut lines = BufReader::new(server.child().stdout.as_mut().unwrap()).lines();
        let address =
            lines.find_map(|line| Some(line.unwrap().strip_prefix("ACCEPT ")?.to_owned())).unwrap();
        workspace.configure(&format!("[web]\nallow_hosts = '{address}'"));
        Self { workspace, address, _server: server }
    }

    fn fetch(&self) -> String {
        self.workspace.call("web_fetch", json!({"url": format!("https://{}/", self.address)}))
    }

    fn fetch_trusting(&self, bundle: &str) -> String {
        self.workspace.write("bundle.pem", bundle).env("SSL_CERT_FILE", "bundle.pem");
        self.fetch()
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_authority_in_the_bundle_or_only_in_the_folder_is_trusted() {
    for options in ["-tls1_2", "-tls1_3", "-tls1_3 -groups P-384"] {
        let site = Site::start("IP:127.0.0.1", options);
        let [ours, other] = ["ours.pem", "other.pem"].map(|file| site.workspace.read(file));
        let damaged = other.replacen('M', "!", 1);
        for bundle in [
            format!("# Two\n{other}\n{ours}"),
            ours.replace('\n', "\r\n"),
            format!("{damaged}{ours}"),
        ] {
            assert_has(site.fetch_trusting(&bundle), SERVED);
        }
        site.workspace.write("folder/ours.pem", ours).env("SSL_CERT_DIR", "folder");
        assert_has(site.fetch_trusting(&other), SERVED);
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_unknown_authority_or_another_name_is_refused() {
    let site = Site::start("IP:127.0.0.1", "-tls1_3");
    let [ours, other] = ["ours.pem", "other.pem"].map(|file| site.workspace.read(file));
    assert_has(site.fetch(), "UnknownIssuer; check the server's certificate");
    assert_has(site.fetch_trusting(&other), "UnknownIssuer");
    assert_has(site.fetch_trusting(&format!("{other}# {ours}")), "UnknownIssuer");
    let cut_off = other + ours.trim_end().rsplit_once('\n').unwrap().0;
    assert_has(site.fetch_trusting(&cut_off), "UnknownIssuer");
    assert_has(site.fetch_trusting(""), "install the system's ca-certificates");

    let site = Site::start("DNS:example.com", "-tls1_3");
    assert_has(site.fetch_trusting(&site.workspace.read("ours.pem")), "not valid for name");
}
