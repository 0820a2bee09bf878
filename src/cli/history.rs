use super::{Context, output};
use crate::calendar;
use crate::error::Result;
use crate::query::{self, ExecutionView, History, Page};
use crate::record::{Status, Trigger};
use crate::store::HistoryFilter;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this task's runs
    id: Option<String>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 10)]
    limit: u32,
    /// Only runs with this status
    #[arg(long, value_enum, ignore_case = true)]
    status: Option<Status>,
}

pub(super) fn history(context: &Context, args: &Args) -> Result<()> {
    let filter = HistoryFilter { task: args.id.as_deref(), status: args.status };
    let history = query::history(
        &context.store()?,
        filter,
        Page { offset: 0, limit: args.limit },
        calendar::now(),
    )?;
    if context.json {
        return output::json(&history);
    }
    let History { executions, total_count, next_offset, .. } = history;
    if total_count == 0 {
        return output::line("No runs.");
    }
    output::table(
        ["EXECUTION", "TASK", "STATUS", "STARTED", "TOOK", "TOKENS", "COST", "RESULT"],
        executions.into_iter().map(row),
    )?;
    next_offset.iter().try_for_each(|shown| {
        output::line(format!("These are the last {shown} of {total_count}; -n shows more."))
    })
}

fn row(run: ExecutionView) -> [String; 8] {
    let rehearsal = if run.trigger == Trigger::Rehearsal { " (rehearsal)" } else { "" };
    let reason = run.reason.map(|reason| format!("{reason}: ")).unwrap_or_default();
    let unsent = run.notification_error.map(|why| format!("NOT DELIVERED: {why}"));
    let result =
        run.error_message.or(unsent).or(run.note).or(run.result_summary).unwrap_or_default();
    [
        run.id,
        format!("{}{rehearsal}", run.task_id),
        output::status(run.status),
        output::local_time(run.started_at),
        run.duration_seconds.map_or("-".into(), |seconds| format!("{seconds:.1}s")),
        (run.input_tokens + run.output_tokens).to_string(),
        run.cost_usd.map_or("unknown".into(), |usd| format!("${usd:.4}")),
        output::excerpt(&format!("{reason}{result}"), 60),
    ]
}
