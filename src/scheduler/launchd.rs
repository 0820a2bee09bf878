//! launchd agents: a property list for each entry, loaded into the user's GUI domain.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use plist::{Dictionary, Value};

use super::{Deferred, Entry, File, Installed, Scheduler, Site, read_own_files, write_files};
use crate::calendar::{Pattern, Set};
use crate::error::{Context, Error, Result};
use crate::{paths, process};

/// launchd has no ranges, so a schedule is a list of single times. It states no limit; this keeps files small.
const MAX_INTERVALS: usize = 1000;

pub(super) struct Launchd<'a>(pub &'a Site);

impl Scheduler for Launchd<'_> {
    fn render(&self, entry: &Entry) -> Result<Vec<File>> {
        let cost = |pattern: &Pattern| restricted(pattern).map(|(_, set)| set.len()).product();
        let patterns = self.0.patterns_within(&entry.schedule, MAX_INTERVALS, cost);
        let label = self.label(&entry.job.key());
        let agent = Dictionary::from_iter([
            ("Label", Value::from(label.as_str())),
            (
                "ProgramArguments",
                Value::Array(self.0.words(&entry.job)?.into_iter().map(Value::from).collect()),
            ),
            (
                "StartCalendarInterval",
                Value::Array(patterns.iter().flat_map(intervals).map(Value::from).collect()),
            ),
            ("RunAtLoad", false.into()),
        ]);
        let mut bytes = Vec::new();
        Value::from(agent).to_writer_xml(&mut bytes).context(|| "cannot encode a property list")?;
        bytes.push(b'\n');
        Ok(vec![File { name: format!("{label}.plist"), bytes }])
    }

    fn list(&self) -> Result<Installed> {
        let loaded = self.loaded()?;
        let mut installed = read_own_files(&folder()?, &self.label(""), ".plist")?;
        installed
            .iter_mut()
            .filter(|(key, _)| !loaded.contains_key(*key))
            .for_each(|(_, text)| text.clear());
        for key in loaded.into_keys() {
            installed.entry(key).or_default();
        }
        Ok(installed)
    }

    fn install(&self, entries: &[&Entry]) -> Result<Deferred> {
        let keys: Vec<String> = entries.iter().map(|entry| entry.job.key()).collect();
        let deferred = self.remove(&keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        let (folder, domain) = (folder()?, domain()?);
        let meter = process::Meter::new("Writing entries", entries.len());
        for (done, (entry, key)) in
            entries.iter().zip(&keys).filter(|(_, key)| !deferred.contains(key)).enumerate()
        {
            meter.show(done);
            let files = self.render(entry)?;
            write_files(&folder, &files)?;
            let load = || {
                launchctl(&["bootstrap", &domain, &folder.join(&files[0].name).to_string_lossy()])
            };
            // It fails for a job that was disabled, and for a moment after the job was unloaded.
            load().or_else(|_| {
                launchctl(&["enable", &format!("{domain}/{}", self.label(key))])?;
                std::thread::sleep(Duration::from_secs(1));
                load()
            })?;
        }
        Ok(deferred)
    }

    fn remove(&self, keys: &[&str]) -> Result<Deferred> {
        let (loaded, folder, domain) = (self.loaded()?, folder()?, domain()?);
        let mut deferred = Deferred::new();
        let meter = process::Meter::new("Removing entries", keys.len());
        for (done, &key) in keys.iter().enumerate() {
            meter.show(done);
            if loaded.get(key) == Some(&true) {
                // Unloading a job kills its run.
                deferred.push(key.to_owned());
                continue;
            }
            if loaded.contains_key(key) {
                launchctl(&["bootout", &format!("{domain}/{}", self.label(key))])?;
            }
            paths::remove_if_present(&folder.join(format!("{}.plist", self.label(key))))?;
        }
        Ok(deferred)
    }

    fn start(&self, entry: &Entry) -> Result<()> {
        launchctl(&["kickstart", &format!("{}/{}", domain()?, self.label(&entry.job.key()))])
            .map(drop)
    }
}

impl Launchd<'_> {
    fn label(&self, key: &str) -> String {
        format!("runner.{}.{key}", self.0.owner())
    }

    /// The keys that launchd has, and whether each is running. Its rows are process id, status and label.
    fn loaded(&self) -> Result<BTreeMap<String, bool>> {
        let prefix = self.label("");
        let job = |row: &str| {
            let mut columns = row.split_whitespace();
            let running = columns.next()?.parse::<u32>().is_ok();
            Some((columns.nth(1)?.strip_prefix(&prefix)?.to_owned(), running))
        };
        Ok(launchctl(&["list"])?.lines().filter_map(job).collect())
    }
}

fn restricted(pattern: &Pattern) -> impl Iterator<Item = (&'static str, Set)> {
    let fields = [
        ("Month", pattern.months, Set::MONTHS),
        ("Day", pattern.days, Set::DAYS),
        ("Weekday", pattern.weekdays, Set::WEEKDAYS),
        ("Hour", pattern.hours, Set::HOURS),
        ("Minute", pattern.minutes, Set::MINUTES),
    ];
    fields.into_iter().filter(|(_, set, whole)| set != whole).map(|(name, set, _)| (name, set))
}

/// Every combination of the restricted fields; a field that is left out matches anything.
fn intervals(pattern: &Pattern) -> Vec<Dictionary> {
    restricted(pattern).fold(vec![Dictionary::new()], |so_far, (name, set)| {
        let with = |interval: &Dictionary, value: i8| {
            let mut interval = interval.clone();
            interval.insert(name.into(), i64::from(value).into());
            interval
        };
        so_far
            .iter()
            .flat_map(|interval| set.iter().map(move |value| with(interval, value)))
            .collect()
    })
}

fn folder() -> Result<PathBuf> {
    Ok(std::env::home_dir()
        .ok_or_else(|| Error::new("this user has no home folder"))?
        .join("Library/LaunchAgents"))
}

fn domain() -> Result<String> {
    let user = process::succeed(Command::new("id").arg("-u"), &[])?;
    Ok(format!("gui/{}", String::from_utf8_lossy(&user).trim()))
}

fn launchctl(arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&process::succeed(Command::new("launchctl").args(arguments), &[])?)
        .into_owned())
}
