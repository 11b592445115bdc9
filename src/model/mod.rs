//! What a run is made of, and what comes of it. Nothing here does I/O.

mod comparison;
mod condition;
mod contest;
mod conversation;
mod evidence;
mod failure;
mod flow;
mod graph;
mod guidance;
mod key;
mod memory;
mod node;
mod outcome;
mod sandbox;
mod spec;
mod template;
mod trial;
mod usage;

pub(crate) use comparison::{Case, Comparison, Shift};
pub(crate) use condition::{Condition, Operand, Operator, Test, equals, parse_number};
pub(crate) use contest::{Contest, MAX_CANDIDATES, Role, Rule, Seat, letters, spelled_route};
pub(crate) use conversation::{
    MAX_MESSAGE_BYTES, MAX_RESULT_BYTES, Parent, SessionRef, Speaker, TaskRef, Total,
};
pub(crate) use evidence::Evidence;
pub(crate) use failure::{ErrorKind, Failure};
pub(crate) use flow::{
    Attachment, Checkpoint, Command, Extras, OutputForm, Passage, STUB, StepKind, Stub, Turn,
    is_round_of,
};
pub(crate) use graph::{Graph, MAX_EACH_ITEMS, MAX_ID_BYTES, is_meant_by, is_valid_id};
pub(crate) use guidance::{Guidance, Instructions, Skill};
pub(crate) use key::{Key, NodeId};
pub(crate) use memory::{Keeping, Memory};
pub(crate) use node::{Fan, Node, Task, TreePolicy, find_circle};
pub(crate) use outcome::{
    CallEnd, DOCUMENT_VERSION, Document, FileChange, MAX_CALLS, Mode, Overlap, Saving, Shard,
    Status, Stop, TaskResult, ToolCall,
};
pub(crate) use sandbox::Sandbox;
pub(crate) use spec::{AgentOrigin, Caching, CustomProgram, Route, Spec};
pub(crate) use template::{Part, Slot, StepRef, Template, is_name};
pub(crate) use trial::{Cell, Score, Trial, Variant};
pub(crate) use usage::{CostBasis, Tokens, Usage, round_cost};
