//! systemd user units: a timer and a service for each entry.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use super::{
    Concern, Deferred, Entry, File, Installed, Scheduler, Site, read_own_files, write_files,
};
use crate::calendar::{self, Pattern, Rule, Schedule, Set, WEEKDAYS};
use crate::error::{Error, Result};
use crate::{paths, process};

const HEADER: &str = "# Written by `runner apply`, which undoes any edit.";

pub(super) struct Systemd<'a>(pub &'a Site);

impl Scheduler for Systemd<'_> {
    fn render(&self, entry: &Entry) -> Result<Vec<File>> {
        let description =
            format!("runner {} of workspace {}", entry.job.title(), self.0.state.name())
                .replace('%', "%%");
        let mut words = self.0.words(&entry.job)?;
        if words[0].contains(['"', '\'', '\\', '$', '*', '?', '[']) {
            // systemd refuses these in a program's own path, however they are quoted.
            words.splice(0..0, ["/bin/sh", "-c", r#"exec "$0" "$@""#].map(String::from));
        }
        let command = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        let service = format!(
            "{HEADER}\n[Unit]\nDescription={description}\nStartLimitIntervalSec=0\nCollectMode=inactive-or-failed\n\n\
             [Service]\nType=exec\nExecStart={command}\nSuccessExitStatus=4\nKillMode=mixed\nStandardOutput=null\nStandardError=journal\n"
        );
        let times: String = self
            .calendar(&entry.schedule)
            .iter()
            .map(|time| format!("OnCalendar={time}\n"))
            .collect();
        // Not Persistent: `tick` catches up, by the task's own rule.
        let timer = format!(
            "{HEADER}\n[Unit]\nDescription={description}\n\n[Timer]\n{times}AccuracySec=1s\nPersistent=false\n\n[Install]\nWantedBy=timers.target\n"
        );
        let file = |kind, text: String| File {
            name: self.unit(&entry.job.key(), kind),
            bytes: text.into(),
        };
        Ok(vec![file("service", service), file("timer", timer)])
    }

    fn list(&self) -> Result<Installed> {
        let (folder, active) = (folder()?, self.active_keys()?);
        let mut installed = read_own_files(&folder, &self.prefix(), ".service")?;
        for (key, timer) in read_own_files(&folder, &self.prefix(), ".timer")? {
            let armed = active.contains(&key) && self.link(&key)?.exists();
            *installed.entry(key).or_default() += if armed { &timer } else { "disarmed" };
        }
        for key in active {
            installed.entry(key).or_default();
        }
        Ok(installed)
    }

    fn install(&self, entries: &[&Entry]) -> Result<Deferred> {
        let keys: Vec<String> = entries.iter().map(|entry| entry.job.key()).collect();
        // Stopped first, so that a timer whose new file was never loaded shows as drift.
        self.stop_timers(keys.iter().map(String::as_str))?;
        let meter = process::Meter::new("Writing units", entries.len());
        for (done, entry) in entries.iter().enumerate() {
            meter.show(done);
            write_files(&folder()?, &self.render(entry)?)?;
        }
        drop(meter);
        if entries.len() >= 200 {
            anstream::eprintln!("Having systemd load {} timers…", entries.len());
        }
        let timers: Vec<String> = keys.iter().map(|key| self.unit(key, "timer")).collect();
        systemctl(&["enable", "--no-reload"], &timers)?;
        systemctl(&["daemon-reload"], &[])?;
        systemctl(&["start"], &timers)?;
        Ok(Deferred::new())
    }

    fn remove(&self, keys: &[&str]) -> Result<Deferred> {
        // Only the timers are stopped: a service that is running ends in its own time.
        self.stop_timers(keys.iter().copied())?;
        for key in keys {
            paths::remove_if_present(&self.link(key)?)?;
            paths::remove_if_present(&folder()?.join(self.unit(key, "timer")))?;
            paths::remove_if_present(&folder()?.join(self.unit(key, "service")))?;
        }
        systemctl(&["daemon-reload"], &[])?;
        Ok(Deferred::new())
    }

    fn start(&self, entry: &Entry) -> Result<()> {
        systemctl(&["start"], &[self.unit(&entry.job.key(), "service")]).map(drop)
    }

    fn concern(&self) -> Option<Concern> {
        if !is_running() {
            let error = Error::new("this user's systemd manager does not answer");
            return Some(Concern::Stopped(
                error.hint("log in to a full session, or run `loginctl enable-linger`"),
            ));
        }
        let user = process::succeed(Command::new("id").arg("-un"), &[]).ok()?;
        let lingers = PathBuf::from("/var/lib/systemd/linger")
            .join(String::from_utf8_lossy(&user).trim())
            .exists();
        let error = Error::new("lingering is off, so the timers stop when you log out")
            .hint("run `loginctl enable-linger`");
        (!lingers).then_some(Concern::Caveat(error))
    }
}

impl Systemd<'_> {
    fn prefix(&self) -> String {
        format!("runner.{}.", self.0.owner())
    }

    fn unit(&self, key: &str, kind: &str) -> String {
        format!("{}{key}.{kind}", self.prefix())
    }

    /// What makes the timer start again at the next login.
    fn link(&self, key: &str) -> Result<PathBuf> {
        Ok(folder()?.join("timers.target.wants").join(self.unit(key, "timer")))
    }

    fn active_keys(&self) -> Result<BTreeSet<String>> {
        let listing = systemctl(
            &["list-units", "--state=active", "--plain", "--full", "--no-legend"],
            &[self.unit("*", "timer")],
        )?;
        let prefix = self.prefix();
        let key = |line: &str| {
            Some(
                line.split_whitespace()
                    .next()?
                    .strip_prefix(&prefix)?
                    .strip_suffix(".timer")?
                    .to_owned(),
            )
        };
        Ok(listing.lines().filter_map(key).collect())
    }

    fn stop_timers<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Result<()> {
        let active = self.active_keys()?;
        let timers: Vec<String> =
            keys.filter(|key| active.contains(*key)).map(|key| self.unit(key, "timer")).collect();
        if timers.is_empty() { Ok(()) } else { systemctl(&["stop"], &timers).map(drop) }
    }

    /// systemd knows zones, so the patterns stay on the task's own clock.
    fn calendar(&self, schedule: &Schedule) -> Vec<String> {
        if let Rule::Once(time) = schedule.rule {
            return vec![time.strftime("%F %T UTC").to_string()];
        }
        let numbers = |set: Set, whole| set.written(whole, "..", |value| format!("{value:02}"));
        let event = |Pattern { months, days, weekdays, hours, minutes }| {
            // Its weeks start on Monday, so a range from Sunday would be refused.
            let names: Vec<&str> =
                weekdays.iter().map(|day| &WEEKDAYS[day as usize][..3]).collect();
            format!(
                "{}*-{}-{} {}:{}:00 {}",
                if weekdays == Set::WEEKDAYS { String::new() } else { names.join(",") + " " },
                numbers(months, Set::MONTHS),
                numbers(days, Set::DAYS),
                numbers(hours, Set::HOURS),
                numbers(minutes, Set::MINUTES),
                calendar::zone_name(&schedule.zone),
            )
        };
        self.0.patterns(schedule, &schedule.zone).into_iter().map(event).collect()
    }
}

fn folder() -> Result<PathBuf> {
    Ok(dirs::config_dir()
        .ok_or_else(|| Error::new("this user has no config folder for systemd units"))?
        .join("systemd/user"))
}

fn systemctl(action: &[&str], units: &[String]) -> Result<String> {
    let printed =
        process::succeed(Command::new("systemctl").arg("--user").args(action).args(units), &[])?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

pub(super) fn is_running() -> bool {
    systemctl(&["show", "--property=Version"], &[]).is_ok()
}

fn quote(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c)) {
        return word.to_owned();
    }
    format!(
        "\"{}\"",
        word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
    )
}

/// Run a command as a service of its own, which no timer starts.
pub(crate) fn start_transient_service(words: &[String]) -> Result<()> {
    let mut command = Command::new("systemd-run");
    command
        .args(["--user", "--quiet", "--collect", "--property=KillMode=mixed", "--"])
        .arg(&words[0]);
    process::succeed(command.args(words[1..].iter().map(|word| word.replace('$', "$$"))), &[])
        .map(drop)
}
