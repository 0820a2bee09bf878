use serde_json::json;

use super::{Context, FAILURE, output};
use crate::calendar;
use crate::error::{Result, count};
use crate::git::Git;
use crate::workspace::{Problem, Sources, Workspace};

#[derive(clap::Args)]
pub(super) struct Args {
    /// `github` prints annotations, which GitHub Actions shows at their lines
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Github,
}

pub(super) fn check(context: &Context, args: &Args) -> Result<u8> {
    let root = context.root()?;
    let loaded = Workspace::load(Sources::read(&root), calendar::machine_zone().as_ref());
    let problems =
        loaded.as_ref().map_or_else(|problems| problems, |workspace| &workspace.warnings);
    let tasks = loaded.as_ref().ok().map(|workspace| workspace.tasks.len());
    if context.json {
        output::json(&json!({"valid": loaded.is_ok(), "tasks": tasks, "problems": problems}))?;
    } else {
        if args.format == Format::Github {
            let prefix = Git::of(&root).map(|git| git.prefix).unwrap_or_default();
            problems
                .iter()
                .try_for_each(|problem| output::verbatim(&annotation(problem, &prefix)))?;
        } else {
            output::problems(problems);
        }
        match tasks {
            Some(tasks) => {
                output::line(format!("The workspace is valid, with {}.", count(tasks, "task")))?
            }
            None => {
                output::aside(format!("{} in the workspace", count(problems.errors(), "error")))
            }
        }
    }
    // The process is about to end, so its tasks need not be freed.
    Ok(loaded.map(std::mem::forget).map_or(FAILURE, |()| 0))
}

/// `prefix` leads from the repository's top to the workspace.
fn annotation(problem: &Problem, prefix: &str) -> String {
    let escape = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = escape(&format!("{prefix}{}", problem.file)).replace(':', "%3A").replace(',', "%2C");
    let line = problem.line.map(|line| format!(",line={line}")).unwrap_or_default();
    let hint = problem.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    let level = if problem.is_error() { "error" } else { "warning" };
    format!("::{level} file={file}{line}::{}", escape(&format!("{}{hint}", problem.message)))
}
