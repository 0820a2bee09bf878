//! Other programs: the children of a run, and the system's own tools.

mod blocking;
mod capture;
mod environment;
mod progress;
mod tree;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use self::blocking::{Cancelled, blocking, map_shared};
pub(crate) use self::capture::{Finished, OVERFLOW, capture};
pub(crate) use self::environment::Environment;
pub(crate) use self::progress::Meter;
pub(crate) use self::tree::Tree;
use crate::error::{Context, Error, Result};

/// Run a system tool to its end, whatever its status.
pub(crate) fn output(command: &mut Command, input: &[u8]) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    without_window(command)
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().context(|| format!("cannot start `{program}`"))?;
    let stdin = child.stdin.take().filter(|_| !input.is_empty());
    std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // A program that stops reading says why in its status.
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output().context(|| format!("cannot wait for `{program}`"))
    })
}

pub(crate) fn without_window(command: &mut Command) -> &mut Command {
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
    command
}

/// Run a system tool and return what it printed; a bad status is an error.
pub(crate) fn succeed(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = output(command, input)?;
    if output.status.success() { Ok(output.stdout) } else { Err(failure(command, &output)) }
}

/// As [`succeed`], for a program that may hang. It is then ended with all that it has started.
pub(crate) fn succeed_within(mut command: Command, limit: Duration) -> Result<String> {
    let name = title(&command);
    command.env("LC_ALL", "C");
    // The caller may be driving a runtime of its own.
    let run = || block_on(capture(command.into(), limit));
    let done = std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|_| Err(Error::new("it crashed")));
    match done.map_err(|error| error.during(format!("`{name}`")))? {
        Finished { code: Some(0), stdout, .. } => Ok(stdout),
        Finished { timed_out: true, .. } => {
            Err(Error::new(format!("`{name}` did not finish in {} seconds", limit.as_secs())))
        }
        Finished { stdout, stderr, .. } => Err(Error::new(format!(
            "`{name}` failed: {}",
            if stderr.is_empty() { stdout.trim() } else { stderr.trim() }
        ))),
    }
}

fn title(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args().take(3));
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn failure(command: &Command, output: &Output) -> Error {
    let said = String::from_utf8_lossy(if output.stderr.is_empty() {
        &output.stdout
    } else {
        &output.stderr
    });
    Error::new(format!("`{}` failed ({}): {}", title(command), output.status, said.trim()))
}

#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Start a program that is to outlive this one, and whoever started this one. The thread that
/// reaps it gives its exit code.
pub(crate) fn detach(command: &mut Command) -> Result<JoinHandle<Option<i32>>> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = spawn_apart(command)
        .context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(std::thread::spawn(move || child.wait().ok()?.code()))
}

#[cfg(unix)]
fn spawn_apart(command: &mut Command) -> std::io::Result<std::process::Child> {
    // SAFETY: `setsid` is one system call, which is safe between fork and exec.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            Ok(rustix::process::setsid().map(drop)?)
        })
    };
    command.spawn()
}

#[cfg(windows)]
fn spawn_apart(command: &mut Command) -> std::io::Result<std::process::Child> {
    use std::os::windows::process::CommandExt;
    const APART: u32 = CREATE_NO_WINDOW | 0x0000_0200; // CREATE_NEW_PROCESS_GROUP
    const BREAK_AWAY_FROM_JOB: u32 = 0x0100_0000;
    // A job may forbid leaving it.
    command
        .creation_flags(APART | BREAK_AWAY_FROM_JOB)
        .spawn()
        .or_else(|_| command.creation_flags(APART).spawn())
}

/// A path to this program that outlasts an upgrade: a package manager's link, not what it points to.
pub(crate) fn stable_program() -> Result<PathBuf> {
    let running = std::env::current_exe().context(|| "cannot find runner's own path")?;
    let real = |path: &Path| dunce::canonicalize(path).ok();
    let on_path = which::which_all("runner").into_iter().flatten();
    let as_called = std::env::args_os().next().and_then(|name| std::path::absolute(name).ok());
    let same =
        on_path.chain(as_called).find(|path| path.is_absolute() && real(path) == real(&running));
    Ok(same.unwrap_or(running))
}

/// Resolves when the process is asked to stop, with the name of the request. The handlers are in
/// place as soon as this returns.
#[cfg(unix)]
pub(crate) fn stop_request() -> Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).context(|| "cannot listen for signals");
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "Ctrl-C",
            _ = terminate.recv() => "SIGTERM",
        }
    })
}

#[cfg(windows)]
pub(crate) fn stop_request() -> Result<impl Future<Output = &'static str>> {
    let mut interrupt = tokio::signal::windows::ctrl_c().context(|| "cannot listen for Ctrl-C")?;
    let mut close = tokio::signal::windows::ctrl_close().context(|| "cannot listen for Ctrl-C")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "Ctrl-C",
            _ = close.recv() => "the closing of its window",
        }
    })
}

/// Drive a future on this thread. Work that it leaves behind is not waited for.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(|| "cannot start the async runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
