//! `--jobs` with OpenCode, on a Node.js project whose tests need an installed dependency.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::{env, fs};

use serde_json::json;

use crate::fixture::{Agent, AgentFixture, end_turn};
use crate::model::Step;
use test_support::acp::{list_remaining_processes, read_records};
use test_support::{Project, QUEUE, build_tasks};

const SETUP_COMMAND: &str = "npm ci --offline --no-audit";
const DEPENDENCY_SOURCE: &str = "/** @type {(left: number, right: number) => number} */\nexport const add = (left, right) => left + right;\n";

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn opencode_merges_six_tasks_on_three_jobs_with_one_conflict() {
    let mut fixture = AgentFixture::new(Agent::OpenCode, json!({"edit": "ask", "bash": "ask"}));
    create_node_project(&mut fixture.project);
    fixture.prepend_config(&format!("worktree_setup = '{SETUP_COMMAND}'"));
    let AgentFixture { project, model, .. } = &fixture;
    let tasks =
        build_tasks("1:pending 2:pending 3:pending 4:pending:1 5:pending:2 6:pending:3,4,5");
    project.write_json(QUEUE, &json!({"master": {"tasks": tasks}}));
    project.commit_all();

    // Each function calls those of its task's dependencies, and the test asserts the sum.
    let tasks: [(u32, &[u32], u32); 6] =
        [(1, &[], 1), (2, &[], 2), (3, &[], 3), (4, &[1], 5), (5, &[2], 7), (6, &[3, 4, 5], 21)];
    for (task, dependencies, expected) in tasks {
        let mut steps = Vec::from(write_module(task, dependencies, expected));
        // Tasks 1 and 2 append to one file. Only the second to be merged runs the correction.
        let has_export = task <= 2;
        let export = format!("echo \"export * from './task{task}.ts';\" >>index.ts");
        steps.extend(has_export.then(|| fixture.run_command(&export)));
        steps.push(end_turn());
        steps.extend(fixture.advance_handover(task));
        if has_export {
            let resolve = "grep -q '^<<<<<<<' index.ts && sed -i '/^[<=>]/d' index.ts";
            steps.extend([fixture.run_command(resolve), end_turn()]);
        }
        model.enqueue_task_steps(task, steps);
    }

    let output = project.run_cli("run --cycles all --jobs 3 --check 'node --test' --format json");
    let summary = output.assert_success().parse_json();

    assert_eq!(project.list_statuses(), "1:done 2:done 3:done 4:done 5:done 6:done");
    assert_eq!(model.count_remaining_steps(), 2);
    let cycles = summary["cycles"].as_array().unwrap();
    assert!(cycles.iter().all(|cycle| cycle["evidence"] == "test"), "{summary}");
    assert_eq!(
        cycles.iter().map(|cycle| cycle["corrections"].as_u64()).sum::<Option<u64>>(),
        Some(1)
    );
    let index = project.read_file("index.ts");
    let expected = ["export * from './task1.ts';", "export * from './task2.ts';"];
    assert_eq!(BTreeSet::from_iter(index.lines()), expected.into());
    assert_eq!(project.run_git("rev-list --count HEAD"), "7");
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(project.run_git("for-each-ref --format=%(refname)"), "refs/heads/main");

    let journal = read_records(project, "journal.jsonl");
    let workers: BTreeSet<_> =
        journal.iter().filter_map(|event| event["worker"].as_u64()).collect();
    assert_eq!(workers, [1, 2, 3].into());
    // Once for each worker and for the merge queue, and never in the checkout.
    assert_eq!(journal.iter().filter(|event| event["command"] == SETUP_COMMAND).count(), 4);
    assert!(!project.root.join("node_modules").exists());
    let last_task = model.list_calls().into_iter().find(|call| call.find_task_id() == Some(6));
    assert!(last_task.unwrap().contains_text("Note 3.\n\nNote 4.\n\nNote 5."));
    assert_eq!(list_remaining_processes(project), [""; 0]);
}

/// The dependency is a tarball in the project, so npm needs no registry.
fn create_node_project(project: &mut Project) {
    let path = env::var_os("PATH").unwrap();
    let npm = env::split_paths(&path).find_map(|path| path.join("npm").canonicalize().ok());
    let bin_directory = project.home_directory.join("bin");
    fs::create_dir(&bin_directory).unwrap();
    symlink(npm.expect("npm is not on PATH"), bin_directory.join("npm")).unwrap();
    let path = format!("{}:{}", bin_directory.display(), project.environment["PATH"]);
    project.set_variable("PATH", path);
    project.set_variable("npm_config_update_notifier", false);

    let manifest = json!({"name": "adder", "version": "1.0.0", "type": "module"});
    project.write_json("../adder/package.json", &manifest);
    project.write_file("../adder/index.js", DEPENDENCY_SOURCE);
    let dependencies = json!({"adder": "file:adder-1.0.0.tgz"});
    project.write_json("package.json", &json!({"type": "module", "dependencies": dependencies}));
    project.write_file("index.ts", "");
    project.write_file(".gitignore", ".env\nnode_modules/\n");
    for arguments in ["pack --offline ../adder", "install --offline --no-audit --package-lock-only"]
    {
        let output = project.build_program_command("npm", arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

/// The paths are relative, so OpenCode resolves them in its own worktree.
fn write_module(task: u32, dependencies: &[u32], expected: u32) -> [Step; 2] {
    let imports: String = dependencies
        .iter()
        .map(|id| format!("import {{ sum{id} }} from './task{id}.ts';\n"))
        .collect();
    let terms: String = dependencies.iter().map(|id| format!(" + sum{id}()")).collect();
    let source = format!(
        "import {{ add }} from 'adder';\n{imports}\
         export const sum{task} = (): number => add({task}, 0{terms});\n"
    );
    let test = format!(
        "import assert from 'node:assert';\nimport test from 'node:test';\n\
         import {{ sum{task} }} from './task{task}.ts';\n\
         test('sum{task}', (): void => assert.equal(sum{task}(), {expected}));\n"
    );
    [(format!("task{task}.ts"), source), (format!("task{task}.test.ts"), test)]
        .map(|(path, content)| Step::Tool("write", json!({"filePath": path, "content": content})))
}
