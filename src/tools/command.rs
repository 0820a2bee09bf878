//! Running a program to its end: `run_command`, and what declared commands share with it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::{AsStep, Bench, BuiltIn, Halt, Results, seconds};
use crate::error::Result;
use crate::llm::Output;
use crate::paths;
use crate::process::{Finished, capture};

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
    const AS_STEP: AsStep = AsStep::taking("stdout");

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
            capture(command, seconds(self.timeout_seconds, 30, 300)).await?;
        let result = json!({"exit_code": code.unwrap_or(-1), "timed_out": timed_out, "stderr": stderr, "stdout": stdout});
        Ok(Output { is_error: code != Some(0), ..Output::json(&result) })
    }
}
