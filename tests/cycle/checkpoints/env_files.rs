use std::os::unix::fs::PermissionsExt;

use super::*;
use test_support::fake::*;

#[test]
fn lost_values_are_restored_and_new_values_remain() {
    for (before, written, expected) in [
        ("A=1\nB=2\n", "A=\nC=3\n", "A=1\nB=2\nC=3\n"),
        ("# Note\nA=1\nB=\n", "A=other\nB=2\n", "# Note\nA=1\nB=2\n"),
        ("\u{feff}export A='x y'\r\n", "C=3", "\u{feff}export A='x y'\r\nC=3"),
        ("A=\"x\nB=y\"", "A=\"x\"\nB=z\n", "A=\"x\nB=y\"\nB=z\n"),
        ("A=1\n", "A=1\nA=2\n", "A=1\n"),
        ("A=1\n", "C=3\nA=\"1\" # Same\n", "C=3\nA=\"1\" # Same\n"),
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file("app/.env.local", before);
        fake.script_next_turn(Implement, [write_file("app/.env.local", written), DefaultBehavior]);
        project.run_cli("run --cycles 1").assert_success();
        assert_eq!(project.read_file("app/.env.local"), expected);
        let backups = read_backups(&project, ".env.local");
        assert_eq!(backups, Vec::from_iter((written != expected).then_some(written)));
    }
}

#[test]
fn deleted_env_file_is_restored_from_private_copy() {
    let (project, fake) = create_runnable_project("1:pending");
    run_script(&project, "echo .env >.gitignore; echo A=1 >.env; chmod 640 .env");
    run_tasks(&project, &fake, "--check 'test -e .env'", &["rm .env; touch first"]);
    assert_eq!(project.read_file(".env"), "A=1\n");
    let get_mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let copies = project.root.join(".cyclopsctl/checkpoints/env").read_dir().unwrap();
    assert_eq!(Vec::from_iter(copies.map(|copy| get_mode(copy.unwrap().path()))), [0o600]);
    assert_eq!(get_mode(project.root.join(".env")), 0o640);
}

#[test]
fn value_changed_between_runs_is_not_restored() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".env", "A=expired\n");
    script_shell(&fake, "touch broken first");
    project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
    run_script(&project, "rm broken; echo A=renewed >.env");
    project.run_cli("run --resume").assert_success();
    assert_eq!(project.read_file(".env"), "A=renewed\n");
}

#[test]
fn value_changed_before_crash_is_restored() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".env", "A=original\n");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [write_file(".env", "A=sample\n"), barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    drop(run);
    project.run_cli("run --restart --cycles 1").assert_success();
    assert_eq!(project.read_file(".env"), "A=original\n");
}
