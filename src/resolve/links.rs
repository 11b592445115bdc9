//! What the names in one step mean: its placeholders, its conditions and the steps that it needs.

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::fault::ResolveFault;
use super::outline::{ItemId, Outline, Target};
use super::shape::Shape;
use crate::input::{TaskEntry, WrittenCondition};
use crate::model::{
    Condition, NodeId, Operand, OutputForm, Part, Slot, Spec, StepKind, StepRef, Template, Test,
    is_name,
};
use crate::support::fault::OrFault;
use crate::support::text::{is_slip, some_of, suggest};

/// What holds for every step.
pub(super) struct Names<'a> {
    pub(super) outline: &'a Outline<'a>,
    pub(super) specs: &'a [Spec],
    /// By item and task, an index into `specs`.
    pub(super) spec_of: &'a [Vec<usize>],
    /// `--input`.
    pub(super) input: Option<&'a str>,
    /// `None` in a file that declares none.
    pub(super) inputs: Option<&'a IndexMap<String, String>>,
}

/// Looks up names for one node, and gathers the nodes that they make it wait for.
pub(super) struct Links<'a> {
    names: &'a Names<'a>,
    /// The step or task that errors are placed at.
    pub(super) own: Target,
    /// The loops that the node is in, and its round in each.
    loops: &'a [ItemId],
    rounds: &'a [usize],
    pub(super) edges: Vec<NodeId>,
    pub(super) warnings: Vec<String>,
}

/// A reference in its parts.
struct Named<'t> {
    id: &'t str,
    target: Target,
    field: Option<&'t str>,
    is_optional: bool,
}

impl<'a> Links<'a> {
    pub(super) fn new(
        names: &'a Names<'a>,
        item: ItemId,
        loops: &'a [ItemId],
        rounds: &'a [usize],
    ) -> Self {
        let own = Target { item, element: None };
        Self { names, own, loops, rounds, edges: Vec::new(), warnings: Vec::new() }
    }

    fn at<T>(&self, key: &str, word: &str, outcome: Result<T>) -> Result<T> {
        self.names.outline.at(self.own, key, Some(word), outcome)
    }

    /// Reads `ID`, `ID.FIELD` or either with `?`. The longest id wins.
    fn find<'t>(&self, text: &'t str, written: &str) -> Result<Named<'t>> {
        let names = &self.names.outline.names;
        let bare = text.strip_suffix('?').filter(|_| !names.contains_key(text));
        let path = bare.unwrap_or(text);
        let splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], Some(&path[at + 1..])));
        let mut splits = [(path, None)].into_iter().chain(splits);
        let found = splits.find_map(|(id, field)| Some((id, *names.get(id)?, field)));
        let (id, target, field) = found.or_fault(|| {
            let (typed, ids) = (path.split('.').next().unwrap_or(path), names.keys());
            let suggestion = suggest(typed, ids.clone().map(String::as_str));
            ResolveFault::UnknownStep {
                reference: written.to_owned(),
                suggestion,
                steps: some_of(ids),
            }
        })?;
        Ok(Named { id, target, field, is_optional: bare.is_some() })
    }

    /// How many of the node's loops are around the target too.
    fn shared_loops(&self, target: Target) -> usize {
        let theirs = &self.names.outline.items[target.item].loops;
        theirs.iter().zip(self.loops).take_while(|(a, b)| a == b).count()
    }

    /// The target in these rounds of the loops that it shares with the node, and else in its last.
    fn refer(&mut self, named: &Named<'_>, rounds: &[usize]) -> StepRef {
        let (outline, Target { item, element }) = (self.names.outline, named.target);
        let node = outline.node(item, &outline.with_last_rounds(item, rounds));
        let unshared = outline.items[item].loops.get(rounds.len()).copied();
        self.edges.push(unshared.map_or(node, |outer| outline.node(outer, rounds)));
        StepRef {
            id: named.id.to_owned(),
            node,
            element,
            field: named.field.map(str::to_owned),
            is_optional: named.is_optional,
            since: unshared.map(|outer| outline.first_node(outer, rounds)),
        }
    }

    fn refer_in_this_round(&mut self, named: &Named<'_>) -> StepRef {
        self.refer(named, &self.rounds[..self.shared_loops(named.target)])
    }

    /// The node that `needs` waits for.
    pub(super) fn need(&mut self, id: &str) -> Result<NodeId> {
        let named = self.at("needs", id, self.whole_step(id, &format!("`{id}` in `needs`")))?;
        let node = self.refer_in_this_round(&named).node;
        Ok(self.edges.pop().unwrap_or(node))
    }

    fn whole_step<'t>(&self, id: &'t str, written: &str) -> Result<Named<'t>> {
        let named = self.find(id, written)?;
        let fault =
            || ResolveFault::NotAnId { reference: written.to_owned(), id: named.id.to_owned() };
        ensure!(named.field.is_none() && !named.is_optional, fault());
        Ok(named)
    }

    /// The answer that an `each` step goes through.
    pub(super) fn list(&mut self, source: &str) -> Result<StepRef> {
        let written = format!("`each: {source}`");
        let checked = || {
            let named = self.find(source, &written).or_else(|unknown| {
                let inner = source.trim_matches(['{', '}']).strip_prefix("steps.");
                inner.map_or(Err(unknown), |inner| self.find(inner, &written))
            })?;
            let several = || ResolveFault::EachOverSeveral { source: source.to_owned() };
            self.single(named.target).or_fault(several)?;
            named.field.map(|field| self.shape(named.target, field, &written)).transpose()?;
            Ok(named)
        };
        let named = self.at("each", source, checked())?;
        Ok(StepRef {
            element: named.target.element.or(Some(0)),
            ..self.refer_in_this_round(&named)
        })
    }

    /// The task whose conversation `continue` goes on in. In a later round that is the step's own.
    pub(super) fn conversation(&mut self, source: &str, is_each: bool) -> Result<Option<StepRef>> {
        let named = self.at("continue", source, self.whole_step(source, source))?;
        let shared = if named.target == self.own { 0 } else { self.shared_loops(named.target) };
        let has_gone_on = !is_each && self.rounds[shared..].iter().any(|round| *round > 0);
        let earlier = self.names.outline.earlier_node(self.own.item, self.rounds);
        if let Some(node) = earlier.filter(|_| has_gone_on) {
            self.edges.push(node);
            let (id, element) = (source.to_owned(), self.own.element);
            return Ok(Some(StepRef { id, node, element, ..StepRef::default() }));
        }
        let begins_it = named.target == self.own && !self.loops.is_empty() && !is_each;
        Ok((!begins_it).then(|| self.refer_in_this_round(&named)))
    }

    /// The spec of a target that gives one answer.
    fn single(&self, target: Target) -> Option<&'a Spec> {
        let Names { outline, specs, spec_of, .. } = self.names;
        let is_each = outline.items[target.item].step.each.is_some();
        outline.entry(target).filter(|entry| entry.kind().gives_answer() && !is_each)?;
        Some(&specs[spec_of[target.item][target.element.unwrap_or(0)]])
    }

    /// What is known of a field of the target's answer, or with an empty one, of all of it.
    fn shape(&self, target: Target, field: &str, written: &str) -> Result<Option<Shape<'a>>> {
        let Names { outline, specs, spec_of, .. } = self.names;
        let written = written.to_owned();
        let own =
            (target == self.own).then(|| &specs[spec_of[target.item][target.element.unwrap_or(0)]]);
        let spec = own.filter(|spec| spec.kind.gives_answer()).or_else(|| self.single(target));
        let spec = spec.or_fault(|| ResolveFault::NoSingleAnswer { written: written.clone() })?;
        if let Some(schema) = &spec.schema {
            return Shape::of(schema, field, &written).map(Some);
        }
        let manner = outline.entry(target).and_then(|entry| entry.manner.as_deref());
        match (spec.kind, manner.map(|manner| manner.output)) {
            (StepKind::Agent, _) if field.is_empty() => bail!(ResolveFault::FreeText { written }),
            (StepKind::Run, Some(OutputForm::Text)) if !field.is_empty() => {
                bail!(ResolveFault::TextHasNoFields { written })
            }
            _ => Ok(None),
        }
    }

    pub(super) fn condition(&mut self, key: &str, written: &WrittenCondition) -> Result<Condition> {
        written.resolve(&mut |test| {
            let operand = self.operand(key, test);
            self.at(key, &test.written, operand)
        })
    }

    fn operand(&mut self, key: &str, test: &Test<String>) -> Result<Operand> {
        let written = format!("`{}`", test.operand);
        let is_judging = key == "fail_if";
        let (target, field, named) = match test.operand.split_once('.') {
            Some(("inputs", name)) => {
                let value = self.input(name)?;
                let fault = || ResolveFault::InputMisfit {
                    name: name.to_owned(),
                    test: test.written.clone(),
                };
                test.passes(&value.into()).or_fault(fault)?;
                return Ok(Operand::Input(value.to_owned()));
            }
            Some(("status", id)) => return self.status(id, test),
            Some(("steps", rest)) => {
                let named = self.find(rest, &written)?;
                (named.target, named.field.unwrap_or_default(), Some(named))
            }
            _ if is_judging => (self.own, &*test.operand, None),
            parts => {
                let first = parts.map_or(&*test.operand, |(first, _)| first);
                let suggestion = suggest(first, ["steps", "status", "inputs"]);
                bail!(ResolveFault::UnknownOperand { written, suggestion })
            }
        };
        let bare = if named.is_none() { field.trim_end_matches('?') } else { field };
        let is_optional = test.operand.ends_with('?');
        let known = self.shape(target, bare, &written)?;
        known
            .filter(|_| !is_optional || test.values != ["null"])
            .map(|it| it.check(test))
            .transpose()?;
        Ok(match named.filter(|_| !is_judging || target != self.own) {
            Some(named) => Operand::Answer(self.refer_in_this_round(&named)),
            None => Operand::Own { field: bare.to_owned(), is_optional },
        })
    }

    fn status(&mut self, id: &str, test: &Test<String>) -> Result<Operand> {
        let written = format!("`{}`", test.operand);
        let named = self.whole_step(id, &written)?;
        let statuses: Value = json!({"enum": ["ok", "failed", "timeout", "not_needed"]});
        Shape::of(&statuses, "", &written)?.check(test)?;
        let outline = self.names.outline;
        let step = outline.items[named.target.item].step;
        let may_fail = |entry: &TaskEntry| entry.manner.as_ref().is_some_and(|it| it.may_fail);
        let goes_on =
            step.may_fail || step.continue_on_error || step.entries().iter().any(may_fail);
        let asks_if_needed = step.when.is_some() || test.values.iter().any(|it| it == "not_needed");
        let is_approval = step.entries().iter().any(|it| it.kind() == StepKind::Approve);
        if is_approval && !asks_if_needed {
            self.warnings.push(format!(
                "`{}` can never see a rejection, since that skips all that depends on `{id}`",
                test.written
            ));
        } else if !goes_on && !asks_if_needed {
            self.warnings.push(format!(
                "`{}` can never see a failure, since that stops the steps after `{id}`; give it `may_fail: true`",
                test.written
            ));
        }
        Ok(Operand::Status(self.refer_in_this_round(&named)))
    }

    fn input(&self, name: &str) -> Result<&'a str> {
        let value = self.names.inputs.and_then(|inputs| inputs.get(name));
        value.map(String::as_str).or_fault(|| {
            unknown_input(name, self.names.inputs.into_iter().flat_map(IndexMap::keys))
        })
    }

    /// `key` is where the text is written.
    pub(super) fn template(&mut self, key: &str, text: &str, in_each: bool) -> Result<Template> {
        // Only a name that is filled in is an edge, and not one that is escaped.
        let edges = self.edges.len();
        let mut found = Vec::new();
        let template = Template::parse(text, |name| {
            let meaning = self.meaning(name, in_each);
            if let Ok(Some(Part::Slot(Slot::Step(step)))) = &meaning {
                found.extend(self.edges.last().map(|edge| (step.clone(), *edge)));
            }
            meaning.map_err(|error| (name.to_owned(), error))
        });
        self.edges.truncate(edges);
        let template =
            template.or_else(|(name, error)| self.at(key, &format!("{{{name}}}"), Err(error)))?;
        let edge = |step| found.iter().find(|(known, _)| known == step).map(|(_, edge)| *edge);
        self.edges.extend(template.references().filter_map(edge));
        Ok(template)
    }

    fn meaning(&mut self, name: &str, in_each: bool) -> Result<Option<Part>> {
        let (input, is_file) = (self.names.input, self.names.outline.draft.file.is_some());
        let text = |text: &str| Ok(Some(Part::Text(text.to_owned())));
        let slot = match (name.split_once('.'), self.rounds.last()) {
            (Some(("steps", "diff")), _) if !self.names.outline.names.contains_key("diff") => {
                Slot::Diff
            }
            (Some(("steps", rest)), _) => return self.step(rest, &format!("{{{name}}}")).map(Some),
            (Some((word, id)), _) if is_name(name) && is_slip(word, "steps") => {
                bail!(ResolveFault::MisspeltStep { name: name.to_owned(), id: id.to_owned() })
            }
            (Some((word, input)), _) if self.names.inputs.is_some() && is_slip(word, "inputs") => {
                let (name, meant) = (name.to_owned(), format!("inputs.{input}"));
                ensure!(word == "inputs", ResolveFault::Misspelt { name, meant });
                return text(self.input(input)?);
            }
            (Some(("item", field)), _) if in_each => Slot::Item(Some(field.to_owned())),
            (None, _) if name == "item" && in_each => Slot::Item(None),
            (None, Some(round)) if name == "round" => return text(&(round + 1).to_string()),
            (None, _) if name == "input" => {
                ensure!(input.is_some() || !is_file, ResolveFault::NoInput);
                return input.map_or(Ok(None), text);
            }
            (None, _) if input.is_some() && is_slip(name, "input") => {
                bail!(ResolveFault::Misspelt { name: name.to_owned(), meant: "input".to_owned() })
            }
            (None, _) if name == "item" && is_file => bail!(ResolveFault::ItemOutsideEach),
            _ => return Ok(None),
        };
        Ok(Some(Part::Slot(slot)))
    }

    fn step(&mut self, text: &str, written: &str) -> Result<Part> {
        let named = self.find(text, written)?;
        named.field.map(|field| self.shape(named.target, field, written)).transpose()?;
        let mut rounds = self.rounds[..self.shared_loops(named.target)].to_vec();
        // With `?`, a step that is yet to come in this round is read from the round before.
        if let Some(round) = rounds.last_mut()
            && named.is_optional
            && named.target.item >= self.own.item
        {
            let Some(before) = round.checked_sub(1) else { return Ok(Part::Text(String::new())) };
            *round = before;
        }
        Ok(Part::Slot(Slot::Step(self.refer(&named, &rounds))))
    }
}

pub(super) fn unknown_input<'a>(
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> ResolveFault {
    let (name, inputs): (_, Vec<_>) = (name.to_owned(), known.cloned().collect());
    if inputs.is_empty() {
        return ResolveFault::NoInputs { name };
    }
    let suggestion = suggest(&name, inputs.iter().map(String::as_str));
    ResolveFault::UnknownInput { name, suggestion, inputs }
}
