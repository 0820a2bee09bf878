//! A Korean Windows: messages and exports are in code page 949, and an export leaves out default
//! values and respells durations. Tasks are kept in `$HOME/schtasks`.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::home;

const DEFAULTS: [&str; 9] = [
    "<AllowStartOnDemand>true</AllowStartOnDemand>",
    "<AllowHardTerminate>true</AllowHardTerminate>",
    "<RunOnlyIfNetworkAvailable>false</RunOnlyIfNetworkAvailable>",
    "<WakeToRun>false</WakeToRun>",
    "<Enabled>true</Enabled>",
    "<Hidden>false</Hidden>",
    "<RunOnlyIfIdle>false</RunOnlyIfIdle>",
    "<RunLevel>LeastPrivilege</RunLevel>",
    "<StopAtDurationEnd>false</StopAtDurationEnd>",
];
const FOREIGN_TASK: &str = r#"<Task version="1.2"><RegistrationInfo><URI>\Microsoft\디스크 정리</URI></RegistrationInfo></Task>"#;

pub(crate) fn main(arguments: &[&str]) {
    let folder = home().join("schtasks");
    fs::create_dir_all(&folder).unwrap();
    let path = |name: &str| folder.join(name.trim_start_matches('\\').replace('\\', "+"));
    let read = |name| {
        fs::read_to_string(path(name))
            .unwrap_or_else(|_| fail("오류: 지정된 파일을 찾을 수 없습니다."))
    };
    match *arguments {
        ["/Create", "/TN", name, "/XML", file, "/F"] => {
            let task = accept(name, &fs::read(file).unwrap())
                .unwrap_or_else(|| fail("오류: 작업 XML의 형식이 잘못되었습니다."));
            fs::write(path(name), task).unwrap();
            say("성공: 예약된 작업을 만들었습니다.");
        }
        ["/Query", "/XML"] => {
            let tasks = fs::read_dir(&folder)
                .unwrap()
                .map(|task| fs::read_to_string(task.unwrap().path()).unwrap());
            let documents = tasks.chain([FOREIGN_TASK.into()]).map(|task| {
                format!("<!-- 작업 -->\n<?xml version=\"1.0\" encoding=\"UTF-16\"?>\n{task}\n")
            });
            say(&format!("<Tasks>\n{}</Tasks>", documents.collect::<String>()));
        }
        ["/Delete", "/TN", name, "/F"] => {
            read(name);
            fs::remove_file(path(name)).unwrap();
        }
        ["/Run", "/TN", name] => {
            let task = read(name);
            let task = roxmltree::Document::parse(&task).unwrap();
            let text = |tag| {
                task.descendants().find(|node| node.has_tag_name(tag)).unwrap().text().unwrap()
            };
            assert!(text("Arguments").matches('%').count() < 2, "a variable would be expanded");
            // Enough of Windows' rules for words that hold no quote.
            let parts = text("Arguments").split('"').enumerate();
            let words = parts.flat_map(|(index, part)| {
                if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            });
            Command::new(text("Command")).args(words).stdout(Stdio::null()).status().unwrap();
        }
        _ => fail("오류: 잘못된 인수/옵션입니다."),
    }
}

/// The task as Windows would export it, if Windows would take it.
fn accept(name: &str, bytes: &[u8]) -> Option<String> {
    let text = encoding_rs::UTF_16LE
        .decode_without_bom_handling_and_without_replacement(bytes.strip_prefix(b"\xff\xfe")?)?;
    let text = &text[text.find("<Task ")?..];
    let task = roxmltree::Document::parse(text).ok()?;
    let all = |tag: &'static str| task.descendants().filter(move |node| node.has_tag_name(tag));
    let minutes = |tag| {
        all(tag)
            .map(|node| node.text()?.strip_prefix("PT")?.strip_suffix('M')?.parse::<u32>().ok())
            .collect::<Option<Vec<_>>>()
    };
    let (intervals, durations) = (minutes("Interval")?, minutes("Duration")?);
    let triggers = all("Triggers").next()?.children().filter(|node| node.is_element()).count();
    let valid = !name.contains(['/', ':', '*', '?', '"', '<', '>', '|'])
        && triggers <= 48
        && all("StartBoundary").count() == triggers
        && all("Command").next()?.text()?.len() <= 260
        && intervals
            .iter()
            .zip(&durations)
            .all(|(interval, duration)| (1..=*duration).contains(interval));
    let without_defaults =
        DEFAULTS.iter().fold(text.to_owned(), |text, default| text.replace(default, ""));
    let respell = |text: String, minutes: &u32| {
        text.replace(&format!("PT{minutes}M"), &format!("PT{}H{}M", minutes / 60, minutes % 60))
    };
    valid.then(|| {
        intervals
            .iter()
            .chain(&durations)
            .fold(without_defaults, respell)
            .replace("<LogonType>", "<UserId>S-1-5-21-1</UserId><LogonType>")
    })
}

fn say(text: &str) {
    std::io::stdout()
        .write_all(&encoding_rs::EUC_KR.encode(&format!("{text}\n").replace('\n', "\r\r\n")).0)
        .unwrap();
}

fn fail(message: &str) -> ! {
    std::io::stderr().write_all(&encoding_rs::EUC_KR.encode(message).0).unwrap();
    std::process::exit(1)
}
