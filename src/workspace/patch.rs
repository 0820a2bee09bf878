//! Changing a file's top-level keys, and no other byte of it.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use toml::Value;
use toml::de::{DeTable, DeValue};

/// The order in which a person writes a task's keys. A new key goes after the last one before it here.
const ORDER: [&str; 29] = [
    "name",
    "display_name",
    "icon",
    "description",
    "routing",
    "enabled",
    "schedule",
    "schedule_once",
    "after",
    "timezone",
    "catch_up",
    "hosts",
    "model",
    "mcp_servers",
    "folders",
    "knowledge",
    "specialists",
    "tools",
    "deny",
    "allowed_tools",
    "confirm_tools",
    "require_tools",
    "output_channel",
    "max_rounds",
    "timeout_seconds",
    "token_budget",
    "cost_budget",
    "system_prompt",
    "prompt",
];

/// A key and its new value, or None to remove it.
pub(crate) type Change = (&'static str, Option<Value>);

/// The file with the changes made, in its own encoding and with its own line ends.
pub(crate) fn patch_file(bytes: &[u8], changes: &[Change]) -> Vec<u8> {
    let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = patch(&encoding.decode_without_bom_handling(&bytes[bom..]).0, changes);
    let body = match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    };
    [&bytes[..bom], &body].concat()
}

pub(crate) fn patch(text: &str, changes: &[Change]) -> String {
    let newline = if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    };
    // Values go in before others come out, so that one kind of schedule takes the other's place.
    let (set, removed): (Vec<_>, Vec<_>) = changes.iter().partition(|(_, value)| value.is_some());
    set.into_iter().chain(removed).fold(text.to_owned(), |mut text, (key, value)| {
        if let Some((range, replacement)) = splice(&text, key, value.as_ref(), newline) {
            text.replace_range(range, &replacement);
        }
        text
    })
}

fn splice(
    text: &str,
    key: &str,
    value: Option<&Value>,
    newline: &str,
) -> Option<(Range<usize>, String)> {
    let table = DeTable::parse_recoverable(text).0.into_inner();
    let written = |value: &Value, old: &str| write(value, old).replace('\n', newline);
    match (table.get_key_value(key), value) {
        (None, None) => None,
        (Some((_, old)), Some(value)) if means(&text[old.span()], value) => None,
        (Some((_, old)), Some(value)) => {
            let by_lines =
                old.get_ref().as_array().zip(value.as_array()).and_then(|(items, wanted)| {
                    edit_list(
                        text,
                        old.span(),
                        &items.iter().map(|item| item.span()).collect::<Vec<_>>(),
                        wanted,
                        newline,
                    )
                });
            Some((old.span(), by_lines.unwrap_or_else(|| written(value, &text[old.span()]))))
        }
        (Some((name, old)), None) => {
            let end = line_end(text, old.span().end);
            // A comment on its line is the person's, and stays.
            Some(match text[old.span().end..end].find('#') {
                Some(comment) => (name.span().start..old.span().end + comment, String::new()),
                None => (line_start(text, name.span().start)..end, String::new()),
            })
        }
        (None, Some(value)) => {
            let rank =
                |key: &str| ORDER.iter().position(|known| *known == key).unwrap_or(ORDER.len());
            let plain =
                || table.iter().filter(|(_, value)| !matches!(value.get_ref(), DeValue::Table(_)));
            let anchor = plain()
                .filter(|(other, _)| rank(other.get_ref()) < rank(key))
                .max_by_key(|(other, _)| rank(other.get_ref()));
            let first_key = table.keys().map(|key| line_start(text, key.span().start)).min();
            let at = anchor
                .map(|(_, value)| line_end(text, value.span().end))
                .or(first_key)
                .unwrap_or(text.len());
            let line = format!("{key} = {}", written(value, ""));
            Some((
                at..at,
                if at == 0 || text[..at].ends_with('\n') {
                    line + newline
                } else {
                    format!("{newline}{line}")
                },
            ))
        }
    }
}

/// Whether the value is there already, however it is spelled.
fn means(written: &str, value: &Value) -> bool {
    written.replace("\r\n", "\n").parse::<Value>().is_ok_and(|old| match (&old, value) {
        (Value::Datetime(time), Value::String(text)) => time.to_string() == *text,
        (Value::String(_), Value::Array(items)) => *items == [old],
        (Value::Integer(whole), Value::Float(number)) => *whole as f64 == *number,
        _ => old == *value,
    })
}

/// A value as TOML. Text keeps the single quotes of the value that it replaces, where they can hold it.
fn write(value: &Value, old: &str) -> String {
    let Value::String(text) = value else { return value.to_string() };
    let lines = if text.contains('\n') || old.starts_with("'''\n") || old.starts_with("'''\r") {
        format!("'''\n{text}'''")
    } else {
        format!("'{text}'")
    };
    if old.starts_with('\'') && means(&lines, value) { lines } else { value.to_string() }
}

/// A list with one item on each line, changed by whole lines so that its comments stay. None for any other list.
fn edit_list(
    text: &str,
    list: Range<usize>,
    items: &[Range<usize>],
    wanted: &[Value],
    newline: &str,
) -> Option<String> {
    let lines: Vec<Range<usize>> =
        items.iter().map(|item| line_start(text, item.start)..line_end(text, item.end)).collect();
    let closing = line_start(text, list.end - 1);
    let alone = lines.first()?.start > list.start
        && lines.last()?.end <= closing
        && lines.windows(2).all(|pair| pair[0].end <= pair[1].start);
    let indent = text
        .get(lines[0].start..items[0].start)
        .filter(|indent| alone && indent.trim().is_empty())?;
    let mut edited = String::new();
    let mut copied = list.start;
    for (item, line) in items.iter().zip(&lines) {
        edited += &text[copied..line.start];
        if wanted.iter().any(|value| means(&text[item.clone()], value)) {
            let rest = &text[item.end..line.end];
            edited += &format!(
                "{}{}{rest}",
                &text[line.start..item.end],
                if rest.trim_start().starts_with(',') { "" } else { "," }
            );
        }
        copied = line.end;
    }
    edited += &text[copied..closing];
    for value in
        wanted.iter().filter(|value| !items.iter().any(|item| means(&text[item.clone()], value)))
    {
        edited += &format!("{indent}{value},{newline}");
    }
    Some(edited + &text[closing..list.end]).filter(|edited| edited.parse::<Value>().is_ok())
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Just after the line's own end.
fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: &str) -> Option<Value> {
        Some(value.into())
    }

    #[test]
    fn an_edit_leaves_every_other_byte_alone() {
        let mut random = fastrand::Rng::with_seed(8);
        let spellings = [
            "\"a\"",
            "'b # c'",
            "\"\"\"\nname = 1\n# d\"\"\"",
            "'''\n한\n'''",
            "[ 'x',\"y\" ]",
            "1_000",
            "2030-01-01 09:00",
        ];
        let values =
            ["plain", "two\nlines\n", "it's \"q\" \\ '''", "\r\t\u{1b}", "\"\"\"", "", "\nkey = 1"];
        for _ in 0..3000 {
            let newline = random.choice(["\n", "\r\n"]).unwrap();
            let mut keys = ORDER[..8].to_vec();
            random.shuffle(&mut keys);
            let (key, value) = (
                random.choice(keys.clone()).unwrap(),
                random.choice(values).filter(|_| random.u8(..4) > 0).and_then(text),
            );
            // The file in pieces, and whether each is the edited key's own.
            let mut pieces = vec![("# top\n".to_owned(), false)];
            for name in &keys[..random.usize(1..8)] {
                let mut pick = |choices: &[&'static str]| random.choice(choices).copied().unwrap();
                pieces.push((pick(&["", "\n", "# name = 'x'\n"]).into(), false));
                let line = format!(
                    "{}{name}{}{}",
                    pick(&["", "  "]),
                    pick(&["=", " = ", "\t=  "]),
                    pick(&spellings)
                );
                let comment = pick(&["", "# note"]);
                pieces.extend([
                    (format!("{line} "), *name == key),
                    (comment.into(), false),
                    ("\n".into(), *name == key && comment.is_empty()),
                ]);
            }
            pieces.push((
                random.choice(["", "# end", "[table]\nname = 'inner'\n"]).unwrap().into(),
                false,
            ));
            let join = |pieces: &[(String, bool)]| {
                pieces.iter().map(|(piece, _)| piece.replace('\n', newline)).collect::<String>()
            };
            let before = join(&pieces);

            let encode = |text: &str| match random.clone().u8(..3) {
                0 => text.as_bytes().to_vec(),
                1 => format!("\u{feff}{text}").into_bytes(),
                _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            };
            let after = patch(&before, &[(key, value.clone())]);
            assert_eq!(patch_file(&encode(&before), &[(key, value.clone())]), encode(&after));
            assert_eq!(
                after.replace("\r\n", "\n").replace('\n', newline),
                after,
                "mixed line ends"
            );

            let parse = |text: &str| text.replace("\r\n", "\n").parse::<toml::Table>().unwrap();
            let mut expected = parse(&before);
            match value {
                Some(value) => expected.insert(key.into(), value),
                None => expected.remove(key),
            };
            assert_eq!(parse(&after), expected, "{before}\n---\n{after}");
            match pieces.iter().position(|(_, own)| *own) {
                Some(own) => {
                    let rest: Vec<_> =
                        pieces[own..].iter().filter(|(_, own)| !own).cloned().collect();
                    assert!(
                        after.starts_with(&join(&pieces[..own])) && after.ends_with(&join(&rest)),
                        "{before}\n---\n{after}"
                    );
                }
                None => {
                    let common =
                        before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
                    assert!(
                        after.as_bytes().ends_with(&before.as_bytes()[common..]),
                        "{before}\n---\n{after}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_list_of_lines_keeps_its_comments() {
        let before = "allowed_tools = [\n  # reading\n  'a', # first\n  'b',\n  'c' # last\n]\n";
        let after = "allowed_tools = [\n  # reading\n  'a', # first\n  'c', # last\n  \"d\",\n]\n";
        assert_eq!(patch(before, &[("allowed_tools", Some(vec!["a", "c", "d"].into()))]), after);
    }

    #[test]
    fn one_kind_of_schedule_takes_the_other_s_place() {
        let changes = [("schedule", None), ("schedule_once", text("2030-01-01T09:00"))];
        assert_eq!(
            patch("prompt = 'p'\nschedule = '@daily'\nname = 'n'", &changes),
            "prompt = 'p'\nschedule_once = \"2030-01-01T09:00\"\nname = 'n'"
        );
    }
}
