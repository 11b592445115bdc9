//! A run as `JUnit` XML, with a test case for each task.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::masked::MaskedRun;
use super::{forms, harmless};
use crate::model::Status;

pub(super) fn render(run: &MaskedRun<'_>) -> Result<String> {
    // XML has no way to write these two.
    let clean = |text: &str| harmless::text(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut suite = TestSuite::new(format!("subagent {}", run.mode()));
    suite.add_property(("run_id", clean(run.id()).as_str()));
    for result in run.results() {
        let result = result?;
        let mut status = match result.status {
            Status::Ok if !result.fail_if_matched => TestCaseStatus::success(),
            // As a failure it would turn a run red that has succeeded.
            _ if result.tolerated || result.is_in_contest() => TestCaseStatus::skipped(),
            Status::Skipped
            | Status::NotNeeded
            | Status::Waiting
            | Status::Running
            | Status::Queued => TestCaseStatus::skipped(),
            Status::Ok | Status::Failed | Status::Timeout => {
                TestCaseStatus::non_success(NonSuccessKind::Failure)
            }
            Status::Cancelled | Status::OverBudget => {
                TestCaseStatus::non_success(NonSuccessKind::Error)
            }
        };
        if let Some(failure) = &result.error {
            let allowed = if result.tolerated { "it may fail, and did: " } else { "" };
            let message = format!("{allowed}{}", failure.message());
            let first_line = message.lines().next().unwrap_or_default();
            status
                .set_type(failure.kind.to_string())
                .set_message(clean(first_line))
                .set_description(clean(&message));
        }
        if let Some(reason) = &result.reason {
            let kind = if result.fail_if_matched {
                "fail_if".to_owned()
            } else {
                result.status.to_string()
            };
            let asked = if result.status == Status::Waiting { &*result.task } else { reason };
            status.set_type(kind).set_message(clean(reason)).set_description(clean(asked));
        }
        let name = result
            .description
            .as_ref()
            .map_or_else(|| result.id.clone(), |text| format!("{}: {text}", result.id));
        let mut case = TestCase::new(clean(&name), status);
        case.set_classname(clean(result.agent_name()))
            .set_time(Duration::from_millis(result.duration_ms));
        case.set_system_out(clean(&result.output));
        case.add_property((
            "usage",
            clean(&forms::usage_line(&result.usage, result.model.as_deref())).as_str(),
        ));
        if result.cached {
            case.add_property(("cached", "true"));
        }
        if let Some(task) = &result.candidate_of {
            case.add_property(("candidate_of", clean(task).as_str()));
            case.add_property(("picked", result.picked.to_string().as_str()));
        }
        if let Some(variant) = &result.variant {
            case.add_property(("variant", clean(&variant.to_string()).as_str()));
        }
        if let Some(round) = result.round {
            case.add_property(("round", round.to_string().as_str()));
        }
        suite.add_test_case(case);
    }
    let mut report = Report::new("subagent");
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}
