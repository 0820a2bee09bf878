//! A crontab line, with Vixie's meaning.
//!
//! The `cron` crate numbers weekdays from 1, ANDs the day fields and has its own daylight-saving
//! rules, so it is given one field at a time and only expands lists, ranges and steps.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;

use cron::TimeUnitSpec;
use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

use super::{MONTHS, Set, WEEKDAYS};
use crate::error::{Error, Result, suggest};

const MACROS: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

const FIELDS: [Field; 5] = [
    Field { name: "minute", first: 0, last: 59, names: &[] },
    Field { name: "hour", first: 0, last: 23, names: &[] },
    Field { name: "day of the month", first: 1, last: 31, names: &[] },
    Field { name: "month", first: 1, last: 12, names: &MONTHS },
    Field { name: "weekday", first: 0, last: 7, names: &WEEKDAYS },
];

#[derive(Clone, Debug)]
pub(crate) struct Crontab {
    /// As the person wrote it.
    pub written: String,
    /// Five numeric fields that every cron reads the same way.
    pub portable: String,
    pub minutes: Set,
    pub hours: Set,
    pub days: Set,
    pub months: Set,
    pub weekdays: Set,
    /// A date needs only one of `days` and `weekdays`, not both.
    pub either_day: bool,
    /// The minute or hour starts with `*`, so clock changes get no special treatment.
    pub follows_clock: bool,
}

impl Crontab {
    pub(crate) fn parse(written: &str) -> Result<Self> {
        let written = written.trim();
        let words: Vec<&str> = expand_macro(written)?.split_whitespace().collect();
        let Ok(words) = <[&str; 5]>::try_from(words.as_slice()) else {
            let hint = match words.len() {
                6 | 7 => {
                    "remove the seconds or year field: it is minute, hour, day, month, weekday"
                }
                _ => {
                    "write minute, hour, day, month and weekday, as in `0 9 * * 1-5`, or a macro such as `@daily`"
                }
            };
            return Err(Error::new(format!(
                "a schedule has 5 fields, and this has {}",
                words.len()
            ))
            .hint(hint));
        };
        let mut sets = [Set::default(); 5];
        let mut portable = String::with_capacity(written.len() + 1);
        for ((field, word), set) in FIELDS.iter().zip(words).zip(&mut sets) {
            *set = field.parse(word, &mut portable)?;
            portable.push(' ');
        }
        portable.pop();
        let [minutes, hours, days, months, weekdays] = sets;
        let starred = words.map(|word| word.starts_with('*'));
        let line = Self {
            written: written.to_owned(),
            portable,
            minutes,
            hours,
            days,
            months,
            weekdays: weekdays.iter().map(|day| day % 7).collect(),
            either_day: !starred[2] && !starred[4],
            follows_clock: starred[0] || starred[1],
        };
        // 2000 was a leap year, and every date falls on every weekday sooner or later.
        let exists = |month| days.iter().any(|day| Date::new(2000, month, day).is_ok());
        if !line.either_day && !months.iter().any(exists) {
            return Err(Error::new("this schedule can never fire: those months have no such day")
                .hint("change the day of the month or the month"));
        }
        Ok(line)
    }

    /// The mean over the coming year.
    pub(crate) fn days_per_month(&self, now: jiff::Timestamp) -> f64 {
        let today = jiff::tz::TimeZone::UTC.to_datetime(now).date();
        let year = std::iter::successors(Some(today), |day| day.tomorrow().ok()).take(365);
        year.filter(|day| self.matches_date(*day)).count() as f64 / 12.0
    }

    pub(crate) fn per_day(&self) -> f64 {
        (self.hours.len() * self.minutes.len()) as f64
    }

    pub(crate) fn matches_date(&self, date: Date) -> bool {
        let by_day = self.days.contains(date.day());
        let by_weekday = self.weekdays.contains(date.weekday().to_sunday_zero_offset());
        self.months.contains(date.month())
            && if self.either_day { by_day || by_weekday } else { by_day && by_weekday }
    }

    /// The first matching minute on a wall clock that never changes.
    pub(super) fn next_local(&self, after: DateTime) -> Option<DateTime> {
        let from = after.checked_add(1.minute()).ok()?;
        let (mut date, mut hour, mut minute) = (from.date(), from.hour(), from.minute());
        loop {
            if self.matches_date(date) {
                let this_hour =
                    self.minutes.first_from(minute).filter(|_| self.hours.contains(hour));
                let later = || self.hours.first_from(hour + 1).zip(self.minutes.first_from(0));
                if let Some((hour, minute)) = this_hour.map(|minute| (hour, minute)).or_else(later)
                {
                    return Some(date.at(hour, minute, 0, 0));
                }
            }
            let last_tried =
                if self.months.contains(date.month()) { date } else { date.last_of_month() };
            (date, hour, minute) = (last_tried.tomorrow().ok()?, 0, 0);
        }
    }
}

fn expand_macro(written: &str) -> Result<&str> {
    if !written.starts_with('@') {
        return Ok(written);
    }
    let found = MACROS.iter().find(|(name, _)| name.eq_ignore_ascii_case(written));
    found.map(|(_, line)| *line).ok_or_else(|| {
        Error::new(format!("`{written}` names no time of day"))
            .hint(suggest(written, MACROS.map(|(name, _)| name)))
    })
}

struct Field {
    name: &'static str,
    first: i8,
    last: i8,
    names: &'static [&'static str],
}

impl Field {
    /// The field's values. It is added to `portable`, in numbers.
    fn parse(&self, word: &str, portable: &mut String) -> Result<Set> {
        if word == "*" {
            portable.push('*');
            return Ok(Set::range(self.first, self.last));
        }
        if let Some(value) = self.value(word) {
            write!(portable, "{value}").ok();
            return Ok(Set::one(value));
        }
        let expand = || {
            let (numeric, explicit): (Vec<_>, Vec<_>) =
                word.split(',').map(|term| self.term(term)).collect::<Option<_>>()?;
            let schedule: cron::Schedule =
                format!("0 {} * * * *", explicit.join(",")).parse().ok()?;
            Some((numeric.join(","), schedule.minutes().iter().map(|value| value as i8).collect()))
        };
        // A workspace has few different lists, and the crate takes longer for one than the rest of a line does.
        type Known = HashMap<(&'static str, String), Option<(String, Set)>>;
        thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
        let key = (self.name, word.to_owned());
        let values = KNOWN.with_borrow_mut(|known| {
            let (numeric, values) = known.entry(key).or_insert_with(expand).as_ref()?;
            portable.push_str(numeric);
            Some(*values)
        });
        values.ok_or_else(|| {
            let Self { name, first, last, names } = self;
            let hint = if word.contains(['?', '#']) || word.ends_with(['L', 'W']) {
                "`?`, `L`, `W` and `#` are not crontab syntax; use `*`, numbers, lists, ranges and steps".into()
            } else {
                let names = names.first().map_or(String::new(), |name| format!(" or names like `{}`", &name[..3]));
                format!("use {first} to {last}{names}, in lists (`1,3`), rising ranges (`1-5`) and steps (`*/2`)")
            };
            Error::new(format!("`{word}` is not a valid {name}")).hint(hint)
        })
    }

    /// One item of a list: in numbers, and with its bounds spelled out.
    fn term(&self, term: &str) -> Option<(String, String)> {
        let (range, step) = match term.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u16>().ok()?)),
            None => (term, None),
        };
        let (first, mut last) = match range.split_once('-') {
            _ if range == "*" => (self.first, self.last),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if step.is_some() => (self.value(range)?, self.last),
            None => (self.value(range)?, self.value(range)?),
        };
        if self.names == WEEKDAYS && first > 0 && last == 0 {
            last = 7;
        }
        let bounds = format!("{first}-{last}");
        let numeric = match range {
            "*" => "*".to_owned(),
            _ if first == last && step.is_none() => first.to_string(),
            _ => bounds.clone(),
        };
        Some(match step {
            None => (numeric, bounds),
            // The crate refuses such a step; in a crontab it leaves the first value.
            Some(step @ 60..) if first <= last => (format!("{numeric}/{step}"), first.to_string()),
            Some(step) => (format!("{numeric}/{step}"), format!("{bounds}/{step}")),
        })
    }

    fn value(&self, word: &str) -> Option<i8> {
        let named = |name: &&str| {
            word.len() >= 3
                && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let value = word
            .parse()
            .ok()
            .or_else(|| Some(self.names.iter().position(named)? as i8 + self.first))?;
        (self.first..=self.last).contains(&value).then_some(value)
    }
}
