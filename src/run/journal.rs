//! Where a run's events go: its log, the diagnostics, and whoever is watching.

use std::cell::RefCell;

use crate::calendar;
use crate::error::Result;
use crate::record::{Event, Execution, LogLine};
use crate::store::{LogWriter, StateFolder};

pub(crate) type Observer<'a> = &'a dyn Fn(&LogLine);

pub(super) struct Journal<'a> {
    /// None once it has failed: a log that cannot be written is no reason to stop the work.
    log: RefCell<Option<LogWriter>>,
    observer: Observer<'a>,
    task: String,
    execution: String,
}

impl<'a> Journal<'a> {
    pub(super) fn begin(
        folder: &StateFolder,
        execution: &Execution,
        observer: Observer<'a>,
    ) -> Self {
        let log = LogWriter::open(folder, &execution.id)
            .inspect_err(|error| tracing::warn!("{error}"))
            .ok();
        let journal = Self {
            log: RefCell::new(log),
            observer,
            task: execution.task.clone(),
            execution: execution.id.clone(),
        };
        journal.record(Event::Started {
            execution: execution.id.clone(),
            task: execution.task.clone(),
            trigger: execution.trigger,
        });
        journal
    }

    pub(super) fn record(&self, event: Event) {
        let (task, execution) = (self.task.as_str(), self.execution.as_str());
        match &event {
            Event::Started { trigger, .. } => {
                tracing::info!(task, execution, %trigger, "run started")
            }
            Event::Note { message } => tracing::info!(task, execution, "{message}"),
            Event::Ended { ending, .. } => tracing::info!(task, execution, "run ended: {ending}"),
            Event::Request { round, model } => {
                tracing::debug!(task, round, model, "asking the model")
            }
            Event::ToolResult { tool, is_error, milliseconds, .. } => {
                tracing::debug!(task, tool, is_error, milliseconds, "tool returned")
            }
            _ => {}
        }
        let line = LogLine { at: calendar::now(), event };
        self.with_log(|log| log.write(&line));
        (self.observer)(&line);
    }

    /// Record the last event, and put the log on the disk.
    pub(super) fn end(&self, event: Event) {
        self.record(event);
        self.with_log(LogWriter::sync);
    }

    fn with_log(&self, work: impl FnOnce(&LogWriter) -> Result<()>) {
        self.log
            .borrow_mut()
            .take_if(|log| work(log).inspect_err(|error| tracing::warn!("{error}")).is_err());
    }
}
