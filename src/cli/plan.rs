use super::Context;
use super::output::{self, BAD, BOLD, CAUTION, GOOD, inert, styled};
use crate::error::Result;
use crate::reconcile::{self, Action, Options, Report, Scope};
use crate::{calendar, paths};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these tasks
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    exit_code: bool,
    /// Show what the files change against a git revision, such as origin/main. This needs no state, secret or scheduler
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// `markdown` is for a pull-request comment
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
}

pub(super) fn plan(context: &Context, args: &Args) -> Result<u8> {
    let root = context.root()?;
    let options = Options { scope: scope(&args.ids), ..Options::default() };
    let (workspace, now) = (context.load(&root)?, calendar::now());
    let mut report = match &args.base {
        Some(base) => reconcile::compare(&workspace, &root, base, now)?,
        None => reconcile::preview(&workspace, &root, &paths::data_root()?, &options, now)?,
    };
    if args.base.is_some() && !args.ids.is_empty() {
        let is_asked = |task: &str, id: &String| {
            task.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        report.changes.retain(|change| args.ids.iter().any(|id| is_asked(&change.task, id)));
    }
    match args.format {
        Format::Markdown if !context.json => {
            output::verbatim(super::markdown::plan(&report).trim_end())
        }
        _ => print(context, &report, false),
    }?;
    Ok(if args.exit_code && report.has_changes() { 2 } else { 0 })
}

pub(super) fn scope(ids: &[String]) -> Scope {
    if ids.is_empty() { Scope::All } else { Scope::Only(ids.iter().cloned().collect()) }
}

pub(super) fn print(context: &Context, report: &Report, done: bool) -> Result<()> {
    if context.json {
        return output::json(report);
    }
    let how = if report.chosen_automatically { " (chosen by auto)" } else { "" };
    let against = report.base.as_ref().map_or_else(
        || format!("scheduler {}{how}", report.scheduler),
        |base| format!("against {base}"),
    );
    let mut text = format!("Workspace {}, {against}\n\n", styled(BOLD, &report.workspace));
    for line in &report.general {
        text += &format!("{} {}\n", styled(CAUTION, "~"), inert(line));
    }
    for change in &report.changes {
        let (style, mark) = match change.action {
            Action::Add => (GOOD, "+"),
            Action::Change => (CAUTION, "~"),
            Action::Move => (CAUTION, ">"),
            Action::Remove => (BAD, "-"),
            Action::Drift => (BAD, "!"),
        };
        text += &format!(
            "{}\n{}",
            styled(style, format!("{mark} {}", change.task)),
            inert(&change.to_string())
        );
    }
    text += &match (report.has_changes(), done) {
        (false, _) => format!("No changes: {}.", report.summary(done)),
        (true, false) => format!("\nPlan: {}.", report.summary(done)),
        (true, true) => format!("\nApplied: {}.", report.summary(done)),
    };
    if let Some(forecast) = report.forecast.filter(|_| !done) {
        text += &format!("\nIn all: {forecast}.");
    }
    for note in &report.notes {
        text += &format!("\n{} {note}", styled(CAUTION, "note:"));
    }
    for obstacle in &report.obstacles {
        text += &format!("\n{} {obstacle}", styled(BAD, "apply will refuse:"));
    }
    output::line(text)
}
