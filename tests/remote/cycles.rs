use crate::*;

const LAUNCHER: &str = "exec \"$@\"";

#[test]
fn queue_runs_on_workers_and_conflict_returns_to_its_agent() {
    let (project, fake) =
        create_project("1:pending 2:pending 3:pending:1,2", LAUNCHER, "slots = 2");
    let barriers = ["1", "2"].map(|task| {
        let fact = format!("echo '- Fact {task}.' >>ai-context.md");
        let advance = format!("cyclopsctl handover advance {task} --notes 'Note {task}.'");
        fake.script_task_turn(Update, task, [run_shell(format!("{fact} && {advance}"))]);
        script_barrier(&fake, Implement, task, &[write_file("shared.txt", format!("{task}\n"))])
    });
    let resolve = "grep -q '^<<<<<<<' shared.txt && echo both >shared.txt";
    fake.script_task_turn(Correction, "2", [run_shell(resolve)]);
    fake.script_task_turn(Implement, "3", [run_shell("cp shared.txt seen.txt")]);
    let run = project.spawn_cli(&format!("{RUN} --format json"));
    barriers.iter().for_each(Barrier::wait_for_agent);
    assert_eq!(project.list_statuses().matches("pending").count(), 3);
    project.run_cli("status").assert_stdout_contains("box-2: implement");
    barriers[0].release();
    test_support::wait_until("task 1", || project.list_statuses().contains("1:done"));
    barriers[1].release();
    let summary = run.wait_for_exit().assert_success().parse_json();

    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert_eq!(project.read_file("seen.txt"), "both\n");
    assert_eq!(project.read_file("ai-context.md"), "- First fact.\n- Fact 1.\n- Fact 2.\n");
    assert_eq!(project.run_git("rev-list --count main"), "4");
    let turns = fake.list_turns();
    assert!(turns[5].text.contains("Note 1.\n\nNote 2."), "{}", turns[5].text);
    assert_eq!((&summary["usage"]["total"], &summary["cost_cents"]), (&7000.into(), &35.0.into()));
    for launch in fake.list_launches() {
        assert!(launch.working_directory.starts_with(get_worker_directory(&project)));
    }
    project.run_cli("logs --task 3").assert_stdout_contains("cp shared.txt seen.txt");
    assert_nothing_remains(&project, &fake);
}

#[test]
fn diff_report_and_undo_work_for_a_remote_task() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    fake.script_task_turn(Implement, "1", [run_shell("echo new >>shared.txt; echo 1 >added.txt")]);
    project.run_cli(RUN).assert_success();
    project.run_cli("diff 1").assert_stdout_contains("+new").assert_output_lacks("tasks.json");
    let report = project.run_cli("report --format json").parse_json();
    assert_eq!(report["runs"][0]["cycles"][0]["files"][1]["path"], "shared.txt", "{report}");

    project.run_cli("undo 1 --yes").assert_success();
    assert_eq!(project.read_file("shared.txt"), "original\n");
    assert!(!project.root.join("added.txt").exists());
    assert_eq!(project.list_statuses(), "1:pending");
}

#[test]
fn failed_task_is_saved_on_a_branch_and_retried_from_it() {
    let (project, fake) = create_project("1:pending 2:pending", LAUNCHER, "");
    fake.script_task_turn(Implement, "1", [run_shell("echo work >work.txt; touch broken")]);
    let output = project.run_cli(&format!("{RUN} --keep-going --format json")).assert_exit_code(2);
    let branch = output.parse_json()["cycles"][0]["branch"].as_str().unwrap().to_owned();
    assert_eq!(project.run_git(&format!("show {branch}:work.txt")), "work");
    assert_eq!(project.list_statuses(), "1:blocked 2:done");

    project.run_cli("tasks retry 1 --from-branch --note 'Delete the file.'").assert_success();
    fake.script_task_turn(Implement, "1", [run_shell("rm broken")]);
    project.run_cli(RUN).assert_success();
    assert_eq!(project.read_file("work.txt"), "work\n");
    assert!(fake.list_turns().iter().any(|turn| turn.text.contains("Delete the file.")));
}

#[test]
fn open_cycle_moves_only_to_a_named_worker() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    fake.script_task_turn(Implement, "1", [run_shell("echo work >work.txt; touch broken")]);
    project.run_cli(RUN).assert_exit_code(2).assert_stderr_contains("the check failed");
    project
        .run_cli("run --resume")
        .assert_exit_code(1)
        .assert_stderr_contains("ran on worker box-1")
        .assert_stderr_contains("--workers local");

    fake.script_task_turn(Correction, "1", [run_shell("rm broken")]);
    project.run_cli("run --resume --workers local").assert_success();
    assert_eq!(project.read_file("work.txt"), "work\n");
    assert_eq!((count_turns(&fake, Implement), list_launcher_pids(&project).len()), (1, 1));
    assert_nothing_remains(&project, &fake);
}

#[test]
fn worker_retains_its_clone_and_receives_only_new_commits() {
    let (project, _fake) = create_project("1:pending 2:pending", "tee ~/input | \"$@\"", "");
    let mut generator = fastrand::Rng::with_seed(1);
    project.write_file("large.bin", Vec::from_iter((0..1_000_000).map(|_| generator.u8(..))));
    let config = project.read_file("cyclopsctl.toml");
    let setup = "worktree_setup = 'echo $CYCLOPSCTL_WORKER_INDEX >>~/setups'\n";
    project.write_file("cyclopsctl.toml", [setup, &config].concat());
    project.run_git("add .");
    project.run_git("commit --quiet -m large");
    let sizes = [0; 2].map(|_| {
        project.run_cli("run --workers box --forward-keys --cycles 1").assert_success();
        fs::metadata(project.home_directory.join("input")).unwrap().len()
    });
    assert!(sizes[0] > 1_000_000 && sizes[1] < 100_000, "{sizes:?}");
    assert_eq!(fs::read_to_string(project.home_directory.join("setups")).unwrap(), "0\n1\n");
}

#[test]
fn project_in_a_subdirectory_of_a_shallow_clone_runs_with_its_profile() {
    let (mut project, fake) =
        create_project("1:pending", LAUNCHER, "[profile.night]\ncommit_message = 'Night {{ id }}'");
    fs::create_dir(project.root.join("app")).unwrap();
    project.run_git("mv .cyclopsctl cyclopsctl.toml ai-context.md current-handover-prompt.md update-handover-prompt.md app");
    project.run_git("commit --quiet -m move");
    let url = format!("file://{}", project.root.display());
    project.run_git(&format!("clone --quiet --depth 1 '{url}' ../clone"));
    project.root = project.root.with_file_name("clone").join("app");
    project.run_git("config user.name Test");
    project.run_git("config user.email test@example.com");

    project.run_cli(&format!("{RUN} --profile night")).assert_success();
    assert_eq!(project.run_git("log -1 --format=%s -- task-1.txt"), "Night 1");
    assert_eq!(count_turns(&fake, Implement), 1);
}

#[test]
fn key_reaches_worker_only_with_the_flag_and_is_stored_nowhere() {
    let (project, fake) = create_project("1:pending", "env >~/environment; exec \"$@\"", "");
    project
        .run_cli("run --workers box --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains("worker box-1 failed: CURSOR_API_KEY is not set")
        .assert_stderr_contains("--forward-keys");

    fake.script_task_turn(
        Implement,
        "1",
        [emit_text(format!("The key is {KEY}.")), DefaultBehavior],
    );
    project.run_cli(RUN).assert_success().assert_output_lacks(KEY);
    let arguments = format!("-rl {KEY} . ../outside/worker ../outside/environment");
    let matches = project.build_program_command("grep", &arguments).output().unwrap();
    assert_eq!(
        (matches.status.code(), String::from_utf8_lossy(&matches.stdout)),
        (Some(1), "".into())
    );
}

#[test]
fn workers_own_key_needs_no_key_on_the_coordinator() {
    let launcher = format!("CURSOR_API_KEY={KEY} exec \"$@\"");
    let (mut project, fake) = create_project("1:pending", &launcher, "");
    project.set_variable("CURSOR_API_KEY", "");
    let (start, end) = KEY.split_at(10);
    fake.script_task_turn(Implement, "1", [emit_text(start), emit_text(end), DefaultBehavior]);
    project.run_cli("run --workers box --cycles 1").assert_success();
    project.run_cli("logs").assert_stdout_contains("[redacted]").assert_output_lacks(KEY);
}

#[test]
fn budget_counts_the_usage_of_every_worker() {
    let (project, _fake) =
        create_project("1:pending 2:pending 3:pending:1,2", LAUNCHER, "slots = 2");
    project
        .run_cli(&format!("{RUN} --max-tokens 3500"))
        .assert_exit_code(3)
        .assert_stdout_contains("4000 were used");
    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending");
}

#[test]
fn doctor_proves_each_step_and_names_the_one_that_fails() {
    let (project, _fake) = create_project("1:pending", LAUNCHER, "");
    let list_steps = |arguments: &str| {
        let report = project
            .run_cli(&format!("doctor --format json --workers box {arguments}"))
            .parse_json();
        let findings = report["findings"].as_array().unwrap().iter();
        let steps = findings
            .filter(|finding| finding["detail"].as_str().unwrap().starts_with("worker box: "));
        let steps = steps
            .map(|finding| format!("{}:{}", finding["name"], finding["verdict"]).replace('"', ""));
        Vec::from_iter(steps).join(" ")
    };
    assert_eq!(
        list_steps("--forward-keys"),
        "Launcher:pass Version:pass Git:pass Agent:pass Setup:pass Check:pass"
    );
    assert_eq!(list_steps(""), "Launcher:pass Version:pass Git:pass Agent:fail");
    write_launcher(&project, "exit 255");
    assert_eq!(list_steps(""), "Launcher:fail");
}
