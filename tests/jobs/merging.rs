use test_support::fake::*;

use crate::*;

#[test]
fn independent_tasks_overlap_and_dependent_task_sees_their_files() {
    let (project, fake) = create_project("1:pending 2:pending 3:pending:1,2");
    let barriers = ["1", "2"].map(|task| {
        let barrier = fake.create_barrier();
        let notes = format!("cyclopsctl handover advance {task} --notes 'Note {task}.'");
        let fact = run_shell(format!("echo '- Fact {task}.' >>ai-context.md && {notes}"));
        fake.script_task_turn(Implement, task, [barrier.to_step(), DefaultBehavior]);
        fake.script_task_turn(Update, task, [fact]);
        barrier
    });
    fake.script_task_turn(Implement, "3", [run_shell("ls task-*.txt >seen.txt")]);
    let run = project.spawn_cli("run --cycles 9 --jobs 3");
    barriers.iter().for_each(Barrier::wait_for_agent);
    barriers[0].release();
    wait_for_status(&project, "1:done");
    barriers[1].release();
    run.wait_for_exit().assert_success();

    assert_eq!(list_commits(&project), ["Task 1: Title 1", "Task 2: Title 2", "Task 3: Title 3"]);
    assert_eq!(project.read_file("seen.txt"), "task-1.txt\ntask-2.txt\n");
    assert_eq!(project.read_file("ai-context.md"), "- First fact.\n- Fact 1.\n- Fact 2.\n");
    let turns = fake.list_turns();
    let last_task = turns.iter().rfind(|turn| turn.prompt == Implement).unwrap();
    assert!(last_task.text.contains("Note 1.\n\nNote 2."), "{}", last_task.text);
    assert!(project.run_git("show --name-only main~2").contains(test_support::QUEUE));
    assert_nothing_remains(&project);
}

#[test]
fn conflict_is_resolved_by_its_own_agent_without_a_configured_correction() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_task_turn(
        Correction,
        "2",
        [run_shell("grep -q '^<<<<<<<' shared.txt && echo both >shared.txt")],
    );
    run_overlapping(
        &project,
        &fake,
        "echo one >shared.txt",
        "echo two >shared.txt; echo new >two.txt",
        "",
    )
    .assert_success();

    assert_eq!(project.run_git("show main:shared.txt main:two.txt"), "both\nnew");
    assert_eq!(fake.list_requests("CreateAgent").len(), 2);
    assert_eq!(list_commits(&project), ["Task 1: Title 1", "Task 2: Title 2"]);
    assert_nothing_remains(&project);
}

#[test]
fn unresolved_conflict_markers_are_never_merged() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_every_turn(Correction, [run_shell("true")]);
    run_overlapping(
        &project,
        &fake,
        "echo one >shared.txt",
        "echo two >shared.txt",
        "--keep-going --corrections 2",
    )
    .assert_exit_code(2);

    assert_eq!(project.list_statuses(), "1:done 2:blocked");
    assert_eq!(project.run_git("show main:shared.txt"), "one");
}

#[test]
fn changes_that_fail_only_together_block_the_second_task() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_every_turn(Correction, [run_shell("true")]);
    let output = run_overlapping(
        &project,
        &fake,
        "touch left",
        "echo work >right",
        "--keep-going --format json",
    );

    assert_eq!(project.list_statuses(), "1:done 2:blocked");
    assert_eq!(project.run_git("log --format=%s main -- right"), "");
    let branch = output.assert_exit_code(2).parse_json()["cycles"][1]["branch"].clone();
    assert_eq!(project.run_git(&format!("show {}:right", branch.as_str().unwrap())), "work");
}

#[test]
fn tasks_added_by_two_agents_get_distinct_ids() {
    let (project, fake) = create_project("1:pending 2:pending");
    let add = |name| format!("touch {name}.txt && cyclopsctl tasks add {name}");
    run_overlapping(&project, &fake, &add("First"), &add("Second"), "").assert_success();

    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending 4:pending");
    assert_eq!(
        [2, 3].map(|index| read_task(&project, index)["title"].clone()),
        ["First", "Second"]
    );
}

#[test]
fn failure_starts_no_new_task_and_lets_running_tasks_finish() {
    let (project, fake) = create_project("1:pending 2:pending 3:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [write_file("broken", "")]);
    fake.script_task_turn(Implement, "2", [barrier.to_step(), DefaultBehavior]);
    let run = project.spawn_cli("run --cycles 3 --jobs 2");
    barrier.wait_for_agent();
    run.wait_for_output("task 1: unverified");
    barrier.release();
    run.wait_for_exit().assert_exit_code(2).assert_stdout_contains("--resume");
    assert_eq!(project.list_statuses(), "1:pending 2:done 3:pending");

    fake.script_task_turn(Correction, "1", [delete_file("broken"), write_file("fixed.txt", "")]);
    project.run_cli("run --resume --cycles 2 --jobs 2").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert_nothing_remains(&project);
}

#[test]
fn task_blocked_by_its_agent_is_saved_to_a_branch() {
    let (project, fake) = create_project("1:pending 2:pending");
    let block = run_shell(
        "echo half >half.txt; cyclopsctl tasks set-status --id 1 --status blocked --reason 'No key'",
    );
    fake.script_task_turn(Implement, "1", [block]);
    let output = project.run_cli("run --cycles 2 --worktree --format json").assert_exit_code(3);

    assert_eq!(project.list_statuses(), "1:blocked 2:done");
    assert_eq!(read_task(&project, 0)["statusReason"], "No key");
    let branch = output.parse_json()["cycles"][0]["branch"].clone();
    assert_eq!(project.run_git(&format!("show {}:half.txt", branch.as_str().unwrap())), "half");
    assert_eq!(project.run_git("ls-files half.txt"), "");
}

#[test]
fn acceptance_command_must_pass_on_the_merged_tree() {
    let (project, fake) = create_project("1:pending 2:pending");
    project.run_cli("tasks edit 2 --acceptance 'test -e two -a ! -e one'").assert_success();
    fake.script_every_turn(Correction, [run_shell("true")]);
    run_overlapping(&project, &fake, "touch one", "touch two", "--keep-going")
        .assert_exit_code(2)
        .assert_stderr_contains("on top of the tasks merged since");
    assert_eq!(project.list_statuses(), "1:done 2:blocked");
}

#[test]
fn secrets_in_workflow_files_are_in_no_commit() {
    const SECRET: &str = "sk-made-up-0123456789abcdef";
    let (project, fake) = create_project("1:pending 2:pending:1");
    project.write_file(".env", format!("SERVICE_API_KEY={SECRET}\n"));
    project.write_file("ai-context.md", format!("- The user's key is {SECRET}.\n"));
    let leak = format!(
        "echo '- Use {SECRET}.' >>ai-context.md && cyclopsctl tasks add 'Rotate {SECRET}' && \
         cyclopsctl handover advance 1 --notes 'Note {SECRET}.' && \
         sed s/Note/{SECRET}/ <current-handover-prompt.md >$HOME/handover && \
         cp $HOME/handover current-handover-prompt.md"
    );
    fake.script_task_turn(Update, "1", [run_shell(leak)]);
    let commit = format!("touch two && git add two && git commit -qm 'Use {SECRET}'");
    fake.script_task_turn(Implement, "2", [run_shell(commit)]);
    project.run_cli("run --cycles 2 --jobs 2").assert_success().assert_output_lacks(SECRET);

    let history = project.run_git("log --patch --branches");
    assert!(history.contains("- Use [redacted].") && history.contains("Rotate [redacted]"));
    assert!(!history.contains(SECRET), "{history}");
    assert!(
        project.read_file("ai-context.md").starts_with(&format!("- The user's key is {SECRET}"))
    );
}

#[test]
fn agent_git_commands_cannot_move_the_branch() {
    for script in [
        "git switch -qc feature && touch work && git add work && git commit -qm Work",
        "touch work && git add work && git commit -qm Work; git checkout -q main; git branch -f main",
        "touch work && git stash -qu && git stash pop -q",
    ] {
        let (project, fake) = create_project("1:pending 2:pending");
        run_overlapping(&project, &fake, "touch one", &format!("{script}; true"), "")
            .assert_success();
        assert_eq!(list_commits(&project), ["Task 1: Title 1", "Task 2: Title 2"], "{script}");
        assert_eq!(project.run_git("ls-files one work"), "one\nwork");
        assert_eq!(project.run_git("status --short"), "");
    }
}

#[test]
fn dependents_of_a_failed_task_do_not_start() {
    let (project, fake) = create_project("1:pending 2:pending:1 3:pending");
    fake.script_task_turn(Implement, "1", [write_file("broken", "")]);
    project.run_cli("run --cycles 3 --jobs 2 --keep-going").assert_exit_code(2);
    assert_eq!(project.list_statuses(), "1:blocked 2:pending 3:done");
    assert!(!fake.format_turn_sequence().contains(":2"));
}
