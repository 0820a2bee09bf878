//! No entries at all: `runner watch` does the waking.

use super::{Concern, Deferred, Entry, File, Installed, Scheduler, Site};
use crate::error::{Error, Result};

pub(super) struct Builtin<'a>(pub &'a Site);

impl Scheduler for Builtin<'_> {
    fn render(&self, _: &Entry) -> Result<Vec<File>> {
        Ok(Vec::new())
    }

    fn list(&self) -> Result<Installed> {
        Ok(Installed::new())
    }

    fn install(&self, _: &[&Entry]) -> Result<Deferred> {
        Ok(Deferred::new())
    }

    fn remove(&self, _: &[&str]) -> Result<Deferred> {
        Ok(Deferred::new())
    }

    fn start(&self, entry: &Entry) -> Result<()> {
        self.0.start_directly(&entry.job)
    }

    fn concern(&self) -> Option<Concern> {
        let error = Error::new(
            "with the `builtin` scheduler, tasks fire only while `runner watch` runs, and it is not running",
        );
        (!self.0.state.is_watched().unwrap_or(false))
            .then(|| Concern::Stopped(error.hint("start `runner watch`")))
    }
}
