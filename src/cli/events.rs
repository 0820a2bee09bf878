//! A run's events for people: live on a terminal, or afterwards from the log.

use super::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, excerpt, inert, styled};
use crate::error::count;
use crate::record::{Ending, Event};

const WIDTH: usize = 100;

/// None for an event that is not shown. With `whole`, no text is cut and the prompts are shown.
pub(super) fn describe(event: &Event, whole: bool) -> Option<String> {
    let text = |text: &str| {
        if whole { inert(text.trim()).replace('\n', "\n    ") } else { excerpt(text, WIDTH) }
    };
    Some(match event {
        Event::Started { execution, task, trigger } => {
            format!("{} {}", styled(BOLD, task), styled(DIM, format!("{trigger} run {execution}")))
        }
        Event::Note { message } => styled(CAUTION, inert(message)),
        Event::ServerReady { server, tools } => {
            format!("server {server} is ready, with {}", count(*tools, "tool"))
        }
        Event::Prompt { system, prompt, tools } if whole => {
            format!(
                "system prompt:\n    {}\n  prompt:\n    {}\n  tools: {}",
                text(system),
                text(prompt),
                tools.join(", ")
            )
        }
        Event::Prompt { .. } => return None,
        Event::Request { round, model } => {
            format!("{} {}", styled(BOLD, format!("round {round}")), styled(DIM, model))
        }
        Event::Reply { text: said, usage, .. } => {
            let tokens = format!(
                "({} tokens in, {} cached, {} out)",
                usage.input_tokens, usage.cached_tokens, usage.output_tokens
            );
            format!("  {}", format!("{} {}", text(said), styled(DIM, tokens)).trim_start())
        }
        Event::ToolCall { tool, arguments, .. } => {
            format!("  -> {} {}", styled(BOLD, inert(tool)), text(arguments))
        }
        Event::ToolResult { tool, is_error, text: result, milliseconds, .. } => {
            let mark = if *is_error { styled(BAD, "failed") } else { styled(GOOD, "ok") };
            format!(
                "  <- {} {mark} {} {}",
                inert(tool),
                styled(DIM, format!("{milliseconds} ms")),
                text(result)
            )
        }
        Event::Delegated { specialist, delegation, inner } => {
            let margin = styled(DIM, format!("    {} #{delegation} │", inert(specialist)));
            format!("{margin} {}", describe(inner, whole)?.replace('\n', "\n        "))
        }
        Event::Ended { ending, report } => {
            let report = report
                .as_ref()
                .filter(|_| whole)
                .map(|report| format!("\n  report:\n    {}", text(report)));
            self::ending(ending) + &report.unwrap_or_default()
        }
    })
}

pub(super) fn ending(ending: &Ending) -> String {
    let reason = ending.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let message =
        ending.message.as_ref().map(|message| format!(": {}", inert(message))).unwrap_or_default();
    format!("{}{reason}{message}", output::status(ending.status))
}
