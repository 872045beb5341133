//! `tasks import`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use test_support::{Project, QUEUE};

const CHECKLIST: &str = include_str!("fixtures/checklist.md");

fn import_checklist(checklist: impl AsRef<[u8]>) -> Value {
    let project = Project::with_queue("{}");
    project.write_file("TODO.md", checklist);
    project.run_tasks("import TODO.md");
    let mut tasks = project.read_json(QUEUE)["master"]["tasks"].take();
    for task in tasks.as_array_mut().unwrap() {
        assert_eq!(task.as_object_mut().unwrap().remove("source").unwrap()["path"], "TODO.md");
    }
    tasks
}

#[test]
fn checklist_imports_tasks_subtasks_and_details() {
    let task = |id: u64, title: &str, section: &str, details: &str, status: &str| {
        json!({
            "id": id, "title": title, "description": section, "details": details,
            "testStrategy": "", "status": status, "priority": "medium", "dependencies": [],
        })
    };
    let details = "Use cents.\n\n```sh\n- [ ] only an example\n```";
    let mut priced =
        task(2, "Price an order with `tax`, and round it", "Server", details, "pending");
    priced["subtasks"] = json!([
        {"id": 1, "title": "Find the rate", "details": "", "status": "done"},
        {"id": 2, "title": "Apply it", "details": "", "status": "pending"},
        {"id": 3, "title": "Also to tips", "details": "", "status": "pending"},
    ]);
    let expected = json!([
        task(1, "Store orders", "Server", "", "done"),
        priced,
        task(3, "Write tests", "Server", "", "pending"),
        task(4, "Write tests", "App", "- on a phone\n- on a tablet", "pending"),
    ]);
    assert_eq!(import_checklist(CHECKLIST), expected);
}

#[test]
fn checklist_parses_with_bom_crlf_or_utf16() {
    let with_bom = format!("\u{feff}{}", CHECKLIST.replace('\n', "\r\n"));
    let utf16: Vec<_> = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        [import_checklist(with_bom), import_checklist(utf16)],
        [import_checklist(CHECKLIST), import_checklist(CHECKLIST)]
    );
}

#[test]
fn irregular_checkbox_is_imported() {
    for line in ["-[ ] Two", "- [] Two", "- [~] Two", "• [ ] Two", "[ ] Two", "- [ ]Two"] {
        assert_eq!(import_checklist(format!("- [ ] One\n\n{line}\n"))[1]["title"], "Two", "{line}");
    }
}

#[test]
fn untitled_checkbox_or_unclosed_code_block_is_rejected_with_line_number() {
    let project = Project::with_queue("{}");
    for lines in ["- [ ] ", "```\n- [ ] Two"] {
        project.write_file("TODO.md", format!("- [ ] One\n\n{lines}\n"));
        project.run_rejected_tasks("import TODO.md").assert_stderr_contains("TODO.md, line 3");
    }
}

#[test]
fn checklist_links_are_not_checkboxes() {
    assert_eq!(
        import_checklist("- [ ] One\n- [x](a-link)\n\n[1] A source\n").as_array().unwrap().len(),
        1
    );
}

#[test]
fn repeated_import_adds_only_new_tasks() {
    let project = Project::with_queue("{}");
    project.write_file("TODO.md", "- [ ] Test\n- [ ] Test\n");
    project.run_tasks("import TODO.md");
    project.run_tasks("set-status --id 1 --status done");
    let before = project.read_all_files();
    assert!(project.run_tasks("import TODO.md").starts_with("Imported nothing"));
    assert!(project.read_all_files() == before);

    project.write_file("TODO.md", "- [ ] Build\n- [ ] Test\n- [ ] Test\n- [ ] Test\n");
    let output = project.run_tasks_json("import TODO.md");
    assert_eq!((&output["imported"], &output["skipped"]), (&json!(["3", "4"]), &json!(2)));
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending 4:pending");
}

#[test]
fn import_into_new_tag_preserves_records() {
    let project = Project::with_tasks("1:pending");
    project.write_file("old.json", include_str!("fixtures/tagged.json"));
    assert_snapshot!(project.run_rejected_tasks("import old.json"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the tasks in old.json are under these tags: master, mobile
    next: select one with `--from-tag`
    ");
    project.run_tasks("import old.json --from-tag master --tag old");
    let source = project.read_json("old.json");
    assert_eq!(project.read_json(QUEUE)["old"]["tasks"], source["master"]["tasks"]);
    assert_eq!(project.list_statuses(), "1:pending");
}

#[test]
fn import_into_used_tag_renumbers_references() {
    let project = Project::with_tasks("1:pending 2:pending");
    project.run_tasks("remove 2");
    let tasks = |[a, b]: [u64; 2]| {
        json!([
            {"id": a, "title": "A", "status": "done"},
            {"id": b.to_string(), "title": "B", "dependencies": [a, format!("{a}.1")], "subtasks": [
                {"id": format!("{b}.1"), "parentId": b},
                {"id": 2, "dependencies": [1, format!("{b}.1")]},
            ]},
        ])
    };
    project.write_json("old.json", &json!({"tasks": tasks([1, 2])}));
    assert_eq!(
        project.run_tasks("import old.json"),
        "Imported 2 tasks into tag master, 3 to 4.\nFormat: Task Master; 2 tasks, 1 open.\n"
    );
    let queue = project.read_json(QUEUE);
    assert_eq!(json!(queue["master"]["tasks"].as_array().unwrap()[1..]), tasks([3, 4]));
}

#[test]
fn invalid_import_source_is_rejected() {
    let project = Project::with_tasks("1:pending");
    assert_snapshot!(project.run_rejected_tasks("import absent.md"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: absent.md does not exist
    next: pass a plan of Task Master, Spec Kit, Kiro, OpenSpec, ralphex, Ralph (prd.json), Backlog.md or beads, or a Markdown checklist with lines like `- [ ] Title`
    ");
    let sources = [
        &b""[..],
        b"Only prose\n\n- and a bullet\n",
        b"- [ ] caf\xe9",
        br#"{"tasks": [{"id": 1}"#,
        br#"{"tasks": [{"id": 1}, {"id": "1"}]}"#,
        br#"{"tasks": [{"id": 1, "dependencies": [1]}]}"#,
        br#"{"tasks": [{"id": 5, "dependencies": [1]}]}"#,
    ];
    let outputs = sources.map(|contents| {
        project.write_file("source.txt", contents);
        project.run_rejected_tasks("import source.txt").to_string()
    });
    assert_snapshot!(outputs.join("\n"));
}
