use super::Context;
use super::output::{self, BOLD, styled};
use crate::calendar;
use crate::error::Result;
use crate::workspace::Sources;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's id
    id: String,
    /// Show the slots after this ISO 8601 time. Default: now
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    count: u32,
}

pub(super) fn next(context: &Context, args: &Args) -> Result<()> {
    let workspace = context.load_from(Sources::read_task(&context.root()?, &args.id)?)?;
    let task = workspace.task(&args.id)?;
    let from = args
        .from
        .as_ref()
        .map_or(Ok(calendar::now()), |text| calendar::parse_time(text, &task.zone))?;
    let slots =
        task.schedule.iter().flat_map(|schedule| schedule.slots(from)).take(args.count as usize);
    if context.json {
        return output::json(
            &slots.map(|slot| calendar::rfc3339(slot, &task.zone)).collect::<Vec<_>>(),
        );
    }
    let words = calendar::timing_in_words(task.schedule.as_ref(), task.after.as_deref())
        .unwrap_or("on demand".into());
    let idle = task.schedule.is_some() && !task.is_scheduled_on(&crate::reconcile::host_name());
    let remark = if idle { " (but `enabled` or `hosts` keeps it from firing here)" } else { "" };
    let lines: String =
        slots.map(|slot| format!("\n{}", calendar::show(slot, &task.zone))).collect();
    output::line(format!("{} runs {words}{remark}{lines}", styled(BOLD, &task.id)))
}
