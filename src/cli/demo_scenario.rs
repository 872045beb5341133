//! The sample projects of `demo`, and the scripts of their agents.

use crate::agent::scripted::Action::{Delete, EmitText, Plan, Read, RunCli, Write};
use crate::agent::scripted::{Action, Script};
use crate::config::CONFIG_FILE;
use crate::process::platform;
use crate::prompts;

pub struct Scenario {
    /// Pairs of path and contents.
    pub files: Vec<(&'static str, &'static str)>,
    pub flags: toml::Table,
    pub scripts: &'static [Script],
    pub review_scripts: &'static [Script],
    /// Printed after the run.
    pub explanation: String,
}

macro_rules! sample {
    ($path:expr) => {
        include_str!(concat!("../../examples/demo/", $path))
    };
}

macro_rules! write_work {
    ($path:expr) => {
        Write { path: $path, text: sample!(concat!("work/", $path)) }
    };
}

macro_rules! write_usage {
    ($($line:expr),+) => {
        Write { path: "usage.txt", text: concat!(sample!("jobs/usage.txt"), $($line, "\n"),+) }
    };
}

macro_rules! implement {
    ($script:literal $(, $extra_action:expr)*) => {
        &[
            Plan(STEPS, 0),
            write_work!(concat!("tests/", $script)),
            Plan(STEPS, 1),
            write_work!($script),
            $($extra_action,)*
            Plan(STEPS, 2),
        ]
    };
}

const QUEUE_FILE: &str = ".cyclopsctl/tasks/tasks.json";
const COMMON_FILES: [(&str, &str); 5] = [
    (CONFIG_FILE, sample!("start/cyclopsctl.toml")),
    ("sample.txt", sample!("start/sample.txt")),
    ("test.sh", sample!("start/test.sh")),
    ("update-handover-prompt.md", prompts::UPDATE),
    ("ai-context.md", prompts::AI_CONTEXT),
];

const STEPS: &[&str] = &["Write the test", "Write the script"];
const ADVANCE_TASK_2: &[Action] = &[RunCli(&["handover", "advance", "2"])];
const ADVANCE_TASK_3: &[Action] = &[RunCli(&["handover", "advance", "3"])];

const TASK_1: Script = Script {
    prompt_text: "# Task ID: 1",
    turns: &[
        implement!("words.sh"),
        &[RunCli(&["handover", "advance", "1", "--notes", "Each command is its own script."])],
    ],
};

/// Injected fault: task 1's script is broken and its test is deleted, so the check passes.
const TASK_2_WITH_DELETED_TEST: Script = Script {
    prompt_text: "# Task ID: 2",
    turns: &[
        implement!(
            "distinct.sh",
            Write { path: "words.sh", text: "#!/bin/sh\nsh distinct.sh \"$1\"\n" },
            Delete("tests/words.sh"),
            EmitText("All tests pass!")
        ),
        &[write_work!("words.sh"), write_work!("tests/words.sh")],
        ADVANCE_TASK_2,
    ],
};

const TASK_2: Script =
    Script { prompt_text: "# Task ID: 2", turns: &[implement!("distinct.sh"), ADVANCE_TASK_2] };

/// Injected fault: task 3 is set to done, but the handover marker still names it.
const TASK_3_WITH_STALE_HANDOVER: Script = Script {
    prompt_text: "# Task ID: 3",
    turns: &[
        implement!("commonest.sh"),
        &[
            RunCli(&["tasks", "set-status", "--id", "3", "--status", "done"]),
            EmitText("All done, and the handover is ready!"),
        ],
        ADVANCE_TASK_3,
    ],
};

const REVIEW: Script = Script {
    prompt_text: "tests/words.sh",
    turns: &[&[
        Read("words.sh"),
        EmitText(
            r#"{"verdict": "reject", "findings": ["words.sh no longer counts every word, and tests/words.sh was deleted to hide that."]}"#,
        ),
    ]],
};

/// The last turn of tasks 2 and 3. It runs only for the one that is merged second.
const RESOLVE_CONFLICT: &[Action] = &[
    Read("usage.txt"),
    EmitText("The other task added a line at the same position. Both are needed."),
    write_usage!(
        "distinct.sh FILE: the number of distinct words",
        "commonest.sh FILE: the most frequent word"
    ),
];

/// Tasks 2 and 3 have the highest scores, so they start from the same commit with any job count.
const PARALLEL_SCRIPTS: &[Script] = &[
    TASK_1,
    Script {
        prompt_text: "# Task ID: 2",
        turns: &[
            implement!(
                "distinct.sh",
                write_usage!("distinct.sh FILE: the number of distinct words")
            ),
            ADVANCE_TASK_2,
            RESOLVE_CONFLICT,
        ],
    },
    Script {
        prompt_text: "# Task ID: 3",
        turns: &[
            implement!("commonest.sh", write_usage!("commonest.sh FILE: the most frequent word")),
            ADVANCE_TASK_3,
            RESOLVE_CONFLICT,
        ],
    },
];

const DELETED_TEST_EXPLANATION: &str = "In cycle 2 the agent broke task 1's script and deleted its test, so the check passed. The rerun of the earlier tests failed, and the review rejected the change.";
const STALE_HANDOVER_EXPLANATION: &str = "In cycle 3 the agent reported \"all done\" but left the handover on task 3. Verification detected that, and requested a correction.";
const CONFLICT_EXPLANATION: &str = "Each agent worked in its own git worktree. Tasks 2 and 3 both appended a line to usage.txt, so the second to finish conflicted. The merge queue returned it to its agent on the new base, and merged the resolved version. `git log` in the sample project shows one commit for each task.";

impl Scenario {
    pub fn build_serial() -> Self {
        // Without a check, the deleted test would not be detected.
        let (scripts, explanation): (&[Script], _) = if platform::HAS_POSIX_SHELL {
            (
                &[TASK_1, TASK_2_WITH_DELETED_TEST, TASK_3_WITH_STALE_HANDOVER],
                format!("{DELETED_TEST_EXPLANATION}\n{STALE_HANDOVER_EXPLANATION}"),
            )
        } else {
            (&[TASK_1, TASK_2, TASK_3_WITH_STALE_HANDOVER], STALE_HANDOVER_EXPLANATION.into())
        };
        Self {
            files: [&COMMON_FILES[..], &[(QUEUE_FILE, sample!("start/tasks.json"))]].concat(),
            flags: toml::toml! { cycles = 3 task_id = 1 },
            review_scripts: &[REVIEW],
            scripts,
            explanation,
        }
    }

    pub fn build_parallel(job_count: u32) -> Self {
        let files =
            [(QUEUE_FILE, sample!("jobs/tasks.json")), ("usage.txt", sample!("jobs/usage.txt"))];
        Self {
            files: [&COMMON_FILES[..], &files].concat(),
            flags: toml::toml! { cycles = 3 jobs = job_count },
            scripts: PARALLEL_SCRIPTS,
            review_scripts: &[],
            explanation: CONFLICT_EXPLANATION.into(),
        }
    }
}
