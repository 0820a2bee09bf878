//! Arguments as the one string that Windows passes to a program.

use std::ffi::OsString;

/// Task Scheduler replaces `%NAME%` and has no escape for it. After this first argument, runner
/// reads `^p` as `%` and `^c` as `^`.
const ESCAPED: &str = "--escaped";

pub(super) fn would_expand(text: &str) -> bool {
    text.matches('%').count() > 1
}

pub(super) fn join(words: &[String]) -> String {
    let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    if would_expand(&line) {
        format!("{ESCAPED} {}", line.replace('^', "^c").replace('%', "^p"))
    } else {
        line
    }
}

pub(crate) fn unescape_arguments(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_some_and(|first| first == ESCAPED) {
        arguments.remove(1);
        for word in &mut arguments[1..] {
            *word = word.to_string_lossy().replace("^p", "%").replace("^c", "^").into();
        }
    }
    arguments
}

/// By the rules of `CommandLineToArgvW`: backslashes are doubled only before a quote.
fn quote(word: &str) -> String {
    if !word.contains([' ', '"']) {
        return word.to_owned();
    }
    let before_quote = |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
    format!("\"{}\"", word.split('"').map(before_quote).collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_quoted_as_windows_splits_them() {
        let words = [r"C:\a\b", r"C:\my data\", r#"say "hi""#, r#"a\"b"#].map(String::from);
        assert_eq!(join(&words), r#"C:\a\b "C:\my data\\" "say \"hi\"" "a\\\"b""#);
    }

    #[test]
    fn a_pair_of_percent_signs_comes_through_whole() {
        let line = join(&["%PATH%".into(), "^p^c".into()]);
        assert_eq!(line, "--escaped ^pPATH^p ^cp^cc");
        let received = ["runner"].into_iter().chain(line.split(' ')).map(OsString::from).collect();
        assert_eq!(unescape_arguments(received), ["runner", "%PATH%", "^p^c"]);
    }
}
