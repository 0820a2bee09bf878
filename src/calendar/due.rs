//! What a wake-up should do about the slots that nobody has claimed.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::Schedule;
use crate::error::{Error, Result};

/// A wake-up this much before a slot waits for it.
pub(crate) const EARLY: SignedDuration = SignedDuration::from_secs(5);
/// A wake-up this much after a slot is still on time.
pub(crate) const ON_TIME: SignedDuration = SignedDuration::from_mins(10);
/// Counting stops here, so that a wild clock cannot stall a wake-up.
const MAX_COUNTED: usize = 1_000_000;

/// How late the latest slot may still run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CatchUp(pub SignedDuration);

impl CatchUp {
    pub(crate) const NEVER: Self = Self(SignedDuration::ZERO);
    pub(crate) const DEFAULT: Self = Self(SignedDuration::from_hours(7 * 24));

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let duration = text
            .trim()
            .to_lowercase()
            .parse()
            .and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        duration.ok().filter(|duration| !duration.is_negative()).map(Self).ok_or_else(|| {
            Error::new(format!("`{text}` is not a length of time"))
                .hint("write it like \"30m\", \"12h\" or \"7d\"")
        })
    }

    pub(crate) fn allows(self, slot: Timestamp, now: Timestamp) -> bool {
        now.duration_since(slot) <= self.0.max(ON_TIME)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Due {
    pub run: Option<Timestamp>,
    pub passed: Option<Passed>,
}

/// Slots that will not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Passed {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: usize,
}

impl Schedule {
    /// Of the slots after `settled`, the latest runs if it is recent enough; the rest are passed.
    pub(crate) fn due(&self, settled: Timestamp, catch_up: CatchUp, now: Timestamp) -> Due {
        let Some(latest) = self.last_between(settled, now + EARLY) else { return Due::default() };
        let run = Some(latest).filter(|slot| catch_up.allows(*slot, now));
        Due {
            run,
            passed: self
                .passed(settled, if run.is_some() { latest - super::SECOND } else { latest }),
        }
    }

    pub(crate) fn passed(&self, after: Timestamp, until: Timestamp) -> Option<Passed> {
        let last = self.last_between(after, until)?;
        let count = self.slots(after).take(MAX_COUNTED).take_while(|slot| *slot <= last).count();
        Some(Passed { first: self.next(after)?, last, count })
    }
}
