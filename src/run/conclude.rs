//! Recording how a run ended, in one transaction with all that follows from it.

use super::Journal;
use crate::calendar;
use crate::error::Result;
use crate::record::{
    Delivery, Ending, Event, Execution, Message, Reason, Sighting, Status, Trigger,
};
use crate::store::Store;
use crate::workspace::Task;

/// What is committed together with a real run's success.
pub(super) struct Effects<'a> {
    pub task: &'a Task,
    pub memories: Vec<(String, Option<String>)>,
    pub sightings: Vec<Sighting>,
}

/// `Err` if it could not be recorded.
pub(super) fn conclude(
    store: &Store,
    mut execution: Execution,
    effects: Option<&Effects>,
    journal: &Journal,
) -> Result<Execution, Box<Execution>> {
    execution.finished_at = Some(calendar::now());
    let recorded = store.durably(|| record(store, &mut execution, effects));
    if let Err(error) = &recorded {
        // The report still goes to the log and to stdout.
        execution.ending = Ending::new(
            Status::Failed,
            Reason::Storage,
            format!("the run could not be recorded: {error}"),
        );
    }
    journal
        .end(Event::Ended { ending: execution.ending.clone(), report: execution.report.clone() });
    if recorded.is_ok() { Ok(execution) } else { Err(execution.into()) }
}

fn record(store: &Store, run: &mut Execution, effects: Option<&Effects>) -> Result<()> {
    let now = calendar::now();
    // Once the model has answered, tools may have acted, and the slot must not run again.
    let is_retried = run.ending.passing
        && run.rounds == 0
        && match (run.trigger, run.scheduled_at, &run.upstream) {
            (Trigger::Schedule, Some(slot), _) => store.give_back(&run.task, slot, now)?,
            (Trigger::Follow, _, Some(leader)) => store.give_back_turn(&run.task, leader, now)?,
            _ => false,
        };
    if is_retried {
        run.ending.message.get_or_insert_default().push_str(". The slot will be tried again");
    }
    if let Some(Effects { task, memories, sightings }) = effects {
        store.change_memories(&run.task, memories)?;
        store.keep_sightings(&run.task, sightings)?;
        if let Some(text) = &run.report {
            let report = Message::report(&task.name, text, run);
            for channel in &task.channels {
                store.enqueue(&report, Some(&channel.name), now)?;
                run.delivery = Delivery::Pending;
            }
            store.queue_followers(run)?;
        }
    }
    store.finish_execution(run)
}
