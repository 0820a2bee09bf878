//! A task's XML, with its elements in the order of Microsoft's schema.

use crate::calendar::{MONTHS, Pattern, Rule, Set, WEEKDAYS};
use crate::scheduler::{Entry, Site};

const MAX_TRIGGERS: usize = 48;

/// Each setting, runner's value, and Windows' default, which an export leaves out.
pub(super) const SETTINGS: [(&str, &str, &str); 13] = [
    ("AllowStartOnDemand", "true", "true"),
    ("MultipleInstancesPolicy", "IgnoreNew", "IgnoreNew"),
    ("DisallowStartIfOnBatteries", "false", "true"),
    ("StopIfGoingOnBatteries", "false", "true"),
    ("AllowHardTerminate", "true", "true"),
    ("StartWhenAvailable", "true", "false"),
    ("RunOnlyIfNetworkAvailable", "false", "false"),
    ("WakeToRun", "false", "false"),
    ("Enabled", "true", "true"),
    ("Hidden", "false", "false"),
    // No limit: runner enforces the task's own timeout.
    ("ExecutionTimeLimit", "PT0S", "PT72H"),
    ("Priority", "5", "7"),
    ("RunOnlyIfIdle", "false", "false"),
];

pub(super) fn task(
    site: &Site,
    entry: &Entry,
    name: &str,
    program: &str,
    arguments: &str,
) -> String {
    let triggers: Vec<String> = match entry.schedule.rule {
        Rule::Once(time) => vec![format!(
            "<TimeTrigger><Enabled>true</Enabled><StartBoundary>{time:.0}</StartBoundary></TimeTrigger>"
        )],
        Rule::Repeat(_) => {
            let patterns = site
                .patterns_within(&entry.schedule, MAX_TRIGGERS, |pattern| series(pattern).len());
            patterns
                .iter()
                .flat_map(|pattern| {
                    series(pattern).into_iter().map(|series| trigger(pattern, series))
                })
                .collect()
        }
    };
    let lines = |items: Vec<String>| items.join("\n    ");
    format!(
        r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.3" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <URI>{name}</URI>
    <Source>runner {fingerprint}</Source>
    <Description>{description}</Description>
  </RegistrationInfo>
  <Triggers>
    {triggers}
  </Triggers>
  <Settings>
    {settings}
  </Settings>
  <Principals>
    <Principal id="Author">
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Actions Context="Author">
    <Exec>
      <Command>{command}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"#,
        fingerprint = crate::paths::digest(format!("{program} {arguments}")),
        description =
            escape(&format!("runner {} of workspace {}", entry.job.title(), site.state.name())),
        triggers = lines(triggers),
        settings = lines(
            SETTINGS.iter().map(|(name, value, _)| format!("<{name}>{value}</{name}>")).collect()
        ),
        command = escape(program),
        arguments = escape(arguments),
    )
}

/// Evenly spaced minutes of one day.
#[derive(Clone, Copy)]
struct Series {
    first: i32,
    step: i32,
    count: i32,
}

fn series(pattern: &Pattern) -> Vec<Series> {
    let times = |minutes: Set| -> Vec<i32> {
        pattern
            .hours
            .iter()
            .flat_map(|hour| {
                minutes.iter().map(move |minute| i32::from(hour) * 60 + i32::from(minute))
            })
            .collect()
    };
    let along_the_day = split_evenly(&times(pattern.minutes));
    let minute_by_minute: Vec<Series> =
        pattern.minutes.iter().flat_map(|minute| split_evenly(&times(Set::one(minute)))).collect();
    if minute_by_minute.len() < along_the_day.len() { minute_by_minute } else { along_the_day }
}

fn split_evenly(mut times: &[i32]) -> Vec<Series> {
    let mut all = Vec::new();
    while let &[first, ..] = times {
        let step = times.get(1).map_or(0, |second| second - first);
        let even =
            (0..).zip(times).take_while(|(index, time)| **time == first + index * step).count();
        // Two times would need a Duration equal to the Interval, whose effect is not documented.
        let count = if even < 3 { 1 } else { even };
        all.push(Series { first, step, count: count as i32 });
        times = &times[count..];
    }
    all
}

fn trigger(pattern: &Pattern, Series { first, step, count }: Series) -> String {
    // Without an offset the time is local, and follows daylight saving. A fixed date keeps the XML stable.
    let start =
        format!("<StartBoundary>2020-01-01T{:02}:{:02}:00</StartBoundary>", first / 60, first % 60);
    // The end of a Duration is inclusive.
    let repetition = match count {
        1 => String::new(),
        _ => format!(
            "<Repetition><Interval>PT{step}M</Interval><Duration>PT{}M</Duration><StopAtDurationEnd>false</StopAtDurationEnd></Repetition>",
            (count - 1) * step
        ),
    };
    format!(
        "<CalendarTrigger><Enabled>true</Enabled>{start}{repetition}{}</CalendarTrigger>",
        dates(pattern)
    )
}

fn dates(pattern: &Pattern) -> String {
    let list = |tag: &str, set: Set, item: &dyn Fn(usize) -> String| {
        format!(
            "<{tag}>{}</{tag}>",
            set.iter().map(|value| item(value as usize)).collect::<String>()
        )
    };
    let months = list("Months", pattern.months, &|month| format!("<{}/>", MONTHS[month - 1]));
    let weekdays = list("DaysOfWeek", pattern.weekdays, &|day| format!("<{}/>", WEEKDAYS[day]));
    match (pattern.weekdays == Set::WEEKDAYS, pattern.months == Set::MONTHS) {
        (true, true) if pattern.days == Set::DAYS => {
            "<ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>".into()
        }
        (true, _) => {
            format!(
                "<ScheduleByMonth>{}{months}</ScheduleByMonth>",
                list("DaysOfMonth", pattern.days, &|day| format!("<Day>{day}</Day>"))
            )
        }
        (false, true) => {
            format!("<ScheduleByWeek><WeeksInterval>1</WeeksInterval>{weekdays}</ScheduleByWeek>")
        }
        (false, false) => {
            let weeks =
                ["1", "2", "3", "4", "Last"].map(|week| format!("<Week>{week}</Week>")).concat();
            format!(
                "<ScheduleByMonthDayOfWeek><Weeks>{weeks}</Weeks>{weekdays}{months}</ScheduleByMonthDayOfWeek>"
            )
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
