//! A clone has the exported files but no store, and revises from `blueprint.json`.

use test_support::Project;

use crate::{DEMO, read_state};

const MANIFEST: &str = "plan/blueprint.json";
const REVISE: &str = "blueprint revise 'add a waiting list'";

fn copy_exported_files(from: &Project, to: &Project) {
    for (path, bytes) in
        from.read_all_files().into_iter().filter(|(path, _)| path.starts_with("plan/"))
    {
        to.write_file(
            &path,
            String::from_utf8(bytes).unwrap().replace('\r', "").replace('\n', "\r\n"),
        );
    }
}

fn create_clone() -> (Project, Project) {
    let (original, clone) = (Project::new_empty(), Project::new_empty());
    original.run_cli(DEMO).assert_success();
    copy_exported_files(&original, &clone);
    (original, clone)
}

#[test]
fn clone_revises_and_original_imports_the_revision() {
    let (original, clone) = create_clone();
    clone
        .run_cli(REVISE)
        .assert_success()
        .assert_output_lacks(".new")
        .assert_output_lacks("↻ devops");
    assert!(clone.read_file("plan/prd.md").contains("FR-8"));

    copy_exported_files(&clone, &original);
    assert_eq!(read_state(&original)["design"], read_state(&clone)["design"]);
    original.run_cli("blueprint export").assert_success().assert_stdout_contains("15 unchanged");
}

#[test]
fn clone_revises_from_output_directory() {
    let (_, mut clone) = create_clone();
    clone.root.push("plan");
    clone.run_cli(REVISE).assert_success().assert_output_lacks(".new");
    assert!(clone.read_file("prd.md").contains("FR-8"));
}

#[test]
fn edited_or_newer_manifest_is_rejected() {
    let (original, clone) = create_clone();
    for (from, to, expected) in [
        ("Football field", "Tennis court", "blueprint.json was edited"),
        ("_format\": 1", "_format\": 2", "blueprint.json was written by a newer cyclopsctl"),
        ("\"content\"", "<<<<<<< HEAD", "blueprint.json is not valid JSON"),
    ] {
        let text = original.read_file(MANIFEST).replacen(from, to, 1);
        clone.write_file(MANIFEST, &text);
        clone.run_cli(REVISE).assert_exit_code(1).assert_stderr_contains(expected);
        assert_eq!(clone.read_file(MANIFEST), text);
    }
    original.write_file(MANIFEST, clone.read_file(MANIFEST));
    original.run_cli("blueprint show").assert_success().assert_stderr_contains("it is ignored");
}

#[test]
fn file_of_another_program_is_ignored() {
    let project = Project::new_empty();
    project.write_file("blueprint.json", "{\"steps\": []}");
    project.run_cli("blueprint list").assert_success().assert_stdout_contains("no blueprints");
}
