//! A calculator with no I/O. It is also how the model reads on in a result that was cut, so that
//! paging needs no tool of its own and can filter as it goes.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rquickjs::{CatchResultExt, Function, Runtime};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Bench, BuiltIn, Cancelled, Halt, blocking, seconds, within};
use crate::error::{Context, Error, Result};
use crate::llm::Output;

const MAX_MEMORY_BYTES: usize = 128 << 20;
const MAX_STACK_BYTES: usize = 512 << 10;
/// Of all the whole results of one run.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// Takes the code, the variables as JSON, and the function behind `result`. Gives a promise of text.
const HARNESS: &str = r#"async (code, variables, result) => {
    const printed = [];
    const plain = (_, v) => typeof v === "bigint" ? String(v) : v instanceof Map || v instanceof Set ? [...v] : v;
    const show = value => typeof value === "string" ? value
        : typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value, plain)
        : String(value);
    const log = (...values) => { printed.push(values.map(show).join(" ")); };
    Object.assign(globalThis, JSON.parse(variables), { result, console: { log, info: log, warn: log, error: log } });
    const run = () => {
        try { return (0, eval)(code); }
        catch (error) { if (error instanceof SyntaxError && /return not in a function/.test(error.message)) return new Function(code)(); throw error; }
    };
    try {
        const value = await run();
        return [...printed, ...(value === undefined ? [] : [show(value)])].join("\n");
    } catch (error) {
        throw [...printed, String(error)].join("\n");
    }
}"#;

/// The whole text of the results that were cut.
#[derive(Clone, Default)]
pub(super) struct Results(Rc<RefCell<Vec<Arc<str>>>>);

impl Results {
    /// At most about `limit` bytes of the text, and how to read the rest.
    pub(super) fn cut(&self, text: String, limit: usize) -> String {
        if text.len() <= limit {
            return text;
        }
        let head = &text[..text.floor_char_boundary(limit)];
        let mut kept = self.0.borrow_mut();
        let mut how = String::new();
        if kept.iter().map(|text| text.len()).sum::<usize>() + text.len() <= MAX_KEPT_BYTES {
            kept.push(text.as_str().into());
            let read = head.encode_utf16().count();
            how = format!(
                ". The whole text is result({}) in run_javascript: read on with result({0}).slice({read}, {})",
                kept.len(),
                read * 2
            );
        }
        format!(
            "{head}\n[truncated: the result was cut to the first {} of {} bytes{how}]",
            head.len(),
            text.len()
        )
    }
}

/// Run JavaScript, without I/O. Gives what it logs and its last value.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunJavascript {
    code: String,
    /// Become globals.
    variables: Option<Map<String, Value>>,
    timeout_seconds: Option<u64>,
}

impl BuiltIn for RunJavascript {
    const NAME: &str = "run_javascript";

    async fn run(self, _: Bench<'_>, results: &Results) -> Result<Output, Halt> {
        let results = results.0.borrow().clone();
        let limit = seconds(self.timeout_seconds, 5, 30);
        Ok(Output::text(
            within(limit, blocking(move |cancelled| self.evaluate(results, cancelled))).await?,
        ))
    }
}

impl RunJavascript {
    fn evaluate(self, results: Vec<Arc<str>>, cancelled: Cancelled) -> Result<String> {
        let runtime = Runtime::new().context(|| "cannot start JavaScript")?;
        runtime.set_memory_limit(MAX_MEMORY_BYTES);
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        runtime.set_interrupt_handler(Some(Box::new(move || cancelled.is_set())));
        rquickjs::Context::full(&runtime).context(|| "cannot start JavaScript")?.with(|js| {
            let run = || {
                let result = Function::new(js.clone(), move |number: usize| {
                    Some(results.get(number.checked_sub(1)?)?.to_string())
                })?;
                let variables = Value::from(self.variables.unwrap_or_default()).to_string();
                js.eval::<Function, _>(HARNESS)?
                    .call::<_, rquickjs::Promise>((self.code, variables, result))?
                    .finish::<String>()
            };
            run().catch(&js).map_err(|error| match error {
                rquickjs::CaughtError::Value(thrown) => Error::new(
                    thrown
                        .as_string()
                        .and_then(|text| text.to_string().ok())
                        .unwrap_or_else(|| "out of memory".into()),
                ),
                other => Error::new(other.to_string()),
            })
        })
    }
}
