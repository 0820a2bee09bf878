use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{BuiltIn, Halt};
use crate::calendar;
use crate::llm::Output;

pub(super) struct GetEnvironment(pub TimeZone);

/// Get the current time, time zone and OS.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {}

impl BuiltIn for GetEnvironment {
    const NAME: &str = "get_environment";
    type Arguments = Arguments;

    async fn run(&self, _: Arguments) -> Result<Output, Halt> {
        let now = calendar::now();
        let facts = json!({
            "local_time": calendar::rfc3339(now, &self.0),
            "weekday": now.to_zoned_datetime(self.0.clone()).strftime("%A").to_string(),
            "utc_time": format!("{now:.0}"),
            "timezone": calendar::zone_name(&self.0),
            "os": std::env::consts::OS,
        });
        Ok(Output::text(facts.to_string()))
    }
}
