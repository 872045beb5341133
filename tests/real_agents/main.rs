//! Runs cycles with the real ACP agents, against a scripted model.
//! `.ci/acp-agents` installs the agents and runs these tests.

#![cfg(target_os = "linux")]

mod blueprint;
mod errors;
mod fixture;
mod jobs;
mod model;
mod review;
mod routing;

use nix::sys::signal::Signal;
use serde_json::json;

use fixture::{API_KEY, Agent, AgentFixture, end_turn};
use model::{INPUT_TOKENS, OUTPUT_TOKENS, Step};
use test_support::acp::{list_remaining_processes, read_records};
use test_support::wait_until;

const WORDS: &str = include_str!("../../examples/demo/work/words.sh");
const DISTINCT: &str = include_str!("../../examples/demo/work/distinct.sh");
const COMMONEST: &str = include_str!("../../examples/demo/work/commonest.sh");
const CONTINUE_PROMPT: &str = include_str!("../../prompts/continue.md");
const CORRECTION_PROMPT: &str = include_str!("../../prompts/correction.md");

macro_rules! test_each_agent {
    ($($test:ident),*) => {$(
        mod $test {
            test_each_agent!($test: opencode OpenCode, gemini Gemini, codex Codex, claude Claude, copilot Copilot, qwen Qwen);
        }
    )*};
    ($test:ident: $($name:ident $agent:ident),*) => {$(
        #[test]
        #[ignore = "needs the real agents; run .ci/acp-agents"]
        fn $name() {
            super::$test(super::Agent::$agent);
        }
    )*};
}

test_each_agent!(
    run_commits_three_cycles_with_one_correction,
    cycle_resumes_after_sigint_during_command,
    bootstrap_denies_write_and_shell_tools
);

fn run_commits_three_cycles_with_one_correction(agent: Agent) {
    let fixture = AgentFixture::new(agent, json!({"edit": "ask", "bash": "ask"}));
    let AgentFixture { project, model, .. } = &fixture;
    let (rule_model, default_id, rule_model_id) = match agent {
        Agent::OpenCode => ("mock/big", "small", "big"),
        Agent::Gemini => ("gemini-2.5-pro", "gemini-2.5-flash", "gemini-2.5-pro"),
        Agent::Codex => ("gpt-5.5", "small", "gpt-5.5"),
        Agent::Claude => ("haiku", "opus", "haiku"),
        // With a custom provider, these list only one model.
        Agent::Copilot => ("default", "small", "small"),
        Agent::Qwen => ("$runtime|openai|small(openai)", "small", "small"),
    };
    fixture.append_config(&format!(
        "[[routing.rules]]\nmin_score = 9\nmax_score = 10\nmodel = '{rule_model}'"
    ));
    project.commit_all();
    model.enqueue_steps([
        fixture.write_file("words.sh", WORDS),
        fixture.run_command("env"),
        end_turn(),
    ]);
    model.enqueue_steps(fixture.advance_handover(1));
    model.enqueue_steps([fixture.write_file("distinct.sh", "echo wrong\n"), end_turn()]);
    let correction = match agent {
        // Copilot's `create` does not overwrite a file.
        Agent::Copilot => fixture.run_command(&format!("cat >distinct.sh <<'END'\n{DISTINCT}END")),
        _ => fixture.write_file("distinct.sh", DISTINCT),
    };
    model.enqueue_steps([correction, end_turn()]);
    model.enqueue_steps(fixture.advance_handover(2));
    model.enqueue_steps([fixture.write_file("commonest.sh", COMMONEST), end_turn()]);
    model.enqueue_steps(fixture.advance_handover(3));

    let summary =
        project.run_cli("run --cycles 3 --commit --format json").assert_success().parse_json();

    assert_eq!(
        (&*project.list_statuses(), model.count_remaining_steps()),
        ("1:done 2:done 3:done", 0)
    );
    assert_eq!(project.run_git("rev-list --count HEAD"), "4");
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(project.run_git("show HEAD~1:distinct.sh"), DISTINCT.trim());
    let corrections = [0, 1, 2].map(|cycle| &summary["cycles"][cycle]["corrections"]);
    assert_eq!(corrections, [0, 1, 0]);

    let calls = model.list_calls();
    let (first_update, second_task, correction) = (&calls[3], &calls[5], &calls[7]);
    assert!(calls[0].has_api_key(API_KEY) && calls[0].contains_text("# Task ID: 1"));
    assert!(first_update.contains_text(project.read_file("update-handover-prompt.md").trim()));
    assert!(second_task.contains_text("Note 1.") && !second_task.contains_text("# Task ID: 1"));
    assert!(
        correction.contains_prompt(CORRECTION_PROMPT) && correction.contains_text("# Task ID: 2")
    );
    // Claude's aliases stand for ids such as `claude-opus-5-6`.
    let ids = calls.iter().map(|call| call.get_model_id());
    let models: Vec<_> = ids
        .map(|id| id.strip_prefix("claude-").map_or(id, |rest| rest.split('-').next().unwrap()))
        .collect();
    assert_eq!(models, [[default_id; 11].as_slice(), &[rule_model_id; 4]].concat());

    let tokens_per_call = INPUT_TOKENS + OUTPUT_TOKENS;
    match agent {
        Agent::OpenCode => {
            let cents = (tokens_per_call * (11 + 4 * 10)) as f64 / 1e4;
            assert!((summary["cost_cents"].as_f64().unwrap() - cents).abs() < 1e-6, "{summary}");
        }
        _ => assert_eq!(summary["usage"]["total"], tokens_per_call * 15),
    }
    let journal = read_records(project, "journal.jsonl");
    let grant_count = journal.iter().filter(|event| event["granted"] == true).count();
    match agent {
        Agent::Codex => assert_eq!(grant_count, 0),
        Agent::OpenCode | Agent::Gemini => assert_eq!(grant_count, 8),
        // These edit files or run `env` without a request.
        _ => assert!(grant_count >= 3, "{grant_count}"),
    }
    let transcript = read_records(project, "transcript-1.jsonl");
    assert!(transcript.iter().any(|entry| entry["subject"] == "words.sh"), "{transcript:?}");
    for (path, bytes) in project
        .read_all_files()
        .into_iter()
        .filter(|(path, _)| path != ".env" && !path.contains("/checkpoints/env/"))
    {
        assert!(!String::from_utf8_lossy(&bytes).contains(API_KEY), "{path}");
    }
    assert_eq!(list_remaining_processes(project), [""; 0]);
}

fn cycle_resumes_after_sigint_during_command(agent: Agent) {
    let fixture = AgentFixture::new(agent, json!({}));
    let AgentFixture { project, model, .. } = &fixture;
    // Qwen does not run a command that starts with `sleep`.
    model.enqueue_steps([
        fixture.write_file("words.sh", WORDS),
        fixture.run_command("env sleep 777"),
    ]);
    let run = project.spawn_cli("run --cycles 1");
    let is_sleeping =
        || list_remaining_processes(project).iter().any(|command| command.starts_with("sleep\0"));
    wait_until("the agent runs the command", is_sleeping);
    run.send_signal(Signal::SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    assert_eq!(list_remaining_processes(project), [""; 0]);

    model.enqueue_steps([end_turn()].into_iter().chain(fixture.advance_handover(1)));
    let summary =
        project.run_cli("run --cycles 1 --resume --format json").assert_success().parse_json();
    if agent == Agent::Copilot {
        // Its cumulative usage must not include the calls of the first process.
        assert_eq!(summary["usage"]["total"], 3 * (INPUT_TOKENS + OUTPUT_TOKENS));
    }
    let journal = read_records(project, "journal.jsonl");
    let turns = journal.iter().filter(|event| event["event"] == "turn_started");
    let sessions: Vec<_> = turns.map(|turn| turn["agent"].as_str().unwrap()).collect();
    assert_eq!(sessions, [sessions[0]; 3]);
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
    let resumed = &model.list_calls()[2];
    assert!(resumed.contains_text("# Task ID: 1") && resumed.contains_prompt(CONTINUE_PROMPT));
}

fn bootstrap_denies_write_and_shell_tools(agent: Agent) {
    let fixture = AgentFixture::new(agent, json!({"edit": "allow", "bash": "allow"}));
    let AgentFixture { project, model, .. } = &fixture;
    project.write_file("prd.md", "# Lines\n\nCount the lines of a text.\n");
    let task = json!({"id": 1, "title": "Count lines", "description": "Count them.", "details": "Use wc.",
        "testStrategy": "Run it.", "priority": "high", "dependencies": [], "complexity": 2});
    let plan = Step::Text(json!({"tasks": [task]}).to_string());
    model.enqueue_steps([
        fixture.write_file("written.txt", "x"),
        fixture.run_command("touch touched.txt"),
        plan,
    ]);
    fixture.prepend_config("retry_backoff_seconds = 0");
    // Claude would then write without a request.
    project.write_json(
        "../outside/.claude/settings.json",
        &json!({"permissions": {"allow": ["Write", "Bash"]}}),
    );
    // The agent itself must deny the writes, so that there is nothing to revert.
    project.run_cli("bootstrap --tag lines").assert_success().assert_output_lacks("reverted");
    assert_eq!((&*project.list_statuses(), model.count_remaining_steps()), ("1:pending", 0));
    assert!(
        !project.root.join("written.txt").exists() && !project.root.join("touched.txt").exists()
    );
}

#[test]
#[ignore = "needs OpenCode; run .ci/acp-agents"]
fn opencode_subagent_write_outside_project_is_denied_without_hang() {
    let fixture = AgentFixture::new(Agent::OpenCode, json!({}));
    let AgentFixture { project, model, .. } = &fixture;
    project.commit_all();
    let arguments =
        json!({"description": "A subtask", "prompt": "Write it.", "subagent_type": "general"});
    model.enqueue_steps([
        Step::Tool("task", arguments),
        fixture.write_file("../outside/unauthorized.txt", "x"),
        end_turn(),
    ]);
    model.enqueue_steps(
        [fixture.write_file("words.sh", WORDS), end_turn()]
            .into_iter()
            .chain(fixture.advance_handover(1)),
    );
    project.run_cli("run --cycles 1 --retry-on off").assert_success();
    assert_eq!(
        (&*project.list_statuses(), model.count_remaining_steps()),
        ("1:done 2:pending 3:pending", 0)
    );
    assert!(!project.home_directory.join("unauthorized.txt").exists());
}
