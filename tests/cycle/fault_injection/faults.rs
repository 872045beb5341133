//! The injected faults, and the fake agent's response to a correction.

use fastrand::Rng;
use serde_json::json;

use super::Counters;
use crate::call_cli;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE};

/// Logs the task id to `$HOME/worked`, so that the audit can detect lost changes.
const WORK: &str = r#"echo work >task-$TASK.txt && echo $TASK >>"$HOME/worked""#;
/// Only this task's agent deletes the file, so it remains if the cycle is wrongly verified.
const BREAK: &str = "touch broken-$TASK";
/// Records the blob id of each file, and whether an earlier cycle's server still holds its lock.
const RECORD_START: &str = r#"
flock -n ~/server-lock true || echo $TASK >>~/server-conflicts
for path in .env $(git ls-files -co --exclude-standard -- . ':!.cyclopsctl' ':!*.md' ':!*.toml'); do
    test ! -f $path || echo "$(git hash-object $path) $path"
done >~/versions && mv ~/versions ~/versions-$TASK"#;
const DESTRUCTIVE_COMMANDS: [&str; 6] = [
    "git clean -fdq",
    "git clean -fdxq -e data",
    "git checkout -q .",
    "git reset -q --hard",
    "git stash -uq && git stash drop",
    "git checkout -qb side-$TASK",
];

#[derive(Debug, Clone, Copy)]
enum Fault {
    DroppedStream,
    BridgeCrash,
    RateLimit,
    IdleAgent,
    WrongHandover,
    FailingCheck,
    EmptyClaim,
    LostContext,
    EmptyTurn,
    FullContextWindow,
    DestructiveGit,
    LeftoverServer,
    StoppedDatabase,
}

const TURN_FAULTS: [Fault; 10] = {
    use Fault::*;
    [
        DroppedStream,
        BridgeCrash,
        RateLimit,
        IdleAgent,
        WrongHandover,
        FailingCheck,
        EmptyClaim,
        LostContext,
        EmptyTurn,
        FullContextWindow,
    ]
};
/// Injected at the start of a task's first turn, in addition to a fault in `TURN_FAULTS`.
const WORKSPACE_FAULTS: [Fault; 3] =
    [Fault::DestructiveGit, Fault::LeftoverServer, Fault::StoppedDatabase];

pub fn script_random_faults(
    fake: &FakeBridge,
    task_count: usize,
    rng: &mut Rng,
    counters: &mut Counters,
) {
    for task in (1..=task_count).map(|id| id.to_string()) {
        let mut apply_fault = |faults: &[Fault], odds, steps: Vec<Step>, rng: &mut Rng| {
            let Some(fault) = rng.choice(faults).filter(|_| rng.u8(..odds) == 0) else {
                return steps;
            };
            counters.add(format!("faults scripted: {fault:?}"), 1);
            inject_fault(fake, steps, *fault, &task, rng)
        };
        let steps = vec![emit_text("Reading."), run_shell(WORK), emit_text("Done.")];
        let steps = apply_fault(&TURN_FAULTS, 2, steps, rng);
        let mut steps = apply_fault(&WORKSPACE_FAULTS, 2, steps, rng);
        if !matches!(steps[..], [EndWithoutText]) {
            steps.insert(0, run_shell(RECORD_START));
        }
        fake.script_task_turn(Implement, &task, steps);
        for (prompt, odds) in [(Update, 2), (Continue, 4)] {
            let steps =
                apply_fault(&TURN_FAULTS, odds, vec![emit_text("Working."), DefaultBehavior], rng);
            fake.script_task_turn(prompt, &task, steps);
        }
        if rng.u8(..4) == 0 {
            fake.script_task_turn(Correction, &task, [emit_text("It is fine as it is.")]);
        }
    }
    // The queue guard rejects `handover advance` before the update phase.
    let repair_script = format!(
        "cp .cyclopsctl/runs/open/master/tasks.json {QUEUE}; rm -f broken-$TASK; {WORK}; date +%N >>task-$TASK.txt"
    );
    fake.script_every_turn(
        Correction,
        [run_shell(repair_script), call_cli("handover advance $TASK")],
    );
}

fn inject_fault(
    fake: &FakeBridge,
    mut steps: Vec<Step>,
    fault: Fault,
    task: &str,
    rng: &mut Rng,
) -> Vec<Step> {
    let index = rng.usize(..=steps.len());
    match fault {
        Fault::DroppedStream => steps.insert(index, DropStream),
        Fault::BridgeCrash => steps.insert(index, Crash),
        Fault::RateLimit => steps.insert(index, fail_turn("HTTP 429: Too Many Requests")),
        Fault::IdleAgent => steps.insert(index, Hang),
        Fault::FailingCheck => steps.insert(index, run_shell(BREAK)),
        Fault::LostContext => steps.insert(index, delete_file(crate::CONTEXT)),
        Fault::EmptyTurn => steps = vec![EndWithoutText],
        Fault::FullContextWindow => steps.insert(index.max(1), fail_turn("Prompt is too long")),
        Fault::DestructiveGit => {
            steps.insert(0, run_shell(rng.choice(DESTRUCTIVE_COMMANDS).unwrap()));
            let verdict = json!({"verdict": "reject", "findings": ["Work was discarded."]});
            fake.script_task_turn(Review, task, [emit_text(verdict.to_string())]);
        }
        Fault::LeftoverServer => {
            steps.insert(0, run_shell("setsid flock ~/server-lock sleep 600 &"))
        }
        Fault::StoppedDatabase => steps.insert(0, run_shell("touch ~/database-down")),
        Fault::WrongHandover => {
            let marker = rng.choice([task, "999", "the next one"]).unwrap();
            steps.push(write_file(HANDOVER, format!("# Task ID: {marker}\n")));
        }
        Fault::EmptyClaim => {
            steps =
                vec![call_cli("tasks set-status --id $TASK --status done"), emit_text("All done!")]
        }
    }
    steps
}
