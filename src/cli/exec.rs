use std::mem::ManuallyDrop;

use super::{ALREADY_RUNNING, Context, FAILURE, events, output};
use crate::error::{Kind, Result};
use crate::query::ExecutionView;
use crate::record::{Event, Execution, LogLine, Status};
use crate::run::{self, Request};
use crate::store::Store;
use crate::{calendar, process, reconcile};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's id
    id: String,
    /// Run only if a slot is due, as a scheduler's entry does
    #[arg(long)]
    scheduled: bool,
    /// Set one of the task's vars for this run
    #[arg(long = "var", value_name = "KEY=VALUE", conflicts_with = "scheduled")]
    vars: Vec<String>,
    /// Start the run, print its id and return
    #[arg(long, conflicts_with = "scheduled")]
    no_wait: bool,
    /// The id that the execution is to have
    #[arg(long, hide = true, value_parser = plain_id)]
    execution_id: Option<String>,
}

fn plain_id(text: &str) -> Result<String, &'static str> {
    (crate::paths::slug(text) == text)
        .then(|| text.to_owned())
        .ok_or("use lower-case letters, digits and `-`")
}

pub(super) fn exec(context: &Context, args: Args) -> Result<u8> {
    let (id, is_unattended) = (args.id.clone(), args.scheduled);
    start(context, args).inspect_err(|error| {
        if is_unattended && error.kind != Kind::NoSuchTask {
            context.tell_of_failure(Some(&id), error);
        }
    })
}

fn start(context: &Context, args: Args) -> Result<u8> {
    // What is committed needs no closing, and the process is about to end.
    let store = ManuallyDrop::new(context.store_unattended(args.scheduled)?);
    if args.no_wait {
        let id = run::launch(&store, &process::stable_program()?, &args.id, &args.vars, |_, _| {
            Ok(true)
        })?;
        let run = ExecutionView::new(&store, store.find_execution(&id)?);
        return output::outcome(context.json, id, serde_json::json!(run)).map(|()| 0);
    }
    if !args.scheduled && store.installation()?.is_on_cluster() {
        let started = |id: &str| output::aside(format!("Started Job {id}; waiting for its run."));
        let run = run::launch_and_wait(&store, &args.id, &args.vars, started)?;
        let event = Event::Ended { ending: run.ending.clone(), report: run.report.clone() };
        show(context, &LogLine { at: calendar::now(), event }, false);
        return Ok(finish(context, &store, run));
    }
    let request = Request {
        task: &args.id,
        if_due: args.scheduled,
        execution_id: args.execution_id,
        vars: &args.vars,
    };
    let execution = match run::exec(&store, request, &|line| show(context, line, false)) {
        // Usually another wake-up for the same slot, which is nothing for cron to mail.
        Err(error) if error.kind == Kind::AlreadyRunning && args.scheduled => {
            tracing::info!("{}", error.message);
            return Ok(ALREADY_RUNNING);
        }
        other => other?,
    };
    if args.scheduled
        && let Err(error) = reconcile::catch_up_entries(&store, calendar::now())
    {
        tracing::warn!("{error}");
    }
    let Some(execution) = execution else {
        tracing::debug!(task = args.id, "nothing is due");
        return if context.json { output::json(&()) } else { Ok(()) }.map(|()| 0);
    };
    let code = finish(context, &store, execution.clone());
    run::follow_up(&store, execution).unwrap_or_else(|error| tracing::warn!("{error}"));
    Ok(code)
}

/// The report goes to stdout as soon as it is recorded. The ending goes to stderr if there is
/// something to say, and with `live` so does every step.
pub(super) fn show(context: &Context, line: &LogLine, live: bool) {
    let remarkable = matches!(&line.event, Event::Ended { ending, .. } if ending.reason.is_some());
    if let Event::Ended { report: Some(report), .. } = &line.event
        && !context.json
    {
        // The exit code is the run's, whether or not anyone reads this.
        output::verbatim(report).ok();
    }
    if live || remarkable {
        events::describe(&line.event, false).into_iter().for_each(output::aside);
    }
}

pub(super) fn finish(context: &Context, store: &Store, execution: Execution) -> u8 {
    let code = match execution.ending.status {
        Status::Succeeded | Status::Skipped => 0,
        Status::TimedOut => 2,
        _ => FAILURE,
    };
    if context.json {
        output::json(&ExecutionView::new(store, execution)).ok();
    } else if code != 0 {
        output::aside(format!("See `runner logs {}`.", execution.id));
    }
    code
}
