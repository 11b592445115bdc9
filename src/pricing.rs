//! Turns tokens into dollars where a backend does not.

use genai_prices::{PriceCalculation, PriceRequest, UsageKey};
use indexmap::IndexMap;

use crate::config::Price;
use crate::transcript::{Charge, Meter};
use crate::usage::{CostBasis, Tokens, Usage, round_cost};

/// Long requests cost more a token. A total of unknown requests is priced as requests of this size.
const TYPICAL_REQUEST_TOKENS: u64 = 100_000;

/// The config's prices, then the table that is built in. That is decoded on first use.
#[derive(Default)]
pub(crate) struct Prices(pub(crate) IndexMap<String, Price>);

/// What to price a charge as when the stream does not name its model.
#[derive(Clone, Copy)]
pub(crate) struct Billing<'a> {
    pub(crate) backend: &'a str,
    pub(crate) model: Option<&'a str>,
}

impl Prices {
    pub(crate) fn usage(&self, meter: &Meter, billing: Billing<'_>) -> Usage {
        let mut usage = Usage {
            turns: meter.turns,
            context: meter.context,
            complete: !meter.lossy,
            ..Usage::ZERO
        };
        let unknown = [Charge::default()];
        for charge in if meter.charges.is_empty() { &unknown[..] } else { &meter.charges } {
            let (cost_usd, cost_basis) = match charge.cost {
                Some(cost) => (Some(round_cost(cost)), CostBasis::Reported),
                None if !charge.tokens.is_known() => (None, CostBasis::Unknown),
                None if charge.tokens.total() == 0 => (Some(0.0), CostBasis::Reported),
                None => match self.estimate(charge, billing) {
                    Some(cost) => (Some(round_cost(cost)), CostBasis::Estimated),
                    None => (None, CostBasis::Unknown),
                },
            };
            let complete = charge.tokens.is_known();
            usage += Usage { tokens: charge.tokens, cost_usd, cost_basis, complete, ..Usage::ZERO };
        }
        usage
    }

    pub(crate) fn knows(&self, billing: Billing<'_>) -> bool {
        self.estimate(&Charge { tokens: Tokens::new(1, 1, 0, 0), ..Charge::default() }, billing)
            .is_some()
    }

    fn estimate(&self, charge: &Charge, billing: Billing<'_>) -> Option<f64> {
        let model = charge.model.as_deref().or(billing.model);
        let [input, output, read, write] = {
            let Tokens { input, output, cache_read, cache_write } = charge.tokens;
            [input, output, cache_read, cache_write].map(|count| count.unwrap_or(0) as f64)
        };
        let names =
            model.into_iter().chain(billing.model).flat_map(|name| [name, without_provider(name)]);
        if let Some(price) = names.chain([billing.backend]).find_map(|name| self.0.get(name)) {
            let cached = read * price.cache_read.unwrap_or(price.input)
                + write * price.cache_write.unwrap_or(price.input);
            return Some((input * price.input + output * price.output + cached) / 1e6);
        }
        let requests = charge
            .requests
            .unwrap_or(charge.tokens.total().div_ceil(TYPICAL_REQUEST_TOKENS))
            .max(1) as f64;
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, (input + read + write) / requests),
            (UsageKey::OUTPUT_TOKENS, output / requests),
            (UsageKey::CACHE_READ_TOKENS, read / requests),
            (UsageKey::CACHE_WRITE_TOKENS, write / requests),
        ]);
        Some(look_up(model?, &usage)?.total_price * requests)
    }
}

/// The size of a model's context window, if the table has it.
pub(crate) fn context_window(model: &str) -> Option<u64> {
    let found = look_up(model, &genai_prices::Usage::new())?;
    let provider = genai_prices::Calculator::bundled()
        .providers()
        .find(|provider| provider.id() == found.provider_id)?;
    provider.models().find(|model| model.id() == found.model_id)?.context_window()
}

fn look_up(model: &str, usage: &genai_prices::Usage) -> Option<PriceCalculation> {
    let bare = without_provider(model);
    // A model on the user's own machine must not be priced as a vendor's namesake.
    if model.starts_with("ollama/") || !is_worth_looking_up(model) {
        return None;
    }
    let by_provider = model.split_once('/').and_then(|(provider, name)| {
        genai_prices::calculate(&PriceRequest::new(name, usage).with_provider_id(provider)).ok()
    });
    by_provider.or_else(|| genai_prices::calculate(&PriceRequest::new(bare, usage)).ok())
}

/// Every priced model has a version or a hyphen in its name. A local alias need not load the table.
fn is_worth_looking_up(model: &str) -> bool {
    without_provider(model).contains(|c: char| c.is_ascii_digit() || c == '-')
}

fn without_provider(model: &str) -> &str {
    model.split_once('/').map_or(model, |(_, name)| name)
}
