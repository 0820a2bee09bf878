use super::Context;
use super::output::{self, CAUTION, inert, styled};
use crate::calendar;
use crate::error::Result;
use crate::store::Store;
use crate::watch::{self, News};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only fire the `builtin` scheduler's tasks, and leave applying to you
    #[arg(long)]
    no_apply: bool,
}

pub(super) fn watch(context: &Context, args: &Args) -> Result<()> {
    let root = (!args.no_apply).then(|| context.root()).transpose()?;
    let store = Store::open(context.state()?)?;
    watch::watch(&store, root.as_deref(), &|news| {
        let text = match news {
            News::Ready if args.no_apply => {
                format!("firing the schedules of `{}` until Ctrl-C", store.folder.name())
            }
            News::Ready => format!("watching `{}` until Ctrl-C", store.folder.name()),
            News::Started(task) => format!("started {task}"),
            News::Applied(plan) => inert(plan.trim_end()).into_owned(),
            News::Held(why) => format!(
                "{} the applied version goes on running:\n{}",
                styled(CAUTION, "not applied;"),
                inert(why)
            ),
            News::Clear => "the files are applied".into(),
        };
        output::aside(format!("{} {text}", output::local_time(calendar::now())));
    })
}
