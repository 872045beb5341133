//! Traceability from a PRD's requirement ids to tasks, prompts and the report.

use serde_json::{Value, json};
use test_support::fake::{
    Implement, Other, create_runnable_project, delete_file, emit_text, write_file,
};
use test_support::{HANDOVER, Project};

use crate::{build_task, create_project_with_prd, enqueue_tasks_reply, get_last_prompt};

const PRD: &str = "# Shop\n\n### FR-1\n\nFill a cart.\n\nAcceptance criteria:\n\n- It persists.\n\n\
                   ### FR-2\n\nShow the total.\n\n## Other\n\n- NFR-1: Respond in 1 s.\n";

fn build_citing_task(id: u32, details: &str) -> Value {
    let mut task = build_task(id, &[]);
    task["details"] = json!(details);
    task
}

#[test]
fn planning_repairs_coverage_in_same_session() {
    let (project, fake) = create_project_with_prd();
    project.write_file("prd.md", PRD);
    enqueue_tasks_reply(&fake, [build_citing_task(1, "fr-1, FR-9, UTF-8")]);
    enqueue_tasks_reply(&fake, [build_citing_task(1, "FR-1"), build_citing_task(2, "FR-2/NFR-1")]);
    project.run_cli("bootstrap").assert_success().assert_output_lacks("warning: no task cites");
    let (turns, repair) = (fake.list_turns(), get_last_prompt(&fake));
    assert_eq!(turns[0].agent, turns[1].agent);
    assert!(repair.contains("no task cites FR-2, NFR-1"), "{repair}");
    assert!(repair.contains("task 1 cites FR-9, which"), "{repair}");
    project.run_cli("tasks validate").assert_success().assert_stdout_contains("0 warnings");
}

#[test]
fn incomplete_or_invalid_repair_leaves_warnings() {
    for repair in [r#"{"tasks": []}"#, "no JSON"] {
        let (project, fake) = create_project_with_prd();
        project.write_file("prd.md", PRD);
        enqueue_tasks_reply(&fake, [build_citing_task(1, "FR-1 FR-9")]);
        fake.script_next_turn(Other, [emit_text(repair)]);
        project.run_cli("bootstrap").assert_success().assert_stderr_contains("NFR-1; task 1");
        assert_eq!(fake.list_turns().len(), 2);
        project
            .run_cli("tasks validate")
            .assert_success()
            .assert_stdout_contains("no task cites FR-2, NFR-1")
            .assert_stdout_contains("task 1 cites FR-9");
    }
}

#[test]
fn prompts_and_report_trace_cited_requirements() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("prd.md", PRD);
    project.run_cli("tasks edit 1 --details FR-1").assert_success();
    project.run_cli("tasks edit 2 --details FR-2").assert_success();
    project.run_cli("run --cycles 1 --review always").assert_success();
    for prompt in [fake.list_turns().remove(0).text, fake.list_reviews().remove(0).text] {
        assert!(prompt.contains("It persists.") && !prompt.contains("the total."), "{prompt}");
    }
    assert!(project.read_file(HANDOVER).contains("Show the total."));
    project
        .run_cli("report --requirements")
        .assert_success()
        .assert_stdout_contains("FR-1\t1\tdone\t1: ")
        .assert_stdout_contains("FR-2\t2\tpending\t-\nNFR-1\t-\tuncovered\t-\n");
    let report = project.run_cli("report --requirements --format json").parse_json();
    assert_eq!(report["requirements"][0]["tasks"][0]["evidence"], "review");
    project
        .run_cli("report --requirements --format markdown")
        .assert_success()
        .assert_stdout_contains("| Requirement | Tasks | Status | Evidence |\n|---|---|---|---|\n")
        .assert_stdout_contains("| FR-1 | 1 | done | 1: review |\n| FR-2 | 2 | pending | - |\n");
}

#[test]
fn review_cites_requirements_as_of_cycle_start() {
    for edit in [write_file("prd.md", PRD.replace("It persists.", "None.")), delete_file("prd.md")]
    {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file("prd.md", PRD);
        project.run_cli("tasks edit 1 --details FR-1").assert_success();
        fake.script_next_turn(Implement, [edit, write_file("cart.txt", "cart")]);
        project.run_cli("run --cycles 1 --review always").assert_success();
        let prompt = fake.list_reviews().remove(0).text;
        assert!(prompt.contains("\n-- It persists.\n"), "the diff lacks the edit: {prompt}");
        assert!(prompt.contains("\n- It persists.\n") && !prompt.contains("\n- None."), "{prompt}");
    }
}

#[test]
fn report_parses_each_definition_syntax() {
    let project = Project::with_tasks("1:pending");
    let prd = "\u{feff}## 1.1 FR-1: A\n## Other\n- [ ] req-001 B\n  C\n- UTF-8: text\n\
               - SHA-256\n\n```\n- FR-7: code\n```\n\n| NFR-2 | D |\n| FR-1 | E |\n\n**US-3:** F\n";
    project.write_file("prd.md", prd.replace('\n', "\r\n"));
    let report = project.run_cli("report --requirements --format json").parse_json();
    let rows = report["requirements"].as_array().unwrap().iter();
    let actual: Vec<_> = rows.map(|row| json!([row["id"], row["text"]])).collect();
    let expected = json!([["FR-1", "A"], ["req-001", "B\n  C"], ["NFR-2", "D"], ["US-3", "F"]]);
    assert_eq!(json!(actual), expected);
}

#[test]
fn report_requires_prd_with_ids() {
    let project = Project::with_tasks("1:pending");
    project.run_cli("report --requirements").assert_exit_code(1).assert_stderr_contains("no PRD");
    project.write_file("prd.md", "Use UTF-8.\n");
    let output = project.run_cli("report --requirements");
    output.assert_exit_code(1).assert_stderr_contains("defines no requirement ids");
}
