//! The tools that come with `folders`.

mod confine;
mod database;
mod list;
mod text;

pub(super) use self::confine::Place;
pub(super) use self::database::{ExecuteSql, GetTableSchema};
pub(super) use self::list::{ListDirectory, SearchFiles};
pub(super) use self::text::{ReadFile, WriteFile};
use crate::workspace::Reach;

/// Tells the model which folders there are.
fn folders_note(reach: &Reach, writable_only: bool) -> String {
    let names: Vec<String> = reach
        .folders
        .iter()
        .filter(|folder| folder.write || !writable_only)
        .map(|folder| format!("{}/", folder.name))
        .collect();
    if names.is_empty() {
        String::new()
    } else {
        format!(" Paths start with {}", names.join(" or "))
    }
}
