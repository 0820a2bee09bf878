//! A plan as a pull-request comment.

use crate::error::count;
use crate::reconcile::{Action, Report};

/// GitHub refuses a comment of over 65,536 characters.
const MAX_BYTES: usize = 60_000;

/// All that comes from the files stands in code blocks, where it can mention nobody and load nothing.
pub(super) fn plan(report: &Report) -> String {
    let against = report
        .base
        .as_ref()
        .map(|base| format!(" against {}", fenced(base, None)))
        .unwrap_or_default();
    let verdict = if report.has_changes() { report.summary(false) } else { "no changes".into() };
    let mut text =
        format!("### runner plan{against}\n\n{}: **{verdict}**\n", fenced(&report.workspace, None));
    let remarks = report.general.iter().chain(&report.notes).chain(&report.obstacles);
    let remarks: String = remarks.map(|line| format!("{line}\n")).collect();
    if !remarks.is_empty() {
        text += &format!("\n{}\n", fenced(&remarks, Some("text")));
    }
    // If some have to be left out, those that gain reach are the ones to see.
    let mut changes: Vec<_> = report.changes.iter().collect();
    changes.sort_by_key(|change| change.gains.is_empty());
    let mut left_out = 0;
    for change in changes {
        let verb = match change.action {
            Action::Add => "Adds",
            Action::Change => "Changes",
            Action::Move => "Moves",
            Action::Remove => "Removes",
            Action::Drift => "Mends",
        };
        let marked = |line: &str| match line.trim_start().split_at_checked(1) {
            _ if line.starts_with("    gains ") => format!("+ {}\n", line.trim_start()),
            _ if line.starts_with("    loses ") => format!("- {}\n", line.trim_start()),
            Some((mark @ ("+" | "-"), rest)) if line.starts_with(&format!("      {mark}")) => {
                format!("{mark}   {rest}\n")
            }
            _ => format!("{}\n", line.strip_prefix("  ").unwrap_or(line)),
        };
        let lines: String = change.to_string().lines().map(marked).collect();
        let details =
            if lines.is_empty() { lines } else { format!("\n{}\n", fenced(&lines, Some("diff"))) };
        let section = format!("\n**{verb}** {}\n{details}", fenced(&change.task, None));
        if text.len() + section.len() <= MAX_BYTES { text += &section } else { left_out += 1 }
    }
    if left_out > 0 {
        text += &format!(
            "\n**{} did not fit in a comment;** `runner plan` shows them all.\n",
            count(left_out, "more change")
        );
    }
    text
}

/// As a block in `language`, or without one as a span, between more backticks than it has.
fn fenced(text: &str, language: Option<&str>) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    match language {
        Some(language) => format!("{0}{language}\n{text}{0}", "`".repeat(longest.max(2) + 1)),
        None if longest == 0 => format!("`{text}`"),
        None => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}
