use super::{Context, output};
use crate::error::{Result, count};
use crate::{calendar, reconcile};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Do it although another folder owns the workspace's name
    #[arg(long)]
    adopt: bool,
}

pub(super) fn destroy(context: &Context, args: &Args) -> Result<()> {
    let removed = reconcile::destroy(
        context.state()?,
        &context.location()?.root,
        args.adopt,
        calendar::now(),
    )?;
    if context.json {
        return output::json(&serde_json::json!({"removed": removed}));
    }
    output::line(format!(
        "Removed {} and every scheduler entry. The files and the history are kept.",
        count(removed, "task")
    ))
}
