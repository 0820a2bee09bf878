use super::{Context, plan};
use crate::error::Result;
use crate::reconcile::{self, Options, Scope};
use crate::store::{StateFolder, Store};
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
    /// For `watch`: hold where it must, and print nothing if nothing changes
    #[arg(long, hide = true)]
    watched: bool,
}

pub(super) fn apply(context: &Context, args: Args) -> Result<()> {
    let (location, data_root) = (context.location()?, paths::data_root()?);
    let root = location.require()?;
    let options = Options {
        scope: plan::scope(&args.ids),
        prune: args.prune,
        adopt: args.adopt,
        ..Options::default()
    };
    let mut notes = Vec::new();
    if args.adopt {
        let workspace = Workspace::load(Sources::read(root), calendar::machine_zone().as_ref())?;
        notes.extend(reconcile::rename(&workspace, root, &data_root, &options, calendar::now())?);
    }
    let _lock = reconcile::lock(&location, &data_root)?;
    // An apply that an invalid file stops must not have migrated the state.
    let store = Store::open_as_it_is(StateFolder::of(&location, &data_root)?);
    let workspace = context.load_and_install(root, || match (&options.scope, &store) {
        (Scope::All, Some(store)) => reconcile::mark_unchanged(Sources::read(root), store),
        _ => Ok(Sources::read(root)),
    })?;
    // Asked after the files are read, since git may have begun to change them meanwhile.
    if args.watched
        && let Some(reason) = reconcile::hold(root, &context.store()?.installation()?)
    {
        return Err(reason);
    }
    let mut report = reconcile::apply(&workspace, root, &data_root, &options, calendar::now())?;
    // The process is about to end, and freeing many tasks would take a tenth of its time.
    std::mem::forget(workspace);
    if args.watched && !report.has_changes() {
        return Ok(());
    }
    report.notes.extend(notes);
    plan::print(context, &report, true)
}
