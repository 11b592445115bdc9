//! Runs a graph on the terminal or in a pipe, until it ends or a signal ends it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::blocking::block_on;
use super::detached::{Detacher, farewell};
use super::ending::Ending;
use super::fault::AppFault;
use super::launch::{self, Origin};
use crate::backend::{self, Prices};
use crate::config::Home;
use crate::engine::{Control, Ledger, Runtime, Summary, execute};
use crate::model::{Graph, StepKind, Stop};
use crate::process::Signals;
use crate::report::console::{self, Painter};
use crate::report::ending::next_steps;
use crate::report::{Files, Format, History, Printer, View};
use crate::resolve::{Checked, Recipe};
use crate::store::Fact;
use crate::support::fault::{Fault, Wording};
use crate::support::secrets::Secrets;

/// How long a signal waits for a reader that has stopped taking the output.
const PRINT_PATIENCE: Duration = Duration::from_secs(1);

/// Where a run's results go.
#[derive(Clone, Default)]
pub(crate) struct Output {
    pub(crate) view: View,
    pub(crate) files: Files,
    /// The run goes on without its caller, who gets its id.
    pub(crate) is_detached: bool,
}

impl Output {
    pub(super) fn format(&self) -> Format {
        self.view.format.unwrap_or_default()
    }

    pub(super) fn can_ask(&self, graph: &Graph) -> bool {
        graph.has(StepKind::Approve) && !self.is_detached && console::can_ask()
    }

    /// Writes the document and the reports of a run that is not happening now.
    pub(super) fn deliver(
        &self,
        summary: &Summary,
        history: Option<&History<'_>>,
    ) -> Result<Ending> {
        self.files.check()?;
        self.files.write(summary, history, &Secrets::from_environment())?;
        self.format().print_document(summary, 0)?;
        Ok(Ending::of(summary))
    }
}

/// What a run needs besides its record.
pub(super) struct Drive<'a> {
    pub(super) graph: Arc<Graph>,
    pub(super) prices: Prices,
    pub(super) warnings: Vec<String>,
    pub(super) home: &'a Home,
    pub(super) output: &'a Output,
    /// For a new run that `resume --file` can plan again.
    pub(super) recipe: Option<Box<Recipe>>,
}

impl<'a> Drive<'a> {
    /// Fails if a report could not be written.
    pub(super) fn new(checked: Checked, home: &'a Home, output: &'a Output) -> Result<Self> {
        output.files.check()?;
        let Checked { graph, prices, warnings } = checked;
        Ok(Self { graph: Arc::new(graph), prices, warnings, home, output, recipe: None })
    }

    /// There is no summary if a signal came before the run began.
    pub(super) fn run(self, origin: Origin) -> Result<(Option<Arc<Summary>>, Ending)> {
        block_on(Box::pin(self.run_with_signals(origin)))
    }

    async fn run_with_signals(self, origin: Origin) -> Result<(Option<Arc<Summary>>, Ending)> {
        let Self { graph, prices, warnings, home, output, recipe } = self;
        let mut signals = Signals::listen()?;
        let (runtime, control) =
            (Runtime::new(&graph.limits, prices, home.clone())?, Control::default());
        let mut routes = graph.specs.iter().filter_map(|spec| spec.routes().next());
        let starts_programs =
            graph.has(StepKind::Run) || routes.any(|route| backend::capabilities(route).is_program);
        if starts_programs && !graph.caches() {
            runtime.supervisor.warm_up();
        }
        let opened = tokio::select! {
            biased;
            never = runtime.obey_signals(&mut signals, &control, &|| (), &|| ()) => match never {},
            opened = launch::open(&graph, origin, (home, &output.files), (&runtime, &control)) => opened,
        };
        let mut ledger = match (opened, control.reason()) {
            (Err(_), Some(stop)) => return Ok((None, Ending::Stopped(stop))),
            (opened, _) => opened?,
        };
        if output.files.html.is_some() {
            ledger.journal.keep_annals();
        }
        if let Some(recipe) = recipe {
            ledger.record(None, Fact::Planned { recipe });
        }

        let farewell = output
            .is_detached
            .then(|| farewell(&mut ledger, &warnings, output.view))
            .transpose()?;
        let view = if output.is_detached {
            View { quiet: true, ..View::default() }
        } else {
            View { asks: output.can_ask(&graph), ..output.view }
        };
        let printer = Printer::start(view, graph, &ledger.journal.folder)?;
        let on_stop = || printer.remark("Stopping. Interrupt again to skip the grace period.");
        let on_resume = || printer.resumed();
        let mut teller = Detacher { farewell, control: &control, then: printer.teller() };
        let summary = tokio::select! {
            biased;
            never = runtime.obey_signals(&mut signals, &control, &on_stop, &on_resume) => match never {},
            summary = execute(&mut ledger, warnings, (&runtime, &control), &mut teller) => Arc::new(summary),
        };
        let Ledger { journal, state } = &ledger;
        let annals = output.files.html.as_ref().and_then(|_| journal.annals());
        let history = annals.map(|annals| History { state, folder: &journal.folder, annals });
        let reported = output.files.write(&summary, history.as_ref(), &journal.folder.secrets);
        if let Err(error) = &reported {
            ledger.record(None, Fact::ReportFailed { message: Wording::of(error).to_string() });
        }
        let is_recorded = ledger.journal.is_recording();
        let next = next_steps(&summary, &ledger.state, is_recorded, Painter::stderr());
        // Its lock goes now, since whatever reads the output may be about to resume the run.
        ledger.journal.close();

        let impatience = async {
            // Whoever sent SIGTERM or SIGHUP will not send another.
            let stop = match summary.document.stopped {
                Some(stop @ (Stop::Sigterm | Stop::Sighup)) => stop,
                _ => runtime.next_stop(&mut signals, &|| ()).await,
            };
            tokio::time::sleep(PRINT_PATIENCE).await;
            stop
        };
        let printed = tokio::select! {
            printed = printer.finish(Arc::clone(&summary), next) => printed,
            stop = impatience => return Ok((Some(summary), Ending::Stopped(stop))),
        };
        let ending = Ending::of(&summary);
        let Err(error) = reported.and(printed) else { return Ok((Some(summary), ending)) };
        let id = &summary.document.run_id;
        let error = if is_recorded {
            AppFault::OutputIncomplete { id: id.clone() }.caused_by(error)
        } else {
            error
        };
        console::error(&Wording::of(&error));
        Ok((Some(summary), ending.at_least_failure()))
    }
}
