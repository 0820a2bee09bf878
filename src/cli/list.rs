use super::{Context, output};
use crate::calendar;
use crate::error::Result;
use crate::query::{self, Page, TaskFilter, TaskView};

pub(super) fn list(context: &Context) -> Result<()> {
    let list =
        query::list_tasks(&context.store()?, TaskFilter::default(), Page::ALL, calendar::now())?;
    if context.json {
        return output::json(&list);
    }
    if list.tasks.is_empty() {
        return output::line("No task is applied. Write one in tasks/, then run `runner apply`.");
    }
    output::table(["TASK", "SCHEDULE", "NEXT RUN", "LAST RUN"], list.tasks.into_iter().map(row))
}

fn row(task: TaskView) -> [String; 4] {
    let next = task.next_run_shown.unwrap_or_else(|| {
        let why_not = match (task.is_enabled, &task.schedule) {
            (false, _) => "disabled",
            (true, Some(_)) => "not on this host",
            (true, None) => "-",
        };
        why_not.into()
    });
    let last = task.last_execution_status.zip(task.last_executed_at);
    let last = last.map_or("-".into(), |(status, time)| {
        format!("{} {}", output::status(status), output::local_time(time))
    });
    [task.id, task.schedule_in_words.unwrap_or_else(|| "on demand".into()), next, last]
}
