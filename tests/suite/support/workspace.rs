//! A scratch home with a workspace in it, and the real binary.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{HttpServer, closed_address, quoted};

pub(crate) const KEY: &str = "sk-dummy-0123456789abcdef";

pub(crate) fn stand_in() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_runner"))
        .with_file_name(format!("examples/stand-in{}", std::env::consts::EXE_SUFFIX));
    assert!(
        path.exists(),
        "run `cargo build --example stand-in`, which a plain `cargo test` does by itself"
    );
    path
}

pub(crate) struct Workspace {
    _scratch: tempfile::TempDir,
    pub home: PathBuf,
    pub root: PathBuf,
    env: RefCell<BTreeMap<String, OsString>>,
}

impl Workspace {
    /// An empty folder. The PATH has the stand-in schedulers, so no test can reach a real one.
    pub(crate) fn bare() -> Self {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = dunce::canonicalize(scratch.path()).unwrap();
        let this =
            Self { root: home.join("workspace"), home, _scratch: scratch, env: RefCell::default() };
        fs::create_dir(&this.root).unwrap();
        let bin = this.home.join("bin");
        fs::create_dir(&bin).unwrap();
        #[cfg(unix)]
        for name in ["crontab", "launchctl", "schtasks"] {
            std::os::unix::fs::symlink(stand_in(), bin.join(name)).unwrap();
        }
        let system = if cfg!(unix) { &["/usr/bin", "/bin"][..] } else { &[r"C:\Windows\System32"] };
        this.env(
            "PATH",
            std::env::join_paths([bin].into_iter().chain(system.iter().map(PathBuf::from)))
                .unwrap(),
        );
        this.env("HOME", &this.home)
            .env("RUNNER_DATA_DIR", this.home.join("data"))
            .env("TZ", "UTC");
        this.env("RUNNER_KEYRING", "off").env("OLLAMA_HOST", closed_address());
        this.env("TMPDIR", &this.home);
        // So that no alert reaches a real desktop.
        this.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/no-bus", this.home.display()));
        this.inherit(&["SYSTEMROOT", "PATHEXT", "COMSPEC", "TEMP", "WINEPREFIX", "WINEDEBUG"]);
        this
    }

    pub(crate) fn new() -> Self {
        Self::on("builtin")
    }

    pub(crate) fn on(scheduler: &str) -> Self {
        let this = Self::bare();
        this.write("runner.toml", format!("name = \"test\"\nscheduler = \"{scheduler}\"\n"));
        this
    }

    /// With the model `main`, and the stand-in as the server `kit`.
    pub(crate) fn with_model(model: &HttpServer) -> Self {
        Self::with_provider("openai-compatible", &model.url, "")
    }

    pub(crate) fn with_provider(provider: &str, url: &str, settings: &str) -> Self {
        let this = Self::new();
        this.configure("default_model = \"main\"")
            .model("main", provider, url, settings)
            .server("kit", &[])
            .env("KEY", KEY);
        this
    }

    pub(crate) fn model(&self, name: &str, provider: &str, url: &str, settings: &str) -> &Self {
        self.configure(&format!("[models.{name}]\nprovider = \"{provider}\"\nmodel = \"m-1\"\nbase_url = \"{url}\"\napi_key = {{ secret = \"KEY\" }}\n{settings}"))
    }

    pub(crate) fn server(&self, name: &str, args: &[&str]) -> &Self {
        self.configure(&format!(
            "[servers.{name}]\ncommand = {}\nargs = {args:?}",
            quoted(stand_in())
        ))
    }

    /// Add to the end of runner.toml.
    pub(crate) fn configure(&self, text: &str) -> &Self {
        self.write("runner.toml", format!("{}{text}\n", self.read("runner.toml")))
    }

    pub(crate) fn task(&self, id: &str, text: &str) -> &Self {
        self.write(&format!("tasks/{id}.toml"), text)
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        super::assert_has(self.read(path), from);
        self.write(path, self.read(path).replace(from, to))
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(path)).unwrap_or_default()).into_owned()
    }

    pub(crate) fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.root.join(path)).unwrap();
        self
    }

    pub(crate) fn env(&self, name: &str, value: impl Into<OsString>) -> &Self {
        self.env.borrow_mut().insert(name.into(), value.into());
        self
    }

    pub(crate) fn unset(&self, name: &str) -> &Self {
        self.env.borrow_mut().remove(name);
        self
    }

    pub(crate) fn inherit(&self, names: &[&str]) -> &Self {
        self.env.borrow_mut().extend(
            names.iter().filter_map(|name| Some(((*name).into(), std::env::var_os(name)?))),
        );
        self
    }

    /// Set the clock of the commands that follow, in UTC.
    pub(crate) fn at(&self, time: &str) -> &Self {
        self.env("RUNNER_NOW", format!("{time}Z"))
    }

    /// Any program, in the workspace and with its environment.
    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&*self.env.borrow()).current_dir(&self.root);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Process {
        Process::start(self.program(env!("CARGO_BIN_EXE_runner")).args(arguments))
    }

    /// The arguments are split at spaces.
    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        self.spawn(&arguments.split_whitespace().collect::<Vec<_>>()).wait()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        self.run(arguments).exits(0).stdout
    }

    /// The stderr of a command that must fail.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str) -> String {
        self.run(arguments).exits(1).stderr
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// Write the task `t`, apply it and run it.
    #[track_caller]
    pub(crate) fn exec(&self, task: &str) -> Outcome {
        self.task("t", task).ok("apply");
        self.run("exec t")
    }

    /// Call a tool of the task `t` by hand. An error's text starts with `Error: `.
    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> String {
        let outcome = self
            .spawn(&["tools", "t", "--json", "--call", tool, "--args", &arguments.to_string()])
            .wait();
        let result: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        format!(
            "{}{}",
            if outcome.code == Some(0) { "" } else { "Error: " },
            result["text"].as_str().unwrap()
        )
    }

    /// With the task `t`, whose model is never called.
    pub(crate) fn with_tools(settings: &str) -> Self {
        let this = Self::with_provider("ollama", &closed_address(), "");
        this.task("t", &format!("prompt = 'Go.'\n{settings}"));
        this
    }

    /// Every execution, oldest first.
    pub(crate) fn runs(&self) -> Vec<Value> {
        self.json("history -n 1000")["executions"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    pub(crate) fn statuses(&self) -> Vec<String> {
        self.runs().iter().map(|run| run["status"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub(crate) fn last(&self) -> Value {
        self.runs().pop().expect("there is a run")
    }

    /// Check how the latest run ended, and return its message.
    #[track_caller]
    pub(crate) fn ended(&self, status: &str, reason: &str) -> String {
        let run = self.last();
        assert_eq!(
            (run["status"].as_str(), run["reason"].as_str()),
            (Some(status), Some(reason)),
            "{run:#}"
        );
        run["error_message"].as_str().or(run["note"].as_str()).unwrap().to_owned()
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.home.join("data").join("test")
    }

    /// Every byte of the state, as text.
    pub(crate) fn stored(&self) -> String {
        let files = walkdir::WalkDir::new(self.state())
            .into_iter()
            .filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
    }
}

/// A child that is killed if the test ends first.
pub(crate) struct Process(Option<Child>);

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub(crate) fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub(crate) fn feed(mut self, input: impl AsRef<[u8]>) -> Self {
        self.child().stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
        self
    }

    pub(crate) fn wait(mut self) -> Outcome {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[cfg(unix)]
    pub(crate) fn terminate(mut self) -> Outcome {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(self.child()),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}

#[derive(Debug)]
#[must_use]
pub(crate) struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub(crate) struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Printed {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        Printed { stdout: self.stdout, stderr: self.stderr }
    }
}
