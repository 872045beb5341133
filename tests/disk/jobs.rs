//! The commands that write files, and the invariants that hold after a failed write.

use std::collections::BTreeMap;

use serde_json::json;

use test_support::fake::{
    Correction, FakeBridge, Implement, Other, create_runnable_project, emit_text, run_shell,
    write_file,
};
use test_support::{BINARY, CommandOutput, HANDOVER, Project, QUEUE};

const TASK_SPECS: &str = "1:pending 2:cancelled 3:done 4:done 5:done 6:done";
const UNLIMITED_BRIDGE_SCRIPT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/disk/unlimited-bridge.sh");

#[derive(Clone, Copy)]
pub struct Job {
    pub command: &'static str,
    /// The command that completes the job after any failure, if there is one.
    recovery: Option<&'static str>,
}

const fn build_repeatable_job(command: &'static str) -> Job {
    Job { command, recovery: Some(command) }
}

pub const JOBS: [Job; 9] = [
    build_repeatable_job("tasks set-status --id 2 --status done"),
    build_repeatable_job("tasks remove 2"),
    build_repeatable_job("tasks use-tag master"),
    build_repeatable_job("handover sync --notes New"),
    build_repeatable_job("handover advance 1"),
    build_repeatable_job("init --force-all --yes"),
    build_repeatable_job("analyze-complexity --all"),
    Job { command: "bootstrap --tag next --from-prd prd.md", recovery: None },
    Job { command: "run --cycles 1", recovery: Some("run --cycles 1 --resume") },
];

type Files = BTreeMap<String, Vec<u8>>;

/// A project prepared for one execution of a job.
pub struct JobFixture {
    pub project: Project,
    pub before: Files,
    job: Job,
    fake: FakeBridge,
}

impl JobFixture {
    pub fn new(job: Job) -> Self {
        let (mut project, fake) = create_runnable_project(TASK_SPECS);
        project.set_variable("FAKE_BRIDGE", env!("CARGO_BIN_EXE_fake-bridge"));
        project.set_variable("CURSOR_SDK_BRIDGE_BIN", UNLIMITED_BRIDGE_SCRIPT);
        let lines = "A line written by a user.\n".repeat(200);
        project.write_file(HANDOVER, project.read_file(HANDOVER) + &lines);
        project.write_file("ai-context.md", &lines);
        project.write_file("prd.md", "# Shop\n\nCustomers fill a cart.\n");
        let report = json!({"complexityAnalysis": [{"taskId": 1, "complexityScore": 2}]});
        project.write_json(".cyclopsctl/reports/complexity-report.json", &report);
        let reply = json!({
            "scores": [{"taskId": 1, "complexity": 3}],
            "tasks": [{
                "id": 1, "title": "Cart", "description": "What", "details": "How",
                "testStrategy": "Proof", "priority": "high", "dependencies": [], "complexity": 3,
            }],
        });
        fake.script_every_turn(Other, [emit_text(reply.to_string())]);
        // Overwriting an existing file needs no new page or directory entry, so the agent's write
        // succeeds.
        project.write_file("work.txt", "To do");
        fake.script_every_turn(Implement, [write_file("work.txt", "Now it is done")]);
        fake.script_every_turn(Correction, [run_shell("cyclopsctl handover advance 1")]);
        Self { before: project.read_all_files(), project, job, fake }
    }

    pub fn run_to_completion(job: Job) -> Self {
        let fixture = Self::new(job);
        fixture.project.run_cli(job.command).assert_success();
        fixture
    }

    pub fn run_with_wrapper(&self, wrapper: &str) -> CommandOutput {
        let (program, arguments) = wrapper.split_once(' ').unwrap_or((wrapper, ""));
        let mut command = self.project.build_program_command(program, arguments);
        command.arg(&*BINARY).args(self.job.command.split(' '));
        command.into()
    }

    /// Asserts that each file equals its old version or that in `reference`, and that recovery
    /// completes the job. Returns `Err` if the command failed.
    pub fn verify_outcome(
        &self,
        output: CommandOutput,
        reference: &Self,
    ) -> Result<(), CommandOutput> {
        let (now, new) = (
            self.project.read_all_files(),
            filter_persistent_files(&reference.project.read_all_files()),
        );
        let mut context =
            format!("`{}` printed:\n{}\n{}", self.job.command, output.stderr, output.stdout);
        // In a run, the write that fails may be that of the agent's `handover advance`.
        context.extend(self.fake.list_shell_calls().into_iter().map(|call| call.output));
        let old = filter_persistent_files(&self.before);
        for (path, text) in filter_persistent_files(&now) {
            let is_complete = [&old, &new].iter().any(|files| files.get(&path) == Some(&text));
            // A run that stops unverified sets its task from `done` to `in-progress`.
            let is_revoked = path == QUEUE
                && output.code == Some(2)
                && self.project.list_statuses() == TASK_SPECS.replace("pending", "in-progress");
            assert!(is_complete || is_revoked, "{path} is neither old nor new; {context}");
        }
        for (path, bytes) in now.iter().filter(|(path, _)| path.starts_with(".cyclopsctl/kept/2")) {
            assert!(self.before.values().any(|old| old == bytes), "{path} is partial; {context}");
        }
        assert!(
            self.before.keys().all(|path| now.contains_key(path)),
            "a file was deleted; {context}"
        );
        assert!(
            !now.keys().any(|path| path.ends_with(".tmp")),
            "a temporary file remains; {context}"
        );

        let outcome = if output.code == Some(0) { Ok(()) } else { Err(output) };
        if let Err(output) = &outcome {
            assert!(matches!(output.code, Some(1 | 2)), "{context}");
            assert!(
                context.contains("cannot write") && context.contains("disk space"),
                "{context}"
            );
            let Some(recovery) = self.job.recovery else { return outcome };
            self.project.run_cli(recovery).assert_success();
        }
        let final_files = filter_persistent_files(&self.project.read_all_files());
        for (path, text) in &new {
            assert_eq!(final_files.get(path), Some(text), "{path} in the end; {context}");
        }
        outcome
    }
}

/// Returns the files outside the local state directories, with timestamps removed.
fn filter_persistent_files(files: &Files) -> BTreeMap<String, String> {
    let is_local = |path: &str| {
        let directories = ["checkpoints", "kept", "locks", "runs", "setup"];
        directories.iter().any(|directory| path.starts_with(&format!(".cyclopsctl/{directory}/")))
    };
    let strip_timestamps = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        text.split('"').filter(|token| token.parse::<jiff::Timestamp>().is_err()).collect()
    };
    let files = files.iter().filter(|(path, _)| !is_local(path));
    files.map(|(path, bytes)| (path.clone(), strip_timestamps(bytes))).collect()
}
