//! Keeps the table in `$HOME/crontab`. The files `crontab-denied` and `crontab-forgetful` there make it misbehave.

use std::io::{Read, Write};

use crate::{fail, home};

pub(crate) fn main(arguments: &[&str]) {
    let path = home().join("crontab");
    if home().join("crontab-denied").exists() {
        fail(1, "crontabs/user: fopen: Permission denied");
    }
    match arguments {
        ["-l"] => {
            let table = std::fs::read(path).unwrap_or_else(|_| fail(1, "no crontab for user"));
            std::io::stdout().write_all(&table).unwrap();
        }
        ["-"] => {
            let mut table = Vec::new();
            std::io::stdin().read_to_end(&mut table).unwrap();
            if table.last().is_some_and(|byte| *byte != b'\n') {
                fail(1, "new crontab file is missing newline before EOF, can't install.");
            }
            if !home().join("crontab-forgetful").exists() {
                std::fs::write(path, table).unwrap();
            }
        }
        _ => fail(1, "usage error"),
    }
}
