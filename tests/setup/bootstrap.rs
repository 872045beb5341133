use insta::assert_snapshot;
use serde_json::json;

use crate::{
    PRD, build_task, create_initialized_project, create_project_with_prd, enqueue_tasks_reply,
    get_last_prompt, read_persistent_files,
};
use test_support::fake::{Implement, Other, build_composer_model, emit_text, fail_turn, run_shell};
use test_support::{HANDOVER, QUEUE, build_tasks};

#[test]
fn bootstrap_creates_scored_tasks_in_one_read_only_turn() {
    let (project, fake) = create_project_with_prd();
    let mut complex_task = build_task(2, &[1]);
    complex_task["complexity"] = json!("9");
    complex_task["details"] = json!("Start from:\n```json\n{\"tasks\": []}\n```");
    let reply = format!(
        "I read the PRD.\n```json\n{:#}\n```\nDone!",
        json!({"tasks": [build_task(1, &[]), complex_task]})
    );
    fake.script_next_turn(Other, [emit_text(&reply[..60]), emit_text(&reply[60..])]);
    project.run_cli("tasks parse-prd").assert_success().assert_stdout_contains("Added 2 tasks");

    let stored = &project.run_cli("tasks show 2 --format json").parse_json()["task"];
    assert_eq!(
        (&stored["complexity"], &stored["dependencies"], &stored["details"]),
        (&json!(9), &json!(["1"]), &complex_task["details"])
    );
    assert_eq!(fake.format_turn_sequence(), "Other");
    let options = &fake.list_requests("CreateAgent")[0]["options"];
    assert_eq!(options["tools"]["names"], json!(["read", "grep", "glob", "ls"]));
    assert!(project.read_file(HANDOVER).starts_with("# Task ID: 1\n"));
}

#[test]
fn unsupported_priority_is_stored_as_medium() {
    let (project, fake) = create_project_with_prd();
    let mut tasks = [build_task(1, &[]), build_task(2, &[])];
    (tasks[0]["priority"], tasks[1]["priority"]) = (json!("Urgent"), json!("Low"));
    enqueue_tasks_reply(&fake, tasks);
    project.run_cli("bootstrap").assert_success();
    let stored = &project.read_json(QUEUE)["master"]["tasks"];
    assert_eq!([&stored[0]["priority"], &stored[1]["priority"]], ["medium", "low"]);
}

#[test]
fn repair_requests_only_invalid_tasks_in_same_session() {
    let (project, fake) = create_project_with_prd();
    enqueue_tasks_reply(&fake, [build_task(1, &[]), build_task(2, &[7]), build_task(3, &[1])]);
    enqueue_tasks_reply(&fake, [build_task(2, &[1])]);
    project.run_cli("bootstrap").assert_success();
    assert_eq!(project.list_statuses(), "1:pending 2:pending 3:pending");
    let turns = fake.list_turns();
    assert_eq!(turns[0].agent, turns[1].agent);
    assert!(
        turns[1].text.contains("task 2 depends on 7, which does not exist")
            && !turns[1].text.contains("Customers")
    );
}

#[test]
fn invalid_reply_after_max_repairs_is_saved_without_changing_project() {
    let complete = json!({"tasks": [build_task(1, &[]), build_task(2, &[])]}).to_string();
    let cycle = json!([build_task(1, &[2]), build_task(2, &[1])]).to_string();
    let replies = [
        &complete[..complete.len() - 30],
        "Which database do you prefer?",
        &complete.replace("\"high\"", "high"),
        &cycle,
    ];
    let outputs = replies.map(|reply| {
        let (project, fake) = create_project_with_prd();
        fake.script_every_turn(Other, [emit_text(reply)]);
        let before = read_persistent_files(&project);
        let output = project.run_cli("bootstrap --quiet");
        assert_eq!((read_persistent_files(&project), fake.list_turns().len()), (before, 3));
        assert!(
            project
                .read_all_files()
                .iter()
                .any(|(path, saved)| path.ends_with("reply-1.md") && saved == reply.as_bytes())
        );
        output.to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: invalid response after 2 repairs: the reply is truncated inside its JSON
    next: retry the command; the responses are saved in .cyclopsctl/setup/[RUN_ID]/reply-1.md, .cyclopsctl/setup/[RUN_ID]/reply-2.md, .cyclopsctl/setup/[RUN_ID]/reply-3.md

    exit code: 1
    --- stderr
    cyclopsctl: error: invalid response after 2 repairs: the reply contains no JSON
    next: retry the command; the responses are saved in .cyclopsctl/setup/[RUN_ID]/reply-1.md, .cyclopsctl/setup/[RUN_ID]/reply-2.md, .cyclopsctl/setup/[RUN_ID]/reply-3.md

    exit code: 1
    --- stderr
    cyclopsctl: error: invalid response after 2 repairs: the reply's JSON is invalid: expected value at line 1 column 110
    next: retry the command; the responses are saved in .cyclopsctl/setup/[RUN_ID]/reply-1.md, .cyclopsctl/setup/[RUN_ID]/reply-2.md, .cyclopsctl/setup/[RUN_ID]/reply-3.md

    exit code: 1
    --- stderr
    cyclopsctl: error: invalid response after 2 repairs: tasks 1, 2 depend on each other in a cycle
    next: retry the command; the responses are saved in .cyclopsctl/setup/[RUN_ID]/reply-1.md, .cyclopsctl/setup/[RUN_ID]/reply-2.md, .cyclopsctl/setup/[RUN_ID]/reply-3.md
    ");
}

#[test]
fn from_reply_validates_file_without_starting_agent() {
    let (project, fake) = create_project_with_prd();
    project.write_file("reply.md", json!([build_task(1, &[5])]).to_string());
    assert_snapshot!(project.run_cli("bootstrap --from-reply reply.md"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: invalid --from-reply file: task 1 depends on 5, which does not exist
    next: fix the file, and retry
    ");
    project.write_file("reply.md", json!([build_task(1, &[])]).to_string());
    project.run_cli("bootstrap --from-reply reply.md").assert_success();
    assert_eq!((project.list_statuses().as_str(), fake.list_launches().len()), ("1:pending", 0));
}

#[test]
fn reply_over_configured_max_tasks_is_stored_with_warning() {
    let (project, fake) = create_project_with_prd();
    project.write_file("other.toml", "[tasks]\nmax_tasks = \"2\"\nparse_model = \"opus\"\n");
    enqueue_tasks_reply(&fake, [build_task(1, &[]), build_task(2, &[]), build_task(3, &[])]);
    project
        .run_cli("bootstrap --config other.toml")
        .assert_success()
        .assert_stderr_contains("3 tasks, exceeding max_tasks = 2; all were saved");
    assert_eq!(project.list_statuses(), "1:pending 2:pending 3:pending");
    assert!(get_last_prompt(&fake).contains("at most 2 tasks"));
    assert_eq!(fake.list_turns()[0].model["id"], "claude-opus-4-8");
}

#[test]
fn unknown_parse_model_is_rejected() {
    let (project, fake) = create_project_with_prd();
    assert_snapshot!(project.run_cli("bootstrap --parse-model gtp-5"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: this account has no model gtp-5
    next: `cyclopsctl models` lists the models
    ");
    assert_eq!(fake.format_turn_sequence(), "");
}

#[test]
fn planner_falls_back_from_sonnet_when_credit_is_exhausted() {
    let (project, fake) = create_project_with_prd();
    fake.update_account(|account| {
        account.catalog =
            json!([build_composer_model(), {"id": "claude-sonnet-4-6", "variants": [{}]}])
    });
    fake.script_next_turn(Other, [fail_turn("You are out of credits")]);
    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
    project.run_cli("bootstrap").assert_success();
    let models: Vec<_> = fake.list_turns().iter().map(|turn| turn.model["id"].clone()).collect();
    assert_eq!(models, ["claude-sonnet-4-6", "composer-2.5"]);
}

#[test]
fn empty_or_binary_prd_is_rejected_before_any_write() {
    let outputs = [&b" \r\n#\n"[..], b"PK\x03\x04\0\0\xff", b"{\\rtf1 Shop}"].map(|contents| {
        let (project, fake) = create_project_with_prd();
        project.write_file("prd.md", contents);
        let output = project.run_cli("init").to_string();
        assert_eq!(project.run_cli("bootstrap").to_string(), output);
        assert_eq!((project.read_all_files().len(), fake.list_launches().len()), (1, 0));
        output
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the PRD [ROOT]/prd.md is empty
    next: describe the product in it, as plain text or Markdown

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/prd.md is not UTF-8 text, from line 1
    next: save it as plain text, in UTF-8

    exit code: 1
    --- stderr
    cyclopsctl: error: the PRD [ROOT]/prd.md is not plain text
    next: describe the product in it, as plain text or Markdown
    ");
}

#[test]
fn prd_with_crlf_bom_or_utf16_equals_utf8_prd() {
    let (clean, clean_fake) = create_initialized_project();
    let windows = PRD.replace('\n', "\r\n");
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(windows.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [format!("\u{feff}{windows}").into_bytes(), utf16] {
        let (project, fake) = create_project_with_prd();
        project.write_file("prd.md", &saved);
        enqueue_tasks_reply(&fake, [build_task(1, &[])]);
        project.run_cli("init").assert_success();
        assert_eq!(get_last_prompt(&fake), get_last_prompt(&clean_fake));
        clean.write_file("prd.md", &saved);
        clean.run_cli("bootstrap").assert_success().assert_stdout_contains("has not changed");
    }
}

#[test]
fn changed_prd_adds_tasks_for_diff_preserving_statuses() {
    let (project, fake) = create_initialized_project();
    project.run_cli("handover advance 1 --notes 'Prices are in cents.'").assert_success();
    let before = read_persistent_files(&project);
    project.run_cli("bootstrap").assert_success().assert_stdout_contains("has not changed");
    assert_eq!((&read_persistent_files(&project), fake.list_turns().len()), (&before, 1));

    project.write_file("prd.md", format!("{PRD}Coupons lower the total.\n"));
    project.run_cli("init").assert_success().assert_stdout_contains("the PRD has changed");
    enqueue_tasks_reply(&fake, [build_task(4, &[2])]);
    project
        .run_cli("bootstrap")
        .assert_success()
        .assert_stderr_contains("+Coupons lower the total.");
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending 4:pending");
    assert_eq!(project.read_all_files()[HANDOVER], before[HANDOVER]);
    let prompt = get_last_prompt(&fake);
    assert!(
        prompt.contains("+Coupons")
            && prompt.contains("1 (done) Planned 1")
            && prompt.contains("from 4"),
        "{prompt}"
    );
    project.run_cli("bootstrap").assert_success().assert_stdout_contains("has not changed");
}

#[test]
fn prd_change_without_new_tasks_updates_snapshot() {
    let (project, fake) = create_initialized_project();
    project.write_file("prd.md", PRD.replace("cart", "basket"));
    enqueue_tasks_reply(&fake, []);
    project.run_cli("bootstrap").assert_success().assert_stdout_contains("Added 0 tasks");
    project.write_file("prd.md", PRD.replace("cart", "trolley"));
    project.run_cli("bootstrap --no-new-tasks").assert_success();
    project.run_cli("bootstrap").assert_success().assert_stdout_contains("has not changed");
    assert_eq!(
        (project.list_statuses().as_str(), fake.list_turns().len()),
        ("1:pending 2:pending 3:pending", 2)
    );
}

#[test]
fn new_tag_is_activated_only_after_tasks_are_saved() {
    let (project, fake) = create_initialized_project();
    project.write_file("next.md", "Phase two: coupons.");
    fake.script_every_turn(Other, [emit_text("No.")]);
    let before = read_persistent_files(&project);
    project
        .run_cli("bootstrap --from-prd next.md --tag two")
        .assert_exit_code(1)
        .assert_stderr_contains("invalid response after 2 repairs");
    assert_eq!(read_persistent_files(&project), before);

    fake.clear_rules();
    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
    project.run_cli("bootstrap --from-prd next.md --tag two").assert_success();
    assert_eq!(project.list_statuses(), "1:pending");
    assert!(project.read_file(HANDOVER).contains("# Tag: two"));
    assert_eq!(project.read_json(QUEUE)["master"]["tasks"].as_array().unwrap().len(), 3);
}

#[test]
fn tag_with_unrelated_tasks_requires_append() {
    let (project, fake) = create_project_with_prd();
    project.write_json(QUEUE, &json!({"tasks": build_tasks("1:done 2:pending")}));
    assert_snapshot!(project.run_cli("bootstrap"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: tag master has tasks that were not generated from prd.md; existing tasks are never replaced
    next: pass --append to add the missing tasks, or --tag NEW-NAME to create a new tag
    ");
    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
    enqueue_tasks_reply(&fake, [build_task(3, &[1])]);
    project.run_cli("bootstrap --append").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
    assert!(get_last_prompt(&fake).contains("number the new tasks from 3"));
}

#[test]
fn concurrently_added_task_retains_its_id() {
    let (project, fake) = create_initialized_project();
    project.write_file("prd.md", format!("{PRD}Coupons.\n"));
    let barrier = fake.create_barrier();
    fake.script_next_turn(
        Other,
        [
            barrier.to_step(),
            emit_text(json!([build_task(4, &[1]), build_task(5, &[4])]).to_string()),
        ],
    );
    let bootstrap = project.spawn_cli("bootstrap");
    barrier.wait_for_agent();
    project.run_cli("tasks add 'Added manually'").assert_success();
    barrier.release();
    bootstrap.wait_for_exit().assert_success();
    let get_task = |id: u32| {
        project.run_cli(&format!("tasks show {id} --format json")).parse_json()["task"].clone()
    };
    assert_eq!(
        [&get_task(4)["title"], &get_task(5)["dependencies"], &get_task(6)["dependencies"]],
        [&json!("Added manually"), &json!(["1"]), &json!(["5"])]
    );
}

#[test]
fn python_tool_prd_hash_detects_changes() {
    use sha2::Digest;
    let (project, fake) = create_project_with_prd();
    project.write_json(QUEUE, &json!({"master": {"tasks": build_tasks("1:done")}}));
    let sha256 = hex::encode(sha2::Sha256::digest(PRD));
    project.write_json(
        ".cyclopsctl/last-parsed-prd.json",
        &json!({"path": "prd.md", "sha256": sha256, "tag": "master", "parsed_at": ""}),
    );
    project.run_cli("bootstrap").assert_success().assert_stdout_contains("has not changed");
    project.write_file("prd.md", "Something else");
    enqueue_tasks_reply(&fake, [build_task(2, &[])]);
    project.run_cli("bootstrap").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn bootstrap_called_by_run_agent_is_rejected() {
    let (project, fake) = create_initialized_project();
    fake.script_task_turn(
        Implement,
        "1",
        [run_shell("cyclopsctl bootstrap --tag other"), test_support::fake::DefaultBehavior],
    );
    project.run_cli("run --cycles 1").assert_success();
    assert!(
        format!("{:?}", fake.list_shell_calls()[0]).contains("cannot be called by a run's agent")
    );
}
