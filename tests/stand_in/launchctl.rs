//! Keeps each loaded job in `$HOME/launchd/LABEL`. `$HOME/running-LABEL` marks one as running.

use std::fs;
use std::process::{Command, Stdio};

use crate::{fail, home};

pub(crate) fn main(arguments: &[&str]) {
    let jobs = home().join("launchd");
    fs::create_dir_all(&jobs).unwrap();
    let running = |label: &str| home().join(format!("running-{label}")).exists();
    let label_in = |target: &str| match target.split('/').collect::<Vec<_>>()[..] {
        ["gui", user, label] if user.parse::<u32>().is_ok() => label.to_owned(),
        _ => fail(64, "Ziel nicht erkannt"),
    };
    let loaded = |target: &str| {
        Some(jobs.join(label_in(target)))
            .filter(|job| job.exists())
            .unwrap_or_else(|| fail(3, "Kein solcher Prozess"))
    };
    match *arguments {
        ["list"] => {
            println!("PID\tStatus\tBezeichnung\n312\t0\tcom.apple.Finder");
            for job in fs::read_dir(&jobs).unwrap() {
                let label = job.unwrap().file_name().into_string().unwrap();
                println!("{}\t0\t{label}", if running(&label) { "4242" } else { "-" });
            }
        }
        ["bootstrap", domain, path] if domain.starts_with("gui/") => {
            let label =
                checked_label(path).unwrap_or_else(|| fail(5, "Ungültige Eigenschaftsliste"));
            if jobs.join(&label).exists() || home().join(format!("disabled-{label}")).exists() {
                fail(5, "Bootstrap fehlgeschlagen: 5: Ein-/Ausgabefehler");
            }
            fs::copy(path, jobs.join(label)).unwrap();
        }
        ["enable", target] => {
            drop(fs::remove_file(home().join(format!("disabled-{}", label_in(target)))))
        }
        ["bootout", target] => {
            assert!(!running(&label_in(target)), "this would kill a run");
            fs::remove_file(loaded(target)).unwrap();
        }
        ["kickstart", target] => {
            let job = plist::Value::from_file(loaded(target)).unwrap();
            let words = job.as_dictionary().unwrap()["ProgramArguments"].as_array().unwrap();
            let words: Vec<&str> = words.iter().map(|word| word.as_string().unwrap()).collect();
            Command::new(words[0]).args(&words[1..]).stdout(Stdio::null()).status().unwrap();
        }
        _ => fail(64, "Unbekannter Befehl"),
    }
}

fn checked_label(path: &str) -> Option<String> {
    let job = plist::Value::from_file(path).ok()?.into_dictionary()?;
    job.get("ProgramArguments")?
        .as_array()?
        .first()?
        .as_string()
        .filter(|program| program.starts_with('/'))?;
    for interval in job.get("StartCalendarInterval")?.as_array()? {
        for (field, value) in interval.as_dictionary()? {
            let ranges = [
                ("Minute", 0..=59),
                ("Hour", 0..=23),
                ("Day", 1..=31),
                ("Weekday", 0..=7),
                ("Month", 1..=12),
            ];
            ranges.iter().find(|(name, range)| {
                name == field
                    && value.as_signed_integer().is_some_and(|value| range.contains(&value))
            })?;
        }
    }
    Some(job.get("Label")?.as_string()?.to_owned())
}
