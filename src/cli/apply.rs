use super::{Context, plan};
use crate::error::Result;
use crate::reconcile::{self, Options};
use crate::workspace::{Sources, Workspace};
use crate::{calendar, paths};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these tasks
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Allow the removal of over half of five or more tasks
    #[arg(long)]
    prune: bool,
    /// Take the workspace's name over from another folder, or carry its state to a new name
    #[arg(long)]
    adopt: bool,
}

pub(super) fn apply(context: &Context, args: Args) -> Result<()> {
    let (location, data_root) = (context.location()?, paths::data_root()?);
    let root = location.require()?;
    let options = Options {
        scope: plan::scope(&args.ids),
        prune: args.prune,
        adopt: args.adopt,
        edited_file: None,
    };
    let mut notes = Vec::new();
    if args.adopt {
        let workspace = Workspace::load(Sources::read(root), calendar::machine_zone().as_ref())?;
        notes.extend(reconcile::rename(&workspace, root, &data_root, &options, calendar::now())?);
    }
    let _lock = reconcile::lock(&location, &data_root)?;
    let mut report = reconcile::apply(
        &context.load_and_install(root, || Ok(Sources::read(root)))?,
        root,
        &data_root,
        &options,
        calendar::now(),
    )?;
    report.notes.extend(notes);
    plan::print(context, &report, true)
}
