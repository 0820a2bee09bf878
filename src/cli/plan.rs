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
}

pub(super) fn plan(context: &Context, args: &Args) -> Result<u8> {
    let root = context.root()?;
    let options = Options { scope: scope(&args.ids), ..Options::default() };
    let report = reconcile::preview(
        &context.load(&root)?,
        &root,
        &paths::data_root()?,
        &options,
        calendar::now(),
    )?;
    print(context, &report, false)?;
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
    let mut text = format!(
        "Workspace {}, scheduler {}{how}\n\n",
        styled(BOLD, &report.workspace),
        report.scheduler
    );
    for line in &report.general {
        text += &format!("{} {line}\n", styled(CAUTION, "~"));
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
