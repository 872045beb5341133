//! An export never overwrites a user-modified file.

use std::fs;

use crate::DEMO;
use test_support::Project;

const REVISE: &str = "blueprint revise 'add a waiting list'";

#[test]
fn export_writes_new_suffix_when_file_is_modified() {
    let project = Project::new_empty();
    project.run_cli(DEMO).assert_success();
    project.write_file("plan/prd.md", "# Mine\n");
    project
        .run_cli(REVISE)
        .assert_success()
        .assert_stderr_contains("plan/prd.md is modified and was not overwritten");
    assert_eq!(project.read_file("plan/prd.md"), "# Mine\n");
    let generated = project.read_file("plan/prd.md.new");
    assert!(
        generated.contains("FR-8") && project.read_file("plan/requirements.md").contains("FR-8")
    );

    project.write_file("plan/prd.md.new", "half merged");
    project.run_cli("blueprint export").assert_success().assert_stdout_contains("1 not written");
    assert_eq!(project.read_file("plan/prd.md.new"), "half merged");

    project.write_file("plan/prd.md.new", &generated);
    fs::remove_file(project.root.join("plan/prd.md")).unwrap();
    project.run_cli("blueprint export").assert_success();
    assert_eq!(project.read_file("plan/prd.md"), generated);
    assert!(!project.root.join("plan/prd.md.new").exists());
}

#[test]
fn export_preserves_preexisting_files() {
    let project = Project::new_empty();
    project.write_file("plan/Dockerfile", "FROM scratch\n");
    project.write_file("plan/api.md", [0xff, 0x00, 0x01]);
    project.write_file("plan/erd.mmd/inside", "in a directory");
    let before = project.read_all_files();
    project.run_cli(DEMO).assert_success().assert_stdout_contains("3 written as .new");
    let after = project.read_all_files();
    assert!(before.iter().all(|(path, bytes)| after[path] == *bytes));
}

#[test]
fn export_treats_moved_crlf_file_as_unmodified() {
    let project = Project::new_empty();
    project.run_cli(DEMO).assert_success();
    let crlf_text = format!("\u{feff}{}", project.read_file("plan/prd.md").replace('\n', "\r\n"));
    project.write_file("plan/prd.md", crlf_text);
    fs::rename(project.root.join("plan"), project.root.join("design")).unwrap();
    project.run_cli(&format!("{REVISE} --out design")).assert_success().assert_output_lacks(".new");
    assert!(project.read_file("design/prd.md").contains("FR-8"));
    assert!(!project.root.join("plan").exists());
}
