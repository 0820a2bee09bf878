//! Telling a person how far long work has come.

use std::cell::Cell;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

/// Work that ends sooner shows nothing.
const FIRST_AFTER: Duration = Duration::from_millis(500);

pub(crate) struct Meter {
    what: &'static str,
    of: usize,
    next: Cell<Instant>,
    is_on_screen: Cell<bool>,
}

impl Meter {
    pub(crate) fn new(what: &'static str, of: usize) -> Self {
        Self {
            what,
            of,
            next: Cell::new(Instant::now() + FIRST_AFTER),
            is_on_screen: Cell::new(false),
        }
    }

    /// On stderr: one line that is rewritten on a terminal, and elsewhere a line every few seconds.
    pub(crate) fn show(&self, done: usize) {
        if Instant::now() < self.next.get() || done >= self.of {
            return;
        }
        let is_terminal = std::io::stderr().is_terminal();
        self.next.set(Instant::now() + Duration::from_millis(if is_terminal { 100 } else { 2000 }));
        self.is_on_screen.set(is_terminal);
        let (start, end) = if is_terminal { ("\r", "") } else { ("", "\n") };
        anstream::eprint!("{start}{}: {done} of {}{end}", self.what, self.of);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_on_screen.get() {
            anstream::eprint!("\r{:60}\r", "");
        }
    }
}
