use super::{Context, output};
use crate::error::Result;
use crate::query;

#[derive(clap::Args)]
pub(super) struct Args {
    /// An execution's id, or the id of a task that is running
    execution: String,
}

pub(super) fn cancel(context: &Context, args: &Args) -> Result<()> {
    let run = query::cancel(&context.store()?, &args.execution)?;
    if context.json {
        output::json(&run)
    } else {
        output::line(format!("Execution {} has ended: {}.", run.id, output::status(run.status)))
    }
}
