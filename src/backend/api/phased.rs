//! `workflow: phased`: assess, at most three rounds of tools, answer.
//!
//! No request sees an earlier one. All that carries over is one text with six fields.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Model, Purpose, Question};
use super::history::{Definition, Message, Reply};
use super::kept::MemoryFile;
use super::tools::Toolbox;
use crate::backend::media::Media;
use crate::backend::transcript::News;
use crate::model::{ErrorKind, Failure};
use crate::support::answer::pick_json;

const MAX_ROUNDS: u32 = 3;
const FIELDS: [&str; 6] = ["REQUEST", "TOOLS", "PARAMS", "STATUS", "RESULT", "NOTES"];

const MEMORY: &str = "You work in phases, and your only memory is a text with six fields, each starting a line:\n\
REQUEST: what is asked\nTOOLS: the tools still to call\nPARAMS: their arguments\n\
STATUS: Planning, Executing, Complete or Failed\nRESULT: the facts that tools have returned\nNOTES: anything else that you will need";
const ASSESS: &str = "Assess the request and plan the tools and their arguments. Reply with the six fields only. \
Set STATUS to Executing if tools are needed, Complete if none is, and Failed if the request cannot be met.";
const EXECUTE: &str = "Call the planned tools now.";
const REVISE: &str = "Revise the six fields from these results, and reply with them only. Copy into RESULT every fact \
that you will need, since you will not see the results again. Set STATUS to Complete, Failed, or Executing if more calls are needed.";
const ANSWER: &str = "Give the final answer, using only facts from the memory. \
Reply with JSON only: {\"success\": true or false, \"message\": \"the answer, or what went wrong\"}";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Progress {
    #[default]
    Planning,
    Executing,
    Complete,
    Failed,
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    request: String,
    tools: String,
    params: String,
    status: Progress,
    result: String,
    notes: String,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { request, tools, params, status, result, notes } = self;
        write!(
            f,
            "REQUEST: {request}\nTOOLS: {tools}\nPARAMS: {params}\nSTATUS: {status:?}\nRESULT: {result}\nNOTES: {notes}"
        )
    }
}

impl Memory {
    /// Takes the fields that a reply has, and says whether it had any. The request is not the
    /// model's to rewrite.
    fn revise(&mut self, reply: &str) -> bool {
        let mut values: [Option<String>; 6] = Default::default();
        let mut current = None;
        for line in reply.lines().filter(|line| !line.starts_with("```")) {
            let field = line.split_once(':').and_then(|(name, value)| {
                let name = name.trim_matches(['*', '#', '-', ' ']);
                let index = FIELDS
                    .iter()
                    .position(|field| field.eq_ignore_ascii_case(name))
                    .filter(|index| values[*index].is_none())?;
                Some((index, value.trim_start_matches('*')))
            });
            current = field.map(|(index, _)| index).or(current);
            if let Some(index) = current {
                *values[index].get_or_insert_default() +=
                    &format!("{}\n", field.map_or(line, |(_, value)| value));
            }
        }
        let [_, tools, params, status, result, notes] = values;
        for (field, value) in [
            (&mut self.tools, tools),
            (&mut self.params, params),
            (&mut self.result, result),
            (&mut self.notes, notes),
        ] {
            if let Some(value) = value {
                value.trim().clone_into(field);
            }
        }
        let status = status.unwrap_or_default().trim().trim_start_matches('*').to_lowercase();
        let known = [Progress::Planning, Progress::Executing, Progress::Complete, Progress::Failed];
        self.status = known
            .into_iter()
            .find(|known| status.starts_with(&format!("{known:?}").to_lowercase()))
            .unwrap_or(self.status);
        current.is_some()
    }

    fn is_settled(&self) -> bool {
        matches!(self.status, Progress::Complete | Progress::Failed)
    }
}

/// A call and what really came of it.
#[derive(Serialize, Deserialize)]
struct Performed {
    name: String,
    arguments: Value,
    failed: bool,
    result: Value,
}

struct Answer {
    success: bool,
    message: String,
}

impl Answer {
    /// A reply that states no verdict succeeds only if the work was `complete`.
    fn read(text: String, complete: bool) -> Self {
        let Ok(reply) = pick_json(&text, |reply| reply.get("success").is_some()) else {
            let letters: String = text.to_lowercase().matches(char::is_alphabetic).collect();
            return Self { success: complete && !letters.contains("successfalse"), message: text };
        };
        let message = match ["message", "error"].into_iter().find_map(|key| reply.get(key)) {
            Some(Value::String(message)) => message.clone(),
            Some(Value::Null) | None => String::new(),
            Some(other) => other.to_string(),
        };
        Self { success: reply["success"] == true || reply["success"] == "true", message }
    }
}

/// The request that comes next.
#[derive(Default, Serialize, Deserialize)]
enum Phase {
    #[default]
    Assess,
    Execute,
    /// With what the round's calls returned.
    Revise(Value),
    Answer,
}

/// It changes only once a request has been answered, so that one which fails can be made again.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Phased {
    memory: Memory,
    phase: Phase,
    rounds: u32,
    performed: Vec<Performed>,
    /// Like the request, they are in every phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Media>,
    /// Those that the round's calls have given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<Media>,
}

/// How the file of such an agent begins.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Whole<'a> {
    Phased(&'a Phased),
}

impl Phased {
    pub(super) fn new(task: &str, attachments: &[Media]) -> Self {
        let memory = Memory { request: task.to_owned(), ..Memory::default() };
        Self { memory, attachments: attachments.to_vec(), ..Self::default() }
    }

    /// A further message joins the request, and the phases begin again with what is known.
    pub(super) fn take_up(&mut self, message: Option<&str>, attachments: &[Media]) {
        let Some(message) = message else { return };
        if !self.memory.request.ends_with(message) {
            self.memory.request += &format!("\nThen: {message}");
            self.attachments.extend_from_slice(attachments);
        }
        if let Phase::Revise(results) = &self.phase {
            self.memory.result += &results.to_string();
        }
        (self.memory.status, self.phase, self.rounds) = (Progress::Planning, Phase::Assess, 0);
    }

    fn keep(&self, file: &MemoryFile<'_>) {
        file.replace(&Whole::Phased(self));
    }

    pub(super) async fn run(
        &mut self,
        model: &Model<'_>,
        toolbox: &Toolbox<'_>,
    ) -> Result<(), Failure> {
        let file = MemoryFile::new(model.assignment);
        loop {
            self.keep(&file);
            self.phase = match &self.phase {
                Phase::Assess => self.assess(model, &toolbox.definitions).await?,
                Phase::Execute => self.execute(model, toolbox, &file).await?,
                Phase::Revise(results) => self.revise(model, results.to_string()).await?,
                Phase::Answer => {
                    let answered = self.answer(model).await;
                    self.keep(&file);
                    return answered;
                }
            };
        }
    }

    async fn ask(
        &self,
        model: &Model<'_>,
        instruction: &str,
        tools: &[Definition],
    ) -> Result<Reply, Failure> {
        let system = format!("{}\n\n{MEMORY}", model.assignment.prompt);
        let media = [&self.attachments[..], &self.images].concat();
        let messages = &[Message::showing(format!("{}\n\n{instruction}", self.memory), &media)];
        Ok(model
            .ask(Question { system: &system, messages, tools, purpose: Purpose::Task })
            .await?
            .reply)
    }

    fn show(&self, model: &Model<'_>, phase: &str) {
        let news = News::Phase { name: phase.to_owned(), text: self.memory.to_string() };
        model.assignment.feed.write(|transcript| transcript.news.push(news));
    }

    fn next_round(&self) -> Phase {
        if self.memory.is_settled() || self.rounds == MAX_ROUNDS {
            Phase::Answer
        } else {
            Phase::Execute
        }
    }

    /// A reply without the fields is kept as a note.
    fn take_in(&mut self, reply: String) {
        if !self.memory.revise(&reply) {
            self.memory.notes = reply;
        }
    }

    async fn assess(&mut self, model: &Model<'_>, tools: &[Definition]) -> Result<Phase, Failure> {
        let describe = |tool: &Definition| {
            format!("\n- {}: {} {}", tool.name, tool.description, tool.parameters)
        };
        let catalog: String = tools.iter().map(describe).collect();
        let reply = self.ask(model, &format!("The tools:{catalog}\n\n{ASSESS}"), &[]).await?;
        self.take_in(reply.text);
        self.show(model, "assess");
        Ok(self.next_round())
    }

    async fn execute(
        &mut self,
        model: &Model<'_>,
        toolbox: &Toolbox<'_>,
        file: &MemoryFile<'_>,
    ) -> Result<Phase, Failure> {
        self.memory.status = Progress::Executing;
        let reply = self.ask(model, EXECUTE, &toolbox.definitions).await?;
        if reply.calls.is_empty() {
            self.take_in(reply.text);
            return Ok(Phase::Answer);
        }
        self.rounds += 1;
        let first = self.performed.len();
        for batch in toolbox.batches(&reply.calls) {
            // What the next request gets if the work is cut here, so that no call runs twice.
            let cut = json!({"interrupted, with an unknown outcome": batch, "done": self.performed[first..]});
            self.phase = Phase::Revise(cut);
            self.keep(file);
            toolbox.checkpoint().await;
            for (call, result) in batch.iter().zip(toolbox.call_together(batch).await) {
                self.images.extend(result.image.map(|image| *image));
                self.performed.push(Performed {
                    name: result.name,
                    arguments: call.object().map(Value::from).unwrap_or_default(),
                    failed: result.failed,
                    result: serde_json::from_str(&result.text).unwrap_or(result.text.into()),
                });
            }
        }
        Ok(Phase::Revise(json!(self.performed[first..])))
    }

    async fn revise(&mut self, model: &Model<'_>, results: String) -> Result<Phase, Failure> {
        let reply =
            self.ask(model, &format!("The tools returned:\n{results}\n\n{REVISE}"), &[]).await?;
        self.images.clear();
        if !self.memory.revise(&reply.text) {
            self.memory.result += &results;
        }
        self.show(model, &format!("round {}", self.rounds));
        Ok(self.next_round())
    }

    async fn answer(&mut self, model: &Model<'_>) -> Result<(), Failure> {
        let ran_out = self.rounds == MAX_ROUNDS && !self.memory.is_settled();
        let text = self.ask(model, ANSWER, &[]).await?.text;
        let Answer { success, mut message } =
            Answer::read(text, self.memory.status == Progress::Complete);
        let success =
            success && self.memory.status != Progress::Failed && !message.trim().is_empty();
        if message.trim().is_empty() {
            message = if ran_out {
                format!("the request was not met in {MAX_ROUNDS} rounds of tool calls")
            } else {
                "the model gave no answer".to_owned()
            };
        }
        self.memory.status = if success { Progress::Complete } else { Progress::Failed };
        self.show(model, "answer");
        model.assignment.feed.write(|transcript| {
        transcript.structured =
            Some(json!({"success": success, "message": message, "metadata": {"tools": self.performed}}));
        transcript.set_answer(message.clone());
    });
        self.memory.request += &format!("\nYou answered: {message}");
        if success { Ok(()) } else { Err(Failure::new(ErrorKind::Agent, message)) }
    }
}
