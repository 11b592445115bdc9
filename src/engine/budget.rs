//! The caps on cost and tokens, across tasks, attempts and vendors.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::watch;

use crate::config::Limits;
use crate::model::{ErrorKind, Failure, Usage, round_cost};

pub(super) struct Budget {
    limits: Limits,
    /// That of the process, which the runs of an MCP server share.
    outer: Option<Rc<Self>>,
    cost: Cell<f64>,
    tokens: Cell<u64>,
    /// Why nothing more may be spent.
    exhausted: watch::Sender<Option<Failure>>,
}

impl Budget {
    pub(super) fn new(limits: &Limits, outer: Option<Rc<Self>>) -> Self {
        Self {
            outer,
            limits: *limits,
            cost: Cell::default(),
            tokens: Cell::default(),
            exhausted: watch::Sender::new(None),
        }
    }

    /// Replaces an earlier reading of some usage with a later one.
    pub(super) fn update(&self, before: &Usage, now: &Usage) {
        self.outer.iter().for_each(|outer| outer.update(before, now));
        let cost = round_cost(
            self.cost.get() + now.cost_usd.unwrap_or(0.0) - before.cost_usd.unwrap_or(0.0),
        );
        let tokens = self
            .tokens
            .get()
            .saturating_add(now.tokens.total())
            .saturating_sub(before.tokens.total());
        self.cost.set(cost);
        self.tokens.set(tokens);
        if let Some(cap) = self.limits.max_cost.filter(|cap| cost >= *cap) {
            self.exhaust(format!("the budget of ${cap} is spent (${cost:.4})"), "raise --max-cost");
        } else if let Some(cap) = self.limits.max_tokens.filter(|cap| tokens >= *cap) {
            self.exhaust(
                format!("the budget of {cap} tokens is spent ({tokens})"),
                "raise --max-tokens",
            );
        }
    }

    /// Tokens were used that have no price, so a dollar cap means nothing from here on.
    pub(super) fn unpriced(&self, backend: &str, model: Option<&str>) {
        self.outer.iter().for_each(|outer| outer.unpriced(backend, model));
        if self.limits.max_cost.is_some() {
            let name = model.unwrap_or(backend);
            self.exhaust(format!(
                "--max-cost cannot be enforced: {backend} reported no cost, and no price is known for `{name}`"), &format!("Set `prices: {{{name}: {{input: USD, output: USD}}}}` (for a million tokens) in the config, or use --max-tokens."
            ));
        }
    }

    pub(super) fn has_cap(&self) -> bool {
        self.limits.has_cap() || self.outer.as_ref().is_some_and(|outer| outer.has_cap())
    }

    /// A task or a request succeeded and said nothing of what it used.
    pub(super) fn unmetered(&self, backend: &str) {
        self.outer.iter().for_each(|outer| outer.unmetered(backend));
        if self.has_cap() {
            self.exhaust(
                format!("the budget cannot be enforced: {backend} reported no usage"),
                "Drop --max-cost and --max-tokens, and use --timeout.",
            );
        }
    }

    fn exhaust(&self, cause: String, hint: &str) {
        if self.exhausted.borrow().is_none() {
            self.exhausted.send_replace(Some(Failure::new(ErrorKind::Budget, cause).advise(hint)));
        }
    }

    pub(super) fn exhausted(&self) -> Option<Failure> {
        self.outer
            .as_ref()
            .and_then(|it| it.exhausted())
            .or_else(|| self.exhausted.borrow().clone())
    }

    pub(super) async fn runs_out(&self) -> Failure {
        let mut own = self.exhausted.subscribe();
        let mut outer = self.outer.as_deref().unwrap_or(self).exhausted.subscribe();
        loop {
            if let Some(failure) = self.exhausted() {
                return failure;
            }
            tokio::select! {
                _ = own.changed() => {}
                _ = outer.changed() => {}
            }
        }
    }
}
