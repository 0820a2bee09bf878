//! Whether an exported task means what runner wrote. Windows reorders elements, leaves out
//! defaults, respells times, and prints in the console's code page.

use std::collections::BTreeSet;

use roxmltree::{Document, Node};

use super::xml::SETTINGS;

/// Members of a trigger that say nothing when they have these values.
const TRIGGER_DEFAULTS: [(&str, &str); 5] = [
    ("Enabled", "true"),
    ("StopAtDurationEnd", "false"),
    ("DaysInterval", "1"),
    ("WeeksInterval", "1"),
    ("RandomDelay", "PT0S"),
];

pub(super) fn same(wanted: &str, exported: &str) -> bool {
    let (Ok(wanted), Ok(exported)) = (Document::parse(wanted), Document::parse(exported)) else {
        return false;
    };
    let (wanted, exported) = (wanted.root_element(), exported.root_element());
    let agree = |path: &[&str], default: &str| {
        value(wanted, path, default) == value(exported, path, default)
    };
    // Beyond its first non-ASCII character a text cannot be read back; the fingerprint in Source stands for the rest.
    let action = |part: &str| {
        let [ours, theirs] =
            [wanted, exported].map(|task| value(task, &["Actions", "Exec", part], ""));
        ours.find(|c: char| !c.is_ascii())
            .map_or(ours == theirs, |end| theirs.starts_with(&ours[..end]))
    };
    triggers(wanted) == triggers(exported)
        && SETTINGS.iter().all(|(name, _, default)| agree(&["Settings", name], default))
        && agree(&["Principals", "Principal", "LogonType"], "")
        && agree(&["Principals", "Principal", "RunLevel"], "LeastPrivilege")
        && agree(&["RegistrationInfo", "Source"], "")
        && find(exported, &["Actions"]).is_some_and(|actions| elements(actions).count() == 1)
        && action("Command")
        && action("Arguments")
}

fn triggers(task: Node) -> BTreeSet<String> {
    find(task, &["Triggers"]).into_iter().flat_map(elements).map(canonical).collect()
}

fn canonical(node: Node) -> String {
    let says_something = |child: &Node| {
        !TRIGGER_DEFAULTS.contains(&(child.tag_name().name(), &value(*child, &[], "")))
    };
    let members: BTreeSet<String> = elements(node).filter(says_something).map(canonical).collect();
    format!(
        "{}({}{})",
        node.tag_name().name(),
        value(node, &[], ""),
        Vec::from_iter(members).concat()
    )
}

/// An element's text, with times and durations in one spelling.
fn value(from: Node, path: &[&str], default: &str) -> String {
    let text = find(from, path).and_then(|node| node.text()).unwrap_or(default).trim();
    let duration = |span: jiff::Span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    if let Ok(time) = text.parse::<jiff::Timestamp>() {
        time.to_string()
    } else if let Some(Ok(length)) = text.starts_with('P').then(|| text.parse().and_then(duration))
    {
        length.to_string()
    } else {
        text.to_owned()
    }
}

fn find<'a, 'i>(from: Node<'a, 'i>, path: &[&str]) -> Option<Node<'a, 'i>> {
    path.iter()
        .try_fold(from, |node, name| elements(node).find(|child| child.tag_name().name() == *name))
}

fn elements<'a, 'i>(node: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(Node::is_element)
}
