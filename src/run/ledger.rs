//! A run's side of the day's account.

use std::cell::Cell;

use jiff::tz::TimeZone;

use crate::agent::{Ledger, Progress};
use crate::calendar;
use crate::error::Result;
use crate::record::{Amount, Usage};
use crate::store::Store;

pub(super) struct Account<'a> {
    pub store: &'a Store,
    pub task: &'a str,
    pub execution: String,
    pub zone: TimeZone,
    pub progress: &'a Progress,
    pub total: Cell<Usage>,
}

impl Account<'_> {
    fn today(&self) -> jiff::civil::Date {
        self.zone.to_datetime(calendar::now()).date()
    }
}

impl Ledger for Account<'_> {
    fn hold(&self, decide: &mut dyn FnMut(Amount, Amount) -> Amount) -> Result<()> {
        let store = self.store;
        store.atomically(|| {
            let mut others = store.held_by_others(&self.execution)?;
            if others != Amount::default() {
                // The hold of a run that has died would never be settled.
                store.running(calendar::now())?;
                others = store.held_by_others(&self.execution)?;
            }
            let spent = store.spending(self.today(), "")?.map(|day| day.charged());
            store.set_hold(&self.execution, decide(spent.unwrap_or_default(), others))
        })
    }

    fn settle(&self, usage: &Usage, held: Amount) -> Result<()> {
        self.total.update(|total| total + *usage);
        self.store.atomically(|| {
            self.store.spend(self.today(), self.task, 0, usage, Amount::default())?;
            self.store.set_hold(&self.execution, held)?;
            self.store.record_progress(
                &self.execution,
                self.progress.rounds.get(),
                &self.total.get(),
            )
        })
    }
}
