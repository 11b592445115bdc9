//! What Claude Code writes: its stream, and the total in its session's file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::backend::cli::adapter::Decoder;
use crate::backend::cli::json::{DeltaScanner, parse, text_of};
use crate::backend::cli::servers::ServerStatus;
use crate::backend::cli::sessions::MAX_HISTORY_BYTES;
use crate::backend::errors::{classify, time_until};
use crate::backend::meter::Charge;
use crate::backend::transcript::{News, Transcript, Verdict};
use crate::model::{CallEnd, ErrorKind, Failure, Tokens, Total};
use crate::support::files;

/// It saves its total also when it is stopped, and so reports none.
pub(super) fn stored_total(history: &Path) -> Option<Total> {
    #[derive(Deserialize)]
    struct CostState {
        #[serde(rename = "totalCostUSD")]
        cost: Option<f64>,
        #[serde(rename = "modelUsage")]
        models: BTreeMap<String, ApiUsage>,
    }
    let history = files::read_bytes(history, MAX_HISTORY_BYTES).ok()?;
    let lines = history.rsplit(|byte| *byte == b'\n');
    let mut states = lines.filter(|line| line.starts_with(br#"{"type":"cost-state""#));
    let CostState { cost, models } = states.find_map(parse)?;
    let tokens = sum(&models);
    Some(Total { tokens, cost, ..Total::default() })
}

/// A message that it was given on stdin, once the model gets it.
#[derive(Deserialize)]
struct Echo {
    #[serde(rename = "isReplay")]
    is_replay: bool,
    message: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    System(System),
    Assistant {
        message: Message,
        parent_tool_use_id: Option<String>,
    },
    User {
        message: Message,
        parent_tool_use_id: Option<String>,
        #[serde(default, rename = "isSynthetic")]
        synthetic: bool,
    },
    StreamEvent {
        event: Partial,
        parent_tool_use_id: Option<String>,
    },
    RateLimitEvent {
        rate_limit_info: Allowance,
    },
    Result(Outcome),
}

/// The state of a subscription's limit.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowance {
    status: String,
    /// In seconds since 1970.
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum System {
    Init {
        model: Option<String>,
        #[serde(default)]
        mcp_servers: Vec<ServerStatus>,
    },
    ApiRetry {
        error_status: Option<u16>,
        error: Option<String>,
        retry_delay_ms: Option<f64>,
    },
    PermissionDenied {
        tool_use_id: String,
        #[serde(default)]
        message: Value,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Partial {
    MessageStart { message: Message },
    ContentBlockDelta { delta: Delta },
    MessageDelta { delta: Delta, usage: Option<ApiUsage> },
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<String>,
    model: Option<String>,
    #[serde(default)]
    content: Vec<Block>,
    usage: Option<ApiUsage>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse {
        #[serde(default)]
        id: String,
        name: String,
        #[serde(default)]
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        is_error: Option<bool>,
        #[serde(default)]
        content: Value,
    },
    #[serde(other)]
    Other,
}

/// The API's names, and those in `modelUsage`.
#[derive(Clone, Copy, Deserialize)]
struct ApiUsage {
    #[serde(rename = "input_tokens", alias = "inputTokens")]
    input: Option<u64>,
    #[serde(rename = "output_tokens", alias = "outputTokens")]
    output: Option<u64>,
    #[serde(rename = "cache_read_input_tokens", alias = "cacheReadInputTokens")]
    read: Option<u64>,
    #[serde(rename = "cache_creation_input_tokens", alias = "cacheCreationInputTokens")]
    write: Option<u64>,
}

impl ApiUsage {
    fn tokens(self) -> Tokens {
        let [input, output, read, write] =
            [self.input, self.output, self.read, self.write].map(Option::unwrap_or_default);
        Tokens::new(input, output, read, write)
    }
}

fn sum(models: &BTreeMap<String, ApiUsage>) -> Tokens {
    let mut tokens = Tokens::ZERO;
    for usage in models.values() {
        tokens += usage.tokens();
    }
    tokens
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    is_error: bool,
    subtype: String,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    num_turns: Option<u64>,
    total_cost_usd: Option<f64>,
    usage: Option<ApiUsage>,
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, ApiUsage>,
    permission_denials: Vec<Denial>,
    structured_output: Option<Value>,
}

#[derive(Deserialize)]
struct Denial {
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

pub(super) struct Stream {
    deltas: DeltaScanner,
    /// The message whose blocks are arriving, and the output tokens counted for it so far.
    message: Option<String>,
    counted_output: u64,
    /// The CLI asked the model to go on, so the next message continues the answer.
    continuing: bool,
    retry_after: Option<Duration>,
    /// When the limit that has been reached ends.
    quota_reset: Option<jiff::Timestamp>,
}

impl Default for Stream {
    fn default() -> Self {
        let deltas = DeltaScanner::new(
            r#"{"type":"stream_event","event":{"type":"content_block_delta""#,
            r#""text_delta""#,
            r#""text":"#,
        );
        Self {
            deltas,
            message: None,
            counted_output: 0,
            continuing: false,
            retry_after: None,
            quota_reset: None,
        }
    }
}

impl Decoder for Stream {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        if let Some(text) = self.deltas.scan(line) {
            return transcript.push_delta(&text);
        }
        if !transcript.handed.is_empty()
            && let Some(Echo { is_replay: true, message }) = parse(line)
        {
            return transcript.take_echo(&text_of(&message["content"]));
        }
        match parse(line) {
            Some(Line::System(event)) => self.system(event, transcript),
            Some(Line::Assistant { message, parent_tool_use_id: None }) => {
                self.assistant(message, transcript);
            }
            Some(Line::User { message, parent_tool_use_id: None, synthetic }) => {
                self.user(message, synthetic, transcript);
            }
            Some(Line::StreamEvent { event, parent_tool_use_id: None }) => {
                self.partial(event, transcript);
            }
            Some(Line::RateLimitEvent { rate_limit_info: Allowance { status, resets_at } }) => {
                let reset = resets_at.and_then(|second| jiff::Timestamp::from_second(second).ok());
                self.quota_reset = reset.filter(|_| status == "rejected");
            }
            Some(Line::Result(outcome)) => self.result(outcome, transcript),
            // A nested agent's tokens come with the result.
            _ => {}
        }
    }
}

impl Stream {
    fn system(&mut self, event: System, transcript: &mut Transcript) {
        match event {
            System::Init { model, mcp_servers } => {
                transcript.model = model;
                for server in mcp_servers {
                    if server.status == "pending" {
                        transcript.warn(&format!(
                            "the MCP server `{}` is not ready, so the agent starts without it",
                            server.name
                        ));
                    }
                    server.report(transcript);
                }
            }
            System::PermissionDenied { tool_use_id, message } => {
                transcript.end_call(&tool_use_id, CallEnd::Denied, &text_of(&message));
            }
            System::ApiRetry { error_status, error, retry_delay_ms } => {
                let status = error_status.map(|status| format!("{status} ")).unwrap_or_default();
                let mut failure =
                    classify(error_status, &format!("{status}{}", error.unwrap_or_default()));
                self.retry_after = retry_delay_ms
                    .and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
                failure.retry_after = self.retry_after;
                transcript.drop_deltas();
                if failure.kind == ErrorKind::Auth {
                    // It would try the same key for three minutes.
                    let failure =
                        failure.advise("check ANTHROPIC_API_KEY, or log in by running `claude`");
                    transcript.meter.settle();
                    transcript.news.push(News::Abort(failure));
                } else {
                    transcript.note_retry(failure);
                }
            }
        }
    }

    /// Counts a message once, however many lines mention it.
    fn open(&mut self, message: &Message, transcript: &mut Transcript) {
        if message.id.is_some() && message.id == self.message {
            return;
        }
        self.message.clone_from(&message.id);
        self.retry_after = None;
        transcript.begin_turn();
        transcript.verdict = Verdict::Open;
        transcript.finishing = false;
        if !std::mem::take(&mut self.continuing) {
            transcript.set_answer(String::new());
        }
        if message.model.is_some() {
            transcript.model.clone_from(&message.model);
        }
        if let Some(usage) = message.usage {
            self.counted_output = usage.output.unwrap_or(0);
            transcript.meter.add_reply(Charge::request(
                message.model.clone(),
                usage.tokens(),
                None,
            ));
        }
    }

    fn partial(&mut self, event: Partial, transcript: &mut Transcript) {
        match event {
            Partial::MessageStart { message } => self.open(&message, transcript),
            Partial::ContentBlockDelta { delta } => {
                transcript.push_delta(&delta.text.unwrap_or_default());
            }
            Partial::MessageDelta { delta, usage } => {
                transcript.finishing = delta.stop_reason.as_deref() == Some("end_turn");
                let more = usage
                    .and_then(|usage| usage.output)
                    .unwrap_or(0)
                    .saturating_sub(self.counted_output);
                self.counted_output += more;
                let meter = &mut transcript.meter;
                meter.context = meter.context.map(|context| context.saturating_add(more));
                meter.add(Charge {
                    hour_writes: 0,
                    model: transcript.model.clone(),
                    tokens: Tokens::new(0, more, 0, 0),
                    requests: Some(0),
                    cost: None,
                });
            }
        }
    }

    fn assistant(&mut self, message: Message, transcript: &mut Transcript) {
        if message.model.as_deref() == Some("<synthetic>") {
            return;
        }
        self.open(&message, transcript);
        for block in message.content {
            match block {
                Block::Text { text } => transcript.extend_answer(&text),
                Block::ToolUse { id, name, input } => transcript.start_call(&id, &name, input),
                _ => {}
            }
        }
    }

    fn user(&mut self, message: Message, synthetic: bool, transcript: &mut Transcript) {
        for block in message.content {
            match block {
                Block::ToolResult { tool_use_id, is_error, content } => {
                    let not_offered = content
                        .as_str()
                        .is_some_and(|text| text.contains("No such tool available"));
                    let end = CallEnd::new(is_error == Some(true), not_offered);
                    transcript.end_call(&tool_use_id, end, &text_of(&content));
                }
                Block::Text { text } if synthetic => {
                    transcript.asked_again |= text.contains("StructuredOutput");
                    // The other nudges ask for a new answer, not for more of the old one.
                    self.continuing = !text.starts_with('[') && !text.starts_with("Stop hook");
                }
                _ => {}
            }
        }
    }

    fn result(&mut self, outcome: Outcome, transcript: &mut Transcript) {
        Self::bill(&outcome, transcript);
        if transcript.calls.denied.len() < outcome.permission_denials.len() {
            transcript.calls.denied.clear();
            for denial in outcome.permission_denials {
                transcript.calls.deny(denial.tool_name, denial.tool_input);
            }
        }
        let text = outcome.result.unwrap_or_else(|| outcome.errors.join("; "));
        transcript.verdict = if outcome.subtype == "error_max_turns" {
            Verdict::Failed(
                Failure::new(ErrorKind::MaxTurns, text)
                    .advise("raise it with --max-turns or `maxTurns:`"),
            )
        } else if outcome.is_error || outcome.subtype.starts_with("error") {
            let mut failure = classify(
                outcome.api_error_status,
                if text.is_empty() { &outcome.subtype } else { &text },
            );
            let reset = self.quota_reset.filter(|_| failure.kind == ErrorKind::RateLimit);
            failure.retry_after =
                reset.map(time_until).or(failure.retry_after).or(self.retry_after);
            Verdict::Failed(failure)
        } else if outcome.num_turns == Some(0) {
            Verdict::Failed(Failure::new(
                ErrorKind::Protocol,
                format!("the task never reached the model: {text}"),
            ))
        } else {
            // After an output limit, `result` holds only the last piece of the answer.
            if !transcript.answer.ends_with(&text) {
                transcript.set_answer(text);
            }
            transcript.structured = outcome.structured_output;
            Verdict::Succeeded
        };
    }

    fn bill(outcome: &Outcome, transcript: &mut Transcript) {
        // `usage` leaves out nested agents and, on a budget stop, the last request.
        let own = outcome.usage.filter(|_| outcome.model_usage.is_empty());
        let tokens = own.map_or_else(|| sum(&outcome.model_usage), ApiUsage::tokens);
        let meter = &mut transcript.meter;
        // The result of a crash holds zeros.
        if tokens.total() > 0 {
            let mut total = Total { tokens, cost: outcome.total_cost_usd, ..Total::default() };
            if !outcome.model_usage.is_empty() {
                total = meter.own_part(total);
            }
            meter.charges = vec![Charge {
                requests: meter.turns,
                ..Charge::request(transcript.model.clone(), total.tokens, total.cost)
            }];
        } else if meter.total() > 0 {
            meter.lossy = true;
        } else if outcome.usage.is_some() {
            meter.settle();
        }
    }
}
