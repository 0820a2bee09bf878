use super::{Context, output};
use crate::error::Result;
use crate::store::Store;
use crate::{calendar, watch};

pub(super) fn watch(context: &Context) -> Result<()> {
    let store = Store::open(context.state()?)?;
    let applied = !store.task_ids()?.is_empty();
    let ready = || {
        let reminder = if applied { "" } else { " Nothing is applied yet: run `runner apply`." };
        output::aside(format!(
            "Firing the schedules of `{}` until Ctrl-C.{reminder}",
            store.folder.name()
        ));
    };
    watch::watch(&store, ready, |task| {
        output::aside(format!("{} started {task}", output::local_time(calendar::now())))
    })
}
