//! Decides whether a task needs a review, and obtains a stored or a new verdict.

use std::sync::Arc;

use minijinja::context;

use super::error::CycleError;
use super::lifecycle::Cycle;
use super::retry;
use super::review_prompt::{self, ReviewPrompt};
use super::reviewer::{ReviewEventSink, Reviewer};
use crate::agent::AgentEnvironment;
use crate::agent::conversation::{Conversation, ConversationError, InitialPrompt, Message};
use crate::config::ReviewMode;
use crate::events::{Event, EventSink, Phase, Progress, Purpose, StoredVerdict};
use crate::evidence::{Assessment, Evidence, Finding};
use crate::verdict::{Decision, Verdict};
use crate::verify::{Gate, Violation};
use crate::workspace::TreeSnapshot;
use crate::{files, handover, prompts, secrets, text};

type Result<T> = std::result::Result<T, CycleError>;

impl Cycle<'_, '_> {
    /// Runs `gates`, and then the review if they pass and one is needed.
    pub fn run_gates_and_review(
        &mut self,
        phase: Phase,
        gates: &[&dyn Gate],
    ) -> Result<Vec<Violation>> {
        let mut has_approval = false;
        loop {
            let violations = self.run_gates(gates)?;
            let Assessment { evidence, mut findings, .. } = self.verifier.assessment.clone();
            findings.extend(self.find_discarded_work()?);
            findings.extend(self.find_changes_after_approval()?);
            self.report.findings = findings.iter().map(Finding::to_string).collect();
            self.report.evidence = None;
            if self.verifier.is_task_blocked(&self.worker.workspace) {
                self.restore_unapproved_work()?;
                return Ok(violations);
            } else if !violations.is_empty() {
                return Ok(violations);
            }
            let needs_review = match self.spec.policy.review {
                ReviewMode::Off => false,
                ReviewMode::Always => true,
                ReviewMode::Auto => {
                    (evidence.is_none() && self.verifier.has_checks())
                        || !findings.is_empty()
                        || self.verifier.audit.find_no_change_reason().is_some()
                }
            };
            if !needs_review {
                self.report.evidence = evidence;
                return Ok(violations);
            }

            let audit = &self.verifier.audit;
            let root = &self.worker.workspace.project.root;
            let prd = self.verifier.snapshots.prd.clone();
            let prd = prd.unwrap_or_else(|| handover::read_prd_text(root));
            let task_text =
                review_prompt::format_task(&prd, &audit.before, &audit.tag, &audit.task)?;
            let tree = self.worker.workspace.save_checkpoint()?;
            let subject = ReviewSubject { task_text, tree, findings };
            let approved_changes = self.list_changed_versions();
            let is_follow_up = has_approval || phase == Phase::Verify;
            let (verdict, is_new) = match self.find_stored_verdict(&subject, is_follow_up) {
                Some(verdict) => (verdict, false),
                None => (self.request_verdict(subject)?, true),
            };
            if verdict.decision != Decision::Approve {
                let restored = self.restore_discarded_work()?;
                return Ok(vec![Violation::ReviewRejected {
                    comments: verdict.comments,
                    restored,
                }]);
            }
            if !is_new {
                self.report.evidence = evidence.or(Some(Evidence::Review));
                return Ok(violations);
            }
            // The files or the queue may have changed during the review, so the gates run again.
            self.record_approved_changes(&approved_changes)?;
            has_approval = true;
            self.start_phase(phase)?;
        }
    }

    /// If `is_follow_up`, an approval of an earlier tree applies too, unless there is a new finding.
    fn find_stored_verdict(&self, subject: &ReviewSubject, is_follow_up: bool) -> Option<Verdict> {
        let state = self.context.journal.state();
        let verdicts = &state.get_open_cycle(&self.spec.id)?.progress.verdicts;
        let current =
            subject.to_stored_verdict(self.notes.join_notes().as_deref(), Verdict::default());
        let applies = |stored: &&StoredVerdict| {
            let is_same_tree = stored.tree_hash == current.tree_hash;
            stored.task_hash == current.task_hash
                && match stored.verdict.decision {
                    Decision::Approve => {
                        (is_same_tree || is_follow_up)
                            && current.findings.iter().all(|new| stored.findings.contains(new))
                    }
                    Decision::Reject => {
                        is_same_tree && (current.note.is_none() || current.note == stored.note)
                    }
                    Decision::Unknown => false,
                }
        };
        verdicts.iter().rfind(applies).map(|stored| stored.verdict.clone())
    }

    fn request_verdict(&mut self, subject: ReviewSubject) -> Result<Verdict> {
        self.start_phase(Phase::Review)?;
        for finding in &subject.findings {
            self.events.note(format!("finding: {finding}"))?;
        }
        let workspace = &self.worker.workspace;
        let changes = subject.tree.diff_sources(&self.verifier.snapshots.tree);
        let file_diffs = changes
            .iter()
            .map(|change| review_prompt::format_file_diff(&workspace.checkpoints, change));
        let prompt = ReviewPrompt {
            task: &self.spec.task,
            task_text: &subject.task_text,
            notes: self.list_user_notes()?,
            findings: &subject.findings,
            file_diffs: file_diffs.collect::<anyhow::Result<_>>()?,
        };
        let prompt = InitialPrompt { prompt: prompt.render()?, ..InitialPrompt::default() };

        let mut reviewer = match self.worker.reviewer.take() {
            Some(reviewer) => reviewer,
            None => {
                let workspace = &self.worker.workspace;
                let environment = AgentEnvironment::new(&workspace.project.root)?
                    .with_run(&self.context.run_id, &workspace.tag_context.tag_name);
                Reviewer::start(&workspace.project.settings, &self.context.connect, environment)?
            }
        };
        let model = reviewer.model.clone().unwrap_or_else(|| {
            let state = self.context.journal.state();
            state
                .get_open_cycle(&self.spec.id)
                .map_or(&self.report.model, |open| &open.model)
                .clone()
        });
        let sink = Arc::new(ReviewEventSink::new(self.events.clone()));
        let mut conversation =
            Conversation::new(self.context.agents.clone(), sink.clone(), model, prompt)
                .with_cycle(self.spec.number, &Progress::default());
        let result = self.run_review(&subject, &mut conversation, &mut reviewer, &sink);
        let terminated = conversation.terminate_remaining_processes(&mut reviewer.client);
        conversation.end_session(&mut reviewer.client);
        self.worker.reviewer = Some(reviewer);
        result.and_then(|verdict| Ok(terminated.map(|()| verdict)?))
    }

    /// Returns the notes of `tasks retry` or `undo`, and of this cycle's runs, oldest first.
    fn list_user_notes(&self) -> Result<Vec<String>> {
        let retry_note = retry::load_retry_note(self.spec, &self.worker.workspace, self.context)?;
        let state = self.context.journal.state();
        let verdicts = state
            .get_open_cycle(&self.spec.id)
            .into_iter()
            .flat_map(|open| &open.progress.verdicts);
        let notes = retry_note.into_iter().chain(verdicts.filter_map(|stored| stored.note.clone()));
        let mut notes: Vec<_> = notes.chain(self.notes.join_notes()).collect();
        notes.dedup();
        Ok(notes)
    }

    /// Stores the verdict before it waits for the cost, which may fail.
    fn run_review(
        &mut self,
        subject: &ReviewSubject,
        conversation: &mut Conversation,
        Reviewer { client, .. }: &mut Reviewer,
        sink: &ReviewEventSink,
    ) -> Result<Verdict> {
        let mut send_message = |message| -> Result<std::result::Result<Verdict, String>> {
            let sent = conversation.send_with_retries(client, message);
            let output = sink.take_output();
            let has_edits = output.may_have_written && self.revert_reviewer_edits(&subject.tree)?;
            sent.map_err(|error| match error {
                // A reviewer's timeout is not the task's failure.
                ConversationError::Turn(error) => CycleError::Backend(error),
                error => error.into(),
            })?;
            let verdict = Verdict::parse_reply(&output.reply).and_then(|verdict| {
                if has_edits && verdict.decision == Decision::Approve {
                    return Err("files were changed during it, and have been restored".into());
                }
                Ok(verdict)
            });
            if let Err(error) = &verdict {
                self.events.warn(format!("the review is not valid: {error}"))?;
            }
            Ok(verdict)
        };
        let source = "my first message, with the verdict in one reply,";
        let mut verdict = send_message(Message::from_source(Purpose::Review, None, source)?)?;
        if let Err(error) = verdict {
            let repair = prompts::REVIEW_REPAIR.render(context! { error })?;
            verdict = send_message(Message::from_text(Purpose::Review, repair))?;
        }
        let verdict = verdict.map_err(|error| {
            anyhow::anyhow!("the review of task {} has no verdict: {error}", self.spec.task)
        })?;
        let stored = subject.to_stored_verdict(self.notes.join_notes().as_deref(), verdict.clone());
        self.events.emit(Event::ReviewEnded(stored))?;
        conversation.wait_for_cost(client, || Ok(()))?;
        Ok(verdict)
    }

    /// Returns whether any file differed from `reviewed`.
    fn revert_reviewer_edits(&mut self, reviewed: &TreeSnapshot) -> anyhow::Result<bool> {
        let workspace = &mut self.worker.workspace;
        workspace.invalidate_tree();
        let changes = workspace.get_tree().diff_sources(reviewed);
        let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
        if paths.is_empty() {
            return Ok(false);
        }
        let root = &workspace.project.root;
        for path in paths.iter().map(|path| root.join(path.to_path())).filter(|path| path.is_file())
        {
            files::create_backup(root, &path)?;
        }
        workspace.restore_paths(reviewed, &paths)?;
        self.events.warn(format!(
            "the reviewer's changes have been reverted: {} (backups: {}/kept)",
            text::format_list(&paths),
            files::STATE_DIR
        ))?;
        Ok(true)
    }
}

/// What a verdict is about.
struct ReviewSubject {
    task_text: String,
    tree: TreeSnapshot,
    findings: Vec<Finding>,
}

impl ReviewSubject {
    fn to_stored_verdict(&self, note: Option<&str>, verdict: Verdict) -> StoredVerdict {
        StoredVerdict {
            tree_hash: self.tree.compute_content_hash(),
            task_hash: text::hash_sha256(&self.task_text),
            note: note.map(|note| secrets::redact(note).into_owned()),
            findings: self
                .findings
                .iter()
                .map(|finding| secrets::redact(&finding.message).into_owned())
                .collect(),
            verdict,
        }
    }
}
