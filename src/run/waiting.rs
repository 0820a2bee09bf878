//! What a run waits for: its slot, a seat, and a request to stop.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::Journal;
use crate::calendar;
use crate::error::{Context, Result};
use crate::record::{Ending, Event, Reason, Status};
use crate::store::{Lock, StateFolder};

const SEAT_POLL: Duration = Duration::from_millis(10);
const CANCEL_POLL: Duration = Duration::from_millis(200);

/// A wake-up may come a few seconds early.
pub(super) async fn until(slot: Option<Timestamp>) {
    if let Some(Ok(early)) =
        slot.map(|slot| Duration::try_from(slot.duration_since(calendar::now())))
    {
        sleep(early).await;
    }
}

pub(super) async fn for_seat(
    folder: &StateFolder,
    seats: u32,
    journal: &Journal<'_>,
) -> Result<Lock> {
    if let Some(seat) = folder.try_take_seat(seats)? {
        return Ok(seat);
    }
    journal
        .record(Event::Note { message: format!("queued, since `max_parallel_runs` is {seats}") });
    // Only the head of the queue polls; the others sleep in the kernel.
    let queue = folder.clone();
    let _head = tokio::task::spawn_blocking(move || queue.lock_queue())
        .await
        .context(|| "cannot join the queue")??;
    loop {
        if let Some(seat) = folder.try_take_seat(seats)? {
            return Ok(seat);
        }
        sleep(SEAT_POLL).await;
    }
}

pub(super) async fn for_cancel(
    folder: &StateFolder,
    execution: &str,
    signal: impl Future<Output = &'static str>,
) -> Ending {
    let request = async {
        sleep(CANCEL_POLL).await;
        while !folder.cancel_requested(execution) {
            sleep(CANCEL_POLL).await;
        }
    };
    tokio::select! {
        () = request => Ending::new(Status::Cancelled, Reason::Cancelled, "the run was cancelled on request"),
        name = signal => Ending::new(Status::Cancelled, Reason::Signal, format!("the run was stopped by {name}")),
    }
}
