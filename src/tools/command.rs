//! Running a program to its end: `run_command`, and what declared commands share with it.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{Bench, BuiltIn, Halt, Results, seconds};
use crate::error::{Context, Result};
use crate::llm::Output;
use crate::paths;
use crate::process::Tree;

/// Of each stream. The rest is read and dropped, so that the program is not blocked.
const MAX_OUTPUT_BYTES: usize = 4 << 20;

pub(super) struct Finished {
    /// None if it was killed.
    pub code: Option<i32>,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the workspace, with the environment that every child gets.
pub(super) fn prepare(
    bench: Bench<'_>,
    program: &str,
    env: &BTreeMap<String, String>,
) -> Result<Command> {
    let mut command =
        Command::new(bench.environment.find_program(program, env.get("PATH"), bench.root)?);
    command.current_dir(bench.root).env_clear().envs(bench.environment.for_children()).envs(env);
    Ok(command)
}

pub(super) async fn finish(command: Command, limit: Duration) -> Result<Finished> {
    let (mut tree, stdin, stdout, stderr) = Tree::spawn(command).context(|| "cannot start it")?;
    drop(stdin);
    let ending = async move {
        // Dropping the tree ends what the program left behind, and so closes the pipes.
        tokio::time::timeout(limit, tree.wait()).await
    };
    let patience = limit + Duration::from_secs(1);
    let (ending, stdout, stderr) =
        tokio::join!(ending, collect(stdout, patience), collect(stderr, patience));
    Ok(Finished {
        timed_out: ending.is_err(),
        code: ending.ok().and_then(|status| status.ok()?.code()),
        stdout,
        stderr,
    })
}

async fn collect(mut stream: impl AsyncRead + Unpin, patience: Duration) -> String {
    let mut bytes = Vec::new();
    let read = async {
        (&mut stream).take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    tokio::time::timeout(patience, read).await.ok();
    let marker = if bytes.len() == MAX_OUTPUT_BYTES {
        "\n[the output beyond 4 MiB was dropped]"
    } else {
        ""
    };
    format!("{}{marker}", String::from_utf8_lossy(&bytes))
}

/// Run a shell command.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunCommand {
    command: String,
    /// Default: the workspace.
    working_directory: Option<String>,
    /// Default 30, at most 300.
    timeout_seconds: Option<u64>,
    /// Extra variables.
    environment: Option<BTreeMap<String, String>>,
}

impl BuiltIn for RunCommand {
    const NAME: &str = "run_command";

    fn postscript(_: &crate::workspace::Reach) -> String {
        format!(" The shell is {}.", if cfg!(windows) { "cmd" } else { "sh" })
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let mut command = prepare(
            bench,
            if cfg!(windows) { "cmd" } else { "/bin/sh" },
            &self.environment.unwrap_or_default(),
        )?;
        #[cfg(windows)]
        command.raw_arg(format!("/D /S /C \"{}\"", self.command));
        #[cfg(unix)]
        command.args(["-c", "--", &self.command]);
        command.current_dir(paths::expand(
            bench.root,
            self.working_directory.as_deref().unwrap_or("."),
        ));
        let Finished { code, timed_out, stdout, stderr } =
            finish(command, seconds(self.timeout_seconds, 30, 300)).await?;
        let result = json!({"exit_code": code.unwrap_or(-1), "timed_out": timed_out, "stderr": stderr, "stdout": stdout});
        Ok(Output { is_error: code != Some(0), ..Output::json(&result) })
    }
}
