//! Queues on 4 workers, with conflicts, changes that fail only together, user commits and SIGKILL.

use std::time::Duration;
use std::{fs, thread};

use test_support::fake::*;

use crate::*;

/// Every third task appends to one file, and every fourth replaces the one `exclusive-*` file. The
/// script also resolves both kinds of rejection, so it serves every turn but the update.
const AGENT_SCRIPT: &str = r#"
echo "$TASK" >"task-$TASK.txt"
sed -i '/^[<=>]\{7\}/d' shared.txt
test $((TASK % 3)) != 0 || grep -qx "$TASK" shared.txt || echo "$TASK" >>shared.txt
test $((TASK % 4)) != 0 || { rm -f exclusive-*; echo "$TASK" >"exclusive-$TASK"; }
"#;
const EXCLUSIVE_CHECK: &str = "test $(ls | grep -c ^exclusive-) -le 1";
const REMOTE_FLAGS: &str = "--workers box,local --forward-keys";

#[test]
fn invariants_hold_for_16_tasks() {
    assert!(run_queue(16, 1, "--jobs 4") > 0);
}

#[test]
fn invariants_hold_for_12_tasks_on_remote_workers() {
    assert!(run_queue(12, 2, REMOTE_FLAGS) > 0);
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn invariants_hold_for_1000_tasks() {
    let kill_count: u32 = (0..20).map(|seed| run_queue(50, seed, "--jobs 4")).sum();
    println!("1000 tasks, {kill_count} SIGKILLs");
}

#[test]
#[ignore = "takes minutes; run it with --release"]
fn invariants_hold_for_200_tasks_on_remote_workers() {
    let kill_count: u32 = (0..4).map(|seed| run_queue(50, seed, REMOTE_FLAGS)).sum();
    println!("200 tasks, {kill_count} SIGKILLs");
}

/// Returns the number of runs that were killed.
fn run_queue(task_count: u32, seed: u64, worker_flags: &str) -> u32 {
    let mut random = fastrand::Rng::with_seed(seed);
    let format_task = |id: u32| match random.u32(..3) {
        0 if id > 1 => format!("{id}:pending:{} ", random.u32(1..id)),
        _ => format!("{id}:pending "),
    };
    let (project, fake) = create_project(&(1..=task_count).map(format_task).collect::<String>());
    project.write_file(
        "cyclopsctl.toml",
        format!(
            "check = '{EXCLUSIVE_CHECK}'\nreview = 'off'\ncorrections = 1\n\
             [workers.box]\nlauncher = ['env']\nslots = 3\nprogram = '{}'\n",
            test_support::find_binary("cyclopsctl")
        ),
    );
    project.commit_all();
    let base = project.run_git("rev-parse main");
    fake.script_every_turn(Implement, [run_shell(AGENT_SCRIPT)]);
    fake.script_every_turn(Correction, [run_shell(AGENT_SCRIPT)]);
    fake.script_every_turn(Continue, [DefaultBehavior, run_shell(AGENT_SCRIPT)]);

    let (mut kill_count, mut user_files) = (0, Vec::new());
    loop {
        let mut run =
            project.spawn_cli(&format!("run --resume --cycles {task_count} {worker_flags}"));
        let merge_count = count_merges(&project) + random.usize(2..8);
        test_support::wait_until("a merge starts", || {
            run.has_exited() || count_merges(&project) >= merge_count
        });
        if run.has_exited() {
            run.wait_for_exit().assert_success();
            break;
        }
        user_files.extend(commit_as_user(&project, kill_count));
        thread::sleep(Duration::from_millis(random.u64(..150)));
        run.kill();
        kill_count += 1;
        test_support::wait_until("every child has exited", || !has_remaining_process(&project));
    }

    let history = project.run_git(&format!("log --format=%s {base}..main"));
    let shared = project.read_file("shared.txt");
    for id in 1..=task_count {
        assert_eq!(read_task(&project, id as usize - 1)["status"], "done");
        let is_merge = |subject: &&str| *subject == format!("Task {id}: Title {id}");
        assert_eq!(history.lines().filter(is_merge).count(), 1, "task {id} in:\n{history}");
        assert_eq!(project.read_file(&format!("task-{id}.txt")), format!("{id}\n"));
        assert_eq!(shared.lines().any(|line| line == id.to_string()), id % 3 == 0, "{shared}");
    }
    for commit in project.run_git("reflog --format=%H main").lines() {
        let files = project.run_git(&format!("ls-tree --name-only {commit}"));
        assert!(files.matches("exclusive-").count() <= 1, "{commit} fails the check");
        assert!(!project.run_git(&format!("show {commit}:shared.txt")).contains("<<<<<<<"));
    }
    for name in user_files {
        assert_eq!(project.run_git(&format!("show main:{name}")), name);
    }
    assert_nothing_remains(&project);
    assert!(!has_remaining_process(&project));
    kill_count
}

fn count_merges(project: &Project) -> usize {
    let runs = fs::read_dir(project.root.join(".cyclopsctl/runs")).into_iter().flatten().flatten();
    let journals = runs.filter_map(|run| fs::read_to_string(run.path().join("journal.jsonl")).ok());
    journals.map(|journal| journal.matches(r#""phase":"merge""#).count()).sum()
}

/// Returns the committed file, or `None` if git was locked.
fn commit_as_user(project: &Project, number: u32) -> Option<String> {
    let name = format!("user-{number}.txt");
    let script = format!(
        "echo {name} >{name} && git add {name} && git commit -qm User {name} && exit\n\
         until git rm -qf --cached --ignore-unmatch {name}; do sleep 0.01; done; rm {name}; exit 1"
    );
    let output = project.build_program_command("sh", "-c").arg(script).output().unwrap();
    output.status.success().then_some(name)
}

fn has_remaining_process(project: &Project) -> bool {
    let directory = project.root.parent().unwrap();
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| {
        fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(directory))
    })
}
