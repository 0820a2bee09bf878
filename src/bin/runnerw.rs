//! Starts the `runner` beside it without a console window. Windows Task Scheduler's entries use it,
//! since a console program flashes a window at every trigger, and closing that would kill the run.

#![windows_subsystem = "windows"]

use std::process::{Command, Stdio};

fn main() -> std::io::Result<()> {
    let runner =
        std::env::current_exe()?.with_file_name(format!("runner{}", std::env::consts::EXE_SUFFIX));
    let mut command = Command::new(runner);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0800_0000); // CREATE_NO_WINDOW
    command
        .args(std::env::args_os().skip(1))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::process::exit(command.status()?.code().unwrap_or(1))
}
