//! Planning with an agent that ignores its read-only mode.

use serde_json::json;

use crate::{PRD, build_task, read_backups, read_persistent_files};
use test_support::acp::*;

#[test]
fn changes_during_planning_are_reverted_and_backed_up() {
    let edits = "mkdir -p new/nested; echo added > new/nested/file; echo new > .gitignore; \
        echo edited > prd.md; rm notes.txt; echo 'check = \"true\"' >> cyclopsctl.toml; \
        echo KEY=replaced > .env; cyclopsctl tasks add Extra > /dev/null";
    let plan = emit_text(json!({"tasks": [build_task(1, &[])]}).to_string());
    for (last_step, is_in_git) in [(plan, true), (respond_with_error(400, "No"), false)] {
        let (project, agent) = create_acp_project("1:pending");
        for (path, text) in
            [("prd.md", PRD), ("notes.txt", "mine"), (".gitignore", ".env\n"), (".env", "KEY=1")]
        {
            project.write_file(path, text);
        }
        if is_in_git {
            project.commit_all();
        }
        let read_user_files = || {
            let mut files = read_persistent_files(&project);
            files.retain(|path, _| {
                ![".git/", ".cyclopsctl/", "current-handover"]
                    .iter()
                    .any(|prefix| path.starts_with(prefix))
            });
            files
        };
        let expected = read_user_files();
        agent.script_turn(1, [Shell(edits.into()), last_step]);
        project
            .run_cli("bootstrap --tag shop")
            .assert_exit_code(if is_in_git { 0 } else { 1 })
            .assert_stderr_contains("planning is read-only, so the changes to .env, .gitignore");
        assert_eq!(read_user_files(), expected);
        assert!(!project.root.join("new").exists());
        assert!(!project.read_file(test_support::QUEUE).contains("Extra"));
        assert!(read_backups(&project).contains(&"edited\n".into()));
    }
}
